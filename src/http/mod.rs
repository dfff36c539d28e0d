//! MCP over Streamable HTTP, the command line and the dashboard, for a team. The listener follows the config file.

mod gate;
mod metrics;
mod requests;
mod sessions;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::body::Body;
use axum::extract::{Extension, Request, State};
use axum::response::Response;
use axum::routing::{any, get, post};
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use futures::StreamExt;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use tokio_util::sync::DropGuard;

use crate::app::App;
use crate::config::http::Http;
use crate::config::secret;
use crate::dashboard::TeamDashboard;
use crate::error::{Result, fail};
use crate::i18n::{Language, msg};
use crate::mcp::{Handler, HangUp};
use crate::model::server::Secret;
use crate::pipeline::Role;
use crate::sync::Lock;
use gate::Bearer;
use sessions::Sessions;

type Service = StreamableHttpService<Handler, LocalSessionManager>;

/// The token's name and role, and the language that its client asks for.
type ServiceKey = (String, Role, Option<Language>);

struct HttpState {
    app: Arc<App>,
    dashboard: TeamDashboard,
    /// One for each token, so that no session can pass from one token to another.
    services: Mutex<HashMap<ServiceKey, Arc<(Service, DropGuard)>>>,
}

impl HttpState {
    fn service(&self, Bearer { caller, body, .. }: Bearer) -> (Service, DropGuard) {
        let caller = Arc::new(caller);
        // The gate has checked Host and Origin, against the config as it now stands.
        let mut config =
            StreamableHttpServerConfig::default().disable_allowed_hosts().with_max_request_body_bytes(body as usize);
        config.session_store = Some(Arc::new(Sessions::default()));
        let app = self.app.clone();
        let ended = config.cancellation_token.clone().drop_guard();
        (Service::new(move || Ok(Handler::new(app.clone(), caller.clone())), Arc::default(), config), ended)
    }
}

async fn mcp(
    State(state): State<Arc<HttpState>>,
    Extension(bearer): Extension<Bearer>,
    mut request: Request,
) -> Response {
    let key = (bearer.caller.token.clone().unwrap_or_default(), bearer.caller.role, bearer.caller.language);
    let service = state.services.locked().entry(key).or_insert_with(|| Arc::new(state.service(bearer))).clone();
    let hung_up = HangUp::default();
    request.extensions_mut().insert(hung_up.clone());
    let line = hung_up.0.drop_guard();
    let hold_line = move |piece| (piece, &line).0;
    service.0.handle(request).await.map(|body| Body::from_stream(Body::new(body).into_data_stream().map(hold_line)))
}

struct Listening(axum_server::Handle<std::net::SocketAddr>, Option<RustlsConfig>, tokio::task::JoinHandle<()>);

async fn certificate(http: &Http) -> Result<Option<RustlsConfig>> {
    let Some((certificate, key)) = &http.tls else { return Ok(None) };
    let unusable = |cause| fail!("bad_config-tls", certificate = certificate, key = key, cause = &cause);
    RustlsConfig::from_pem_file(certificate, key).await.map(Some).map_err(unusable)
}

/// Secrets that take a command are left until a request needs them.
fn check_tokens(http: &Http, is_checked: impl Fn(&Secret) -> bool) -> Result<()> {
    http.tokens.iter().filter(|(_, token)| http.listen.is_some() && is_checked(&token.secret)).try_for_each(
        |(name, token)| {
            secret::at_hand(&token.secret)
                .transpose()
                .map(drop)
                .map_err(|error| error.within(msg!("place-token", name = name)))
        },
    )
}

/// What can be checked outside the daemon, whose variables are its own.
pub async fn check_files(http: &Http) -> Result<()> {
    certificate(http).await?;
    check_tokens(http, |secret| !matches!(secret, Secret::Variable(_)))
}

async fn listen(state: &Arc<HttpState>, http: &Http) -> Result<Option<Listening>> {
    let Some(address) = http.listen else { return Ok(None) };
    let tls = certificate(http).await?;
    let handle = axum_server::Handle::new();
    let bound = tokio::net::TcpListener::bind(address).await;
    let listener = bound.map_err(|cause| fail!("bad_config-listen", address = address.to_string(), cause = &cause))?;
    let routes = Router::new()
        .route("/mcp", any(mcp))
        .route("/metrics", get(metrics::serve))
        .route("/daemon/{request}", post(requests::serve))
        .layer(axum::middleware::from_fn_with_state(state.clone(), gate::guard))
        .route("/healthz", get(metrics::health))
        .with_state(state.clone())
        .merge(state.dashboard.routes())
        .into_make_service();
    let server = axum_server::Server::<std::net::SocketAddr>::from_listener(listener).handle(handle.clone());
    let server = server.acceptor(axum_server::accept::NoDelayAcceptor::new());
    let secured = tls.clone();
    let serving = tokio::spawn(async move {
        let served = match secured {
            Some(tls) => server.map(|plain| RustlsAcceptor::new(tls).acceptor(plain)).serve(routes).await,
            None => server.serve(routes).await,
        };
        served.unwrap_or_else(|cause| tracing::error!(%cause, "the HTTP listener stopped"));
    });
    Ok(Some(Listening(handle, tls, serving)))
}

/// What is listening, and under which settings.
pub struct Listener {
    state: Arc<HttpState>,
    applied: Http,
    listening: Option<Listening>,
}

impl Listener {
    pub fn new(app: Arc<App>) -> Self {
        let state = Arc::new(HttpState { dashboard: TeamDashboard::new(app.clone()), app, services: Mutex::default() });
        Self { state, applied: Http::default(), listening: None }
    }

    async fn apply(&mut self, http: &Http) -> Result<()> {
        let old = std::mem::replace(&mut self.applied, http.clone());
        let state = &self.state;
        // The sessions of a token end with it, or with its secret or its role.
        let secret = |http: &Http, name: &String| http.tokens.get(name).map(|token| (token.secret.clone(), token.role));
        state
            .services
            .locked()
            .retain(|(name, ..), _| secret(&old, name) == secret(http, name) && old.body == http.body);
        state.dashboard.end_revoked_sign_ins().await;
        let is_same = (old.listen, old.tls.is_some()) == (http.listen, http.tls.is_some());
        match (self.listening.take_if(|_| !is_same), &self.listening) {
            (_, Some(Listening(_, tls, _))) => {
                let renewed = tls.as_ref().zip(certificate(http).await?);
                if let Some((tls, renewed)) = renewed {
                    tls.reload_from_config(renewed.get_inner());
                }
                return Ok(());
            }
            (Some(Listening(handle, _, serving)), _) => {
                handle.shutdown();
                drop(serving.await);
            }
            (None, None) => {}
        }
        self.listening = listen(state, http).await?;
        Ok(())
    }

    pub async fn catch_up(&mut self) {
        let Ok(setup) = self.state.app.live_setup.last() else { return };
        let trouble =
            self.apply(&setup.config.http).await.and_then(|()| check_tokens(&setup.config.http, |_| true)).err();
        for error in trouble.iter() {
            tracing::error!(%error, "HTTP is not served as configured");
        }
        self.state.app.live_setup.set_http_trouble(trouble);
    }

    pub async fn follow(mut self) {
        loop {
            self.state.app.live_setup.reloaded.notified().await;
            self.catch_up().await;
        }
    }
}
