# shellcheck shell=sh disable=SC2034,SC2154
# The control shell: it reports on one command at a time.
# Reports are marked lines among the command's output, on stdout and on descriptor 9.

cv_say() { printf '\036%s %s\n' "$cv_nonce" "$*"; }

# $1 runs before the answer, if the server can hold folders.
cv_hello() {
    exec 9>&2 2>/dev/null
    trap 'cv_dismiss; cv_drop_spare' EXIT
    trap exit HUP PIPE TERM
    trap true XFSZ
    cv_root=$HOME/.convoi/jobs cv_helpers='' cv_detach='' cv_spare='' cv_made=0
    if command -v setsid >/dev/null; then
        cv_detach=setsid
    elif command -v perl >/dev/null; then
        cv_detach='perl -MPOSIX -e setsid();exec(@ARGV) --'
    fi
    cv_has_proc='' cv_nl='
'
    if read -r cv_pid _ </proc/self/stat && [ "$cv_pid" = $$ ]; then cv_has_proc=yes; fi
    read -r cv_boot </proc/sys/kernel/random/boot_id || cv_boot=$(sysctl -n kern.boottime | cksum)
    cv_say shell "$(command -v bash || echo sh)"
    if { [ -s "$cv_root/id" ] || cv_why=$(cv_settle 2>&1); } && read -r cv_folder <"$cv_root/id"; then
        "$1"
        cv_say place "$cv_folder" "${cv_boot%% *}"
    else
        cv_unfit
    fi
}

cv_unfit() { cv_say unfit "$(printf %s "$cv_why" | tr '\n' ' ')"; }

# Fails if the file exists.
cv_create() {
    set -C
    true >"$1"
    set +C -- $?
    return "$1"
}

cv_start_watching() {
    cv_say following
    cv_sender=''
    cv_watch "$@" &
    cv_watcher=$!
}

# A FIFO reads as ended once the last process that holds it has gone.
cv_await() {
    [ -p "$cv_dir/$1" ] || return
    # shellcheck disable=SC2094
    exec 4<>"$cv_dir/$1" 5<"$cv_dir/$1" 4>&-
    read -r _ <&5
}

cv_age() { echo $(($(date +%s) - $(date -r "$1" +%s || date +%s))); }

cv_watch() {
    cv_await running
    if read -r cv_status <"$cv_dir/status" && [ -n "$cv_status" ]; then
        cv_say exited "$cv_status" ${1:+"$(cv_age "$cv_dir/status")"}
    else
        if [ -d "$cv_dir" ]; then cv_say lost killed; else cv_say lost; fi
    fi
    cv_await flowing
    # A stream whose copier died must not pass for whole.
    if [ ! -e "$cv_dir/out.ended" ] || [ ! -e "$cv_dir/err.ended" ]; then rm -f "$cv_dir/whole"; fi
    if cv_lock; then
        cv_say drained inline
        cv_send_both
    else
        cv_say drained live
    fi
    true >"$cv_dir/watched.$cv_turn"
}

# Output is sent by the watcher, for a short command, or by this shell, never by both.
cv_lock() { cv_create "$cv_dir/lock.$cv_turn"; }

cv_take_over() { [ -n "$cv_sender" ] || { { cv_lock || [ ! -e "$cv_dir/lock.$cv_turn" ]; } && cv_sender=shell; }; }

cv_live() {
    cv_take_over || return
    cv_say at "$cv_out"
    cv_say at "$cv_err" >&9
    tail -c "+$((cv_out + 1))" -f "$cv_dir/out" &
    cv_helpers=$!
    tail -c "+$((cv_err + 1))" -f "$cv_dir/err" >&9 &
    cv_helpers="$cv_helpers $!"
}

cv_rest() {
    cv_take_over || return
    cv_dismiss
    cv_send_both
}

cv_send_both() {
    cv_send out "$cv_out"
    cv_send err "$cv_err" >&9
}

cv_send() {
    cv_say at "$2"
    cv_whole=whole cv_sudo=''
    [ ! -s "$cv_dir/$1" ] || tail -c "+$(($2 + 1))" "$cv_dir/$1" || cv_whole=short
    if [ -e "$cv_dir/$1.counted" ] && read -r cv_count <"$cv_dir/$1.count"; then
        cv_say rest "$(cv_size "$cv_dir/$1")" "$cv_count"
        cat "$cv_dir/$1.tail"
    elif [ -e "$cv_dir/$1.overflow" ] || [ ! -e "$cv_dir/whole" ]; then
        cv_whole=short
    fi
    read -r cv_sudo <"$cv_dir/sudo"
    cv_say sent "$cv_whole" "$cv_sudo"
}

cv_cancel() { [ -p "$cv_dir/control" ] && echo cancel 1<>"$cv_dir/control"; }

# A watcher that has finished is left alone: its pid may be another's by now.
# KILL, since a child that was just forked still has this shell's trap, and loses a TERM.
cv_dismiss() {
    [ -z "$cv_watcher" ] || [ -e "$cv_dir/watched.$cv_turn" ] || [ ! -d "$cv_dir" ] || cv_helpers="$cv_helpers $cv_watcher"
    # shellcheck disable=SC2086
    [ -z "$cv_helpers" ] || { kill -s KILL $cv_helpers; wait $cv_helpers; }
    cv_helpers='' cv_watcher=''
}
