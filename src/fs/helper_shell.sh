# shellcheck shell=sh
# Each function prints exactly one line. Paths start with a slash.
exec 2>/dev/null
cv_hash=''

# OpenSSL uses the processor's own instructions for it.
cv_digest() {
    [ -n "$cv_hash" ] || for cv_hash in 'openssl dgst -sha256 -r' sha256sum 'shasum -a 256' sha256 false; do
        $cv_hash </dev/null >/dev/null && break
    done
    $cv_hash <"$1" || echo
}

# NUMBER:CHECKSUM for the blocks from $2 to just before $3. Each has $1 bytes.
cv_sum_blocks() {
    cv_block=$2
    while [ "$cv_block" -lt "$3" ]; do
        dd if="$4" bs=65536 skip=$((cv_block * $1)) count="$1" iflag=skip_bytes,count_bytes | cksum
        cv_block=$((cv_block + 1))
    done | {
        cv_block=$2
        while read -r cv_sum _; do
            printf '%s:%s ' "$cv_block" "$cv_sum"
            cv_block=$((cv_block + 1))
        done
    }
}

# The same for the first $2 blocks, two at a time. Nothing, if dd could not then copy ranges.
cv_block_sums() {
    if dd if=/dev/null of=/dev/null iflag=skip_bytes,count_bytes oflag=seek_bytes; then
        cv_sum_blocks "$1" 0 $(($2 / 2)) "$3" &
        cv_sum_blocks "$1" $(($2 / 2)) "$2" "$3"
        wait
    fi
    echo
}

# $3 bytes, from offset $1 of the file $4 to offset $2 of the file $5.
cv_copy_range() {
    [ ! -f "$5" ] ||
        dd if="$4" of="$5" bs=262144 skip="$1" seek="$2" count="$3" iflag=skip_bytes,count_bytes oflag=seek_bytes conv=notrunc
    echo
}

# Leaves the mode in $cv_mode, and the number of names in $cv_count.
cv_look() {
    cv_listed=$(ls -ldn "$1")
    read -r cv_mode cv_count _ <<END
$cv_listed
END
}

cv_links() {
    cv_look "$1"
    echo "$cv_count"
}

# After the mode, ls shows + for an ACL, a dot for an SELinux label, and on macOS @ for extended attributes.
cv_has_mark() {
    cv_look "$1"
    [ "${cv_mode%"$2"}" != "$cv_mode" ]
}

# The second file may have an ACL from its folder, which the first lacks.
cv_copy_extended_attributes() {
    cv_kept=xattr
    if cv_has_mark "$1" + || cv_has_mark "$2" +; then cv_kept=mode,$cv_kept; fi
    [ ! -e /sys/fs/selinux/enforce ] || cv_kept=$cv_kept,context
    if cp --attributes-only --preserve="$cv_kept" "$1" "$2" >/dev/null; then
        echo 'done'
    elif cp --version >/dev/null || [ "$cv_kept" != xattr ] || cv_has_mark "$1" @; then
        echo failed
    elif cv_listed=$(getfattr -m - "$1" && getfattr -m - "$2"); then
        if [ -z "$cv_listed" ]; then echo 'done'; else echo failed; fi
    else
        # BusyBox's ls shows no mark.
        case $(ls --help 2>&1) in *BusyBox*) echo unknown ;; *) echo 'done' ;; esac
    fi
}

# A draft that was put in its place has left its name, which is never used again.
cv_drafts=0
cv_remove_on_exit() {
    cv_drafts=$((cv_drafts + 1))
    eval "cv_draft_$cv_drafts=\$1"
    echo
}

cv_remove_drafts() {
    while [ "$cv_drafts" -gt 0 ]; do
        eval "set -- \"\$cv_draft_$cv_drafts\""
        if [ -e "$1" ] || [ -h "$1" ]; then rm -f "$1"; fi
        cv_drafts=$((cv_drafts - 1))
    done
}
trap cv_remove_drafts EXIT
trap exit HUP PIPE
