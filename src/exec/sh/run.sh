# shellcheck shell=sh disable=SC2154
# Runs one command in its folder, with no tie to the connection.
# Descriptors 3, 4 and 5 hold the FIFOs `running`, `flowing` and `control`.

cv_run() {
    exec </dev/null >/dev/null 9>&-
    trap '' HUP INT QUIT
    # Both ends are opened here, so that the command need not wait for its copiers.
    # shellcheck disable=SC2094
    exec 6<>"$cv_dir/out.pipe" 7>"$cv_dir/out.pipe" 6<"$cv_dir/out.pipe" \
        9<>"$cv_dir/err.pipe" 8>"$cv_dir/err.pipe" 9<"$cv_dir/err.pipe"
    cv_guard &
    cv_guard_pid=$!
    echo "guard $!" >&5
    exec 4>&- 5>&- 6<&- 9<&-
    # The shell's own notice is what tells a signal from `exit 143`.
    true >"$cv_dir/notice" && exec 2>"$cv_dir/notice"
    (
        trap - HUP INT QUIT
        exec >&7 2>&8 3>&- 7>&- 8>&-
        [ -z "$cv_watchdog" ] || cv_is_armed 2>/dev/null || { echo convoi:unarmed >&2 && exit 125; }
        if [ -z "$cv_user" ] && [ -n "$cv_piped" ]; then
            # This input must be in no file.
            { exec >"$cv_dir/in.pipe" 2>/dev/null && cv_input; } &
            exec <"$cv_dir/in.pipe"
            eval "$cv_script"
        elif [ -z "$cv_user" ]; then
            exec <"$cv_dir/in"
            eval "$cv_script"
        else
            eval "set -- $cv_become"
            # shellcheck disable=SC2016,SC2086
            exec $cv_detach "$@" -S -p "$cv_nonce ask
" -u "$cv_user" -- sh -c 'echo "$0 ready" >&2; IFS= read -r s; eval "$s"' "$cv_nonce" <"$cv_dir/in.pipe"
        fi
    )
    cv_code=$? cv_signal=-
    [ "$cv_code" -le 128 ] || [ ! -s "$cv_dir/notice" ] || cv_signal=$(kill -l "$cv_code")
    exec 2>/dev/null 7>&- 8>&-
    if [ -p "$cv_dir/control" ]; then echo ended 1<>"$cv_dir/control"; else kill -s KILL "$cv_guard_pid"; fi
    wait "$cv_guard_pid"
    printf '%s %s %s' "$cv_code" "${cv_signal:--}" $? 1<>"$cv_dir/status"
}

# Exits with 3 after a timeout and 4 after a cancel, once the command's processes are gone.
cv_guard() {
    exec 3>&- 7>&- 8>&-
    cv_pump out 6 &
    cv_pump err 9 &
    exec 4>&- 6<&- 9<&- <"$cv_dir/control"
    cv_timer=''
    [ "$cv_timeout" = 0 ] || cv_set_timer "$cv_timeout"
    while :; do
        if read -r cv_order cv_detail; then
            case $cv_order in
            guard) cv_self=$cv_detail ;;
            ended) cv_leave 0 ;;
            leave) [ -n "$cv_timer" ] || exit 0 ;;
            cancel) cv_stop_command 4 ;;
            esac
        elif wait "$cv_timer"; then
            cv_timer=''
            cv_stop_command "${cv_reason:-3}"
        else
            # Somebody ended the timer, as `killall sleep` does.
            exec 5<>"$cv_dir/control"
            cv_remaining=$((cv_timeout - $(cv_age "$cv_dir/pid")))
            cv_set_timer $((cv_remaining > 0 ? cv_remaining : 0))
        fi
    done
}

# The timer is left as the only writer of `control`, whose end therefore means that time is up.
cv_set_timer() {
    sleep "$1" &
    cv_timer=$!
    exec 5>&-
}

cv_leave() {
    [ -z "$cv_timer" ] || kill -s KILL "$cv_timer"
    exit "$1"
}

cv_stop_command() {
    [ -n "$cv_self" ] || read -r _ cv_self
    read -r cv_runner <"$cv_dir/pid"
    cv_stop "$cv_runner" "$cv_self" '' && cv_leave "$1"
    kill -0 "$cv_runner" || cv_leave 0
    # Nothing was found: the command has just ended, which the runner is about to say, or has yet to start.
    exec 5<>"$cv_dir/control"
    [ -z "$cv_timer" ] || { kill -s KILL "$cv_timer" && wait "$cv_timer"; }
    cv_reason=$1
    cv_set_timer 1
}

cv_size() {
    # shellcheck disable=SC2012
    BLOCK_SIZE=1 ls -ln "$@" | awk '{ total += $5 } END { printf "%.0f\n", total }'
}

# Copies a stream to its file, up to the limit that both streams share.
cv_pump() {
    exec <&"$2" 5>&- 6<&- 9<&-
    [ "$1" = out ] || [ -z "$cv_user" ] || cv_converse
    cv_room=$cv_cap cv_reads=$((cv_cap / 4194304 + 1))
    while [ "$cv_room" -gt 0 ]; do
        cv_block=$((cv_room < 65536 ? cv_room : 65536))
        cv_reads=$((cv_reads < cv_room / cv_block ? cv_reads : cv_room / cv_block))
        if ! cv_report=$(LC_ALL=C exec dd bs="$cv_block" count="$cv_reads" 2>&1 >>"$cv_dir/$1"); then
            rm -f "$cv_dir/whole"
            exec cat
        fi
        # GNU dd may warn of a short read before it counts the reads.
        cv_report=${cv_report%% records in*}
        cv_report=${cv_report##*[!0-9+]}
        if [ $((${cv_report%+*} + ${cv_report#*+})) -lt "$cv_reads" ]; then
            true >"$cv_dir/$1.ended"
            return
        fi
        cv_room=$((cv_cap - $(cv_size "$cv_dir/out" "$cv_dir/err")))
    done
    if mkfifo "$cv_dir/$1.overflow"; then
        wc -c <"$cv_dir/$1.overflow" >"$cv_dir/$1.count" &
        tee "$cv_dir/$1.overflow" | tail -c 1048576 >"$cv_dir/$1.tail" && wait $! && true >"$cv_dir/$1.counted"
        true >"$cv_dir/$1.ended"
    else
        rm -f "$cv_dir/whole"
    fi
    exec cat
}

# Gives sudo the password only when it asks, and the command its input only once sudo has let it in.
cv_converse() {
    exec 6>"$cv_dir/in.pipe"
    trap '' PIPE
    cv_verdict=refused cv_asked='' cv_said=''
    while IFS= read -r cv_line; do
        case $cv_line in
        *"$cv_nonce ready")
            { printf '%s\n' "$cv_script" && if [ -n "$cv_piped" ]; then cv_input; else exec cat "$cv_dir/in"; fi; } >&6 4>&- &
            exec 6>&-
            return
            ;;
        *"$cv_nonce ask")
            if [ -n "$cv_password" ] && [ -z "$cv_asked" ]; then
                cv_asked=yes
                printf '%s\n' "$cv_password" >&6
            else
                cv_verdict=${cv_asked:+wrong}
                exec 6>&-
            fi
            ;;
        ?*) cv_said="$cv_said$cv_line
" ;;
        esac
    done
    case $cv_verdict$cv_said in refused*tty*) cv_verdict='tty' ;; esac
    printf %s "$cv_said" >>"$cv_dir/err"
    echo "${cv_verdict:-missing}" >"$cv_dir/sudo"
}
