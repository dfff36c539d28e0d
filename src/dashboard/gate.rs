//! Who is let in. A browser sends a cookie to every port of a host, and an agent's tunnel may be on one of them, so the
//! cookie opens only the pages. Data and actions also need a key, which no other origin can read or send.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use cookie::{Cookie, SameSite};
use sha2::{Digest, Sha256};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::DashboardState;
use crate::app::App;
use crate::app::tokens::SecretDigest;
use crate::error::{Code, Error, Result, fail};
use crate::handshake::LANGUAGE_HEADER;
use crate::i18n::Language;
use crate::pipeline::Caller;
use crate::sync::Lock;

pub const SIGN_IN: &str = "/sign-in";
const TICKET_LIFE: Duration = Duration::from_secs(5 * 60);
const SESSION_LIFE: Duration = Duration::from_secs(12 * 3600);
const KEY_HEADER: &str = "convoi-key";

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
    pub caller: Caller,
    /// Of the token that signed it in.
    secret: Option<SecretDigest>,
    pub until: Instant,
    /// Shared by its cookie, its key and its open pages.
    pub signed_out: CancellationToken,
}

impl Visitor {
    pub fn is_valid(&self) -> bool {
        self.until > Instant::now() && !self.signed_out.is_cancelled()
    }

    /// With the role that its token has now. `None` once that token has gone, changed its secret or become an agent's.
    pub async fn renewed(mut self, app: &App) -> Option<Self> {
        if let Some(secret) = &self.secret {
            let (name, role) = app.tokens.find(&app.setup().ok()?, secret).await.ok()?;
            if self.caller.token != Some(name) || !role.is_person() {
                return None;
            }
            self.caller.role = role;
        }
        Some(self)
    }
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
    fn issue(&self, visitor: Visitor) -> String {
        let secret = [(); 2].map(|()| Uuid::new_v4().simple().to_string()).concat();
        let mut passes = self.0.locked();
        passes.retain(|_, visitor| visitor.is_valid());
        passes.insert(Sha256::digest(&secret).into(), visitor);
        secret
    }

    fn check(&self, secret: &str, spends: bool) -> Option<Visitor> {
        let digest = <[u8; 32]>::from(Sha256::digest(secret));
        let mut passes = self.0.locked();
        let visitor = if spends { passes.remove(&digest) } else { passes.get(&digest).cloned() };
        visitor.filter(Visitor::is_valid)
    }
}

impl Gate {
    pub fn issue_ticket(&self, caller: Caller, secret: Option<SecretDigest>) -> String {
        self.tickets.issue(Visitor {
            caller,
            secret,
            until: Instant::now() + TICKET_LIFE,
            signed_out: CancellationToken::new(),
        })
    }

    pub async fn end_revoked(&self, app: &App) {
        for credentials in [&self.tickets, &self.cookies, &self.keys] {
            let issued = credentials.0.locked().clone();
            for (digest, visitor) in issued {
                if visitor.renewed(app).await.is_none() {
                    credentials.0.locked().remove(&digest);
                }
            }
        }
    }
}

fn text<'a>(request: &'a Parts, name: &str) -> Option<&'a str> {
    request.headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

fn host(request: &Parts) -> &str {
    text(request, "host").or(request.uri.authority().map(Authority::as_str)).unwrap_or_default()
}

/// Two daemons on one machine must not overwrite each other's.
fn cookie_name(site: &DashboardState) -> String {
    let listen = || site.app.live_setup.last().ok()?.config.http.listen;
    format!("convoi-{}", site.address.or_else(listen).map_or(0, |address| address.port()))
}

/// Any port, since the dashboard may be reached through `ssh -L` or a proxy.
fn check_site(site: &DashboardState, request: &Parts) -> Result<()> {
    let host = host(request);
    let name = host.parse::<Authority>().map(|parsed| parsed.host().to_owned()).unwrap_or_default();
    if site.address.is_some() && !matches!(name.as_str(), "127.0.0.1" | "localhost") {
        return Err(fail!("forbidden-dashboard", site = host));
    } else if site.address.is_none() && !site.app.setup()?.config.http.answers_to(&name, host) {
        return Err(fail!("forbidden-host", host = host));
    }
    let foreign = text(request, "origin").filter(|origin| origin.split_once("://").is_none_or(|(_, it)| it != host));
    foreign.map_or(Ok(()), |origin| Err(fail!("forbidden-dashboard", site = origin)))
}

async fn sign_in(site: &DashboardState, request: &Parts) -> Result<Response> {
    let spent = || fail!("unauthorized-ticket");
    let ticket = site.gate.tickets.check(request.uri.query().unwrap_or_default(), true).ok_or_else(spent)?;
    let visitor =
        Visitor { until: Instant::now() + SESSION_LIFE, ..ticket.renewed(&site.app).await.ok_or_else(spent)? };
    let [cookie, key] = [&site.gate.cookies, &site.gate.keys].map(|passes| passes.issue(visitor.clone()));
    let is_secure = site.address.is_none() && site.app.setup()?.config.http.tls.is_some();
    // With no path, it is for the folder that the dashboard is in.
    let cookie = Cookie::build((cookie_name(site), cookie)).http_only(true).secure(is_secure).same_site(SameSite::Lax);
    Ok(([(header::SET_COOKIE, cookie.to_string())], Redirect::to(&format!("./#key={key}"))).into_response())
}

async fn admit(site: &DashboardState, request: &Parts) -> Result<Visitor> {
    let name = cookie_name(site);
    // HTTP/2 gives each cookie a header of its own.
    let headers = request.headers.get_all(header::COOKIE).iter().filter_map(|value| value.to_str().ok());
    let cookies = headers.flat_map(Cookie::split_parse).flatten().filter(|cookie| cookie.name() == name);
    let mut signed_in = cookies.filter_map(|cookie| site.gate.cookies.check(cookie.value(), false)).next();
    if request.uri.path().starts_with("/api/") {
        signed_in = signed_in.and(text(request, KEY_HEADER)).and_then(|key| site.gate.keys.check(key, false));
    }
    let signed_out = || fail!("unauthorized-dashboard");
    let mut visitor = signed_in.ok_or_else(signed_out)?.renewed(&site.app).await.ok_or_else(signed_out)?;
    if let Some(token) = &visitor.caller.token {
        let rate = site.app.setup()?.config.http.rate;
        if !site.app.tokens.spend(token, rate) {
            return Err(fail!("too_fast", limit = rate));
        }
    }
    visitor.caller.language = text(request, LANGUAGE_HEADER).and_then(Language::parse).or(visitor.caller.language);
    Ok(visitor)
}

fn reject(site: &DashboardState, request: &Parts, error: &Error) -> Response {
    let configured = || site.app.live_setup.last().ok()?.config.language;
    let asked = |name| Language::parse(text(request, name)?.split([',', ';']).next()?);
    let shown = error.show(asked(LANGUAGE_HEADER).or_else(configured).or(asked("accept-language")).unwrap_or_default());
    let status = match error.code() {
        Code::Forbidden => StatusCode::FORBIDDEN,
        Code::TooFast => StatusCode::TOO_MANY_REQUESTS,
        _ => StatusCode::UNAUTHORIZED,
    };
    match request.uri.path().starts_with("/api/") {
        true => (status, axum::Json(serde_json::json!({"error": shown}))).into_response(),
        false => (status, format!("{}\n{}\n", shown.message, shown.hint)).into_response(),
    }
}

pub async fn guard(State(site): State<Arc<DashboardState>>, request: Request, next: Next) -> Response {
    let (mut request, body) = request.into_parts();
    let mut response = match check_site(&site, &request) {
        Err(error) => reject(&site, &request, &error),
        Ok(()) if request.uri.path() == SIGN_IN => {
            sign_in(&site, &request).await.unwrap_or_else(|error| reject(&site, &request, &error))
        }
        Ok(()) => match admit(&site, &request).await {
            Ok(visitor) => {
                request.extensions.insert(visitor);
                next.run(Request::from_parts(request, body)).await
            }
            Err(error) => reject(&site, &request, &error),
        },
    };
    let headers = HEADERS.map(|(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value)));
    response.headers_mut().extend(headers);
    response
}
