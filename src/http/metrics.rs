//! `/healthz`, and `/metrics` in Prometheus's text format. Neither names a server or a job.

use std::fmt::Write;
use std::sync::Arc;

use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;

use super::HttpState;
use crate::model::job::ENDED;

pub async fn health(State(state): State<Arc<HttpState>>) -> impl IntoResponse {
    let cluster = state.app.store.cluster();
    let (status, body) = match state.app.store.check_health().await {
        // So that a load balancer sends its calls elsewhere.
        Ok(()) if cluster.is_some_and(|cluster| cluster.is_draining()) => {
            (StatusCode::SERVICE_UNAVAILABLE, serde_json::json!({"status": "draining"}))
        }
        Ok(()) => (StatusCode::OK, serde_json::json!({"status": "ok"})),
        Err(error) => (StatusCode::SERVICE_UNAVAILABLE, serde_json::json!({"status": error.code().name()})),
    };
    (status, [(header::CONTENT_TYPE, "application/json")], body.to_string())
}

pub async fn serve(State(state): State<Arc<HttpState>>) -> impl IntoResponse {
    let app = &state.app;
    let mut text = String::new();
    let counts = app.counters.read();
    // What cannot be known has no sample, since 0 would be believed.
    let totals = app.store.totals().await.ok();
    let mut family = |name: &str, kind: &str, samples: Vec<(String, u64)>| {
        let _ = writeln!(text, "# TYPE convoi_{name} {kind}");
        for (labels, value) in samples.iter() {
            let _ = writeln!(text, "convoi_{name}{labels} {value}");
        }
    };
    family("jobs_unfinished", "gauge", totals.iter().map(|it| (String::new(), it.unfinished)).collect());
    family("slots_taken", "gauge", vec![(String::new(), app.scheduler.slots_taken() as u64)]);
    family("history_bytes", "gauge", totals.iter().map(|it| (String::new(), it.bytes)).collect());
    if let Some(cluster) = app.store.cluster() {
        let nodes = cluster.nodes();
        let alive = nodes.iter().filter(|node| node.is_alive).count() as u64;
        let counts = [("alive", alive), ("down", nodes.len() as u64 - alive)];
        let samples = counts.map(|(state, count)| (format!("{{state=\"{state}\"}}"), count));
        family("nodes", "gauge", samples.into_iter().filter(|_| totals.is_some()).collect());
        family("nodes_with_other_rules", "gauge", vec![(String::new(), cluster.nodes_with_other_rules().len() as u64)]);
        family("node_draining", "gauge", vec![(String::new(), cluster.is_draining().into())]);
        family("node_lease_valid", "gauge", vec![(String::new(), cluster.lease.is_valid().into())]);
    }
    let ended = |status| {
        (format!("{{status={}}}", serde_json::json!(status)), counts.endings.get(&status).copied().unwrap_or(0))
    };
    family("jobs_ended_total", "counter", ENDED.map(ended).into());
    let call = |((tool, is_answered), count): (&(&str, bool), &u64)| {
        (format!("{{tool=\"{tool}\",outcome=\"{}\"}}", if *is_answered { "answered" } else { "refused" }), *count)
    };
    family("calls_total", "counter", counts.calls.iter().map(call).collect());
    let refused = counts.rejected.iter().map(|(code, count)| (format!("{{code=\"{code}\"}}"), *count));
    family("http_refused_total", "counter", refused.collect());
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], text)
}
