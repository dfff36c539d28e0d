# shellcheck shell=sh
# Each function prints exactly one line. Paths start with a slash.
exec 2>/dev/null
cv_hash=''

cv_digest() {
    [ -n "$cv_hash" ] || for cv_hash in sha256sum 'shasum -a 256' sha256 'openssl dgst -sha256 -r' false; do
        $cv_hash </dev/null >/dev/null && break
    done
    $cv_hash <"$1" || echo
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

cv_has_acl() {
    cv_look "$1"
    [ "${cv_mode%+}" != "$cv_mode" ]
}

# The second file may have an ACL from its folder, which the first lacks.
cv_copy_acl() {
    if cp --attributes-only --preserve=mode "$1" "$2" >/dev/null; then
        echo 'done'
    elif cv_acl=$(getfacl "$1") && printf '%s\n' "$cv_acl" | setfacl --set-file=- "$2" >/dev/null; then
        echo 'done'
    elif cv_has_acl "$1" || cv_has_acl "$2"; then
        echo failed
    else
        # BusyBox's ls never shows an ACL.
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
