//! Who is let in: Host, Origin, bearer token, rate and size.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::header::AsHeaderName;
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::HttpState;
use crate::app::tokens::{SecretDigest, digest_of};
use crate::config::http::Http;
use crate::error::{Code, Error, Result, fail};
use crate::handshake::LANGUAGE_HEADER;
use crate::i18n::{Language, Value};
use crate::inventory::setup::Setup;
use crate::model::audit::{Event, Record};
use crate::model::job::Status;
use crate::pipeline::Caller;

/// Whoever has no token must not be able to fill the audit.
const RECORDED_STRANGERS_A_SECOND: usize = 1;
const STRANGERS: &str = "\0";

#[derive(Clone)]
pub struct Bearer {
    pub caller: Caller,
    pub secret: SecretDigest,
    pub body: u64,
}

pub fn language(request: &Parts, name: impl AsHeaderName) -> Option<Language> {
    Language::parse(request.headers.get(name)?.to_str().ok()?.split([',', ';']).next()?)
}

fn check_site(request: &Parts, http: &Http) -> Result<()> {
    let text = |name| request.headers.get(name).map(|value: &HeaderValue| value.to_str().unwrap_or_default());
    let authority = text(header::HOST).or(request.uri.authority().map(Authority::as_str)).unwrap_or_default();

    if !authority.parse::<Authority>().is_ok_and(|parsed| http.answers_to(parsed.host(), authority)) {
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

async fn admit(state: &HttpState, setup: &Arc<Setup>, request: &Parts) -> Result<Bearer> {
    let http = &setup.config.http;
    check_site(request, http)?;
    let text = |name| request.headers.get(name).and_then(|value: &HeaderValue| value.to_str().ok());
    let given = text(header::AUTHORIZATION).and_then(|value| value.split_once(' '));
    let given = given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    let secret = given.map(|(_, secret)| digest_of(secret)).ok_or_else(|| fail!("unauthorized"))?;
    let (token, role) = state.app.tokens.find(setup, &secret).await?;
    if !state.app.tokens.spend(&token, http.rate) {
        return Err(fail!("too_fast", limit = http.rate));
    } else if text(header::CONTENT_LENGTH).and_then(|length| length.parse().ok()) > Some(http.body) {
        return Err(fail!("too_large-body", limit = Value::Bytes(http.body)));
    }
    let caller = Caller { language: language(request, LANGUAGE_HEADER), ..Caller::of_token(&token, role) };
    Ok(Bearer { caller, secret, body: http.body })
}

pub async fn reject(state: &HttpState, error: Error, asked: Option<Language>) -> Response {
    state.app.counters.count_rejected(error.code().name());
    let (status, extra) = match error.code() {
        Code::Forbidden | Code::Denied => (StatusCode::FORBIDDEN, None),
        Code::Unauthorized => (StatusCode::UNAUTHORIZED, Some([(header::WWW_AUTHENTICATE, "Bearer")])),
        Code::TooFast => (StatusCode::TOO_MANY_REQUESTS, Some([(header::RETRY_AFTER, "1")])),
        Code::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, None),
        _ => (StatusCode::SERVICE_UNAVAILABLE, None),
    };
    if matches!(error.code(), Code::Forbidden | Code::Unauthorized)
        && state.app.tokens.spend(STRANGERS, RECORDED_STRANGERS_A_SECOND)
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
    let body =
        serde_json::json!({"error": error.show(asked.or(configured).unwrap_or_else(Language::of_system))}).to_string();
    (status, extra, [(header::CONTENT_TYPE, "application/json")], body).into_response()
}

/// Reads the body, which must be small enough to be parsed.
async fn checked(mut parts: Parts, body: Body, bearer: Bearer) -> Result<Request> {
    let too_large = |_| fail!("too_large-body", limit = Value::Bytes(bearer.body));
    let body = axum::body::to_bytes(body, bearer.body as usize).await.map_err(too_large)?;
    crate::json::check_values(&body)?;
    parts.extensions.insert(bearer);
    Ok(Request::from_parts(parts, body.into()))
}

pub async fn guard(State(state): State<Arc<HttpState>>, request: Request, next: Next) -> Response {
    let (parts, body) = request.into_parts();
    let asked = language(&parts, LANGUAGE_HEADER);
    let admitted = async {
        let bearer = admit(&state, &state.app.setup()?, &parts).await?;
        checked(parts, body, bearer).await
    };
    match admitted.await {
        Ok(request) => next.run(request).await,
        Err(error) => reject(&state, error, asked).await,
    }
}
