//! What the pages ask for: their words, the calls that they make, the servers' health, and word of each change.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use futures::future::OptionFuture;
use futures::{StreamExt, stream};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{sleep, sleep_until};
use uuid::Uuid;

use super::DashboardState;
use super::gate::Visitor;
use crate::error::{Error, Result, fail};
use crate::i18n::Language;
use crate::pipeline::result::without_secrets;
use crate::pipeline::{Call, Caller, dashboard_words};
use crate::store::{Arguments, Listener, Topic};
use crate::sync::Lock;
use crate::tools::operator::servers;

/// Nothing here starts a command that an agent or the operator has not already written.
#[rustfmt::skip]
const CALLS: [&str; 25] = [
    "task_queue", "task_status", "task_output", "task_cancel", "task_retry", "server_list", "fleet_status", "schedule_list",
    "operator/decide", "operator/rooms", "operator/room_read", "operator/activity", "operator/stages", "operator/transfers",
    "operator/audit", "operator/batch_groups", "operator/overview", "operator/graph", "operator/terminal",
    "operator/job_request", "operator/runbooks", "operator/schedule_run", "operator/notices", "operator/nodes",
    "operator/node_change",
];
/// These could, so they take only the arguments that are named here.
const LIMITED_CALLS: [(&str, &[&str]); 2] = [
    ("runbook_run", &["name", "params", "alias", "dry_run", "wait", "idempotency_key"]),
    ("schedule_set", &["name", "paused"]),
];
/// Gathers the changes of a busy queue.
const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
const PROGRESS_PAUSE: Duration = Duration::from_millis(800);
/// A page that hears nothing for several of these knows that its link has stalled.
const HEARTBEAT_PAUSE: Duration = Duration::from_secs(2);
const CHANGE: &str = "\n";
const HEARTBEAT: &str = " ";

#[derive(Deserialize)]
pub struct Measured {
    alias: Vec<String>,
}

#[derive(Deserialize)]
pub struct Watched {
    job: Option<Uuid>,
}

fn language(site: &DashboardState, visitor: &Visitor) -> Language {
    visitor.caller.language(site.app.live_setup.last().ok().as_ref().map(|setup| &setup.config))
}

fn begin(site: &DashboardState, visitor: &Visitor) -> Result<Arc<Call>> {
    Call::new(site.app.clone(), Arc::new(Caller { is_dashboard: true, ..visitor.caller.clone() })).map(Arc::new)
}

fn refusal(site: &DashboardState, visitor: &Visitor, error: &Error) -> Json<Value> {
    Json(json!({"error": dashboard_words::show(error, language(site, visitor))}))
}

fn is_offered(tool: &str, arguments: &Arguments) -> bool {
    let covers = |(name, allowed): &(&str, &[&str])| {
        *name == tool && arguments.keys().all(|given| allowed.contains(&given.as_str()))
    };
    CALLS.contains(&tool) || LIMITED_CALLS.iter().any(covers)
}

pub async fn words(State(site): State<Arc<DashboardState>>, Extension(visitor): Extension<Visitor>) -> Json<Value> {
    let language = language(&site, &visitor);
    let words: Value = language.sentences("web-").collect();
    Json(json!({"language": language, "words": words, "who": visitor.caller.who(), "role": visitor.caller.role}))
}

pub async fn call(
    State(site): State<Arc<DashboardState>>,
    Extension(visitor): Extension<Visitor>,
    Path(tool): Path<String>,
    Json(arguments): Json<Arguments>,
) -> Json<Value> {
    let answer = match begin(&site, &visitor) {
        Ok(call) if is_offered(&tool, &arguments) => crate::tools::call(call, &tool, arguments).await,
        Ok(_) => Err(fail!("forbidden-call", tool = tool)),
        Err(error) => Err(error),
    };
    answer.map_or_else(|error| refusal(&site, &visitor, &error), |answer| Json(json!({"result": answer.value})))
}

/// A line of JSON for each server, as it answers.
pub async fn health(
    State(site): State<Arc<DashboardState>>,
    Extension(visitor): Extension<Visitor>,
    Json(Measured { alias }): Json<Measured>,
) -> Response {
    let line = |health| Ok::<_, Infallible>(format!("{}\n", without_secrets(json!(health))));
    match async { servers::measure(begin(&site, &visitor)?, &alias).await }.await {
        Ok(answers) => Body::from_stream(answers.map(line)).into_response(),
        Err(error) => (StatusCode::BAD_REQUEST, refusal(&site, &visitor, &error)).into_response(),
    }
}

/// For every tab of this browser.
pub async fn sign_out(Extension(visitor): Extension<Visitor>) -> StatusCode {
    visitor.signed_out.cancel();
    StatusCode::NO_CONTENT
}

/// A line at once, and then one whenever something has changed, for as long as the sign-in lasts.
pub async fn changes(
    State(site): State<Arc<DashboardState>>,
    Extension(visitor): Extension<Visitor>,
    Query(Watched { job }): Query<Watched>,
) -> Body {
    let signals = site.app.store.signals();
    let watcher = Watcher {
        commits: signals.listen(Topic::Commit),
        edits: signals.listen(Topic::Subscriptions),
        output: job.map(|job| signals.listen(Topic::Output(job))),
        _viewer: site.viewers.clone(),
        visitor,
        site,
    };
    let later = stream::unfold(watcher, |mut watcher| async { Some((watcher.next_sign().await?, watcher)) });
    Body::from_stream(stream::iter([CHANGE]).chain(later).map(Ok::<_, Infallible>))
}

/// One open page.
struct Watcher {
    site: Arc<DashboardState>,
    visitor: Visitor,
    commits: Listener,
    edits: Listener,
    output: Option<Listener>,
    _viewer: Arc<()>,
}

impl Watcher {
    /// `None` once the sign-in has ended.
    async fn next_sign(&mut self) -> Option<&'static str> {
        sleep(SHORTEST_PAUSE).await;
        let is_moving = !self.site.app.transfer_executor.flows.locked().is_empty();
        let sign = tokio::select! {
            () = self.commits.raised() => CHANGE,
            () = self.edits.raised() => CHANGE,
            Some(()) = OptionFuture::from(self.output.as_mut().map(Listener::raised)) => CHANGE,
            () = sleep(PROGRESS_PAUSE), if is_moving => CHANGE,
            () = sleep(HEARTBEAT_PAUSE) => HEARTBEAT,
            () = sleep_until(self.visitor.until) => return None,
            () = self.visitor.signed_out.cancelled() => return None,
        };
        let is_signed_in = self.visitor.is_valid() && self.visitor.clone().renewed(&self.site.app).await.is_some();
        is_signed_in.then_some(sign)
    }
}
