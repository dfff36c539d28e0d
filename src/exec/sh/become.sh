# shellcheck shell=sh disable=SC2016,SC2094
# Makes su or doas, named by $0, behave as `sudo -S -p PROMPT -u USER -- COMMAND…` does.
# $1 is "yes" if a password is configured, and sudo's arguments follow.
has_password=$1 prompt=$4 user=$6
shift 7

quoted() {
    for word; do printf "'%s' " "$(printf '%s\n' "$word" | sed "s/'/'\\\\''/g")"; done
}

ask() {
    password=''
    [ "$has_password" = yes ] || return 0
    printf %s "$prompt" >&2
    IFS= read -r password
}

if [ "$0" = su ]; then
    line="exec $(quoted "$@")"
    option=-c
    # Its -c would take the terminal away.
    if [ -t 0 ] && su --help 2>&1 | grep -q session-command; then option=--session-command; fi
    # Root needs no password, and may become an account that has no shell.
    [ "$(id -u)" != 0 ] || exec su -s /bin/sh "$user" "$option" "$line"
    [ ! -t 0 ] || exec su "$user" "$option" "$line"
    ask
    # The password has an input of its own, so that it never reaches the command.
    exec 3<&0
    printf '%s\n' "$password" | su "$user" -c "exec /bin/sh -c $(quoted "$line") <&3 3<&-"
    exit
fi

[ ! -t 0 ] || exec doas -u "$user" -- "$@"
[ "$has_password" = yes ] || exec doas -n -u "$user" -- "$@"
case $(doas -n -u "$user" -- sh -c : 2>&1 </dev/null) in
*' required'*) ;;
*) exec doas -n -u "$user" -- "$@" ;;
esac
# doas reads a password from a terminal alone, and drops what was typed before its prompt.
ask
screen=$(mktemp) || exit
exec 3<&0 4>&1 5>&2 6>"$screen" 7<"$screen"
rm -f "$screen"
line="exec doas -u $(quoted "$user" -- sh -c 'exec setsid -w "$@"' sh "$@") <&3 >&4 2>&5"
{
    tries=0 shown=''
    until IFS= read -r shown <&7 || [ -n "$shown" ] || [ $((tries += 1)) -gt 1500 ]; do sleep 0.02; done
    printf '%s\n' "$password"
} 3<&- 4>&- 5>&- | SHELL=/bin/sh script -qec "$line" /dev/null >&6
