//! Who is let in. A browser sends a cookie to every port of a host, and an agent's tunnel may be on one of them, so the
//! cookie opens only the pages. Data and actions also need a key, which no other origin can read or send.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use cookie::{Cookie, SameSite};
use sha2::{Digest, Sha256};
use tokio::time::Instant;
use uuid::Uuid;

use super::DashboardState;
use crate::error::{Code, Error, Result, fail};
use crate::i18n::Language;
use crate::pipeline::Caller;
use crate::sync::Lock;

pub const SIGN_IN: &str = "/sign-in";
const TICKET_LIFE: Duration = Duration::from_secs(5 * 60);
const SESSION_LIFE: Duration = Duration::from_secs(12 * 3600);
const KEY_HEADER: &str = "convoi-key";
const LANGUAGE_HEADER: &str = "convoi-language";
const HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; \
         form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
];

#[derive(Clone)]
pub struct Visitor {
    pub operator: Caller,
    pub until: Instant,
}

/// By digest, so that the time of a lookup says nothing of a secret.
#[derive(Default)]
struct Credentials(Mutex<HashMap<[u8; 32], Visitor>>);

#[derive(Default)]
pub struct Gate {
    tickets: Credentials,
    cookies: Credentials,
    keys: Credentials,
}

impl Credentials {
    fn issue(&self, operator: Caller, life: Duration) -> String {
        let secret = [(); 2].map(|()| Uuid::new_v4().simple().to_string()).concat();
        let mut passes = self.0.locked();
        passes.retain(|_, visitor| visitor.until > Instant::now());
        passes.insert(Sha256::digest(&secret).into(), Visitor { operator, until: Instant::now() + life });
        secret
    }

    fn check(&self, secret: &str, spends: bool) -> Option<Visitor> {
        let digest = <[u8; 32]>::from(Sha256::digest(secret));
        let mut passes = self.0.locked();
        let visitor = if spends { passes.remove(&digest) } else { passes.get(&digest).cloned() };
        visitor.filter(|visitor| visitor.until > Instant::now())
    }
}

impl Gate {
    pub fn issue_ticket(&self, operator: Caller) -> String {
        self.tickets.issue(operator, TICKET_LIFE)
    }
}

fn text<'a>(request: &'a Request, name: &str) -> Option<&'a str> {
    request.headers().get(name).map(|value| value.to_str().unwrap_or_default())
}

/// Two daemons on one machine must not overwrite each other's.
fn cookie_name(site: &DashboardState) -> String {
    format!("convoi-{}", site.address.port())
}

/// Any port, since the dashboard may be reached through `ssh -L`.
fn check_site(request: &Request) -> Result<()> {
    let host = text(request, "host").unwrap_or_default();
    if !host.parse::<Authority>().is_ok_and(|host| matches!(host.host(), "127.0.0.1" | "localhost")) {
        return Err(fail!("forbidden-dashboard", site = host));
    }
    let foreign = text(request, "origin").filter(|origin| origin.strip_prefix("http://") != Some(host));
    foreign.map_or(Ok(()), |origin| Err(fail!("forbidden-dashboard", site = origin)))
}

fn sign_in(site: &DashboardState, request: &Request) -> Result<Response> {
    let ticket = site.gate.tickets.check(request.uri().query().unwrap_or_default(), true);
    let Visitor { operator, .. } = ticket.ok_or_else(|| fail!("unauthorized-ticket"))?;
    let [cookie, key] =
        [&site.gate.cookies, &site.gate.keys].map(|passes| passes.issue(operator.clone(), SESSION_LIFE));
    let cookie = Cookie::build((cookie_name(site), cookie)).path("/").http_only(true).same_site(SameSite::Lax);
    Ok(([(header::SET_COOKIE, cookie.to_string())], Redirect::to(&format!("/#key={key}"))).into_response())
}

fn admit(site: &DashboardState, request: &Request) -> Option<Visitor> {
    let cookies = Cookie::split_parse(text(request, "cookie")?).flatten().filter(|it| it.name() == cookie_name(site));
    let mut visitor = cookies.into_iter().find_map(|cookie| site.gate.cookies.check(cookie.value(), false))?;
    if request.uri().path().starts_with("/api/") {
        visitor = site.gate.keys.check(text(request, KEY_HEADER)?, false)?;
    }
    visitor.operator.language = text(request, LANGUAGE_HEADER).and_then(Language::parse).or(visitor.operator.language);
    Some(visitor)
}

fn reject(site: &DashboardState, request: &Request, error: &Error) -> Response {
    let configured = || site.app.live_setup.last().ok()?.config.language;
    let asked = |name| Language::parse(text(request, name)?.split([',', ';']).next()?);
    let shown = error.show(asked(LANGUAGE_HEADER).or_else(configured).or(asked("accept-language")).unwrap_or_default());
    let status = if error.code() == Code::Forbidden { StatusCode::FORBIDDEN } else { StatusCode::UNAUTHORIZED };
    match request.uri().path().starts_with("/api/") {
        true => (status, axum::Json(serde_json::json!({"error": shown}))).into_response(),
        false => (status, format!("{}\n{}\n", shown.message, shown.hint)).into_response(),
    }
}

pub async fn guard(State(site): State<Arc<DashboardState>>, mut request: Request, next: Next) -> Response {
    let answered = match (check_site(&request), admit(&site, &request)) {
        (Err(error), _) => Err(error),
        _ if request.uri().path() == SIGN_IN => sign_in(&site, &request).map(Some),
        (_, None) => Err(fail!("unauthorized-dashboard")),
        (_, Some(visitor)) => {
            request.extensions_mut().insert(visitor);
            Ok(None)
        }
    };
    let mut response = match answered {
        Ok(Some(response)) => response,
        Ok(None) => next.run(request).await,
        Err(error) => reject(&site, &request, &error),
    };
    let headers = HEADERS.map(|(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value)));
    response.headers_mut().extend(headers);
    response
}
