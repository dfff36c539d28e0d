# shellcheck shell=sh
# File operations for a server with no SFTP. Paths start with a slash.
export LC_ALL=C
cv_format='%f %s %Y %u %g %n/'

cv_home() { stat -c "$cv_format" / >/dev/null && command -v head tail xargs readlink >/dev/null && pwd -P; }
cv_stat() { stat -c "$cv_format" "$1"; }
cv_stat_behind() { stat -L -c "$cv_format" "$1"; }
cv_real() { cv_stat_behind "$1" >/dev/null && readlink -f "$1"; }

cv_list() (
    ls -d "$1/." >/dev/null && cd "$1" && true <. || exit
    for cv_name in * .[!.]* ..?*; do
        if [ -e "$cv_name" ] || [ -h "$cv_name" ]; then printf '%s\0' "$cv_name"; fi
    done | xargs -0 -r stat -c "$cv_format" --
)

cv_must_be_free() {
    if [ -e "$1" ] || [ -h "$1" ]; then echo 'File exists' >&2 && return 1; fi
}

cv_link() { cv_must_be_free "$2" && ln -s -- "$1" "$2"; }

# $1 is the umask that leaves the wanted mode.
cv_folder() (umask "$1" && mkdir "$2")
cv_create() (cv_must_be_free "$2" && umask "$1" && set -C && true >"$2")
cv_empty() (umask "$1" && true >"$2")

# mv would move it into a folder of that name, also through a link.
cv_replace() {
    if [ -d "$2" ] && [ ! -h "$2" ]; then echo 'File exists' >&2 && return 1; fi
    { [ ! -d "$2" ] || rm "$2"; } && mv -f "$1" "$2"
}
cv_rename() { cv_must_be_free "$2" && mv "$1" "$2"; }

cv_touch() { TZ=UTC0 touch -c -t "$1" "$2"; }

# At most $2 bytes from the $1th on. A failure of tail must not pass for the end of the file.
cv_read() {
    { cv_failure=$({ tail -c "+$1" "$3" 2>&4 | head -c "$2" >&3; } 4>&1); } 3>&1
    case $cv_failure in '' | *'Broken pipe'*) ;; *) echo "$cv_failure" >&2 && return 1 ;; esac
}

# Takes its $1 bytes of input whatever happens, or they would be read as the next request.
cv_append() {
    head -c "$1" | {
        cat >>"$2"
        cv_code=$?
        cat >/dev/null
        exit "$cv_code"
    }
}

# The same, once the file has been cut to $1 bytes.
cv_append_at() {
    if dd if=/dev/null of="$3" bs=1 seek="$1"; then cv_append "$2" "$3"; else head -c "$2" >/dev/null && false; fi
}
