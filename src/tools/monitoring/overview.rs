//! `infra_overview`.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::server::Services;
use crate::error::{Result, fail};
use crate::facts::network::{self, Listener};
use crate::facts::nginx::{self, Backend, VirtualHost};
use crate::model::documents::Note;
use crate::pipeline::arguments::SudoChoice;
use crate::pipeline::call::seconds;
use crate::pipeline::prober::{DEFAULT_MAX_WAIT, Prober};
use crate::pipeline::{Call, Effect, Tool, Toolset};
use crate::tools::inventory::servers::{self, ServerView};

const LISTED_SERVERS: usize = 200;

pub fn tools() -> Vec<Tool> {
    vec![Tool::immediate("infra_overview", Toolset::Monitoring, Effect::ReadsServers, overview).unlisting(&["force"])]
}

#[derive(Deserialize, JsonSchema)]
pub struct OverviewArguments {
    alias: Option<String>,
    live: Option<bool>,
    #[schemars(range(min = 1))]
    timeout_ms: Option<f64>,
    sudo: Option<SudoChoice>,
    #[serde(rename = "force")]
    _force: Option<bool>,
    #[serde(rename = "compact")]
    _compact: Option<bool>,
}

#[derive(Serialize, JsonSchema)]
pub struct Overview {
    servers: Vec<Described>,
    count: usize,
    #[serde(flatten)]
    topology: Option<Topology>,
}

#[derive(Serialize, JsonSchema)]
struct Described {
    #[serde(flatten)]
    server: ServerView,
    #[serde(flatten)]
    note: Note,
}

#[derive(Serialize, JsonSchema)]
struct Topology {
    listeners: Option<Vec<Listener>>,
    nginx: Option<Vec<VirtualHost>>,
    #[serde(flatten)]
    services: Services,
}

fn trace(backend: &mut Backend, listeners: Option<&Vec<Listener>>, services: &Services) {
    let Some(port) = backend.local_port else { return };
    let listener = listeners.and_then(|all| all.iter().find(|it| it.port == port && it.protocol == "tcp"));
    let container = services.docker.iter().flatten().find(|container| container.published_ports.contains(&port));
    (backend.process, backend.pid) = listener.map(|it| (it.process.clone(), it.pid)).unwrap_or_default();
    backend.listening = listeners.map(|_| listener.is_some() || container.is_some());
    backend.container = container.map(|container| container.name.clone());
    let app = services.pm2.iter().flatten().find(|app| app.pid.is_some() && app.pid == backend.pid);
    backend.pm2_app = app.map(|app| app.name.clone());
}

async fn topology(prober: &Prober<'_>) -> Result<Topology> {
    let (services, listeners, sites) =
        tokio::join!(Services::of(prober), prober.learn(network::listeners()), prober.learn(nginx::fact()));
    let mut services = services?;
    let listeners = services.part(prober.call, "listeners", listeners)?;
    let mut nginx = services.part(prober.call, "nginx", sites)?;
    let backends = nginx.iter_mut().flatten().flat_map(|access| &mut access.backends);
    for backend in backends {
        trace(backend, listeners.as_ref(), &services);
    }
    Ok(Topology { listeners, nginx, services })
}

pub async fn overview(
    call: Arc<Call>,
    OverviewArguments { alias, live, timeout_ms, sudo, .. }: OverviewArguments,
) -> Result<Overview> {
    let (count, listed) = servers::page(&call, alias.clone(), LISTED_SERVERS).await?;
    let mut servers = Vec::new();
    for mut server in listed {
        let mut note: Note = call.app.store.document(&server.alias).await?.unwrap_or_default();
        note.warnings =
            [server.warnings.take(), note.warnings].into_iter().flatten().reduce(|all, more| [all, more].concat());
        servers.push(Described { server, note });
    }
    let topology = match (alias, live) {
        (None, Some(true)) => return Err(fail!("missing_argument", name = "alias")),
        (None, _) | (_, Some(false)) => {
            call.warn_if_ignored("sudo", SudoChoice::user(sudo)?.is_some());
            None
        }
        (Some(alias), _) => {
            let max_wait = timeout_ms.map_or(DEFAULT_MAX_WAIT, |millis| seconds(millis / 1000.0));
            Some(topology(&Prober { max_wait, ..call.prober(&alias, SudoChoice::user(sudo)?)? }).await?)
        }
    };
    Ok(Overview { servers, count, topology })
}
