//! What every call that starts jobs has in common.

use std::sync::Arc;

use futures::{StreamExt, stream};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::call::seconds;
use super::views::{self, View};
use super::{Call, Role, unless_empty};
use crate::error::{Error, Result, ShownError, fail};
use crate::i18n::{Value, msg, shorten};
use crate::inventory::Selection;
use crate::model::job::{Job, Kind};
use crate::model::spec::{Spec, Transfer, Work};
use crate::model::{later, now};
use crate::ssh::Target;
use crate::store::Submission;
use crate::transfer::Preview;

pub const DEFAULT_WAIT: f64 = 30.0;
const SUMMARY_CHARS: usize = 500;
const LONGEST_KEY: usize = 1024;
const PREVIEWED_SERVERS: usize = 10;
const NAMED_SERVERS: usize = 100;

#[derive(Deserialize, JsonSchema)]
pub struct Options {
    #[schemars(range(min = 0))]
    wait: Option<f64>,
    #[schemars(range(min = 0))]
    remind_after: Option<f64>,
    idempotency_key: Option<String>,
    pub priority: Option<i64>,
    run_at: Option<String>,
    #[schemars(range(max = 100))]
    pub retries: Option<u32>,
    #[serde(default)]
    dry_run: bool,
}

pub struct Order {
    pub work: Work,
    pub kind: Kind,
    pub summary: String,
    pub targets: Selection,
    /// For a retry, the job that each new one repeats.
    pub repeats: Vec<Uuid>,
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Started {
    Queued(View),
    DryRun(Box<DryRun>),
}

#[derive(Serialize, JsonSchema)]
pub struct DryRun {
    dry_run: bool,
    message: String,
    total: usize,
    aliases: Vec<String>,
    cmd: Option<String>,
    plans: Option<Vec<Plan>>,
    error: Option<ShownError>,
}

#[derive(Serialize, JsonSchema)]
struct Plan {
    alias: String,
    #[serde(flatten)]
    preview: Preview,
    warnings: Option<Vec<String>>,
    error: Option<ShownError>,
}

pub fn check_size(name: &str, length: usize, limit: u64, setting: &str) -> Result<()> {
    if length as u64 > limit {
        return Err(fail!(
            "too_large",
            name = name,
            size = Value::Bytes(length as u64),
            limit = Value::Bytes(limit),
            setting = setting
        ));
    }
    Ok(())
}

pub fn reminder_time(after: Option<f64>) -> Option<Timestamp> {
    after.filter(|after| *after > 0.0).map(|after| later(now(), seconds(after)))
}

pub async fn submit(call: Arc<Call>, mut order: Order, options: Options) -> Result<Started> {
    let (aliases, limits) = (&order.targets.aliases, &call.setup.config.limits);
    if aliases.len() > limits.targets {
        return Err(fail!("too_large-targets", count = aliases.len(), limit = limits.targets));
    }
    if options.idempotency_key.as_ref().is_some_and(|key| key.is_empty() || key.len() > LONGEST_KEY) {
        return Err(fail!("bad_argument-key", limit = LONGEST_KEY));
    }
    let parse_time =
        |text: &String| text.trim().parse::<Timestamp>().map_err(|_| fail!("bad_argument-time", given = text));
    let run_at = options.run_at.as_ref().map(parse_time).transpose()?;
    let (priority, retries) = (options.priority.unwrap_or(0), options.retries.unwrap_or(0));
    if order.targets.single && order.work.changes_target() && call.setup.inventory.is_readonly(&aliases[0]) {
        return Err(fail!("denied-readonly", alias = &aliases[0]));
    }
    let essence = (&order.work, aliases, &order.repeats, priority, run_at, retries);
    let fingerprint =
        options.idempotency_key.as_ref().map(|_| serde_json::to_vec(&essence)).transpose().map_err(Error::internal)?;
    if let (Work::Transfer(transfer), Role::Agent) = (&mut order.work, call.caller.role) {
        super::transfers::confine(&call, transfer)?;
    }
    if options.dry_run {
        return Ok(Started::DryRun(Box::new(dry_run(&call, order).await)));
    }
    let model = Job {
        kind: order.kind,
        summary: shorten(&order.summary, SUMMARY_CHARS),
        created_at: now(),
        batch: (!order.targets.single).then_some(call.id),
        priority,
        run_at,
        retries,
        idempotency_key: options.idempotency_key,
        remind_at: reminder_time(options.remind_after),
        ..Job::default()
    };
    let job = |(at, alias): (usize, &String)| {
        let id = if order.targets.single { call.id } else { Uuid::new_v4() };
        Job { id, alias: alias.clone(), retry_of: order.repeats.get(at).copied(), ..model.clone() }
    };
    let submission = Submission {
        id: call.id,
        jobs: aliases.iter().enumerate().map(job).collect(),
        spec: Spec { work: order.work, agent: call.agent_socket() },
        fingerprint: fingerprint.map(|bytes| hex::encode(Sha256::digest(bytes))).unwrap_or_default(),
        most_unfinished: limits.unfinished_jobs,
    };
    let id = call.scheduler.submit(submission).await?;
    let found = call.await_end(id, options.wait.unwrap_or(DEFAULT_WAIT)).await?;
    views::whole(&call, found).await.map(Started::Queued)
}

async fn plan(call: &Call, transfer: &Transfer, alias: String) -> Plan {
    let previewed = async {
        let target = Target { server: call.setup.inventory.resolve(&alias).await?, agent: call.agent_socket() };
        call.scheduler.mover.preview(transfer, &target, &call.setup).await
    };
    let (preview, warnings, error) =
        previewed.await.unwrap_or_else(|error| (Preview::default(), Vec::new(), Some(error)));
    let warnings = unless_empty(warnings.iter().map(|warning| call.say(warning)).collect());
    Plan { alias, preview, warnings, error: error.map(|error| call.show(&error)) }
}

async fn dry_run(call: &Call, order: Order) -> DryRun {
    let (mut aliases, mut plans) = (order.targets.aliases, Vec::new());
    if let Work::Transfer(transfer) = &order.work {
        let some: Vec<_> =
            aliases.iter().take(PREVIEWED_SERVERS).map(|alias| plan(call, transfer, alias.clone())).collect();
        plans = stream::iter(some).buffered(PREVIEWED_SERVERS).collect().await;
    }
    let readonly = aliases.iter().find(|alias| order.work.changes_target() && call.setup.inventory.is_readonly(alias));
    let error = readonly
        .map(|alias| call.show(&fail!("denied-readonly", alias = alias)))
        .or_else(|| plans.iter().find_map(|plan| plan.error.clone()));
    let total = aliases.len();
    aliases.truncate(NAMED_SERVERS);
    let cmd = (order.kind != Kind::Transfer).then(|| shorten(&order.summary, SUMMARY_CHARS));
    DryRun {
        dry_run: true,
        message: call.say(&msg!("job-dry_run", count = total)),
        total,
        aliases,
        cmd,
        plans: unless_empty(plans),
        error,
    }
}
