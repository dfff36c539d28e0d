//! What the pages ask for: their words, the calls that they make, and word of each change.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Path, Query, State};
use axum::{Extension, Json};
use futures::future::OptionFuture;
use futures::{StreamExt, stream};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until};
use uuid::Uuid;

use super::DashboardState;
use super::gate::Visitor;
use crate::error::fail;
use crate::i18n::Language;
use crate::pipeline::Call;
use crate::store::{Arguments, Listener, Topic};
use crate::sync::Lock;

/// Nothing here starts a command that an agent or the operator has not already written.
#[rustfmt::skip]
const CALLS: [&str; 16] = [
    "task_queue", "task_status", "task_output", "task_cancel", "task_retry", "server_list", "fleet_status", "schedule_list",
    "operator/decide", "operator/rooms", "operator/room_read", "operator/activity", "operator/stages", "operator/transfers",
    "operator/audit", "operator/batch_groups",
];
/// Gathers the changes of a busy queue.
const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
const PROGRESS_PAUSE: Duration = Duration::from_millis(800);

#[derive(Deserialize)]
pub struct Watched {
    job: Option<Uuid>,
}

fn language(site: &DashboardState, visitor: &Visitor) -> Language {
    visitor.caller.language(site.app.live_setup.last().ok().as_ref().map(|setup| &setup.config))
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
    let language = language(&site, &visitor);
    let answer = match Call::new(site.app.clone(), Arc::new(visitor.caller)) {
        Ok(call) if CALLS.contains(&tool.as_str()) => crate::tools::call(Arc::new(call), &tool, arguments).await,
        Ok(_) => Err(fail!("forbidden-call", tool = tool)),
        Err(error) => Err(error),
    };
    Json(
        answer.map_or_else(
            |error| json!({"error": error.show_to(true, language)}),
            |answer| json!({"result": answer.value}),
        ),
    )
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
    let later = stream::unfold(watcher, |mut watcher| async { watcher.next_change().await.then_some(((), watcher)) });
    Body::from_stream(stream::iter([()]).chain(later).map(|()| Ok::<_, Infallible>("\n")))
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
    /// False once the sign-in has ended.
    async fn next_change(&mut self) -> bool {
        sleep(SHORTEST_PAUSE).await;
        let is_moving = !self.site.app.transfer_executor.flows.locked().is_empty();
        tokio::select! {
            () = self.commits.raised() => {}
            () = self.edits.raised() => {}
            Some(()) = OptionFuture::from(self.output.as_mut().map(Listener::raised)) => {}
            () = sleep(PROGRESS_PAUSE), if is_moving => {}
            () = sleep_until(self.visitor.until) => {}
        }
        Instant::now() < self.visitor.until && self.visitor.clone().renewed(&self.site.app).await.is_some()
    }
}
