#!/bin/bash
# OpenSSH's SFTP server as a mailbox: a file of /srv/box is removed once it has been opened, before the client hears so.
# With an argument, its greeting does not give OpenSSH away.
set -u
export LC_ALL=C
log=$(mktemp)

copy() { dd bs="$1" count=1 iflag=fullblock status=none; }

remove_opened() {
    sed -n 's,^open "\(/srv/box/.*\)" flags.*,\1,p' "$log" | tee -a /tmp/opened | xargs -r rm -f
    : >"$log"
}

relay() {
    local a b c d packet
    packet=$(mktemp)
    while read -r a b c d < <(copy 4 | tee "$packet" | od -An -tu1); do
        copy $((a << 24 | b << 16 | c << 8 | d)) >>"$packet"
        case $(od -An -tu1 -j4 -N1 "$packet" | tr -d ' ') in
        2) [ $# = 0 ] || sed -i 's/posix-rename@/other-rename@/' "$packet" ;;
        102) remove_opened ;;
        esac
        cat "$packet"
    done
}

/usr/lib/openssh/sftp-server -e -l INFO 2>>"$log" | relay "$@"
