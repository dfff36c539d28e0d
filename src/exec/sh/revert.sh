# shellcheck shell=sh disable=SC2154
# A change that reverts itself. Its watchdog is a command like any other, which already has its sudo and waits for one
# line of input. `cv_count_down` gives that line. If it is killed, the input ends and the change is reverted.

# Whether a command of the attempt $1 is running.
cv_is_changing() {
    for cv_claim in "$cv_root/$1".[0-9]*; do
        cv_locate "${cv_claim##*/}"
        cv_status=''
        read -r cv_status <"$cv_dir/status"
        [ -z "$cv_status" ] && read -r cv_pid <"$cv_dir/pid" && kill -0 "$cv_pid" && return
    done
    return 1
}

# $1 names the attempt. $2 is how long a change may stay unconfirmed, and $3 how long it may take to begin, in quarters
# of a second. The decision is a link to a file that is already written: only one can be made, even on a full disk.
cv_count_down() {
    trap '' HUP
    cv_own=$cv_dir cv_idle=0
    if ! { echo confirm >"$cv_own/confirm" && echo revert >"$cv_own/revert" && true >"$cv_own/armed"; }; then
        echo unchanged
        return
    fi
    until [ -e "$cv_own/decision" ]; do
        if cv_is_changing "$1"; then cv_idle=0; fi
        if [ -e "$cv_own/begun" ] && [ "$2" != "$3" ]; then
            set -- "$1" "$2" "$2"
            cv_idle=0
        fi
        if [ "$cv_idle" -ge "$3" ]; then
            ln "$cv_own/revert" "$cv_own/decision"
            break
        fi
        if sleep 0.25; then cv_idle=$((cv_idle + 1)); else sleep 1 && cv_idle=$((cv_idle + 4)); fi
    done
    # A command that began just before the decision must not overtake the revert.
    while cv_is_changing "$1"; do sleep 1; done
    read -r cv_decision <"$cv_own/decision" || cv_decision=revert
    [ -e "$cv_own/begun" ] || [ ! -d "$cv_own" ] || cv_decision=unchanged
    echo "$cv_decision"
}

cv_await_armed() {
    cv_status=''
    until [ -e "$cv_dir/armed" ] || [ -n "$cv_status" ] || [ ! -d "$cv_dir" ]; do
        sleep 0.02 || sleep 1
        read -r cv_status <"$cv_dir/status"
    done
    if [ -e "$cv_dir/armed" ]; then cv_say armed; else cv_say unarmed; fi
}

# For a command of the change, which runs only while its watchdog waits.
cv_is_armed() (
    cv_locate "$cv_watchdog"
    true >"$cv_dir/begun" && [ ! -e "$cv_dir/decision" ] && read -r cv_pid <"$cv_dir/pid" && kill -0 "$cv_pid"
)

# $1 is `confirm` or `revert`. The watchdog's exit status then tells which decision came first.
cv_decide() {
    cv_locate "$cv_name"
    ln "$cv_dir/$1" "$cv_dir/decision"
}
