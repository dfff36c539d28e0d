cli-usage = Usage:
cli-verb = COMMAND
cli-verbs = Commands
cli-operands = Arguments
cli-flags = Options
cli-global = Global options
cli-example = Example: { $example }

## Commands

verb = Runs commands and moves files on SSH servers, through a persistent queue
verb-mcp = Serve an agent over MCP, on the standard input and output
    .example = convoi mcp --toolsets default,files
verb-exec = Run a command, stream its output, and exit with its code
    .example = convoi exec web1 -- 'df -h | sort'
verb-cp = Copy files to, from or between servers
    .example = convoi cp app.tar web1:releases/
verb-sync = Copy only what differs
    .example = convoi sync --delete site group:web:/var/www
verb-jobs = List or search jobs, newest first
    .example = convoi jobs --output 'disk full' --since 7d
verb-status = Show a job or a batch
    .example = convoi status 3f2a
verb-logs = Print all the output of a job or a batch
    .example = convoi logs -f 3f2a
verb-wait = Wait for a job or a batch, and exit with its code
    .example = convoi wait 3f2a
verb-cancel = Stop a job or a batch
    .example = convoi cancel 3f2a
verb-retry = Run again what did not complete
    .example = convoi retry --timeout 30m 3f2a
verb-servers = List servers, check their health, or trust a host key
    .example = convoi servers status group:web
verb-servers-list = List servers
verb-servers-status = Show latency, load, memory and disk
verb-servers-trust = Trust a server's new host key
verb-approve = Let a job or a batch that awaits approval run, once
    .example = convoi approve 3f2a
verb-deny = Refuse a job or a batch that awaits approval
    .example = convoi deny 3f2a --reason 'after the backup'
verb-audit = Show, export or verify who asked what
    .example = convoi audit --verdict deny --since 1d
verb-audit-list = Show the latest records
verb-audit-export = Write every matching record as a JSON line
verb-audit-verify = Check that no record was altered or removed
verb-schedules = List, set, pause or remove schedules
verb-schedules-list = List schedules
verb-schedules-set = Run a command, a transfer or a runbook by cron or interval, or change a schedule
    .example = convoi schedules set backup --cron '30 2 * * *' --timeout 2h db1 -- ./backup.sh
verb-schedules-show = Show a schedule's next and last runs
verb-schedules-pause = Start no run until it is resumed
verb-schedules-resume = Resume a paused schedule
verb-schedules-remove = Remove a schedule
verb-rooms = Talk with agents, and hear job events
verb-rooms-list = List rooms
verb-rooms-read = Show a room's latest messages
    .example = convoi rooms read -f deploy
verb-rooms-send = Send a message to a room
    .example = convoi rooms send deploy 'Go ahead'
verb-rooms-close = Close a room to everybody
verb-rooms-open = Open a closed room again
verb-call = Call any tool, and print its result as JSON
    .example = convoi call task_status '{"{"}"id": "3f2a"{"}"}'
verb-notify = Show the notices' deliveries, or send a trial
    .example = convoi notify test ops
verb-notify-list = Show each destination's state and latest notices
verb-notify-test = Send a trial notice now
verb-init = Write a config file, and print the lines for MCP clients
verb-check = Check the config file and inventories, and try servers
    .example = convoi check group:web
verb-import = Import the data folder of mcp-sftp-orchestrator
    .example = convoi import ~/.config/mcp-orchestrator
verb-export = Write all jobs and their output as JSON lines
    .example = convoi export queue.jsonl
verb-backup = Write the whole data folder as one file, while jobs run
    .example = convoi backup convoi.tar.gz
verb-restore = Restore a backup into an empty data folder, or add the jobs of an export
    .example = convoi restore convoi.tar.gz
verb-recover = Rebuild a damaged queue from what is left of it and from the audit. Nothing runs again
verb-daemon = Run, show or stop the daemon
verb-daemon-run = Run the daemon in the foreground
verb-daemon-status = Say whether the daemon runs, without starting it
verb-daemon-stop = Stop the daemon; commands on servers go on
verb-help = Explain a command

## Options: flag-COMMAND-NAME comes before flag-NAME

flag-config = The config file (also CONVOI_CONFIG)
flag-data-dir = The data folder (also CONVOI_DATA_DIR)
flag-url = A daemon elsewhere (also CONVOI_URL), with the token in CONVOI_TOKEN
flag-lang = The language (also CONVOI_LANG)
flag-json = Print the result as JSON
flag-help = Show this help
flag-version = Show the version
flag-verb = The command
flag-toolsets = The toolsets that the agent gets
flag-target = A server, user@host, a list with commas, group:NAME, a glob or all
flag-check-target = The servers to try
flag-cmd = One word is a shell script; several are a program and its arguments
flag-cwd = The folder to run in
flag-env = Set a variable
flag-stdin = Pass the standard input, which must be UTF-8 text, to the command
flag-pty = Run on a terminal; the job is then not durable
flag-stream = Print lines as they come, each after its server's name
flag-wait = If the result is a job or a batch that has not ended, wait for its end
flag-ok-codes = Exit codes that mean success
flag-timeout = Stop the job after this long, as in 90 or 15m; 0 is no limit
flag-exec-timeout = Stop the command after this long, as in 90 or 15m. Default 10m; 0 is no limit
flag-sudo = Act as root on the server
flag-sudo-user = Act as this user on the server
flag-detach = Print the job's id, and leave it running
flag-dry-run = Say what would be done
flag-remind-after = Show a reminder if the job has not ended by then
flag-idempotency-key = The same key gives the same job
flag-priority = Higher goes first
flag-run-at = Start no earlier than this, as in "2027-01-31 02:30"
flag-retries = Further attempts after a failure
flag-after = Start only once these jobs or batches have completed
flag-notify-room = Tell this room of its events
flag-concurrency = Most servers at once
flag-canary = So many servers go first, and all must complete
flag-max-failures = Past this many failures, skip the rest
flag-name = The schedule's name
flag-cron = Minute, hour, day, month and weekday
flag-every = An interval, as in 15m
flag-timezone = An IANA name; by default this machine's
flag-overlap = What a run does while the last one goes on
flag-missed = What becomes of runs missed during downtime
flag-room = The room's name
flag-message = The text
flag-as = The sender's name; by default your account's
flag-rooms-read-follow = Keep printing new messages
flag-rooms-read-cursor = Start after this message; 0 gives all
flag-yes = Approve it at once if a rule asks
flag-approve-yes = Do not ask for confirmation on a terminal
flag-reason = Why, for the agent to read
flag-audit-alias = Only records about this server
flag-audit-tool = Only calls of this tool
flag-audit-id = Only this call, job or batch
flag-audit-file = Earlier files that were set aside, oldest first
flag-who = Only this caller: operator, operator:ACCOUNT, agent, agent:CLIENT or token:NAME
flag-verdict = Only this verdict
flag-since = From this date or RFC 3339 time, or this long ago, as in 2h
flag-audit-until = Up to this time, written as for --since
flag-jobs-until = Up to this time, written as for --since
flag-search = Only jobs with this text in a command, a path or a name
flag-output = Only jobs that printed a line which matches, with those lines
flag-source = A path or a glob, here or as alias:path
flag-destination = A path, here or as alias:path
flag-force = Replace existing files
flag-pickup = Download each file once, when it has settled. Finding none is a success
flag-settle = For a pickup, how long a file must stay unchanged. Default: 10s
flag-remove-source = For a pickup, remove each source once its copy is on disk
flag-move-to = For a pickup, move each source to this folder of its server
flag-recursive = Folders are always copied whole
flag-delete = Remove from the destination what the source lacks
flag-verify = Check every file by SHA-256
flag-in-place = Write straight to the final name, for a gateway, a drop box or a mounted file
flag-exclude = Neither copy nor delete what matches
flag-limit-rate = Most bytes a second, as in 5MiB
flag-status = Only jobs with this status
flag-jobs-alias = Only jobs of these servers
flag-batch-id = Only jobs of this batch
flag-limit = How many to list
flag-cursor = Go on from an earlier page
flag-id = An id, or a unique start of it
flag-follow = Keep printing until the job ends. A batch's lines come after their server's name
flag-abandon = Give up a job whose server is out of reach
flag-alias = The server
flag-fingerprint = The key's fingerprint, SHA256:…, confirmed by other means
flag-tool = The tool's name; `convoi call help` lists them
flag-arguments = Its arguments as a JSON object, or - to read them from the standard input
flag-connect = Try every server of `all`
flag-folder = The folder that holds servers.json
flag-export-file = The file to write; by default the standard output
flag-backup-file = The file to write, or - for the standard output
flag-restore-file = The file to read; by default the standard input
flag-resume = Go on with unfinished jobs and schedules. Only if the original queue never runs again
flag-on-demand = Started by a client

## Results

cli-ago = { $duration } ago
cli-cancelling = Cancelling { $id }. Press Ctrl-C again to leave without waiting.
cli-check_failed = { $alias }: fails at { $stage ->
        [config] its settings
        [name] name resolution
        [tcp] TCP
        [host_key] the host key
        [login] login
        [shell] the shell
       *[sftp] SFTP
    }. { $cause }
cli-check_passed = { $alias }: name, TCP, host key, login, shell and SFTP work.
cli-checked = { $path }: { $servers } { $servers ->
        [one] server
       *[other] servers
    }, { $problems } { $problems ->
        [one] problem
       *[other] problems
    }.
cli-daemon_absent = The daemon is not running.
cli-daemon_running = The daemon is running: pid { $pid }, version { $version }, { $unfinished } { $unfinished ->
        [one] unfinished job
       *[other] unfinished jobs
    }.
cli-token = Your token is { $name }, with the role { $role }.
cli-daemon_stopped = The daemon has stopped.{ $unfinished ->
        [0] {""}
       *[other] {" "}Unfinished jobs, which its next start takes up: { $unfinished }.
    }
cli-exported = { $count } { $count ->
        [one] job
       *[other] jobs
    } exported.
cli-restored = { $added } { $added ->
        [one] job
       *[other] jobs
    } restored; { $known } already here.
cli-restored_at_rest = Without --resume, unfinished jobs come back ended and schedules paused, and tunnels are left out.
cli-export_leaves_out = An export leaves out rooms, snapshots, the audit, notices, what pickups have taken and servers.json. `convoi backup` holds them all.
cli-backed_up = The backup holds the queue and { $files } { $files ->
        [one] file
       *[other] files
    } ({ $size }). It can hold secrets, and leaves out the config file and runbooks.
cli-backup_restored = The backup of { $time } is restored. Records in its audit: { $records }.
cli-backup_at_rest = Without --resume, tunnels are left out. Unfinished jobs that came back ended: { $jobs }. Schedules now paused: { $schedules }.
cli-more_matches = There may be more: `convoi logs { $id }` prints all.
cli-plain_http = { $url } is not encrypted: anybody on the way can read your token.
cli-approved_by = Approved by { $by }.
cli-no_destinations = No notices are sent. A `[notify.NAME]` table in the config file names a destination.
cli-unfinished = { $id } has not ended, and this exit code says nothing of it. Add --wait, or run `convoi wait { $id }`.
cli-input_ignored = The standard input was not sent to the command. Add --stdin to send it, or </dev/null to silence this.
cli-excerpt = This is an excerpt. `convoi logs { $id }` prints all the output.
cli-retried_as = Retried as { $id }.
cli-nothing_to_recover = The queue is sound, and was left as it is.
cli-recovered = The queue is rebuilt. Jobs kept as they were: { $kept }. With their outcome from the audit: { $audit }. With an unknown outcome: { $unknown }.
cli-recovered_unknown = `convoi jobs --status crashed` lists the jobs that may have run. Check their servers before running them again.
cli-recovered_schedules = These schedules are paused until you check them and run `convoi schedules resume NAME`: { $names }.
cli-recovered_calls = What these calls stored in the queue may be lost, and `convoi audit --tool TOOL` shows them: { $calls }.
cli-recovered_files = The damaged files are kept in { $path }, which you may remove.
cli-initialised = Wrote { $path }. List there the servers that ssh_config lacks. `convoi check NAME` then tries one.
cli-more = There are more: add --cursor { $cursor }
cli-in = in { $duration }
cli-every = every { $period }
cli-no_rooms = No rooms. An agent makes one with join_room, and a job with --notify-room.
cli-no_schedules = No schedules. `convoi schedules set` makes one.
cli-confirm = Approve this, once? (yes/no)
cli-approved = Approved. { $state }
cli-denied = Denied. { $state }
cli-room_awaited = No room is named "{ $room }" yet. Waiting for its first message.
cli-yes = yes y
cli-no_records = No records.
cli-event-call = call
cli-event-outcome = end of a call
cli-event-asked = asks for approval
cli-event-approval = decision
cli-event-ended = ended
cli-and_more = { $names } and { $count } more
cli-earlier_records = Earlier records are left out ({ $count }). Raise --limit, or use `convoi audit export`.
cli-audit_whole = The chain is whole, with { $count } { $count ->
        [one] record
       *[other] records
    }. Last hash: { $hash }
cli-no_jobs = No jobs.
cli-no_servers = No servers yet. List them in { $path } (`convoi init` writes it) or in ~/.ssh/config.
cli-plan = { $alias }: { $copy } to copy ({ $size }), { $skip } to skip, { $delete } to delete.
column-id = ID
column-server = SERVER
column-status = STATUS
column-created = CREATED
column-work = JOB
column-remark = REMARK
column-attempts = ATTEMPTS
column-notice = NOTICE
column-name = NAME
column-when = WHEN
column-next = NEXT RUN
column-last = LAST RUN
column-due = DUE
column-room = ROOM
column-members = MEMBERS
column-messages = MESSAGES
column-active = ACTIVE
column-who = WHO
column-verdict = VERDICT
column-outcome = OUTCOME
column-user = USER
column-host = HOST
column-port = PORT
column-groups = GROUPS
column-origin = ORIGIN
column-latency = LATENCY (ms)
column-load = LOAD
column-memory = MEMORY (%)
column-disk = DISK (%)
config-template =
    # Convoi's configuration. Edits apply without a restart, and `convoi check` validates them.
    # The hosts of ~/.ssh/config already work. `convoi init --example` explains every key.

    # language = "en"

    # [local]
    # roots = ["~/deploy"]    # where agents may read and write on this machine

    # [inventory]
    # ansible = ["hosts.ini"]

    # [servers.web1]
    # host = "web1.example.org"
    # user = "deploy"
    # key = "~/.ssh/id_ed25519"    # without it: the ssh-agent, then the usual keys
    # groups = ["web"]
    # sudo_password = {"{"} command = "pass show web1" {"}"}    # or a string, env or file

imported-notes = Notes: { $count }
imported-apis = APIs: { $count }
imported-projects = Projects: { $count }
imported-journals = Work journals: { $count }
imported-tunnel_ports = Ports allowed for tunnels: { $count }
imported-tunnels = Tunnels: { $count }
imported-history = Lines of history: { $count }
imported-jobs = Jobs: { $count }
imported-snapshots = Snapshots: { $count }
imported-deny_patterns = Deny patterns: { $count }

## Setting up

verb-dashboard = Sign in to the dashboard, in a browser
verb-completions = Print a shell's script that completes commands, options and servers
    .example = source <(convoi completions bash)
verb-man = Print the man page, or write one for each command
    .example = convoi man ~/.local/share/man/man1
verb-daemon-service = Print a service file, so that schedules outlast a reboot
    .example = convoi daemon service > ~/.config/systemd/user/convoi.service
flag-no-open = Only print the address
flag-clients = Only print the lines for MCP clients
flag-example = Only print a config file that explains every key
flag-shell = The shell
flag-man-folder = The folder to write the pages in
flag-manager = By default, this system's
flag-replace = First stop the daemon that is running
cli-dashboard = This address signs one browser in, within five minutes. It gives your powers: keep it from agents.
cli-clients = To give Convoi to an agent, take the line for its client.
cli-man_written = The man pages are in { $path }.
client-claude_code = Claude Code, in a terminal:
client-claude_desktop = Claude Desktop, in claude_desktop_config.json:
client-codex = Codex, in a terminal:
client-codex_config = Or, if your ssh-agent's socket changes from one login to the next, in ~/.codex/config.toml:
client-cursor = Cursor, in ~/.cursor/mcp.json:
client-vs_code = VS Code, in a terminal:
verb-run = Run a runbook, and show each server's progress
    .example = convoi run deploy version=1.2.4
flag-run-name = The runbook's name
flag-run-params = Its parameters
flag-run-alias = Only these of its servers
verb-runbooks = List the runbooks, or show one
    .example = convoi runbooks show deploy
verb-runbooks-list = List the runbooks, with their mistakes
verb-runbooks-show = Show a runbook's file
verb-runbooks-schema = Print the JSON Schema of runbook files, for an editor
flag-runbooks-name = The runbook's name
verb-schedules-run = Start one run of a schedule now, and follow it
flag-runbook = Run this runbook, instead of a command
flag-param = A parameter of that runbook
flag-cp = Copy files, as `convoi cp` does
flag-sync = Copy what differs, as `convoi sync` does
flag-schedules-alias = The servers, where they are not given with a command
flag-schedules-tool = Call this job tool
flag-schedules-arguments = That tool's arguments, as a JSON object
flag-schedules-timeout = Stop a run after this long. Default: 10m for a command, none for a transfer; 0 is no limit
flag-notify-name = The destination, as in [notify.NAME]
flag-undo = For a runbook's run, also undo the steps that have started
flag-secret-env = Set a variable to a named secret
flag-secret-stdin = Give a named secret as the command's input
flag-fresh-login = Run on a new login, which later jobs use too
flag-login-shell = Run in a login shell, with the account's profile
flag-until = Repeat the command until it succeeds, for at most this long
flag-until-every = The pause between two tries. Default: 2s
flag-successes = How many times in a row it must succeed. Default: 1
flag-revert = The server runs this by itself unless Convoi can log in again after the change
flag-within = How long after the change it waits. Default: 60s
flag-confirm = A command that must also succeed on that login
cli-no_runbooks = There is no runbook. Each is a YAML file in { $path }, or under `[runbooks] paths`.
column-step = STEP
column-done = DONE
column-undone = UNDONE
column-params = PARAMETERS
column-description = DESCRIPTION
verb-daemon-start = Start the daemon in the background, unless it runs
flag-final = Stop this queue for good first, so that `restore --resume` elsewhere repeats nothing
cli-retired = This queue will not start again. Go on with `convoi restore --resume`, in a new data folder or database.
cli-backup_not_final = It was not a final backup: whatever the original queue did after that time may run again once a daemon starts here. To move a queue, use `convoi backup --final`.
npm-no_program = Convoi cannot start from the package { $package }: { $cause }. Install that package's .tgz file beside the launcher's. There are builds for Linux with glibc, macOS and Windows, on x86-64 and ARM.
