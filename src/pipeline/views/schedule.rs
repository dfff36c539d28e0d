//! A schedule, with its next runs and what became of its last ones.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::sentences;
use crate::error::{Result, ShownError};
use crate::i18n::{Message, msg};
use crate::model::job::Status;
use crate::model::schedule::{Missed, Overlap, Run, RunOutcome, Schedule};
use crate::model::timing::{MOST_COUNTED, Timing, zone};
use crate::pipeline::Call;
use crate::store::{Arguments, Found};

const NEXT_RUNS: usize = 5;
const BRIEF_RUNS: usize = 3;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ScheduleView {
    pub name: String,
    pub message: String,
    pub cron: Option<String>,
    pub every: Option<serde_json::Number>,
    pub timezone: String,
    pub tool: String,
    pub work: String,
    /// The first of the servers that a run would have now, and how many there are.
    pub aliases: Option<Vec<String>>,
    pub total: Option<usize>,
    pub arguments: Option<Arguments>,
    pub overlap: Overlap,
    pub missed: Missed,
    pub paused: bool,
    /// In seconds, the shortest limit on a job of its runs. 0 is none.
    pub timeout: Option<serde_json::Number>,
    pub timeout_message: Option<String>,
    pub who: String,
    pub next_runs: Vec<String>,
    pub runs: Vec<RunView>,
    pub warnings: Option<Vec<String>>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct RunView {
    pub due_at: String,
    pub outcome: String,
    pub message: String,
    pub id: Option<String>,
    pub status: Option<Status>,
    pub count: Option<u64>,
    pub error: Option<ShownError>,
}

pub async fn run(call: &Call, run: &Run, due_at: String) -> RunView {
    let said = |outcome: &str, message: Message| RunView {
        due_at,
        outcome: outcome.into(),
        message: call.say(&message),
        ..RunView::default()
    };
    match &run.outcome {
        RunOutcome::Started(id) => {
            let found = call.visible(*id).await;
            let state = match &found {
                Some(Found::Job(job)) => sentences::state(call, job).await,
                Some(Found::Batch(batch)) => sentences::batch_state(batch),
                None => msg!("event-forgotten", id = *id),
            };
            RunView { id: Some(id.to_string()), status: found.map(|found| found.status()), ..said("started", state) }
        }
        RunOutcome::Overlapped(id) => said("overlapped", msg!("schedule-overlapped", id = *id)),
        RunOutcome::Missed(count) => {
            let many = (*count >= MOST_COUNTED).then(|| msg!("schedule-missed_many", count = *count));
            RunView { count: Some(*count), ..said("missed", many.unwrap_or(msg!("schedule-missed", count = *count))) }
        }
        RunOutcome::Empty(count) => {
            RunView { count: Some(*count), ..said("empty", msg!("schedule-empty", count = *count)) }
        }
        RunOutcome::Refused(error) => {
            let refusal = msg!("schedule-refused", cause = error.clone());
            RunView { error: Some(call.show(error)), ..said("refused", refusal) }
        }
    }
}

/// `is_whole` adds its arguments, unless they are too large for a reply, and all the runs that it remembers.
pub async fn view(call: &Call, schedule: &Schedule, is_whole: bool) -> Result<ScheduleView> {
    let clock = schedule.timing.clock(&schedule.timezone).ok();
    let zone = zone(&schedule.timezone).ok();
    let local = |at: jiff::Timestamp| match zone.as_ref().filter(|_| schedule.timezone != "UTC") {
        Some(zone) => at.display_with_offset(zone.to_offset(at)).to_string(),
        None => at.to_string(),
    };
    let next_runs = std::iter::successors(schedule.next_at, |at| clock.as_ref()?.next_after(*at));
    let next_runs: Vec<_> = next_runs.take(NEXT_RUNS).map(local).collect();
    let message = match next_runs.first() {
        Some(time) => msg!("schedule-next", time = time),
        None if schedule.paused => msg!("schedule-paused"),
        None => msg!("schedule-over"),
    };
    let (cron, every) = match &schedule.timing {
        Timing::Cron(pattern) => (Some(pattern.clone()), None),
        Timing::Every(period) => (None, period.as_secs_f64().to_string().parse().ok()),
    };
    let arguments = if is_whole { Some(call.app.store.schedule_arguments(&schedule.name).await?) } else { None };
    let size = |arguments: &Arguments| serde_json::to_vec(arguments).map_or(0, |text| text.len() as u64);
    let is_large = arguments.as_ref().is_some_and(|given| size(given) > call.setup.config.limits.result_output);
    let mut runs = Vec::new();
    for past in schedule.runs.iter().take(if is_whole { usize::MAX } else { BRIEF_RUNS }) {
        runs.push(run(call, past, local(past.due_at)).await);
    }
    Ok(ScheduleView {
        name: schedule.name.clone(),
        message: call.say(&message),
        cron,
        every,
        timezone: schedule.timezone.clone(),
        tool: schedule.tool.clone(),
        work: schedule.summary.clone(),
        aliases: None,
        total: None,
        arguments: arguments.filter(|_| !is_large),
        overlap: schedule.overlap,
        missed: schedule.missed,
        paused: schedule.paused,
        timeout: None,
        timeout_message: None,
        who: schedule.owner.who(),
        next_runs,
        runs,
        warnings: is_large.then(|| vec![call.say(&msg!("warning-arguments_omitted"))]),
    })
}
