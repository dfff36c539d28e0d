# shellcheck shell=bash
# Sourced by the other scripts, from the top of the checkout: installs what is missing.

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# Takes PROGRAM:PACKAGE pairs, with Debian's package names.
need() {
    local pair missing=()
    for pair in "$@"; do
        command -v "${pair%%:*}" >/dev/null || missing+=("${pair#*:}")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    if ! command -v apt-get >/dev/null; then
        echo "Please install: ${missing[*]}" >&2
        return 1
    fi
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${missing[@]}" >/dev/null
}

need_rust() {
    PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin
    need cc:build-essential
    command -v cargo >/dev/null && return
    need curl:curl
    curl --proto '=https' --tlsv1.2 -sSf https://sh.rustup.rs | sh -s -- -y --no-modify-path
}

# The official MCP clients, mcp-sftp-orchestrator, and the linters.
need_clients() {
    local client=tests/client wanted
    wanted=$(cat $client/package.json $client/requirements.txt | cksum)
    [ "$(cat $client/venv/installed 2>/dev/null)" != "$wanted" ] || return 0
    need npm:npm python3:python3
    python3 -c 'import ensurepip' 2>/dev/null || need python3-venv:python3-venv
    npm install --silent --no-package-lock --prefix $client
    python3 -m venv $client/venv
    $client/venv/bin/pip install --quiet --disable-pip-version-check --requirement $client/requirements.txt
    echo "$wanted" >$client/venv/installed
}

# Sets CONVOI_TEST_NODE to a Node of version 22 or later, which MCP's conformance suite needs.
need_recent_node() {
    CONVOI_TEST_NODE=node
    if [ "$(node -p 'parseInt(process.versions.node)')" -lt 22 ]; then
        CONVOI_TEST_NODE=$PWD/target/node/bin/node
        [ -x "$CONVOI_TEST_NODE" ] || micromamba create --quiet --yes --prefix "$PWD/target/node" -c conda-forge nodejs=22 ||
            { echo "Please install Node 22 or later, or micromamba" >&2 && return 1; }
    fi
    export CONVOI_TEST_NODE
}

need_cargo_deny() {
    PATH=$PATH:$PWD/target/deny/bin
    command -v cargo-deny >/dev/null ||
        micromamba create --quiet --yes --prefix "$PWD/target/deny" -c conda-forge cargo-deny ||
        cargo install --locked --root target/deny cargo-deny
}

# Puts OpenSSH 10.5 and Go's SFTP server in CONVOI_TEST_SERVERS, and lends that folder to the containers.
need_other_servers() {
    export CONVOI_TEST_SERVERS=$PWD/target/servers
    [ -x "$CONVOI_TEST_SERVERS/bin/sshd" ] ||
        micromamba create --quiet --yes --prefix "$CONVOI_TEST_SERVERS" -c conda-forge openssh=10.5 ||
        { echo "Please install micromamba" >&2 && return 1; }
    if [ ! -x "$CONVOI_TEST_SERVERS/bin/go-sftp-server" ]; then
        [ -d /usr/share/gocode/src/github.com/pkg/sftp ] || need go-sftp:golang-github-pkg-sftp-dev
        need go:golang-go
        CGO_ENABLED=0 GO111MODULE=off GOPATH=/usr/share/gocode \
            go build -o "$CONVOI_TEST_SERVERS/bin/go-sftp-server" github.com/pkg/sftp/server_standalone
    fi
    CONVOI_TEST_RUN+=" --volume $CONVOI_TEST_SERVERS:/opt/servers:ro"
}

# Puts PostgreSQL's programs on the PATH, where Debian does not.
need_postgres() {
    local programs=(/usr/lib/postgresql/*/bin/initdb)
    [ -x "${programs[0]}" ] || need initdb:postgresql
    programs=(/usr/lib/postgresql/*/bin/initdb)
    [ ! -x "${programs[0]}" ] || PATH=$(dirname "${programs[-1]}"):$PATH
    need psql:postgresql-client
}

# Prints a port on loopback that nothing listens on.
free_port() {
    local port=$((30000 + RANDOM % 2000))
    while (: <>"/dev/tcp/127.0.0.1/$port") 2>/dev/null; do port=$((port + 1)); done
    echo "$port"
}

# Starts a throw-away PostgreSQL, and sets POSTGRES_URL. `stop_postgres` removes it.
start_postgres() {
    local port
    port=$(free_port)
    postgres_folder=$(mktemp -d)
    scripts/postgres "$postgres_folder" "$port" -c max_connections=400 2>/dev/null &
    postgres_pid=$!
    POSTGRES_URL=postgres://convoi@127.0.0.1:$port
    until pg_isready --quiet --dbname "$POSTGRES_URL/postgres"; do
        kill -0 "$postgres_pid"
        sleep 0.1
    done
}

stop_postgres() {
    kill -s QUIT "$postgres_pid"
    wait "$postgres_pid" || true
    rm -rf "$postgres_folder"
}

# Starts OpenSSH in a container, with the account demo, and sets SSHD_PORT. In the working folder, it writes that
# account's `key`, and a `config.toml` that names the server web1. Arguments go to the container's engine.
start_sshd() {
    ssh-keygen -q -t ed25519 -N '' -f key
    SSHD_PORT=$(free_port)
    printf '[servers.web1]\nhost = "127.0.0.1"\nport = %s\nuser = "demo"\nkey = "key"\n' "$SSHD_PORT" >config.toml
    # The container's shell reads this pipe, so the container ends when the script does.
    mkfifo orders answers
    # shellcheck disable=SC2086
    $CONVOI_TEST_RUN "$@" "$CONVOI_TEST_IMAGE" sh -e <orders >answers &
    exec 3>orders 4<answers
    in_container <<END
useradd --create-home --password '*' demo
echo '$(cat key.pub)' >/etc/ssh/authorized
mkdir -p /run/sshd
ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/host
/usr/sbin/sshd -h /etc/ssh/host -o ListenAddress=127.0.0.1:$SSHD_PORT -o AuthorizedKeysFile=/etc/ssh/authorized -o UsePAM=no
until [ -s /run/sshd.pid ]; do sleep 0.1; done
END
}

# Runs its input there as root, and fails if that does.
in_container() {
    printf '(\n%s\n) </dev/null >&2\necho done\n' "$(cat)" >&3
    read -r _ <&4
}

stop_sshd() {
    exec 3>&- 4<&-
}

# Lets cargo build for this target. Where rustup cannot add one, cargo builds its standard library from source.
need_target() {
    local source=$PWD/target/rust-src
    rustup target list --installed | grep -qx "$1" && return
    [ -d "$source" ] || ! RUSTUP_MAX_RETRIES=0 rustup target add "$1" 2>/dev/null || return 0
    [ -d "$source" ] ||
        micromamba create --quiet --yes --prefix "$source" -c conda-forge --no-deps "rust-src=$(rustc --version | cut -d' ' -f2)"
    export RUSTC_BOOTSTRAP=1 CARGO_UNSTABLE_BUILD_STD=std,panic_unwind
    export __CARGO_TESTS_ONLY_SRC_ROOT=$source/lib/rustlib/src/rust/library
}

# Has cargo build for Windows, in a folder of its own.
need_windows_target() {
    need x86_64-w64-mingw32-gcc:gcc-mingw-w64-x86-64 nasm:nasm
    need_target x86_64-pc-windows-gnu
    export CARGO_BUILD_TARGET=x86_64-pc-windows-gnu CARGO_TARGET_DIR=$PWD/target/windows CARGO_PROFILE_DEV_DEBUG=false
}

# Installs these from PyPI, in a folder of their own that goes last on the PATH.
need_python_tools() {
    local tools=$PWD/target/python-tools
    [ -d "$tools" ] || "$(command -v python3 || command -v python)" -m venv "$tools"
    [ -d "$tools/Scripts" ] && tools=$tools/Scripts || tools=$tools/bin
    "$tools/python" -m pip install --quiet --disable-pip-version-check "$@"
    PATH=$PATH:$tools
}

# Zig compiles and links for other systems, and for an older glibc.
need_zig() {
    need_python_tools cargo-zigbuild==0.24.1 ziglang==0.17.1
    export CARGO_ZIGBUILD_PYTHON_PATH=$PWD/target/python-tools/bin/python
}

need_actionlint() {
    PATH=$PATH:$PWD/target/actionlint/bin
    command -v actionlint >/dev/null || micromamba create --quiet --yes --prefix "$PWD/target/actionlint" -c conda-forge actionlint
}

# Sets CHROMIUM and FIREFOX, for the dashboard's tests.
need_browser() {
    [ -n "${CHROMIUM:-}" ] || need chromium:chromium
    CHROMIUM=${CHROMIUM:-$(command -v chromium)}
    export CHROMIUM
    need_firefox
}

need_firefox() {
    [ -n "${FIREFOX:-}" ] || need firefox-esr:firefox-esr
    FIREFOX=${FIREFOX:-$(command -v firefox-esr)}
    export FIREFOX
}

# Sets CONVOI_TEST_RUN to the command that starts a container of CONVOI_TEST_IMAGE. MORE_PACKAGES adds to it.
need_image() {
    local engine=(podman) packages=tests/container/packages more=${MORE_PACKAGES:-}
    if ! command -v podman >/dev/null && docker info >/dev/null 2>&1; then
        engine=(docker)
    else
        # crun refuses machines with hybrid cgroups.
        need podman:podman runc:runc
        engine+=(--runtime runc)
    fi
    CONVOI_TEST_IMAGE=localhost/convoi-sshd:$(printf %s "$more" | cat - tests/container/Containerfile $packages | cksum | cut -d' ' -f1)
    CONVOI_TEST_RUN="${engine[*]} run --rm --interactive --init --network=host --security-opt label=disable"
    CONVOI_TEST_RUN+=" --ulimit nofile=4096:4096 --ulimit nproc=4096:4096"
    export CONVOI_TEST_IMAGE CONVOI_TEST_RUN
    [ "${engine[0]}" = docker ] || need catatonit:catatonit
    "${engine[@]}" image inspect "$CONVOI_TEST_IMAGE" >/dev/null 2>&1 && return
    if command -v apt-get >/dev/null; then
        # From Debian's packages, which needs no image registry.
        need mmdebstrap:mmdebstrap
        mmdebstrap --quiet --variant=essential --include="$(paste -sd, $packages) $more" bookworm |
            "${engine[@]}" import - "$CONVOI_TEST_IMAGE" >/dev/null
    else
        "${engine[@]}" build --tag "$CONVOI_TEST_IMAGE" --build-arg "MORE=$more" --file tests/container/Containerfile tests/container
    fi
}
