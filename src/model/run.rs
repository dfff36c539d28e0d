//! How far a run of a runbook has come on one server, and what comes next.
//!
//! A run is a batch with one job for each server, so a stage paces it like any rollout. That job runs nothing itself:
//! each of its steps is an ordinary job, which the commit that ends the one before brings into being.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::job::{Approval, Job, Kind, NO_SERVER, Status};
use super::runbook::Section;
use super::state::Outcome;
use crate::error::{Code, Error, fail};
use crate::i18n::msg;

/// What a batch knows of the runbook that it runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RunSummary {
    pub runbook: String,
    pub is_from_file: bool,
    pub lock: Option<String>,
    /// How many of its jobs have a step that awaits a person.
    pub awaiting: u64,
    pub failed_undos: u64,
    /// The run that this one only undoes.
    #[serde(default)]
    pub undoes: Option<Uuid>,
    /// The runs that were started to undo this one once it had ended, oldest first.
    #[serde(default)]
    pub undone_by: Vec<Uuid>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ServerRun {
    pub section: Section,
    pub steps: Vec<StepRun>,
    /// What templates see as `server`, by alias, as it was when the run began.
    pub servers: BTreeMap<String, Value>,
    /// The job whose steps this one only undoes. It takes them over when it starts.
    pub undoes: Option<Uuid>,
    pub undoes_on_failure: bool,
    pub undo_asked: bool,
    /// Another run holds the runbook's lock.
    pub awaits_lock: bool,
    pub current: Option<StepPosition>,
    pub awaits_approval: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StepRun {
    pub name: String,
    pub alias: String,
    pub has_undo: bool,
    /// The account and address for which the approval of the run covers this step.
    pub approved_for: Option<String>,
    pub ended: Option<StepEnding>,
    pub undo_ended: Option<StepEnding>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StepEnding {
    /// `None` for a step that was known from the start not to be needed.
    pub job: Option<Uuid>,
    pub status: Status,
    /// It may have changed something.
    pub has_started: bool,
    #[serde(skip_serializing_if = "super::is_default")]
    pub is_empty_poll: bool,
    pub error: Option<Error>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepPosition {
    pub index: usize,
    pub is_undo: bool,
}

/// Ties a step's job to its run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepOf {
    pub run: Uuid,
    /// The job of the server on whose behalf it runs.
    pub parent: Uuid,
    pub position: StepPosition,
}

#[derive(Debug, PartialEq)]
pub enum NextInRun {
    Launch(StepPosition),
    End(Outcome),
}

/// Put before a step's name, it stands for that step's undo.
pub const UNDO_PREFIX: &str = "undo:";

impl StepPosition {
    /// It follows from the position alone, so that not even a restored run can make a step's job twice.
    pub fn job_id(self, parent: Uuid) -> Uuid {
        let hash = Sha256::new().chain_update(parent).chain_update(format!("{} {}", self.index, self.is_undo));
        let bytes = hash.finalize().first_chunk().copied().unwrap_or_default();
        uuid::Builder::from_random_bytes(bytes).into_uuid()
    }
}

impl Job {
    /// The batch of the run that it is a part of.
    pub fn run_id(&self) -> Option<Uuid> {
        self.step_of.map(|step| step.run).or(self.batch.filter(|_| self.run.is_some()))
    }

    /// Its own, and those on which its steps run.
    pub fn servers(&self) -> impl Iterator<Item = &String> {
        let of_steps = self.run.iter().flat_map(|run| &run.steps).map(|step| &step.alias);
        std::iter::once(&self.alias).chain(of_steps).filter(|alias| *alias != NO_SERVER)
    }

    fn may_have_changed_something(&self) -> bool {
        let never_ran = |error: &Error| {
            matches!(
                error.code(),
                Code::BadCwd
                    | Code::SudoNeedsTty
                    | Code::SudoPasswordNeeded
                    | Code::SudoPasswordWrong
                    | Code::SudoRefused
            )
        };
        self.status == Status::Completed
            || self.attempts.iter().any(|attempt| {
                let has_tried = attempt.polling.is_some() || attempt.transfer.is_some() || attempt.edit.is_some();
                let has_run = attempt
                    .steps
                    .iter()
                    .any(|step| step.end.as_ref().is_none_or(|end| !end.error.as_ref().is_some_and(never_ran)));
                has_tried || has_run
            })
    }

    /// The job for one step of this server's run. Its worker fills it in, since it may use earlier steps' output.
    pub fn new_step(&self, position: StepPosition, now: jiff::Timestamp) -> Option<Self> {
        let step = self.run.as_ref()?.steps.get(position.index)?;
        let name = if position.is_undo { format!("{UNDO_PREFIX}{}", step.name) } else { step.name.clone() };
        let inherited = |given: &Approval| {
            // A run that began in time may take as long as it needs.
            let began_in_time = self.started_at().is_some_and(|at| at < given.expires_at);
            let expires_at = if began_in_time { jiff::Timestamp::MAX } else { given.expires_at };
            Some(Box::new(Approval { endpoints: step.approved_for.clone()?, expires_at, ..given.clone() }))
        };
        Some(Self {
            id: position.job_id(self.id),
            kind: Kind::Exec,
            alias: step.alias.clone(),
            summary: name.clone(),
            name: Some(name),
            created_at: now,
            priority: self.priority,
            room: self.room.clone(),
            schedule: self.schedule.clone(),
            who: self.who.clone(),
            node: self.node.clone(),
            home: self.home.clone(),
            approval: self.approval.as_deref().and_then(inherited),
            step_of: Some(StepOf { run: self.batch?, parent: self.id, position }),
            ..Self::default()
        })
    }
}

impl StepEnding {
    fn is_trouble(&self) -> bool {
        !matches!(self.status, Status::Completed | Status::Skipped)
    }
}

impl StepRun {
    pub fn is_undone(&self) -> bool {
        self.undo_ended.as_ref().is_some_and(|ended| ended.status == Status::Completed)
    }

    pub fn awaits_undo(&self) -> bool {
        self.has_undo && self.undo_ended.is_none() && self.ended.as_ref().is_some_and(|ended| ended.has_started)
    }

    pub fn cause(&self, ended: &StepEnding) -> Error {
        let cause = ended.error.clone().unwrap_or_else(|| fail!("cancelled"));
        cause.within(msg!("place-workflow_step", name = &self.name))
    }
}

impl ServerRun {
    /// The first step that neither completed nor was skipped.
    pub fn failed_step(&self) -> Option<(&StepRun, &StepEnding)> {
        self.steps.iter().find_map(|step| Some((step, step.ended.as_ref().filter(|ended| ended.is_trouble())?)))
    }

    pub fn failed_undo(&self) -> Option<(&StepRun, &StepEnding)> {
        self.steps.iter().find_map(|step| Some((step, step.undo_ended.as_ref().filter(|ended| ended.is_trouble())?)))
    }

    pub fn has_only_polled(&self) -> bool {
        let endings = || self.steps.iter().filter_map(|step| step.ended.as_ref());
        endings().any(|ended| ended.is_empty_poll)
            && endings().all(|ended| ended.is_empty_poll || ended.status == Status::Skipped)
    }

    pub fn has_steps_to_undo(&self) -> bool {
        self.steps.iter().any(StepRun::awaits_undo)
    }

    /// For the job that undoes what `self` did.
    pub fn left_to_undo(&self, id: Uuid) -> Self {
        let mut steps = self.steps.clone();
        for step in &mut steps {
            step.undo_ended.take_if(|ended| ended.is_trouble());
        }
        Self { section: self.section, steps, servers: self.servers.clone(), undoes: Some(id), ..Self::default() }
    }

    /// `None` for a job that the store no longer has.
    pub fn note_end(&mut self, job: Option<&Job>) {
        self.awaits_approval = false;
        let Some((position, step)) = self.current.take().and_then(|at| Some((at, self.steps.get_mut(at.index)?)))
        else {
            return;
        };
        let ending = match job {
            Some(job) => StepEnding {
                job: Some(job.id),
                status: job.status,
                has_started: job.may_have_changed_something(),
                is_empty_poll: job.is_empty_poll(),
                error: job.error.clone().filter(|_| !job.is_unneeded()),
            },
            None => StepEnding {
                job: None,
                status: Status::Crashed,
                has_started: true,
                is_empty_poll: false,
                error: Some(fail!("outcome_unknown-store")),
            },
        };
        *if position.is_undo { &mut step.undo_ended } else { &mut step.ended } = Some(ending);
    }

    /// When no step is under way.
    pub fn next(&self, cancel_asked: bool) -> NextInRun {
        let failed = self.failed_step().filter(|_| self.undoes.is_none());
        let status = failed.map(|(_, ended)| ended.status);
        let cause = failed.map(|(step, ended)| step.cause(ended));
        let unstarted = self.steps.iter().position(|step| step.ended.is_none()).filter(|_| self.undoes.is_none());
        if let (Some(index), None, false) = (unstarted, status, cancel_asked) {
            return NextInRun::Launch(StepPosition { index, is_undo: false });
        }
        if let Some((step, ended)) = self.failed_undo() {
            let failure = ended.error.clone().unwrap_or_else(|| fail!("cancelled"));
            let error = match cause {
                Some(cause) => fail!("undo_failed", step = &step.name, failure = failure, cause = cause),
                None => fail!("undo_failed-asked", step = &step.name, cause = failure),
            };
            return NextInRun::End(if ended.status == Status::Crashed {
                Outcome::Crashed(error)
            } else {
                Outcome::Failed(error)
            });
        }
        let is_due = self.undoes.is_some() || (status == Some(Status::Failed) && self.undoes_on_failure);
        let undoes = self.undo_asked || (is_due && !cancel_asked);
        let latest = self.steps.iter().rposition(StepRun::awaits_undo);
        if let Some(index) = latest.filter(|_| undoes) {
            return NextInRun::Launch(StepPosition { index, is_undo: true });
        }
        NextInRun::End(match (status, cause) {
            (Some(Status::Crashed), Some(cause)) => Outcome::Crashed(cause),
            (Some(Status::Failed), Some(cause)) => Outcome::Failed(cause),
            (Some(_), _) => Outcome::Cancelled,
            _ if self.undoes.is_some() && latest.is_none() => Outcome::Completed,
            _ if self.undoes.is_some() || unstarted.is_some() || self.undo_asked => Outcome::Cancelled,
            _ => Outcome::Completed,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::attempt::Attempt;

    /// Of the steps a, b, c and d, all but b have an undo. `trouble` names the jobs that do not complete, with an
    /// undo in upper case. A cancel comes with the job `cancelled_at`.
    fn run(trouble: &[(char, Status)], cancelled_at: Option<(char, bool)>) -> (String, Outcome) {
        let step = |name: char| StepRun { name: name.into(), has_undo: name != 'b', ..StepRun::default() };
        let mut run =
            ServerRun { steps: "abcd".chars().map(step).collect(), undoes_on_failure: true, ..ServerRun::default() };
        let mut launched = String::new();
        let mut cancel_asked = false;
        loop {
            let position = match run.next(cancel_asked) {
                NextInRun::End(outcome) => return (launched, outcome),
                NextInRun::Launch(position) => position,
            };
            let name = char::from((if position.is_undo { b'A' } else { b'a' }) + position.index as u8);
            launched.push(name);
            let status = trouble.iter().find(|(known, _)| *known == name).map_or(Status::Completed, |(_, it)| *it);
            let attempts =
                vec![Attempt { transfer: (status != Status::Skipped).then(Default::default), ..Attempt::default() }];
            let error = (status != Status::Completed).then(|| fail!("exit_status", code = 3));
            run.current = Some(position);
            run.note_end(Some(&Job { status, attempts, error, ..Job::default() }));
            if let Some((_, undo)) = cancelled_at.filter(|(at, _)| *at == name) {
                cancel_asked = true;
                run.undo_asked = undo;
            }
        }
    }

    #[test]
    fn a_failure_undoes_each_step_that_started_latest_first() {
        assert_eq!(run(&[], None), ("abcd".into(), Outcome::Completed));
        let (launched, outcome) = run(&[('c', Status::Failed)], None);
        assert_eq!(launched, "abcCA");
        assert!(matches!(outcome, Outcome::Failed(error) if error.code() == Code::ExitStatus));
        assert_eq!(run(&[('a', Status::Skipped), ('d', Status::Failed)], None).0, "abcdDC");
    }

    #[test]
    fn a_failed_undo_stops_the_undoing() {
        let (launched, outcome) = run(&[('d', Status::Failed), ('C', Status::Failed)], None);
        assert_eq!(launched, "abcdDC");
        assert!(matches!(outcome, Outcome::Failed(error) if error.code() == Code::UndoFailed));
    }

    #[test]
    fn after_a_crash_or_a_cancel_nothing_is_undone_unasked() {
        assert!(matches!(run(&[('c', Status::Crashed)], None), (launched, Outcome::Crashed(_)) if launched == "abc"));
        assert_eq!(run(&[], Some(('b', false))), ("ab".into(), Outcome::Cancelled));
        assert_eq!(run(&[('c', Status::Cancelled)], None), ("abc".into(), Outcome::Cancelled));
        assert_eq!(run(&[('d', Status::Failed)], Some(('D', false))).0, "abcdD");
        assert_eq!(run(&[], Some(('d', false))), ("abcd".into(), Outcome::Completed));
    }

    #[test]
    fn a_cancel_with_undo_undoes_even_a_last_step_that_has_just_completed() {
        assert_eq!(run(&[], Some(('b', true))), ("abA".into(), Outcome::Cancelled));
        assert_eq!(run(&[], Some(('d', true))), ("abcdDCA".into(), Outcome::Cancelled));
    }
}
