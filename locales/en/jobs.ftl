list-empty = none
unit-days = { $count } { $count ->
        [one] day
       *[other] days
    }
unit-hours = { $count } { $count ->
        [one] hour
       *[other] hours
    }
unit-minutes = { $count } { $count ->
        [one] minute
       *[other] minutes
    }
unit-seconds = { $count } { $count ->
        [one] second
       *[other] seconds
    }
unit-milliseconds = { $count } ms
unit-pair = { $first } { $second }
unit-bytes = { $count } { $count ->
        [one] byte
       *[other] bytes
    }
unit-size = { $whole }.{ $tenths } { $power ->
        [1] KiB
        [2] MiB
        [3] GiB
       *[other] TiB
    }
output-omitted = … { $size } left out: task_output gives the rest …

## Jobs and batches

job-queued = Waiting for a free slot on { $alias }.
job-connecting = Connecting to { $alias }.
job-timed = Waiting for its time, { $time }, in { $delay }.
job-after = Waiting for the end of: { $awaited }.
job-canary = Waiting for { $count ->
        [one] the canary
       *[other] the canaries
    } to complete.
job-turn = Waiting for its turn, under the batch's concurrency.
job-restoring = Waiting for `convoi restore` to be run to its end.
job-awaiting_approval = Waiting for a person to run `convoi approve { $id }` or `convoi deny { $id }`. { $reason }
job-permitted = Approved. The same call now goes through, once.
job-permit_used = The approval has been used.
batch-awaiting_approval = { $count } { $count ->
        [one] job waits
       *[other] jobs wait
    } for a person to run `convoi approve { $id }` or `convoi deny { $id }`.
approval-question = An agent asks for your approval. { $reason }
approval-choice = Approve this, once
job-retrying = Attempt { $attempt } starts in { $delay }. The last one failed: { $cause }
job-running = Running on { $alias } for { $duration }.
job-running_step = Running on { $alias } for { $duration }, at step { $step }.
job-polling = Trying on { $alias } for { $duration }. Try { $tries } failed: { $cause }
job-rebooting = Waiting for { $alias } to be back, for { $duration }. { $cause }
job-reverting = Reverting the change on { $alias }. { $cause }
job-edited = Changed on { $alias }.
job-unedited = It was already so on { $alias }.
warning-reverted = The change was reverted.
warning-diff_cut = The diff is cut short.
job-copying = Copying: { $done } of { $total }, { $files } of { $total_files } { $total_files ->
        [one] file
       *[other] files
    }, at { $rate }/s.
job-time_left = { $state } Time left: { $left }.
job-out_of_reach = { $alias } has been out of reach since { $since } ({ $duration }). Convoi keeps trying, and a command that had started may still be running. { $cause }
job-cancelling = Stopping on { $alias }.
job-cancel_kept = The cancel is kept, and will be carried out when the server is back. { $state }
job-completed = Completed on { $alias } in { $duration }.
job-copied = { $count } { $count ->
        [one] file
       *[other] files
    } copied ({ $size }) and { $skipped } skipped, in { $duration }.
job-reused = Of that, { $size } were there already, and were not sent.
job-picked_up = { $count ->
        [0] No new file.
        [one] 1 file picked up ({ $size }).
       *[other] { $count } files picked up ({ $size }).
    }{ $waiting ->
        [0] {""}
       *[other] {" "}Left for a later poll, since they are not settled: { $waiting }.
    }
job-deleted = { $count } { $count ->
        [one] file
       *[other] files
    } deleted from the destination.
job-disk_full = Its output waits on { $alias }. { $cause } It is collected once there is room; a cancel drops the rest.
job-waiting_for_room = It starts once there is room. { $cause }
job-failed = Failed on { $alias }. { $cause }
job-crashed = The outcome on { $alias } is unknown. { $cause }
job-wait_again = The wait ran out, and the job goes on: call again. { $state }
job-dry_run = Dry run for { $count } { $count ->
        [one] server
       *[other] servers
    }: nothing was done.
batch-running = { $ended } of { $total } { $total ->
        [one] job
       *[other] jobs
    } ended, { $failed } of them without success.
batch-completed = Completed on { $total } { $total ->
        [one] server
       *[other] servers
    }.
batch-failed = { $failed } of { $total } { $total ->
        [one] job
       *[other] jobs
    } did not complete.
batch-cancelled = Cancelled. { $completed } of { $total } { $total ->
        [one] job
       *[other] jobs
    } had completed.
batch-workflow_completed = Completed: { $completed } { $completed ->
        [one] job
       *[other] jobs
    } ran, and { $unneeded } { $unneeded ->
        [one] was
       *[other] were
    } not needed.
batch-wait_again = The wait ran out, and the batch goes on: call again with this cursor. { $state }
blame-job = job { $id } on { $alias }. { $cause }
blame-listed = job { $id } on { $alias }, listed above.
cause-same = The same cause as for { $place }.
cause-see = See { $place }.
blame-step = step "{ $name }", { $failure }
blame-unknown = { $id } ended without success.
blame-unneeded = { $id } was not needed, and never ran.
blame-forgotten = { $id } is no longer kept, so its outcome is unknown.
pair = { $first } { $second }
reminder-was_running = Reminder: this job had been running for { $duration }. The reminder no longer stands.
reminder-was_pending = Reminder: this job had been waiting for { $duration }. The reminder no longer stands.
reminder-running = Reminder: this job has been running for { $duration }, and last wrote something { $silence } ago. Read task_output, wait with wait_for_task, or stop it with task_cancel.
reminder-silent = Reminder: this job has been running for { $duration }, and has written nothing. Wait with wait_for_task, or stop it with task_cancel.
reminder-transfer = Reminder: this transfer has been running for { $duration }. { $state } Wait with wait_for_task, or stop it with task_cancel.
reminder-pending = Reminder: this job was submitted { $duration } ago, and is not running. { $state } Wait with wait_for_task, or drop it with task_cancel.
reminder-batch = { $alias }: { $reminder }

## Warnings

warning-attached = The command is not durable, and would not survive a lost connection: { $reason }.
attached-configured = this server is set to have no POSIX shell
attached-no_shell = no POSIX shell answers on this server ({ $answer })
attached-pty = it runs on a terminal
attached-unfit = the server cannot hold its folder ({ $cause })
warning-background = The command left a process running in the background. What that writes from now on is not collected.
warning-output_incomplete = The end of the output may be missing.
warning-dropped = The output passed the lower of `[limits] job_output` and `[queue] keep_size`: { $size } before its end was not kept.
warning-lossy = Some of the output is not valid { $encoding }. task_output with encoding base64 gives the exact bytes, and the server's `encoding` can be set.
warning-masked = A configured secret turned up in the output, and was overwritten with asterisks.
warning-messages_expired = { $count } { $count ->
        [one] message
       *[other] messages
    } expired unread, past the limits of `[rooms]`.
warning-arguments_omitted = Its arguments are too large to show. `convoi export` gives them.
warning-long_line = A matching line was cut at { $limit }.
warning-batch_cut = This lists only part of the batch, failures first. task_queue with batch_id gives every job.
warning-batch_forgotten = Some of its jobs are no longer kept, and neither is their output: { $count }.
place-last_good_config = The config file has an error. { $cause } Under its last good version
warning-broken_edit = The config file has an error, so its last good version stays in force. { $cause }
warning-http = HTTP is not served as configured. { $cause }
warning-idle_rules = Some rules of the config file apply to no server. { $cause }
warning-option_ignored = Convoi does not honour the ssh_config option { $option }.
warning-vault_unread = { $path } is encrypted with Ansible Vault and was not read, so no address, account or key in it applies. Set [inventory] vault_password.
warning-agent_not_forwarded = ssh_config's ForwardAgent does not apply. To lend the ssh-agent to commands, the operator sets `forward_agent = true` for this server in the config file; `false` silences this.
warning-not_resumed = { $path } was sent again from its start, since { $side } cannot go on in the middle of a file.
warning-attributes = Modes or times could not be set on { $side }. The contents are right.
warning-owner = { $path } on { $side } could not keep its owner or group.
warning-not_atomic = { $side } cannot replace a file atomically: each replaced file was missing for a moment.
warning-not_deleted = Some files failed, so what delete would have removed was left.
warning-special_file = Skipped { $path } on { $side }: it is a device, a socket or a FIFO.
warning-run_would_fail = As things stand, a run of it would be refused. { $cause }
warning-searched_in_part = Some jobs' output is not kept whole, and only what is left of it was searched.
warning-earlier_notices = Earlier notices are left out. Raise the limit to see them.
warning-filter_schedule = { $name } listens for the schedule "{ $schedule }", which does not exist.
warning-audit_unreadable = Some lines of the audit cannot be read, and are left out. Run `convoi audit verify`.
warning-config_unchecked = The config file was not checked, since this token is limited to some servers.
warning-nothing_there = { $path } does not exist on { $side }. Check the path if you expected files.
warning-link_not_picked_up = { $path } on { $side } is a link, and is not picked up.
warning-pickup_cut = One poll takes the { $limit } oldest files. The next takes the rest.
warning-changed_since_pickup = { $path } on { $side } has changed since it was delivered, so it stays there. A later poll takes it as a new file.
warning-changed = { $path } changed during the copy, which started again. The copy holds the later version.
warning-growing = { $path } kept growing. The copy holds its first { $size }.
warning-resent = The resumed copy of { $path } differed from its source, so it was sent again from the start.
warning-litter = The temporary file { $path } could not be removed. { $cause }
warning-acl_unknown = Access control lists cannot be read on { $side }, nor extended attributes. If a replaced file had any, they are gone.
warning-written_in_place = The file was backed up and written in place, not replaced in one step: { $reason }.
unfit-hard_links = it has other hard links
unfit-folder = this account cannot make a file in its folder
unfit-owner = a new file could not be given its owner, group and mode
unfit-attributes = a new file could not be given its access control list, extended attributes or SELinux label
unfit-acl_unknown = it may have an access control list, which cannot be read there
unfit-rename = nothing can be renamed over it
warning-partly_written = { $path } was being written in place when it stopped, so a part of it may have been read or collected.
warning-written_again = { $path } was written to { $side } again from its start, after an interruption. A part of it may have been read or collected meanwhile.
warning-unverified_in_place = { $side } cannot hash a file, and in_place reads none back, so verify checked only that every write was acknowledged.
warning-no_exit_status = This device gives no exit status. Convoi only knows its usual error lines, so read the output.
warning-inventory_stale = The servers of [inventory] command are those of { $at }. { $cause }
warning-inventory_missing = The servers of [inventory] command are missing. { $cause }
warning-as_written = With more than { $limit } servers, Ansible's hosts are shown without what ssh_config adds. Choose fewer to see their real host, port and user.
warning-overwritten = Access control lists cannot be read on { $side }, so the file was overwritten in place to keep any that it has.
warning-only_copy = { $path } went away as it was read. Its only copy is kept as { $copy }.
warning-unverified = { $path } went away as it was read, so only the size of its copy could be checked.
warning-link_rewritten = { $side } rewrote the link { $path }, which leads to { $target }.
warning-ignored = The argument "{ $name }" has no effect in this call, and was ignored.
warning-list_cut = "{ $name }" lists only { $shown } of { $total }.
warning-plan_cut = Only the first { $limit } paths to copy and to delete are listed. The counts are whole.
warning-more_of_a_kind = Only { $limit } warnings of each kind are listed, and there were more.
warning-more_notes = The note on { $alias } has more warnings ({ $count }), which server_note_get gives.
warning-more_to_retry = More than { $limit } jobs could be retried. Call again for the next ones.
warning-retry_skips_stages = Jobs of rollouts and workflows, and jobs that wait for others, were left out. Retry each, or its batch, with task_retry.
warning-password_dropped = The stored password of { $alias } was dropped, since its address has changed.
warning-local_sudo = sudo applies to servers only. Files on this machine are used with the daemon's own rights.
warning-content_left_out = The content of { $label } is left out for its size. file_read gives it in parts.
warning-scrollback_cut = Earlier lines of the pane are left out: { $count }.
warning-tail_cut = The last { $count } lines take more than { $limit }, so only their end is covered. Read the rest by offset.
warning-no_such_attempt = There is no such attempt. The job's number of attempts is { $count }.
warning-earlier_messages = Earlier messages are left out ({ $count }). The cursor { $cursor } gives them all.
warning-output_disk_full = The disk that holds Convoi's data was full, so the rest of the output was dropped.
warning-recovered_end = The queue was damaged. This job's end was rebuilt from the audit and its output files, so its times are approximate.
warning-outline = The damaged queue lost this job's full request, so it cannot be retried.
warning-more_failures = The list of failures leaves out { $count } { $count ->
        [one] file
       *[other] files
    }.
warning-replaced_by_folder = { $path } on { $side } was deleted, since the source has a folder of that name.

## Servers

server-saved = Server { $alias } saved. It was not tried: fleet_status does that.
server-removed = Server { $alias } removed.
server-trusted = { $alias } is now known by the key { $fingerprint }.
server-imported = { $servers } { $servers ->
        [one] server
       *[other] servers
    } and { $groups } { $groups ->
        [one] group
       *[other] groups
    } imported.
blocklist-added = Commands that match "{ $pattern }" are now refused.
blocklist-removed = The pattern "{ $pattern }" is removed.
blocklist-absent = The pattern "{ $pattern }" was not in the list.
group-saved = Group { $name } saved, with { $count } { $count ->
        [one] server
       *[other] servers
    }.
group-removed = Group { $name } removed.
fleet-summary = { $total } { $total ->
        [one] server
       *[other] servers
    } examined, { $problems } with a problem.
fleet-disk = The disk at { $mount } is { $percent }% full.
fleet-memory = Memory is { $percent }% used.
fleet-load = The load is { $load }, for { $cpus } { $cpus ->
        [one] processor
       *[other] processors
    }.
## Rooms and schedules

event-job = Job { $id } ({ $alias }): { $state }
event-step = Job { $id } (step "{ $name }", { $alias }): { $state }
event-batch = Batch { $id }: { $state }
event-forgotten = { $id } is no longer kept, past `[queue] keep`.
room-joined = Joined { $room }, which now has { $count } { $count ->
        [one] member
       *[other] members
    }.
room-left = Left { $room }.
room-silent = No message came in time. One that is sent meanwhile is kept: call again.
room-waiting = Waiting for a message in { $room }.
room-locked = { $room } is closed.
room-opened = { $room } is open.
schedule-next = Next run: { $time }.
schedule-paused = Paused.
schedule-over = It has no further run.
schedule-removed = Schedule { $name } removed. Runs that have started go on.
schedule-overlapped = Not started: the run before, { $id }, had not ended.
schedule-missed = { $count } { $count ->
        [one] run was
       *[other] runs were
    } missed from this time on, while Convoi was not running or had no database.
schedule-missed_many = At least { $count } runs were missed from this time on, while Convoi was not running or had no database.
schedule-refused = Not started. { $cause }
schedule-empty = { $count ->
        [one] 1 poll
       *[other] { $count } polls
    } found no new file.
schedule-no_timeout = A run has no time limit.
schedule-timeout = A run is stopped after { $limit }.
schedule-timeout_each = Each step is stopped after { $limit }.
schedule-timeout_shortest = The step with the shortest limit is stopped after { $limit }.
search-complete = Found: { $found }. No job is left to search.
search-full = Found: { $found }, going back to { $time }. Earlier jobs have not been searched.
search-out_of_time = Found: { $found }, going back to { $time }, where this page's time ran out. Earlier jobs have not been searched.

job-prompting = It seems to wait for an answer on { $alias }: read `prompt`, and answer with task_input.
warning-note = Note on { $alias }: { $text }
warning-special_left_out = { $path } is a socket, a pipe or a device, and was left out.
warning-imported = This job was imported from mcp-sftp-orchestrator.
attached-imported = another program ran it
warning-import_defaults = These default patterns span several commands, and were left out: { $patterns }. Once a server has any rule, a download that is piped to a shell needs an approval.
warning-import_patterns = A deny pattern now matches a program and its arguments, with their case, and no longer any text. One that was meant for words inside a command, such as SQL, must be written again.
file-binary = The file is not text, so its content is in base64.
file-lossy = Some bytes are not { $encoding } and show as �. Do not write this text back: use file_edit, or base64.
file-masked = Stars stand for a secret. Change this file with file_edit and old_string.
file-versions = Sources: { $total }. Different versions: { $count }. Unreadable: { $unread }.
file-folders = Identical: { $same }. Modified: { $changed }. Only in the first: { $first }. Only in the second: { $second }. Unreadable: { $unread }.
snapshot-plan = Nothing was changed. To restore: { $count }. Already right: { $same }. Pass dry_run false and force true to do it.
snapshot-restored = Restored: { $count }. Already right: { $same }.
shell-running = The command is still running. Call shell_exec with an empty command to go on waiting.
tmux-created = The session { $name } is open.
tmux-typed = The command was typed. Whether it succeeds is not known: tmux_read shows the screen.
tmux-killed = The session { $name } is closed.
tunnel-closed = The tunnel { $name } is closed.
record-saved = { $name } is saved.
record-removed = { $name } is removed.
note-none = This server has no note. server_note_set writes one.
key-present = The key is already there.
key-would_add = The key would be added. Pass dry_run false to do it.
key-added = The key was added.

job-unrecorded = What the job does on { $alias } cannot be recorded, because { $path } cannot be written here. It is collected once that is mended.
warning-after_rollback = A step for failures ran before this retry, which does not repeat the jobs that had completed. If that step undid their work, it is still undone: submit the workflow anew.
warning-hard_links = The file has { $count } { $count ->
        [one] other hard link, which keeps
       *[other] other hard links, which keep
    } the old content.
warning-import_closed = The tunnel or port { $name } was closed after an earlier import, and stays closed.
job-lock = Waiting for another run that holds the runbook's lock.
job-at_step = At the step "{ $step }".
job-undoing = Undoing the step "{ $step }".
job-undone = Its steps are undone.
job-answered = Approved.
blame-server = on { $alias }. { $cause }
run-pending = The runbook { $name } has not started yet.
run-pending_lock = The runbook { $name } has not started yet. It takes turns with other runs that have the lock "{ $lock }".
run-running = The runbook { $name } is running. Servers under way: { $running }.
run-awaiting_approval = The runbook { $name } waits for a person to run `convoi approve { $id }` or `convoi deny { $id }`.
run-completed = The runbook { $name } completed.
run-undone = What the run { $id } of { $name } had left is undone.
run-undone_by = The runbook { $name } did not complete. The run { $id } then took up its undoing.
warning-left_to_undo = Steps are not undone on: { $names }. Cancelling the run with `undo` undoes them; after a retry it no longer can.
warning-retry_not_undone = The earlier run's steps were not undone on: { $names }. This run starts from that state, and its own undos go back no further.
warning-no_set_e = In these steps a line that fails is ignored, unless it is the last: { $steps }. Start the script with `set -e`, or with `set +e` if that is meant.
run-cancelled = The runbook { $name } was cancelled.
run-failed = The runbook { $name } failed. First failure: { $failure }
run-failed_see_error = The runbook { $name } failed. `error` gives the first failure.
run-undo_failed = The runbook { $name } failed, and so did an undo: a server is left half way. First failure: { $failure }
warning-run_cut = `servers` lists { $shown } of { $total } without their steps, those in trouble first. task_queue with batch_id has them all.
warning-records_left_out = These servers are left out, since they come from records that an agent can change: { $aliases }.
notice-failed = Failed: { $what }
notice-recovered = Works again: { $what }
notice-approval = Awaits approval: { $what }
notice-missed = Did not run: { $what }
notice-completed = Completed: { $what }
notice-reminder = Reminder: { $what }
notice-test = Trial: { $what }
notice-of_schedule = schedule { $name }
notice-of_runbook = runbook { $name }
notice-of_call = { $work }
notice-of_job = `{ $work }` on { $alias }
notice-of_batch = a batch of { $count } { $count ->
        [one] job
       *[other] jobs
    }
notice-of_test = Convoi's notices reach this destination.
notice-work = Job: { $work }
notice-failed_on = It failed on { $aliases }{ $more ->
        [0] .
       *[other] , and on { $more } more.
    }
notice-first_failure = First failure: { $failure }
notice-who = Asked by { $who }.
notice-retry = To run it again: convoi retry { $id }
notice-status = To see it: convoi status { $id }
notice-run_now = To run it now: convoi schedules run { $name }
notice-dropped = Earlier notices that never reached this destination: { $count }. See `convoi notify list` and `convoi jobs --status failed`.
destination-working = Notices waiting: { $count }.
destination-failing = Failing. Notices waiting: { $count }. Next attempt: { $time }.
destination-removed = No longer in the config file. Notices waiting for its return: { $count }.
destination-lost = Dropped from a full backlog, or rejected: { $count }.
destination-tried = { $name } has accepted a trial notice.
