//! Jobs that wait for other work, or that start a few at a time: a rollout, or one step of a workflow.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::is_default;
use super::job::{Job, NO_SERVER, Status};
use crate::error::{Code, Error, fail};
use crate::i18n::{Message, msg};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum When {
    #[default]
    Success,
    Failure,
    Always,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Need {
    /// A job or a batch that must complete.
    Completion,
    /// A job or a batch that must end, well or not.
    End,
    /// A stage of the same workflow, whose end `when` judges.
    Step,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tolerance {
    Count(u32),
    Percent(f64),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rollout {
    pub concurrency: Option<u32>,
    pub canary: u32,
    pub max_failures: Option<Tolerance>,
}

/// What was asked. It is stored with the specification, and a stage can be rebuilt from it and its jobs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub stage: Uuid,
    pub after: Vec<(Uuid, Need)>,
    /// What it waits for, in a few words.
    pub awaited: String,
    pub when: When,
    pub rollout: Rollout,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct StageSlot {
    pub stage: Uuid,
    pub position: u32,
}

/// How something ended, for whatever waited on it.
#[derive(Clone, Debug, PartialEq)]
pub enum DependencyResult {
    Completed,
    Unneeded,
    /// With the failure at the root, however long the chain of skips.
    Failed(Message),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Stage {
    pub id: Uuid,
    pub spec: u64,
    pub batch: Option<Uuid>,
    pub awaited: String,
    pub when: When,
    pub rollout: Rollout,
    /// How many dependencies have yet to end; `None` until they have been looked up.
    pub waiting: Option<u32>,
    /// The failure of something that had to complete.
    barred_by: Option<Message>,
    /// The failure of an earlier step.
    upstream: Option<Message>,
    follows_unneeded: bool,
    /// A job of it has been let go, so its conditions held.
    pub has_opened: bool,
    #[serde(rename = "seats")]
    pub slots: u32,
    /// The first slot that has not been offered its turn.
    pub next: u32,
    pub active: u32,
    canaries_left: u32,
    unfinished: u32,
    failures: u32,
    failure: Option<Message>,
    failed_canary: Option<Message>,
    is_unneeded: bool,
    pub is_halted: bool,
    /// Waits for its turn under the limit of its whole workflow.
    #[serde(skip_serializing_if = "is_default")]
    pub is_stalled: bool,
    /// How many of its jobs the store still holds.
    pub kept: u32,
}

impl Tolerance {
    /// How many of so many jobs may fail.
    pub fn of(self, jobs: usize) -> u32 {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => (jobs as f64 * percent / 100.0) as u32,
        }
    }

    /// A count, or a share such as `10%`.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let parsed = match text.trim().strip_suffix('%') {
            Some(number) => number.trim().parse().ok().filter(|it| (0.0..=100.0).contains(it)).map(Self::Percent),
            None => text.trim().parse().ok().map(Self::Count),
        };
        parsed.ok_or_else(|| fail!("bad_argument-max_failures", given = text))
    }
}

impl Job {
    pub fn is_unneeded(&self) -> bool {
        self.error.as_ref().is_some_and(|error| error.code() == Code::NotNeeded)
    }

    pub fn verdict(&self) -> Option<DependencyResult> {
        let blame = |cause: &Error| {
            let blame = msg!("blame-job", id = self.id, alias = &self.alias, cause = cause.clone());
            match &self.name {
                _ if self.alias == NO_SERVER && self.run.is_some() => cause.0.clone(),
                _ if self.run.is_some() => msg!("blame-server", alias = &self.alias, cause = cause.clone()),
                Some(name) => msg!("blame-step", name = name, failure = blame),
                None => blame,
            }
        };
        match (self.status, &self.error) {
            (status, _) if !status.has_ended() => None,
            (Status::Completed, _) => Some(DependencyResult::Completed),
            _ if self.is_unneeded() => Some(DependencyResult::Unneeded),
            (Status::Skipped, Some(error)) if error.part("failure").is_some() => {
                error.part("failure").map(DependencyResult::Failed)
            }
            (_, error) => {
                Some(DependencyResult::Failed(error.as_ref().map_or(msg!("blame-unknown", id = self.id), blame)))
            }
        }
    }
}

impl Stage {
    pub fn new(plan: &Plan, spec: u64, batch: Option<Uuid>) -> Self {
        let Plan { stage: id, awaited, when, rollout, .. } = plan;
        Self { id: *id, spec, batch, awaited: awaited.clone(), when: *when, rollout: *rollout, ..Self::default() }
    }

    /// Takes a job in, whatever its state.
    pub fn add_job(&mut self, job: &Job, position: u32) {
        self.slots = self.slots.max(position.saturating_add(1));
        self.kept += 1;
        self.unfinished += 1;
        self.canaries_left += u32::from(position < self.rollout.canary);
        self.active += u32::from(!job.held);
        self.has_opened |= !job.held;
        self.note_end(job, position);
    }

    pub fn note_end(&mut self, job: &Job, position: u32) {
        let (Some(verdict), is_canary) = (job.verdict(), position < self.rollout.canary) else { return };
        self.unfinished = self.unfinished.saturating_sub(1);
        self.active = self.active.saturating_sub((!job.held).into());
        self.canaries_left = self.canaries_left.saturating_sub(is_canary.into());
        match verdict {
            DependencyResult::Completed => {}
            DependencyResult::Unneeded => self.is_unneeded = true,
            DependencyResult::Failed(failure) => {
                self.failures += 1;
                if is_canary {
                    self.failed_canary.get_or_insert_with(|| failure.clone());
                }
                self.failure.get_or_insert(failure);
            }
        }
    }

    /// A dependency has ended.
    pub fn note_dependency(&mut self, id: Uuid, need: Need, verdict: &DependencyResult) {
        match (need, verdict) {
            (Need::End, _) | (_, DependencyResult::Completed) => {}
            (Need::Completion, DependencyResult::Unneeded) => {
                _ = self.barred_by.get_or_insert(msg!("blame-unneeded", id = id))
            }
            (Need::Completion, DependencyResult::Failed(failure)) => _ = self.barred_by.get_or_insert(failure.clone()),
            (Need::Step, DependencyResult::Unneeded) => self.follows_unneeded = true,
            (Need::Step, DependencyResult::Failed(failure)) => _ = self.upstream.get_or_insert(failure.clone()),
        }
    }

    pub fn is_due(&self) -> bool {
        self.waiting == Some(0)
    }

    fn unmet_condition(&self) -> Option<Error> {
        match (&self.barred_by, self.when, &self.upstream) {
            (Some(failure), ..) | (_, When::Success, Some(failure)) => {
                Some(fail!("dependency_failed", failure = failure.clone()))
            }
            (_, When::Failure, None) => Some(fail!("not_needed")),
            (_, When::Success, None) if self.follows_unneeded => Some(fail!("not_needed-follows")),
            _ => None,
        }
    }

    /// Why the jobs that have not started never will.
    pub fn obstacle(&self) -> Option<Error> {
        let allowed = self.rollout.max_failures.map(|tolerance| tolerance.of(self.slots as usize));
        let canary = || Some(fail!("rollout_halted-canary", failure = self.failed_canary.clone()?));
        let too_many = || {
            let limit = allowed.filter(|allowed| self.failures > *allowed)?;
            Some(fail!("rollout_halted", limit = limit, failure = self.failure.clone()?))
        };
        self.unmet_condition().filter(|_| !self.has_opened).or_else(canary).or_else(too_many)
    }

    pub fn awaits_canaries(&self, position: u32) -> bool {
        position >= self.rollout.canary && self.canaries_left > 0
    }

    pub fn may_offer_turn(&self) -> bool {
        let has_capacity = self.rollout.concurrency.is_none_or(|most| self.active < most);
        !self.is_halted && self.next < self.slots && has_capacity && !self.awaits_canaries(self.next)
    }

    /// Given only once its own dependencies have ended, so that a clean-up never overtakes what came before it.
    pub fn verdict(&self) -> Option<DependencyResult> {
        (self.is_due() && self.unfinished == 0).then(|| match &self.failure {
            Some(failure) => DependencyResult::Failed(failure.clone()),
            None if self.is_unneeded => DependencyResult::Unneeded,
            None => DependencyResult::Completed,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stage(when: When, rollout: Rollout, jobs: u32) -> Stage {
        let plan = Plan { stage: Uuid::nil(), after: Vec::new(), awaited: String::new(), when, rollout };
        let mut stage = Stage { waiting: Some(0), ..Stage::new(&plan, 1, None) };
        for position in 0..jobs {
            stage.add_job(&Job { held: true, ..Job::default() }, position);
        }
        stage
    }

    /// Lets go the jobs whose turn has come, as the store does, and gives their positions.
    fn release(stage: &mut Stage) -> Vec<u32> {
        let first = stage.next;
        while stage.obstacle().is_none() && stage.may_offer_turn() {
            stage.next += 1;
            stage.active += 1;
            stage.has_opened = true;
        }
        (first..stage.next).collect()
    }

    fn end(stage: &mut Stage, position: u32, status: Status) {
        let error = (status != Status::Completed).then(|| fail!("exit_status", code = 1));
        stage.note_end(&Job { status, error, ..Job::default() }, position);
    }

    fn obstacle(stage: &Stage) -> Option<Code> {
        stage.obstacle().map(|error| error.code())
    }

    #[test]
    fn all_canaries_complete_before_the_rest_go_a_few_at_a_time() {
        let mut stage = stage(When::Success, Rollout { canary: 2, concurrency: Some(3), max_failures: None }, 6);
        assert_eq!(release(&mut stage), [0, 1]);
        end(&mut stage, 1, Status::Completed);
        assert!(release(&mut stage).is_empty());
        end(&mut stage, 0, Status::Completed);
        assert_eq!(release(&mut stage), [2, 3, 4]);
        end(&mut stage, 3, Status::Completed);
        assert_eq!(release(&mut stage), [5]);
        for position in [2, 4, 5] {
            assert_eq!(stage.verdict(), None);
            end(&mut stage, position, Status::Completed);
        }
        assert_eq!(stage.verdict(), Some(DependencyResult::Completed));
    }

    #[test]
    fn a_failed_canary_halts_whatever_is_tolerated() {
        for status in [Status::Failed, Status::Crashed, Status::Cancelled] {
            let rollout = Rollout { canary: 1, concurrency: None, max_failures: Some(Tolerance::Count(9)) };
            let mut stage = stage(When::Success, rollout, 3);
            release(&mut stage);
            end(&mut stage, 0, status);
            assert_eq!(obstacle(&stage), Some(Code::RolloutHalted));
        }
    }

    #[test]
    fn a_rollout_halts_at_the_first_failure_past_its_tolerance() {
        for (tolerance, tolerated) in
            [(Tolerance::Count(0), 0), (Tolerance::Count(3), 3), (Tolerance::Percent(25.0), 2)]
        {
            let mut stage = stage(When::Success, Rollout { max_failures: Some(tolerance), ..Rollout::default() }, 10);
            release(&mut stage);
            for position in 0..=tolerated {
                assert_eq!(obstacle(&stage), None, "{tolerance:?}");
                end(&mut stage, position, Status::Failed);
            }
            assert_eq!(obstacle(&stage), Some(Code::RolloutHalted), "{tolerance:?}");
        }
    }

    #[test]
    fn when_decides_on_earlier_steps_and_never_excuses_an_outside_failure() {
        use DependencyResult::{Completed, Failed, Unneeded};
        let failed = || Failed(msg!("blame-hidden"));
        for (when, need, result, expected) in [
            (When::Success, Need::Step, Completed, None),
            (When::Success, Need::Step, failed(), Some(Code::DependencyFailed)),
            (When::Success, Need::Step, Unneeded, Some(Code::NotNeeded)),
            (When::Failure, Need::Step, Completed, Some(Code::NotNeeded)),
            (When::Failure, Need::Step, failed(), None),
            (When::Always, Need::Step, failed(), None),
            (When::Always, Need::Completion, failed(), Some(Code::DependencyFailed)),
            (When::Success, Need::End, failed(), None),
        ] {
            let mut stage = stage(when, Rollout::default(), 1);
            stage.note_dependency(Uuid::nil(), need, &result);
            assert_eq!(obstacle(&stage), expected, "{when:?} {need:?} {result:?}");
        }
    }
}
