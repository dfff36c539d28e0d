//! Who is let in: Host, Origin, bearer token, rate and size.

use std::collections::HashMap;
use std::net::IpAddr;
use std::num::NonZeroU32;
use std::sync::{Arc, Mutex};

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use sha2::{Digest, Sha256};

use super::HttpState;
use crate::config::http::Http;
use crate::config::secret;
use crate::error::{Code, Error, Result, fail};
use crate::i18n::{Language, Value};
use crate::inventory::setup::Setup;
use crate::model::audit::{Event, Record};
use crate::model::job::Status;
use crate::sync::Lock;

/// Whoever has no token must not be able to fill the audit.
const RECORDED_STRANGERS_A_SECOND: usize = 1;
const STRANGERS: &str = "\0";

/// By digest, so that the time of a lookup says nothing of a secret.
type Secrets = HashMap<[u8; 32], String>;

#[derive(Default)]
pub struct Gate {
    secrets: tokio::sync::Mutex<Option<(Arc<Setup>, Arc<Secrets>)>>,
    /// By token and rate, since the rate may be edited.
    limiters: Mutex<HashMap<(String, usize), DefaultDirectRateLimiter>>,
}

#[derive(Clone)]
pub struct Bearer {
    pub token: String,
    pub body: u64,
}

impl Gate {
    async fn secrets(&self, setup: &Arc<Setup>) -> Arc<Secrets> {
        let mut kept = self.secrets.lock().await;
        if let Some((_, secrets)) = kept.as_ref().filter(|(of, _)| Arc::ptr_eq(of, setup)) {
            return secrets.clone();
        }
        let mut secrets = Secrets::new();
        for (name, token) in &setup.config.http.tokens {
            match secret::reveal(&token.secret).await {
                Ok(text) if text.trim().is_empty() => tracing::error!(name, "the token's secret is empty"),
                Ok(text) => _ = secrets.entry(Sha256::digest(text.trim()).into()).or_insert(name.clone()),
                Err(error) => tracing::error!(name, code = error.code().name(), "the token's secret is not available"),
            }
        }
        kept.insert((setup.clone(), Arc::new(secrets))).1.clone()
    }

    fn spend(&self, token: &str, rate: usize) -> bool {
        let Some(per_second) = NonZeroU32::new(rate.try_into().unwrap_or(u32::MAX)) else { return false };
        let mut limiters = self.limiters.locked();
        let limiter = limiters.entry((token.to_owned(), rate));
        limiter.or_insert_with(|| RateLimiter::direct(Quota::per_second(per_second))).check().is_ok()
    }
}

/// A page on another site can make a browser send its own name here, but never a bare address.
fn check_site(request: &Request, http: &Http) -> Result<()> {
    let text = |name| request.headers().get(name).map(|value: &HeaderValue| value.to_str().unwrap_or_default());
    let authority = text(header::HOST).or(request.uri().authority().map(Authority::as_str)).unwrap_or_default();
    let is_ours = |host: &str| {
        host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || host.eq_ignore_ascii_case("localhost")
            || http.hosts.iter().any(|known| known.eq_ignore_ascii_case(host) || known.eq_ignore_ascii_case(authority))
    };
    if !authority.parse::<Authority>().is_ok_and(|parsed| is_ours(parsed.host())) {
        return Err(fail!("forbidden-host", host = authority));
    }
    let is_allowed = |origin: &&str| {
        origin.split_once("://").is_some_and(|(_, rest)| rest.eq_ignore_ascii_case(authority))
            || http.origins.iter().any(|known| known.trim_end_matches('/').eq_ignore_ascii_case(origin))
    };
    text(header::ORIGIN)
        .filter(|origin| !is_allowed(origin))
        .map_or(Ok(()), |it| Err(fail!("forbidden-origin", origin = it)))
}

fn admit(state: &HttpState, http: &Http, secrets: &Secrets, request: &Request) -> Result<Bearer> {
    check_site(request, http)?;
    let text = |name| request.headers().get(name).and_then(|value: &HeaderValue| value.to_str().ok());
    let given = text(header::AUTHORIZATION).and_then(|value| value.split_once(' '));
    let given = given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|(_, secret)| secret.trim());
    let token = given.and_then(|given| secrets.get(&Sha256::digest(given)[..])).ok_or_else(|| fail!("unauthorized"))?;
    if !state.gate.spend(token, http.rate) {
        return Err(fail!("too_fast", limit = http.rate));
    } else if text(header::CONTENT_LENGTH).and_then(|length| length.parse().ok()) > Some(http.body) {
        return Err(fail!("too_large-body", limit = Value::Bytes(http.body)));
    }
    Ok(Bearer { token: token.clone(), body: http.body })
}

async fn reject(state: &HttpState, error: Error) -> Response {
    state.app.counters.count_rejected(error.code().name());
    let (status, extra) = match error.code() {
        Code::Forbidden => (StatusCode::FORBIDDEN, None),
        Code::Unauthorized => (StatusCode::UNAUTHORIZED, Some([(header::WWW_AUTHENTICATE, "Bearer")])),
        Code::TooFast => (StatusCode::TOO_MANY_REQUESTS, Some([(header::RETRY_AFTER, "1")])),
        Code::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, None),
        _ => (StatusCode::SERVICE_UNAVAILABLE, None),
    };
    if matches!(error.code(), Code::Forbidden | Code::Unauthorized)
        && state.gate.spend(STRANGERS, RECORDED_STRANGERS_A_SECOND)
    {
        let who = Some("http".to_owned());
        let code = Some(error.code().name().to_owned());
        let event = Event::Outcome;
        let verdict = Some("deny");
        let outcome = Some(Status::Failed);
        let record = Record { event, id: uuid::Uuid::new_v4(), who, verdict, outcome, code, ..Record::default() };
        drop(state.app.store.record(record).await);
    }
    let configured = state.app.live_setup.last().ok().and_then(|setup| setup.config.language);
    let body = serde_json::json!({"error": error.show(configured.unwrap_or_else(Language::of_system))}).to_string();
    (status, extra, [(header::CONTENT_TYPE, "application/json")], body).into_response()
}

/// Reads the body, which must be small enough to be parsed.
async fn checked(request: Request, bearer: Bearer) -> Result<Request> {
    let (mut parts, body) = request.into_parts();
    let too_large = |_| fail!("too_large-body", limit = Value::Bytes(bearer.body));
    let body = axum::body::to_bytes(body, bearer.body as usize).await.map_err(too_large)?;
    crate::json::check_values(&body)?;
    parts.extensions.insert(bearer);
    Ok(Request::from_parts(parts, body.into()))
}

pub async fn guard(State(state): State<Arc<HttpState>>, request: Request, next: Next) -> Response {
    let admitted = async {
        let setup = state.app.setup()?;
        let secrets = state.gate.secrets(&setup).await;
        let bearer = admit(&state, &setup.config.http, &secrets, &request)?;
        checked(request, bearer).await
    };
    match admitted.await {
        Ok(request) => next.run(request).await,
        Err(error) => reject(&state, error).await,
    }
}
