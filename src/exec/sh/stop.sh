# shellcheck shell=sh disable=SC2154
# Ends a command's processes, and no others.

# Each living process: pid, parent, session (else process group) and start time.
cv_table() {
    if [ -r /proc/self/stat ]; then
        cat /proc/[0-9]*/stat | awk '{ pid = $1; sub(/.*\) /, "") } $1 != "Z" { print pid, $2, $4, $20 }'
    else
        ps -A -o pid= -o ppid= -o pgid= -o stat= -o lstart= | awk '$4 !~ /^Z/ { print $1, $2, $3, $6 $7 $8 }'
    fi
}

cv_as_owner() {
    if [ -z "$cv_user" ]; then
        "$@"
    else
        printf '%s\n' "$cv_password" | eval "$cv_become"' -S -p "" -u "$cv_user" -- "$@"'
    fi
}

# A process that left both its parent and its session still carries the command's variable.
cv_marked() { cv_as_owner grep -l "CONVOI_JOB=$cv_name/" /proc/[0-9]*/environ | cut -d/ -f3; }

# Prints pid:start for the runner's children but its guard, for `root`, for the marked and for those
# already `known`; then for their descendants and the other members of their sessions.
cv_members() {
    cv_table | awk -v runner="$1" -v guard="$2" -v root="$3" -v known=" $4 " -v marked=" $(cv_marked | tr '\n' ' ')" '
        { parent[$1] = $2; session[$1] = $3; start[$1] = $4 }
        END {
            spared = (guard in session) ? session[guard] : ""
            is_runner = (guard in parent) && parent[guard] == runner
            do {
                grown = 0
                for (pid in start) {
                    if (pid in member || pid == guard) continue
                    if (pid == root || (is_runner && parent[pid] == runner) || index(marked, " " pid " ") ||
                        index(known, " " pid ":" start[pid] " ") || parent[pid] in member || session[pid] in taken) {
                        member[pid] = grown = 1
                        if (session[pid] != spared && session[pid] > 1) taken[session[pid]] = 1
                        printf "%s:%s ", pid, start[pid]
                    }
                }
            } while (grown)
        }'
}

cv_signal_members() {
    cv_pids=''
    for cv_member in $cv_known; do cv_pids="$cv_pids ${cv_member%%:*}"; done
    # shellcheck disable=SC2016,SC2086
    if [ -z "$cv_user" ]; then
        # The command may itself have used sudo.
        for cv_pid in $cv_pids; do
            kill -s "$1" "$cv_pid" || { ps -p "$cv_pid" >/dev/null && sudo -n kill -s "$1" "$cv_pid"; }
        done
    else
        cv_as_owner sh -c 'kill -s "$0" "$@"' "$1" $cv_pids || kill -s "$1" $cv_pids
    fi
}

# TERM, then KILL after the grace time, until none is left. Fails if there was nothing to stop.
cv_stop() {
    cv_known=$(cv_members "$1" "$2" "$3" '')
    [ -n "$cv_known" ] || return
    cv_signal_members TERM
    cv_signal_members CONT
    cv_tenths=0
    while cv_known=$(cv_members "$1" "$2" '' "$cv_known") && [ -n "$cv_known" ]; do
        [ "$cv_tenths" -lt "$cv_grace" ] || cv_signal_members KILL
        if [ "$cv_tenths" -lt $((cv_grace + 20)) ] && sleep 0.1; then
            cv_tenths=$((cv_tenths + 1))
        else
            sleep 1
            cv_tenths=$((cv_tenths + 10))
        fi
    done
}
