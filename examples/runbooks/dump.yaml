# convoi schedules set nightly-dump --cron '30 2 * * *' --runbook dump --param database=shop
description: Dump a PostgreSQL database, and bring the dump here
params:
  database: {type: string, pattern: '^\w+$'}
alias: db1
lock: dump
steps:
  - name: dump
    env:
      PGPASSWORD: {secret: db}
      FILE: "{{ params.database }}-{{ run.id }}.dump"
    run: umask 077 && pg_dump --format=custom --file="$FILE" "$PARAM_DATABASE"
    undo: rm -f "$FILE"
    timeout: 2h
  - name: fetch
    tool: task_transfer
    arguments:
      direction: download
      remote: "{{ params.database }}-{{ run.id }}.dump"
      local: "dumps/{{ params.database }}-{{ run.date }}-{{ run.time }}.dump"
      verify: true
  - name: tidy
    env: {FILE: "{{ params.database }}-{{ run.id }}.dump"}
    run: rm "$FILE"
