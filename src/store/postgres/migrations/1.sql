-- Each `data` holds a record as JSON. The type is json, since jsonb refuses the \u0000 that a command's input may hold.

CREATE SCHEMA IF NOT EXISTS convoi;

-- One row. Each commit locks it, which gives the commits of all nodes one order, and the audit one chain.
CREATE TABLE convoi.head (
    format       bigint NOT NULL,
    id           uuid NOT NULL DEFAULT gen_random_uuid(),
    commits      bigint NOT NULL DEFAULT 0,
    recovered_at timestamptz NOT NULL DEFAULT now(),
    went_back    boolean NOT NULL DEFAULT false,
    -- Its final backup has been taken, so no node may use it again.
    retired      boolean NOT NULL DEFAULT false,
    totals       json,
    audit        json
);
INSERT INTO convoi.head (format) VALUES (1);

-- What the latest commits changed, from which other nodes wake their waits and learn of their jobs.
CREATE TABLE convoi.commits (number bigint PRIMARY KEY, writer uuid NOT NULL, news json NOT NULL);

CREATE TABLE convoi.nodes (
    name        text COLLATE "C" PRIMARY KEY,
    -- Of its data folder, which tells a restart from a second daemon of the same name.
    folder      uuid,
    -- Null once it has stopped, or the others have given it up.
    session     uuid,
    version     text NOT NULL DEFAULT '',
    seen_at     timestamptz NOT NULL DEFAULT 'epoch',
    is_draining boolean NOT NULL DEFAULT false,
    rules       text NOT NULL DEFAULT '',
    rules_since timestamptz NOT NULL DEFAULT 'epoch'
);

-- Under the name that known_hosts has, with the way there. `is_vouched` once an operator has checked the key.
CREATE TABLE convoi.host_keys (name text COLLATE "C" PRIMARY KEY, keys text[] NOT NULL, is_vouched boolean NOT NULL);

CREATE TABLE convoi.jobs (
    number       bigint PRIMARY KEY,
    id           uuid NOT NULL UNIQUE,
    status       text COLLATE "C" NOT NULL,
    alias        text COLLATE "C" NOT NULL,
    batch        uuid,
    node         text COLLATE "C",
    holds_a_slot boolean NOT NULL,
    -- Something is to be done about it if its node is gone.
    is_adoptable boolean NOT NULL,
    ended_at     timestamptz,
    alarm_at     timestamptz,
    data         json NOT NULL
) WITH (autovacuum_vacuum_scale_factor = 0.01);
CREATE INDEX ON convoi.jobs (status, number);
CREATE INDEX ON convoi.jobs (alias, status, number);
CREATE INDEX ON convoi.jobs (batch, status, number) WHERE batch IS NOT NULL;
CREATE INDEX ON convoi.jobs (alias) WHERE holds_a_slot;
CREATE INDEX ON convoi.jobs (node, status) WHERE is_adoptable;
CREATE INDEX ON convoi.jobs (ended_at, number) WHERE ended_at IS NOT NULL;
CREATE INDEX ON convoi.jobs (alarm_at) WHERE alarm_at IS NOT NULL;

CREATE TABLE convoi.specs (number bigint PRIMARY KEY, data json);
CREATE TABLE convoi.batches (id uuid PRIMARY KEY, data json);
CREATE TABLE convoi.batch_endings (batch uuid, rank bigint, data json, PRIMARY KEY (batch, rank));
CREATE TABLE convoi.stages (id uuid PRIMARY KEY, data json);
CREATE TABLE convoi.stage_slots (stage uuid, slot bigint, data json, PRIMARY KEY (stage, slot));
CREATE TABLE convoi.dependents (awaited uuid, rank bigint, data json, PRIMARY KEY (awaited, rank));
CREATE TABLE convoi.unlinked_stages (id uuid PRIMARY KEY, data json);
CREATE TABLE convoi.run_locks (name text COLLATE "C" PRIMARY KEY, data json);
CREATE TABLE convoi.run_lock_waiters (run uuid, rank bigint, data json, PRIMARY KEY (run, rank));

CREATE TABLE convoi.schedules (name text COLLATE "C" PRIMARY KEY, data json);
CREATE TABLE convoi.schedule_arguments (name text COLLATE "C" PRIMARY KEY, data json);
CREATE TABLE convoi.schedule_times (due_ms bigint, name text COLLATE "C", data json, PRIMARY KEY (due_ms, name));
CREATE TABLE convoi.failing_schedules (name text COLLATE "C" PRIMARY KEY, data json);
CREATE TABLE convoi.failing_runbooks (name text COLLATE "C" PRIMARY KEY, data json);

CREATE TABLE convoi.rooms (name text COLLATE "C" PRIMARY KEY, data json);
CREATE TABLE convoi.members (id uuid PRIMARY KEY, data json);
CREATE TABLE convoi.messages (room text COLLATE "C", number bigint, data json, PRIMARY KEY (room, number));
CREATE TABLE convoi.sent_messages (call uuid PRIMARY KEY, data json);

CREATE TABLE convoi.outboxes (destination text COLLATE "C" PRIMARY KEY, data json);
CREATE TABLE convoi.notices (destination text COLLATE "C", number bigint, data json, PRIMARY KEY (destination, number));

CREATE TABLE convoi.documents (kind text COLLATE "C", name text COLLATE "C", data json, PRIMARY KEY (kind, name));
CREATE TABLE convoi.polls (pickup text COLLATE "C" PRIMARY KEY, data json);

-- These keys may be longer than an index allows, so it holds their hash.
CREATE TABLE convoi.idempotency_keys (key bytea NOT NULL, data json);
CREATE UNIQUE INDEX ON convoi.idempotency_keys (sha256(key));
CREATE TABLE convoi.seen_files (pickup text COLLATE "C" NOT NULL, path bytea NOT NULL, data json);
CREATE UNIQUE INDEX ON convoi.seen_files (pickup, sha256(path));
CREATE TABLE convoi.node_locks (name bytea NOT NULL, data json);
CREATE UNIQUE INDEX ON convoi.node_locks (sha256(name));

-- Each line is kept as the text that its hash covers.
CREATE TABLE convoi.audit (seq bigint PRIMARY KEY, line text NOT NULL);
CREATE TABLE convoi.acting_calls (began_ms bigint, call uuid, data json, PRIMARY KEY (began_ms, call));

-- Output, journals, snapshots and the records of servers, under their names in a data folder, in blocks of 32 KiB.
CREATE TABLE convoi.file_blocks (
    name       text COLLATE "C",
    block      bigint,
    data       bytea NOT NULL,
    written_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (name, block)
);
-- Compressing would happen while the head is locked.
ALTER TABLE convoi.file_blocks ALTER data SET STORAGE EXTERNAL;
