//! Which table holds each kind of record, and which columns the parts of its key go to.

use tokio_postgres::Row;
use uuid::Uuid;

use super::database::{Statement, bigint, column};
use crate::error::Result;
use crate::store::transaction::keys;

/// Well within what an index can hold.
pub const LONGEST_NAME: usize = 1000;

#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Id,
    Number,
    /// It ends with a NUL, since more follows.
    Name,
    LastName,
    /// Of any length. The index holds its hash.
    LastBytes,
}

pub enum Field {
    Id(Uuid),
    Number(i64),
    Name(String),
    Bytes(Vec<u8>),
}

pub struct Table {
    pub prefix: &'static [u8],
    pub name: &'static str,
    pub columns: &'static [(&'static str, Part)],
}

const fn table(prefix: &'static [u8], name: &'static str, columns: &'static [(&'static str, Part)]) -> Table {
    Table { prefix, name, columns }
}

const ID: &[(&str, Part)] = &[("id", Part::Id)];
const NAME: &[(&str, Part)] = &[("name", Part::LastName)];
const NUMBER: &[(&str, Part)] = &[("number", Part::Number)];

/// Keys of any other kind are sled's indexes, which PostgreSQL's own replace.
pub static TABLES: [Table; 27] = [
    table(keys::JOBS, "jobs", NUMBER),
    table(keys::SPECS, "specs", NUMBER),
    table(keys::BATCHES, "batches", ID),
    table(keys::BATCH_ENDINGS, "batch_endings", &[("batch", Part::Id), ("rank", Part::Number)]),
    table(keys::IDEMPOTENCY, "idempotency_keys", &[("key", Part::LastBytes)]),
    table(keys::STAGES, "stages", ID),
    table(keys::SLOTS, "stage_slots", &[("stage", Part::Id), ("slot", Part::Number)]),
    table(keys::DEPENDENTS, "dependents", &[("awaited", Part::Id), ("rank", Part::Number)]),
    table(keys::UNLINKED, "unlinked_stages", ID),
    table(keys::LOCKS, "run_locks", NAME),
    table(keys::LOCK_WAITERS, "run_lock_waiters", &[("run", Part::Id), ("rank", Part::Number)]),
    table(keys::SCHEDULES, "schedules", NAME),
    table(keys::SCHEDULE_ARGUMENTS, "schedule_arguments", NAME),
    table(keys::FIRINGS, "schedule_times", &[("due_ms", Part::Number), ("name", Part::LastName)]),
    table(keys::FAILING_SCHEDULES, "failing_schedules", NAME),
    table(keys::FAILING_RUNBOOKS, "failing_runbooks", NAME),
    table(keys::ROOMS, "rooms", NAME),
    table(keys::MEMBERS, "members", ID),
    table(keys::POSTS, "messages", &[("room", Part::Name), ("number", Part::Number)]),
    table(keys::SENT, "sent_messages", &[("call", Part::Id)]),
    table(keys::OUTBOXES, "outboxes", &[("destination", Part::LastName)]),
    table(keys::NOTICES, "notices", &[("destination", Part::Name), ("number", Part::Number)]),
    table(keys::DOCUMENTS, "documents", &[("kind", Part::Name), ("name", Part::LastName)]),
    table(keys::POLLS, "polls", &[("pickup", Part::LastName)]),
    table(keys::SEEN_FILES, "seen_files", &[("pickup", Part::Name), ("path", Part::LastBytes)]),
    table(keys::ACTED, "acting_calls", &[("began_ms", Part::Number), ("call", Part::Id)]),
    table(keys::NODE_LOCKS, "node_locks", &[("name", Part::LastBytes)]),
];

pub static FILE_BLOCKS: Table =
    table(keys::FILE_BLOCKS, "file_blocks", &[("name", Part::Name), ("block", Part::Number)]);

pub fn table_of(key: &[u8]) -> Option<&'static Table> {
    TABLES.iter().chain([&FILE_BLOCKS]).find(|table| key.starts_with(table.prefix))
}

fn name(bytes: &[u8]) -> Option<Field> {
    let fits = bytes.len() <= LONGEST_NAME && !bytes.contains(&0);
    Some(Field::Name(str::from_utf8(bytes).ok().filter(|_| fits)?.to_owned()))
}

impl Part {
    fn take(self, rest: &mut &[u8]) -> Option<Field> {
        match self {
            Self::Id => Uuid::from_slice(rest.split_off(..16)?).ok().map(Field::Id),
            Self::Number => Some(Field::Number(bigint(keys::number_ending(rest.split_off(..8)?)))),
            Self::Name => {
                let end = memchr::memchr(0, rest)?;
                name(&rest.split_off(..=end)?[..end])
            }
            Self::LastName => name(std::mem::take(rest)),
            Self::LastBytes => Some(Field::Bytes(std::mem::take(rest).to_vec())),
        }
    }

    /// As the index has it.
    fn indexed(self, expression: &str) -> String {
        if self == Self::LastBytes { format!("sha256({expression})") } else { expression.to_owned() }
    }
}

impl Field {
    pub fn add_to(self, statement: &mut Statement) -> String {
        match self {
            Self::Id(id) => statement.add(id),
            Self::Number(number) => statement.add(number),
            Self::Name(name) => statement.add(name),
            Self::Bytes(bytes) => statement.add(bytes),
        }
    }
}

impl Table {
    /// `None` for a key that the table cannot hold.
    pub fn fields(&self, key: &[u8]) -> Option<Vec<Field>> {
        let mut rest = key.get(self.prefix.len()..)?;
        self.columns.iter().map(|(_, part)| part.take(&mut rest)).collect()
    }

    /// Those that the start of a key has.
    pub fn leading_fields(&self, prefix: &[u8]) -> Option<Vec<Field>> {
        let mut rest = prefix.get(self.prefix.len()..)?;
        self.columns.iter().map_while(|(_, part)| (!rest.is_empty()).then(|| part.take(&mut rest))).collect()
    }

    /// From a row that starts with the key's columns.
    pub fn key(&self, row: &Row) -> Result<Vec<u8>> {
        let mut key = self.prefix.to_vec();
        for (at, (_, part)) in self.columns.iter().enumerate() {
            match part {
                Part::Id => key.extend(column::<Uuid>(row, at)?.as_bytes()),
                Part::Number => key.extend(column::<i64>(row, at)?.to_be_bytes()),
                Part::Name => key.extend(column::<String>(row, at)?.bytes().chain([0])),
                Part::LastName => key.extend(column::<String>(row, at)?.bytes()),
                Part::LastBytes => key.extend(column::<Vec<u8>>(row, at)?),
            }
        }
        Ok(key)
    }

    pub fn column_list(&self) -> String {
        self.columns.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ")
    }

    pub fn index_list(&self) -> String {
        self.columns.iter().map(|(name, part)| part.indexed(name)).collect::<Vec<_>>().join(", ")
    }

    /// The condition under which the row `t` has the key `k`.
    pub fn same_key(&self) -> String {
        let same = |(name, part): &(&str, Part)| {
            format!("{} = {}", part.indexed(&format!("t.{name}")), part.indexed(&format!("k.{name}")))
        };
        self.columns.iter().map(same).collect::<Vec<_>>().join(" AND ")
    }

    pub fn holds_json(&self) -> bool {
        self.prefix != keys::FILE_BLOCKS
    }

    /// The record of the row `t`, as bytes.
    pub fn value(&self) -> &'static str {
        if self.holds_json() { "convert_to(coalesce(t.data::text, ''), 'UTF8')" } else { "t.data" }
    }

    /// Adds an array for each column of these keys, and gives their placeholders.
    pub fn add_keys(&self, statement: &mut Statement, keys: Vec<Vec<Field>>) -> String {
        let mut keys: Vec<_> = keys.into_iter().map(Vec::into_iter).collect();
        let mut placeholders = Vec::new();
        for (_, part) in self.columns {
            let (mut ids, mut numbers, mut names, mut bytes) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
            for field in keys.iter_mut().filter_map(Iterator::next) {
                match field {
                    Field::Id(id) => ids.push(id),
                    Field::Number(number) => numbers.push(number),
                    Field::Name(name) => names.push(name),
                    Field::Bytes(some) => bytes.push(some),
                }
            }
            placeholders.push(match part {
                Part::Id => statement.add(ids),
                Part::Number => statement.add(numbers),
                Part::Name | Part::LastName => statement.add(names),
                Part::LastBytes => statement.add(bytes),
            });
        }
        placeholders.join(", ")
    }
}
