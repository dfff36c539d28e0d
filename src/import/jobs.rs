//! Old jobs. Each comes in as ended, so that none starts, and with the status that its record really shows.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::{Import, typed, wait};
use crate::error::{Error, Result, fail};
use crate::i18n::{msg, shorten};
use crate::model::attempt::{Attempt, Extent, Launch, Purpose, Step, StepEnd};
use crate::model::job::{Job, Kind, SUMMARY_CHARS, Status};
use crate::model::spec::{Commands, Location, Pair, Side, Spec, StepSpec, Transfer, Work};
use crate::model::stream::Stream;
use crate::store::Archived;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Old {
    id: String,
    r#type: String,
    alias: String,
    status: String,
    created_at: Timestamp,
    updated_at: Option<Timestamp>,
    cmd: Option<String>,
    commands: Option<Vec<Value>>,
    results: Option<Vec<Ran>>,
    direction: Option<String>,
    files: Option<Vec<Paths>>,
    force: Option<bool>,
    failed_files: Option<Vec<FailedFile>>,
    #[serde(flatten)]
    paths: Paths,
    #[serde(flatten)]
    ran: Ran,
}

#[derive(Deserialize)]
struct FailedFile {
    file: Value,
    error: String,
}

#[derive(Clone, Deserialize)]
struct Paths {
    local: Option<String>,
    remote: Option<String>,
    source_alias: Option<String>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Ran {
    output: Option<String>,
    stderr: Option<String>,
    exit_code: Option<u32>,
    timed_out: Option<bool>,
    error: Option<String>,
}

impl Ran {
    fn failure(&self) -> Option<Error> {
        match (self.timed_out, self.exit_code, &self.error) {
            (Some(true), ..) => Some(fail!("timeout-imported")),
            (_, Some(code @ 1..), _) => Some(fail!("exit_status", code = code)),
            (.., error) => error.as_ref().map(|said| fail!("imported_failure", said = said)),
        }
    }
}

impl Old {
    /// It starts with the old one, which therefore still finds the job.
    fn id(&self) -> Uuid {
        let digest = hex::encode(Sha256::digest(format!("{} {}", self.id, self.created_at)));
        let with_prefix = Uuid::try_parse(&format!("{}{}", self.id, &digest[..24]));
        with_prefix.or_else(|_| Uuid::try_parse(&digest[..32])).unwrap_or_default()
    }

    fn pair(&self, Paths { local, remote, source_alias }: Paths) -> Pair {
        let remote = Location { side: Side::Target, path: remote.unwrap_or_default() };
        let source = source_alias.or(self.paths.source_alias.clone()).filter(|_| self.is("server_to_server"));
        let other =
            Location { side: source.map_or(Side::Local, Side::Server), path: local.unwrap_or(remote.path.clone()) };
        if self.is("download") {
            Pair { source: remote, destination: other }
        } else {
            Pair { source: other, destination: remote }
        }
    }

    fn is(&self, direction: &str) -> bool {
        self.direction.as_deref() == Some(direction)
    }

    fn work(&self) -> Result<(Kind, String, Work)> {
        if self.r#type == "sftp" {
            let paths = self.files.clone().unwrap_or_else(|| vec![self.paths.clone()]);
            let pairs: Vec<_> = paths.into_iter().map(|paths| self.pair(paths)).collect();
            let summary = pairs.iter().map(|pair| format!("{} → {}", pair.source.path, pair.destination.path));
            let summary = summary.collect::<Vec<_>>().join(", ");
            let force = self.force == Some(true);
            return Ok((Kind::Transfer, summary, Work::Transfer(Transfer { pairs, force, ..Transfer::default() })));
        }
        let listed = self.commands.iter().flatten().filter_map(|step| step.as_str().or(step["command"].as_str()));
        let commands: Vec<_> = self.cmd.as_deref().into_iter().chain(listed).collect();
        commands.first().ok_or_else(|| fail!("missing_argument", name = "cmd"))?;
        let steps = commands.iter().map(|command| StepSpec { command: (*command).to_owned(), ..StepSpec::default() });
        let work = Work::Commands(Commands { steps: steps.collect(), ok_codes: vec![0], ..Commands::default() });
        Ok((if self.cmd.is_some() { Kind::Exec } else { Kind::Sequence }, commands.join(" ; "), work))
    }

    fn outcome(&self) -> (Status, Option<Error>) {
        let failure = self.results.iter().flatten().chain([&self.ran]).find_map(Ran::failure);
        let files: Vec<_> = self.failed_files.iter().flatten().map(|it| format!("{}: {}", it.file, it.error)).collect();
        let failure = files.first().map(|_| fail!("imported_failure", said = files.join("; "))).or(failure);
        match (self.status.as_str(), failure) {
            ("pending", _) => (Status::Cancelled, Some(fail!("cancelled-imported"))),
            ("completed", None) => (Status::Completed, None),
            ("completed" | "failed" | "partial", failure) => {
                (Status::Failed, failure.or_else(|| Some(fail!("imported_failure", said = &self.status))))
            }
            _ => (Status::Crashed, Some(fail!("outcome_unknown-imported"))),
        }
    }
}

impl Import<'_> {
    fn job(&self, old: &Old) -> Result<()> {
        let id = old.id();
        let store = &self.app.store;
        let (kind, summary, work) = old.work()?;
        if wait(store.job(id)).is_ok() {
            return Ok(());
        }
        let started_at = old.created_at;
        let at = old.updated_at.unwrap_or(old.created_at);
        let (status, error) = old.outcome();
        let mut sink = wait(self.app.outputs.sink(id, None, 1))?;
        let mut steps = Vec::new();
        let mut ends = [0; 2];
        let count = if let Work::Commands(commands) = &work { commands.steps.len() } else { 0 };
        let own = (kind == Kind::Exec && status != Status::Cancelled).then_some(&old.ran);
        for ran in old.results.iter().flatten().chain(own).take(count) {
            for (stream, text) in
                Stream::BOTH.into_iter().zip([&ran.output, &ran.stderr].map(|text| text.as_deref().unwrap_or_default()))
            {
                wait(sink.write(stream, ends[stream], text.to_string().into()))?;
                ends[stream] += text.len() as u64;
            }
            let output = ends.map(|end| Extent { end, ..Extent::default() });
            let exit_code = ran.exit_code;
            let end = Some(StepEnd { at, exit_code, error: ran.failure(), output, ..StepEnd::default() });
            steps.push(Step {
                launch: Launch::Attached(msg!("attached-imported")),
                started_at,
                confirmed: true,
                end,
                purpose: Purpose::Command,
            });
        }
        wait(sink.sync())?;
        let warnings = vec![msg!("warning-imported")];
        let attempt =
            Attempt { started_at, ended_at: Some(at), error: error.clone(), steps, warnings, ..Attempt::default() };
        let job = Job {
            id,
            kind,
            alias: old.alias.clone(),
            summary: shorten(&summary, SUMMARY_CHARS),
            status,
            created_at: started_at,
            attempts: vec![attempt],
            completed_at: Some(at),
            error,
            ..Job::default()
        };
        let spec = Spec::of(work);
        wait(store.restore(vec![Archived { job, spec, batch: None, claim: None }])).map(drop)
    }

    /// Returns the old ids of those that are now here.
    pub(super) fn jobs(&mut self) -> Vec<String> {
        // The backup may still hold jobs that the queue has dropped, or all of them if the queue is damaged.
        let mut all: BTreeMap<String, Value> = self.read("queue.backup.json");
        all.extend(self.read::<BTreeMap<String, Value>>("queue.json"));
        let mut all = Vec::from_iter(all);
        let mut taken = Vec::new();
        all.sort_by_cached_key(|(_, fields)| fields["createdAt"].to_string());
        for (id, fields) in all {
            let outcome = typed(fields).and_then(|old| self.job(&old));
            taken.extend(outcome.is_ok().then(|| id.clone()));
            self.tally("jobs", &id, outcome);
        }
        taken
    }
}
