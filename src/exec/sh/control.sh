# shellcheck shell=sh disable=SC2154
# The control shell: it claims a folder for each command and reports on it.
# Reports are marked lines among the command's output, on stdout and on descriptor 9.

cv_say() { printf '\036%s %s\n' "$cv_nonce" "$*"; }

# $1 runs before the answer, if the server can hold folders.
cv_hello() {
    exec 9>&2 2>/dev/null
    trap cv_dismiss EXIT
    trap exit HUP PIPE TERM
    cv_root=$HOME/.convoi/jobs cv_helpers='' cv_detach=''
    if command -v setsid >/dev/null; then
        cv_detach=setsid
    elif command -v perl >/dev/null; then
        cv_detach='perl -MPOSIX -e setsid();exec(@ARGV) --'
    fi
    read -r cv_boot </proc/sys/kernel/random/boot_id || cv_boot=$(sysctl -n kern.boottime | cksum)
    cv_say shell "$(command -v bash || echo sh)"
    if cv_why=$(cv_settle 2>&1) && read -r cv_folder <"$cv_root/id"; then
        "$1"
        cv_say place "$cv_folder" "${cv_boot%% *}"
    else
        cv_unfit
    fi
}

cv_unfit() { cv_say unfit "$(printf %s "$cv_why" | tr '\n' ' ')"; }

# The id tells a folder that was wiped from one that never saw a claim.
cv_settle() {
    umask 077
    [ -s "$cv_root/id" ] && return
    mkdir -p "$cv_root/spent" || return
    env printf '%s\n' "$cv_nonce" >"$cv_root/id.$$" && ln "$cv_root/id.$$" "$cv_root/id"
    rm -f "$cv_root/id.$$"
    [ -s "$cv_root/id" ]
}

# Succeeds once for each name, whoever asks. Otherwise it gives the answer itself.
cv_claim() {
    cv_dir=$cv_root/$cv_name
    if ! read -r cv_found <"$cv_root/id" || [ "$cv_found" != "$cv_folder" ]; then
        cv_say moved
    elif cv_why=$(mkdir -m 700 "$cv_dir" 2>&1); then
        [ -e "$cv_root/spent/$cv_name" ] || return 0
        rmdir "$cv_dir"
        cv_say missing
    elif [ -d "$cv_dir" ]; then
        cv_follow
    else
        cv_unfit
    fi
    return 1
}

cv_launch() {
    cv_claim || return
    # The status takes its block now, since the command may fill the disk.
    if cv_why=$(cd "$cv_dir" 2>&1 && { printf '%40s\n' '' >status && cv_input >in && true >out && true >err &&
        true >whole && exec mkfifo running flowing control out.pipe err.pipe in.pipe; } 2>&1); then
        { cv_run & } 3<>"$cv_dir/running" 4<>"$cv_dir/flowing" 5<>"$cv_dir/control"
        echo $! >"$cv_dir/pid"
        cv_start_watching
    else
        cv_why="$cv_why $(df -Pk "$cv_root" | awk 'NR == 2 { print "(" $6 ": " $5 ")" }')"
        rm -rf "$cv_dir"
        cv_unfit
    fi
    cv_password='' cv_script=''
    unset -f cv_input
}

# Takes the claim of a command that was cancelled on its way, so that it never starts.
cv_withhold() {
    cv_claim || return
    true >"$cv_dir/withheld"
    cv_say unstarted
}

cv_follow() {
    cv_dir=$cv_root/$cv_name
    # Another shell may be halfway through the launch.
    for _ in 1 2 3 4 5; do
        if [ ! -d "$cv_dir" ]; then
            cv_say missing
            return
        elif [ -e "$cv_dir/withheld" ]; then
            cv_say unstarted
            return
        fi
        [ -e "$cv_dir/pid" ] && break
        sleep 1
    done
    cv_start_watching late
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
cv_lock() {
    set -C
    true >"$cv_dir/lock.$cv_turn"
    set +C -- $?
    return "$1"
}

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
cv_dismiss() {
    [ -z "$cv_watcher" ] || [ -e "$cv_dir/watched.$cv_turn" ] || [ ! -d "$cv_dir" ] || cv_helpers="$cv_helpers $cv_watcher"
    # shellcheck disable=SC2086
    [ -z "$cv_helpers" ] || { kill $cv_helpers; wait $cv_helpers; }
    cv_helpers='' cv_watcher=''
}

# A launch that was sent twice leaves its name behind, since one copy may still be on its way.
cv_forget() {
    cv_dismiss
    [ "$2" != resent ] || true >"$cv_root/spent/$1"
    [ ! -p "$cv_root/$1/control" ] || echo leave 1<>"$cv_root/$1/control"
    rm -rf "${cv_root:?}/$1" >/dev/null 9>&- &
}

cv_list() {
    for cv_left in "$cv_root"/*.*.*; do
        [ -d "$cv_left" ] || continue
        read -r cv_status <"$cv_left/status"
        [ -z "$cv_status" ] && read -r cv_pid <"$cv_left/pid" && kill -0 "$cv_pid" && continue
        cv_say left "${cv_left##*/}" "$(find "$cv_left" -prune -mtime +30 -exec echo old \;)"
    done
    find "$cv_root/spent" -type f -mtime +30 -exec rm -f {} +
}
