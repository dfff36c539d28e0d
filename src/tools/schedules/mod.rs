//! `schedule_set`, `schedule_list` and `schedule_remove`.

pub mod runs;
mod timeout;

use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexSet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::config::parse_duration;
use crate::error::{Result, fail, nearest};
use crate::i18n::{msg, shorten};
use crate::model::job::SUMMARY_CHARS;
use crate::model::now;
use crate::model::room::check_name;
use crate::model::schedule::{Missed, Overlap, Schedule};
use crate::model::timing::{Timing, zone};
use crate::pipeline::submit::{ScheduledRun, prepare};
use crate::pipeline::views::Acknowledgement;
use crate::pipeline::views::schedule::{self, ScheduleView};
use crate::pipeline::{Call, Effect, Tool, Toolset};
use crate::policy::Verdict;
use crate::store::Arguments;

const SHORTEST_PERIOD: Duration = Duration::from_secs(1);
const DEFAULT_PAGE: usize = 50;
const LARGEST_PAGE: usize = 1000;
const NAMED_SERVERS: usize = 5;

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::immediate("schedule_set", Toolset::Default, Effect::Schedules, set).unlisting(&["change_arguments"]),
        Tool::immediate("schedule_list", Toolset::Default, Effect::Reads, list),
        Tool::immediate("schedule_remove", Toolset::Default, Effect::Stops, remove),
    ]
}

#[derive(Deserialize, JsonSchema)]
pub struct Set {
    name: String,
    cron: Option<String>,
    every: Option<Period>,
    timezone: Option<String>,
    tool: Option<String>,
    arguments: Option<Arguments>,
    change_arguments: Option<Arguments>,
    overlap: Option<Overlap>,
    missed: Option<Missed>,
    paused: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
enum Period {
    Seconds(f64),
    Text(String),
}

#[derive(Deserialize, JsonSchema)]
pub struct List {
    name: Option<String>,
    #[schemars(range(min = 1))]
    limit: Option<usize>,
    cursor: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Remove {
    name: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ScheduleList {
    pub schedules: Vec<ScheduleView>,
    pub next_cursor: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Removed {
    #[serde(flatten)]
    done: Acknowledgement,
    #[serde(flatten)]
    rest: ScheduleList,
}

fn timing(asked: &Set) -> Result<Option<Timing>> {
    let typed = match (&asked.cron, &asked.every) {
        (Some(_), Some(_)) => return Err(fail!("bad_argument-together", first = "cron", second = "every")),
        (pattern, None) => return Ok(pattern.as_ref().map(|pattern| Timing::Cron(pattern.trim().to_owned()))),
        (_, Some(Period::Seconds(seconds))) => seconds.to_string(),
        (_, Some(Period::Text(text))) => text.trim().to_owned(),
    };
    let period = parse_duration(&typed).filter(|period| *period >= SHORTEST_PERIOD);
    let period = period.ok_or_else(|| fail!("bad_argument-every", given = typed))?;
    Ok(Some(Timing::Every(Duration::from_millis(period.as_millis() as u64))))
}

/// Tries the call as a run would make it. Returns its arguments in their normal form, and its summary.
async fn preview(call: &Arc<Call>, tool: &str, arguments: Arguments) -> Result<(Arguments, String)> {
    let tool = super::registry::job_tool(call, tool, &["task_retry"])?;
    let arguments = tool.normalise(arguments)?;
    let request = tool.request(call, arguments.clone()).await?;
    let of_one_run = request.steps.iter().find_map(|step| match &step.options {
        options if options.run_at.is_some() => Some("run_at"),
        options => options.after.as_ref().filter(|after| !after.is_empty()).map(|_| "after"),
    });
    if let Some(name) = request.options().of_a_whole_call().or(of_one_run) {
        return Err(fail!("bad_argument-in_schedule", name = name));
    }
    call.warn_if_ignored("arguments.wait", request.options().wait.is_some());
    let summary = shorten(&request.summary(), SUMMARY_CHARS);
    call.setup.rules_for("").tool(tool.name).unless_denied()?;
    let servers: Vec<_> = request.steps.iter().flat_map(|step| step.servers()).cloned().collect();
    call.enforce(Verdict::strictest(
        servers.iter().map(|alias| call.setup.rules_for(alias).named_tool("schedule_set")),
    ))?;
    let admission =
        crate::pipeline::admission::examine(call, &prepare(call, request, &ScheduledRun::default()).await?, false)
            .await?;
    admission.refusal.or(admission.partial_refusal).map_or(Ok((arguments, summary)), Err)
}

/// What the call leaves out stays as it was. Also gives the arguments, if they were checked anew.
async fn revise(call: &Arc<Call>, asked: &Set, known: Option<&Schedule>) -> Result<(Schedule, Option<Arguments>)> {
    let owner = call.owner();
    let changes_call =
        asked.tool.is_some() || asked.arguments.is_some() || asked.change_arguments.is_some() || known.is_none();
    let changes_times = asked.cron.is_some() || asked.every.is_some() || asked.timezone.is_some();
    let tool = asked.tool.clone().or(known.map(|known| known.tool.clone()));
    let tool = tool.ok_or_else(|| fail!("missing_argument-schedule", name = &asked.name))?;
    // An agent or a token that does more than pause a schedule gives it its own rights, never the operator's.
    let takes_over = changes_call
        || (!call.caller.is_local_operator() && (changes_times || asked.overlap.is_some() || asked.missed.is_some()));

    let rehearsed = takes_over.then_some(async {
        let mut arguments = match &asked.arguments {
            Some(given) => given.clone(),
            None => call.app.store.schedule_arguments(&asked.name).await?,
        };
        for (name, value) in asked.change_arguments.iter().flatten() {
            match (arguments.get_mut(name), value) {
                (Some(Value::Object(fields)), Value::Object(changed)) => fields.extend(changed.clone()),
                _ => drop(arguments.insert(name.clone(), value.clone())),
            }
        }
        preview(call, &tool, arguments).await.map_err(|error| error.within(msg!("place-arguments", tool = &tool)))
    });
    let (arguments, summary) = futures::future::OptionFuture::from(rehearsed).await.transpose()?.unzip();
    let timing = timing(asked)?.or(known.map(|known| known.timing.clone()));
    let named_zone = asked.timezone.as_deref().map(zone).transpose()?;
    let zone_name = |zone: jiff::tz::TimeZone| zone.iana_name().unwrap_or("UTC").to_owned();
    let timezone = named_zone.map(zone_name).or(known.map(|known| known.timezone.clone()));
    let mut schedule = Schedule {
        name: asked.name.clone(),
        revision: call.id,
        timing: timing.ok_or_else(|| fail!("missing_argument-either", first = "cron", second = "every"))?,
        timezone: timezone.unwrap_or_else(|| zone_name(jiff::tz::TimeZone::system())),
        tool,
        summary: summary.or(known.map(|known| known.summary.clone())).unwrap_or_default(),
        overlap: asked.overlap.or(known.map(|known| known.overlap)).unwrap_or_default(),
        missed: asked.missed.or(known.map(|known| known.missed)).unwrap_or_default(),
        paused: asked.paused.or(known.map(|known| known.paused)).unwrap_or_default(),
        owner: known.filter(|_| !takes_over).map_or(owner, |known| known.owner.clone()),
        next_at: None,
        latest: known.map(|known| known.latest).unwrap_or_default(),
        runs: known.map(|known| known.runs.clone()).unwrap_or_default(),
    };
    let unchanged = known.filter(|known| (&known.timing, &known.timezone) == (&schedule.timing, &schedule.timezone));
    let next_at = schedule.timing.clock(&schedule.timezone)?.next_after(now());
    if next_at.is_none() && unchanged.is_none() {
        return Err(fail!("bad_argument-never", pattern = asked.cron.clone().unwrap_or_default()));
    }
    schedule.next_at = unchanged.and_then(|known| known.next_at).or(next_at).filter(|_| !schedule.paused);
    Ok((schedule, arguments))
}

pub async fn set(call: Arc<Call>, mut asked: Set) -> Result<ScheduleView> {
    // A blank, which the schema cannot tell since a period may also be text.
    asked.every.take_if(|every| matches!(every, Period::Seconds(0.0)));
    check_name("name", &asked.name)?;
    let store = &call.app.store;
    let limit = call.setup.config.limits.schedules;
    loop {
        let known = store.schedule(&asked.name).await?;
        match &known {
            Some(known) if !is_visible(&call, known).await => {
                return Err(fail!("denied-scope_schedule", name = &known.name));
            }
            Some(known) if known.revision == call.id => return view(&call, known, true).await,
            None if store.schedule_names(None, limit).await?.len() >= limit => {
                return Err(fail!("too_large-schedules", limit = limit));
            }
            _ => {}
        }
        let (schedule, arguments) = revise(&call, &asked, known.as_ref()).await?;
        if store.replace_schedule(known, schedule.clone(), arguments, None).await? {
            return view(&call, &schedule, true).await;
        }
    }
}

async fn view(call: &Call, schedule: &Schedule, is_whole: bool) -> Result<ScheduleView> {
    let mut view = schedule::view(call, schedule, is_whole).await?;
    match runs::preview(&call.app, schedule).await {
        Ok(request) => {
            let servers: IndexSet<_> = request.steps.iter().flat_map(|step| step.servers()).collect();
            view.total = Some(servers.len());
            view.aliases = Some(servers.into_iter().take(NAMED_SERVERS).cloned().collect());
            let (limit, sentence) = timeout::of(&request);
            view.timeout = limit.as_secs_f64().to_string().parse().ok();
            view.timeout_message = Some(call.say(&sentence));
        }
        // The cause may name any server.
        Err(_) if call.scope().is_some() => {}
        Err(cause) => {
            view.warnings.get_or_insert_default().push(call.say(&msg!("warning-run_would_fail", cause = cause)))
        }
    }
    Ok(view)
}

/// To a limited token, one whose servers it has all.
async fn is_visible(call: &Call, schedule: &Schedule) -> bool {
    if call.scope().is_none() || schedule.owner.token == call.caller.token {
        return true;
    }
    let Ok(request) = runs::preview(&call.app, schedule).await else { return false };
    request.steps.iter().all(|step| step.servers().all(|alias| call.sees_server(alias)))
}

pub(super) async fn find(call: &Call, name: &str) -> Result<Schedule> {
    let store = &call.app.store;
    if let Some(schedule) = store.schedule(name).await?
        && is_visible(call, &schedule).await
    {
        return Ok(schedule);
    }
    let names = store.schedule_names(None, if call.scope().is_some() { 0 } else { usize::MAX }).await?;
    Err(fail!("unknown_schedule", name = name, nearest = nearest(name, names.iter().map(String::as_str), 3)))
}

pub async fn list(call: Arc<Call>, List { name, limit, cursor }: List) -> Result<ScheduleList> {
    if let Some(name) = name {
        return Ok(ScheduleList {
            schedules: vec![view(&call, &find(&call, &name).await?, true).await?],
            next_cursor: None,
        });
    }
    let store = &call.app.store;
    let limit = limit.unwrap_or(DEFAULT_PAGE).min(LARGEST_PAGE);
    let names =
        store.schedule_names(cursor.as_deref(), if call.scope().is_some() { usize::MAX } else { limit + 1 }).await?;
    let mut listing = ScheduleList { schedules: Vec::new(), next_cursor: None };
    let mut last_name = None;
    for name in names {
        let Some(stored) = store.schedule(&name).await? else { continue };
        if !is_visible(&call, &stored).await {
            continue;
        } else if listing.schedules.len() == limit {
            listing.next_cursor = last_name;
            break;
        }
        listing.schedules.push(view(&call, &stored, false).await?);
        last_name = Some(name);
    }
    Ok(listing)
}

pub async fn remove(call: Arc<Call>, Remove { name }: Remove) -> Result<Removed> {
    call.app.store.remove_schedule(find(&call, &name).await?.name).await?;
    let done = Acknowledgement { message: call.say(&msg!("schedule-removed", name = name)) };
    Ok(Removed { done, rest: list(call, List { name: None, limit: None, cursor: None }).await? })
}
