//! The dashboard: pages from inside the binary, on loopback, for the operator alone.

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
use crate::error::{Result, fail};
use crate::pipeline::Caller;
use gate::Gate;

macro_rules! pages {
    ($($name:literal),+) => {
        &[$(($name, include_str!(concat!("pages/", $name)))),+]
    };
}

#[rustfmt::skip]
const PAGES: &[(&str, &str)] = pages![
    "index.html", "icon.svg", "style.css", "main.js", "daemon.js", "dom.js", "words.js", "parts.js", "overview.js", "jobs.js",
    "job.js", "batch.js", "run.js", "servers.js", "records.js"
];

pub struct Dashboard {
    app: Arc<App>,
    /// Nothing listens until the operator first asks.
    site: OnceCell<Arc<DashboardState>>,
}

struct DashboardState {
    app: Arc<App>,
    address: SocketAddr,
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
        let app = self.app.clone();
        let address = listener.local_addr().map_err(taken)?;
        let site = Arc::new(DashboardState { app, address, gate: Gate::default(), viewers: Arc::default() });
        let routes = Router::new()
            .route("/", get(page))
            .route("/{name}", get(page))
            .route("/api/words", get(api::words))
            .route("/api/changes", get(api::changes))
            .route("/api/call/{*tool}", post(api::call))
            .layer(axum::middleware::from_fn_with_state(site.clone(), gate::guard))
            .with_state(site.clone());
        tokio::spawn(axum::serve(listener, routes).into_future());
        Ok(site)
    }

    /// The address that signs one browser in, as this operator.
    pub async fn invite(&self, operator: Caller) -> Result<String> {
        let site = self.site.get_or_try_init(|| self.listen()).await?;
        Ok(format!("http://{}{}?{}", site.address, gate::SIGN_IN, site.gate.issue_ticket(operator)))
    }
}
