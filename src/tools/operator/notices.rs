//! Trying a destination of notices, and listing what became of them.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::notify::Destination;
use crate::error::{Error, Result, ShownError, fail, nearest};
use crate::i18n::msg;
use crate::model::notice::{NoticeEvent, NoticeStatus, Outbox, Subject};
use crate::notices;
use crate::pipeline::{Call, Effect, Tool, Toolset};

const DEFAULT_LIMIT: u64 = 20;

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::immediate("operator/notices", Toolset::Operator, Effect::Reads, list),
        Tool::immediate("operator/notice_test", Toolset::Operator, Effect::Adjusts, send_trial),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct ListArguments {
    name: Option<String>,
    /// Of each destination's newest notices.
    #[schemars(range(min = 1))]
    limit: Option<u64>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct NoticeList {
    pub destinations: Vec<DestinationView>,
    /// Newest first.
    pub deliveries: Vec<NoticeView>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct DestinationView {
    pub name: String,
    pub message: String,
    pub pending: u64,
    pub dropped: u64,
    pub retry_at: Option<String>,
    pub error: Option<ShownError>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct NoticeView {
    pub id: String,
    pub destination: String,
    pub event: NoticeEvent,
    pub at: String,
    pub title: String,
    /// Of its job or batch.
    pub subject_id: Option<String>,
    pub status: NoticeStatus,
    pub attempts: u32,
    pub last_attempt_at: Option<String>,
    pub error: Option<ShownError>,
}

#[derive(Deserialize, JsonSchema)]
struct TrialArguments {
    name: String,
}

#[derive(Serialize, JsonSchema)]
struct TrialSent {
    id: String,
    message: String,
}

fn unknown(call: &Call, name: &str) -> Error {
    let known = call.setup.config.notify.keys().map(String::as_str);
    fail!("unknown_name-destination", name = name, nearest = nearest(name, known, 3))
}

/// Schedules are in the store, so `convoi check` cannot tell.
async fn warn_of_unknown_schedules(call: &Call, name: &str) -> Result<()> {
    let Some(Destination { schedules: Some(schedules), .. }) = call.setup.config.notify.get(name) else {
        return Ok(());
    };
    for schedule in schedules {
        if call.app.store.schedule(schedule).await?.is_none() {
            call.warn(msg!("warning-filter_schedule", name = name, schedule = schedule));
        }
    }
    Ok(())
}

async fn destination_view(call: &Call, name: &str, outbox: &Outbox) -> Result<DestinationView> {
    let store = &call.app.store;
    let error = store.notice(name, outbox.next).await?.and_then(|notice| notice.last_error);
    let pending = outbox.backlog();
    let state = match outbox.retry_at.filter(|_| pending > 0) {
        _ if !call.setup.config.notify.contains_key(name) => msg!("destination-removed", count = pending),
        Some(at) => msg!("destination-failing", count = pending, time = at),
        None => msg!("destination-working", count = pending),
    };
    let message = match outbox.lost {
        0 => state,
        count => msg!("pair", first = state, second = msg!("destination-lost", count = count)),
    };
    Ok(DestinationView {
        name: name.to_owned(),
        message: call.say(&message),
        pending,
        dropped: outbox.lost,
        retry_at: outbox.retry_at.map(|at| at.to_string()),
        error: error.map(|error| call.show(&error)),
    })
}

async fn list(call: Arc<Call>, ListArguments { name, limit }: ListArguments) -> Result<NoticeList> {
    call.check_unlimited()?;
    let store = &call.app.store;
    let mut names: std::collections::BTreeSet<_> = store.outbox_names().await?.into_iter().collect();
    names.extend(call.setup.config.notify.keys().cloned());
    if let Some(name) = &name {
        names = [names.take(name).ok_or_else(|| unknown(&call, name))?].into();
    }
    let mut destinations = Vec::new();
    let mut notices = Vec::new();
    for name in names {
        warn_of_unknown_schedules(&call, &name).await?;
        let outbox = store.outbox(&name).await?;
        destinations.push(destination_view(&call, &name, &outbox).await?);
        let first = outbox.end.saturating_sub(limit.unwrap_or(DEFAULT_LIMIT));
        for number in (first.saturating_sub(1)..outbox.end).rev() {
            let Some(notice) = store.notice(&name, number).await? else { break };
            if number < first {
                call.warn(msg!("warning-earlier_notices"));
            } else {
                notices.push((name.clone(), notice));
            }
        }
    }
    notices.sort_by_key(|(_, notice)| std::cmp::Reverse(notice.at));
    let deliveries = notices.into_iter().map(|(destination, notice)| NoticeView {
        id: notice.id.to_string(),
        destination,
        event: notice.event,
        at: notice.at.to_string(),
        title: notices::title(call.language(), &notice),
        subject_id: match &notice.subject {
            Subject::Job(job) => Some(job.id.to_string()),
            Subject::Batch(batch) => Some(batch.id.to_string()),
            _ => None,
        },
        status: notice.status,
        attempts: notice.attempts,
        last_attempt_at: notice.last_attempt_at.map(|at| at.to_string()),
        error: notice.last_error.map(|error| call.show(&error)),
    });
    Ok(NoticeList { destinations, deliveries: deliveries.collect() })
}

async fn send_trial(call: Arc<Call>, TrialArguments { name }: TrialArguments) -> Result<TrialSent> {
    call.check_unlimited()?;
    let destination: &Destination = call.setup.config.notify.get(&name).ok_or_else(|| unknown(&call, &name))?;
    warn_of_unknown_schedules(&call, &name).await?;
    let notice = notices::send_trial(&call.app, destination).await?;
    Ok(TrialSent { id: notice.id.to_string(), message: call.say(&msg!("destination-tried", name = name)) })
}
