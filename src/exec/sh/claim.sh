# shellcheck shell=sh disable=SC2034,SC2154
# Starting a command at most once. Its claim is a file under its name, which names its folder.

# The id tells a folder that was wiped from one that never saw a claim.
cv_settle() {
    umask 077
    [ -s "$cv_root/id" ] && return
    mkdir -p "$cv_root/spent" || return
    env printf '%s\n' "$cv_nonce" >"$cv_root/id.$$" && ln "$cv_root/id.$$" "$cv_root/id"
    rm -f "$cv_root/id.$$"
    [ -s "$cv_root/id" ]
}

# Done between two commands, so that the second waits for no program but its own.
cv_prepare() {
    [ -z "$cv_spare" ] || [ ! -p "$cv_spare/in.pipe" ] || return 0
    cv_drop_spare
    cv_made=$((cv_made + 1))
    cv_spare=$cv_root/folders/at.$cv_nonce-$cv_made
    cv_why=$(exec 2>&1 && umask 077 && mkdir -p "$cv_spare" && cd "$cv_spare" && true >out && true >err &&
        true >whole && true >notice && exec mkfifo running flowing control out.pipe err.pipe in.pipe)
}

cv_drop_spare() {
    [ -z "$cv_spare" ] || rm -rf "$cv_spare"
    cv_spare=''
}

cv_locate() {
    cv_token=''
    read -r cv_token <"$cv_root/$1"
    cv_dir=$cv_root/folders/at.${cv_token##*/}
}

# Succeeds once for each name, whoever asks. Otherwise it gives the answer itself.
cv_claim() {
    if ! read -r cv_found <"$cv_root/id" || [ "$cv_found" != "$cv_folder" ]; then
        cv_say moved
    elif cv_create "$cv_root/$cv_name"; then
        [ -e "$cv_root/spent/$cv_name" ] || return 0
        rm -f "$cv_root/$cv_name"
        cv_say missing
    elif [ -e "$cv_root/$cv_name" ]; then
        cv_follow
    else
        cv_why=$(mkdir "$cv_root/probe.$$" 2>&1 && rmdir "$cv_root/probe.$$")
        cv_unfit
    fi
    return 1
}

# The status takes its block now, since the command may fill the disk.
cv_fill() {
    echo "${cv_spare##*/at.}" >"$cv_root/$cv_name" && printf '%40s\n' '' >"$cv_spare/status" &&
        { [ -n "$cv_piped" ] || cv_input >"$cv_spare/in"; }
}

cv_launch() {
    cv_claim && cv_start
    cv_password='' cv_script=''
    unset -f cv_input
}

cv_start() {
    # Only a failure pays for the subshell that catches its message.
    if cv_prepare && { cv_fill || cv_why=$(cv_fill 2>&1); }; then
        cv_dir=$cv_spare cv_spare=''
        cv_run_apart 3<>"$cv_dir/running" 4<>"$cv_dir/flowing" 5<>"$cv_dir/control"
        cv_start_watching
    else
        cv_why="$cv_why $(df -Pk "$cv_root" | awk 'NR == 2 { print "(" $6 ": " $5 ")" }')"
        cv_drop_spare
        rm -f "$cv_root/$cv_name"
        cv_unfit
    fi
}

# Sets cv_pid to this process's own, which in a subshell $$ is not.
cv_own_pid() {
    if [ -n "$cv_has_proc" ]; then read -r cv_pid _ </proc/self/stat; else cv_pid=$(exec sh -c 'echo $PPID'); fi
}

# Not with `&`, after which dash and BusyBox ignore INT and QUIT for good, and so would the command.
# The runner starts in the foreground, and frees this shell by killing the subshell between them.
cv_run_apart() (
    cv_own_pid
    cv_between=$cv_pid
    (
        cv_own_pid
        echo "$cv_pid" >"$cv_dir/pid"
        kill -s KILL "$cv_between" && cv_run
    )
    true
)

# Takes the claim of a command that was cancelled on its way, so that it never starts.
cv_withhold() {
    cv_claim || return
    echo withheld >"$cv_root/$cv_name"
    cv_say unstarted
}

cv_follow() {
    # Another shell may be halfway through the launch.
    for _ in 1 2 3 4 5; do
        cv_locate "$cv_name"
        if [ "$cv_token" = withheld ]; then
            cv_say unstarted
            return
        elif [ ! -e "$cv_root/$cv_name" ] || { [ -n "$cv_token" ] && [ ! -d "$cv_dir" ]; }; then
            cv_say missing
            return
        fi
        [ -e "$cv_dir/pid" ] && break
        sleep 1
    done
    cv_start_watching late
}

# A launch that was sent twice leaves its name behind, since one copy may still be on its way.
cv_forget() {
    cv_dismiss
    cv_locate "$1"
    [ "$2" != resent ] || true >"$cv_root/spent/$1"
    [ ! -p "$cv_dir/control" ] || echo leave 1<>"$cv_dir/control"
    rm -rf "$cv_dir" "${cv_root:?}/$1" >/dev/null 9>&- &
    # Most shells of a rollout serve one command, and would make a folder for nothing.
    [ "$cv_made" -le 1 ] || cv_prepare
}

cv_list() {
    for cv_left in "$cv_root"/*.*.*; do
        [ -f "$cv_left" ] || continue
        cv_locate "${cv_left##*/}"
        cv_status=''
        read -r cv_status <"$cv_dir/status"
        [ -z "$cv_status" ] && read -r cv_pid <"$cv_dir/pid" && kill -0 "$cv_pid" && continue
        [ -d "$cv_dir" ] || cv_dir=$cv_left
        cv_say left "${cv_left##*/}" "$(find "$cv_dir" -prune -mtime +30 -exec echo old \;)"
    done
    set -- "$cv_root"/spent/*
    [ ! -e "$1" ] || find "$cv_root/spent" -type f -mtime +30 -exec rm -f {} +
    # The spares of shells that were killed.
    set -- "$cv_root"/folders/at.*
    [ ! -e "$1" ] || find "$@" -prune -mtime +1 -exec sh -c '[ -e "$0/pid" ] || rm -rf "$0"' {} \;
}
