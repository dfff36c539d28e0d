//! The dashboard: pages from inside the binary, on loopback for the operator, and on the HTTP listener for a team.

mod api;
mod gate;

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use axum::Router;
use axum::extract::Path;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use tokio::sync::OnceCell;

use crate::app::App;
use crate::app::tokens::SecretDigest;
use crate::error::{Result, fail};
use crate::pipeline::Caller;
use gate::{Gate, SIGN_IN};

const TEAM_FOLDER: &str = "dashboard";

macro_rules! pages {
    ($($name:literal),+) => {
        &[$(($name, include_str!(concat!("pages/", $name)))),+]
    };
}

#[rustfmt::skip]
const PAGES: &[(&str, &str)] = pages![
    "index.html", "icon.svg", "style.css", "main.js", "address.js", "connection.js", "daemon.js", "dom.js", "preferences.js",
    "words.js", "parts.js", "status.js", "actions.js", "filters.js", "overview.js", "jobs.js", "job.js", "request.js",
    "output.js", "terminal.js", "batch.js", "graph.js", "run.js", "servers.js", "runbooks.js", "schedules.js", "rooms.js",
    "notices.js", "nodes.js", "audit.js"
];

pub struct Dashboard {
    app: Arc<App>,
    /// Nothing listens until the operator first asks.
    site: OnceCell<Arc<DashboardState>>,
}

/// For the people who have a token.
pub struct TeamDashboard(Arc<DashboardState>);

struct DashboardState {
    app: Arc<App>,
    /// `None` on the HTTP listener.
    address: Option<SocketAddr>,
    gate: Gate,
    /// Each page that is open holds a copy.
    viewers: Arc<()>,
}

async fn page(name: Option<Path<String>>) -> Response {
    let name = name.as_ref().map_or("index.html", |name| name.as_str());
    let kind = match name.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/html; charset=utf-8",
    };
    match PAGES.iter().find(|(known, _)| *known == name) {
        Some((_, content)) => ([(header::CONTENT_TYPE, kind)], *content).into_response(),
        None => StatusCode::NOT_FOUND.into_response(),
    }
}

impl Dashboard {
    pub fn new(app: Arc<App>) -> Self {
        Self { app, site: OnceCell::new() }
    }

    pub fn is_watched(&self) -> bool {
        self.site.get().is_some_and(|site| Arc::strong_count(&site.viewers) > 1)
    }

    async fn listen(&self) -> Result<Arc<DashboardState>> {
        let wanted = SocketAddr::from((Ipv4Addr::LOCALHOST, self.app.setup()?.config.dashboard.port.unwrap_or(0)));
        let taken = |cause| fail!("listen_refused-here", address = wanted.to_string(), cause = &cause);
        let listener = tokio::net::TcpListener::bind(wanted).await.map_err(taken)?;
        let site = DashboardState::new(self.app.clone(), Some(listener.local_addr().map_err(taken)?));
        tokio::spawn(axum::serve(listener, site.routes()).into_future());
        Ok(site)
    }

    /// The address that signs one browser in, as this operator.
    pub async fn invite(&self, operator: Caller) -> Result<String> {
        let site = self.site.get_or_try_init(|| self.listen()).await?;
        let port = site.address.map_or(0, |address| address.port());
        Ok(format!("http://{}:{port}{SIGN_IN}?{}", Ipv4Addr::LOCALHOST, site.gate.issue_ticket(operator, None)))
    }
}

impl TeamDashboard {
    pub fn new(app: Arc<App>) -> Self {
        Self(DashboardState::new(app, None))
    }

    pub fn routes(&self) -> Router {
        Router::new().nest(&format!("/{TEAM_FOLDER}/"), self.0.routes())
    }

    /// From the listener's top, the address that signs one browser in for as long as a token has this secret.
    pub fn invite(&self, person: Caller, secret: SecretDigest) -> String {
        format!("{TEAM_FOLDER}{SIGN_IN}?{}", self.0.gate.issue_ticket(person, Some(secret)))
    }

    /// So that putting a token back does not bring its browsers back.
    pub async fn end_revoked_sign_ins(&self) {
        self.0.gate.end_revoked(&self.0.app).await;
    }
}

impl DashboardState {
    fn new(app: Arc<App>, address: Option<SocketAddr>) -> Arc<Self> {
        Arc::new(Self { app, address, gate: Gate::default(), viewers: Arc::default() })
    }

    fn routes(self: &Arc<Self>) -> Router {
        Router::new()
            .route("/", get(page))
            .route("/{name}", get(page))
            .route("/api/words", get(api::words))
            .route("/api/changes", get(api::changes))
            .route("/api/health", post(api::health))
            .route("/api/sign-out", post(api::sign_out))
            .route("/api/call/{*tool}", post(api::call))
            .layer(axum::middleware::from_fn_with_state(self.clone(), gate::guard))
            .with_state(self.clone())
    }
}
