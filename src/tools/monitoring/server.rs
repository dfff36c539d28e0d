//! The tools that report on one server: its resources, its services and their logs.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::{Case, Result, ShownError, fail, nearest};
use crate::facts::resources::{self, Resources};
use crate::facts::services::{self, Container, Pm2Process, Unit};
use crate::facts::{Fact, fail2ban};
use crate::pipeline::arguments::{SudoChoice, plain};
use crate::pipeline::file_access::FileSource;
use crate::pipeline::prober::Prober;
use crate::pipeline::{Call, Effect, Tool, Toolset};
use crate::ssh::ConnectionKind;
use crate::tools::files::read::{Content, Part, part_of};

const DEFAULT_LOG_LINES: u64 = 100;
const DEFAULT_FILE_LINES: u64 = 50;

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::immediate("get_system_resources", Toolset::Monitoring, Effect::ReadsServers, resources),
        Tool::immediate("get_services_status", Toolset::Monitoring, Effect::ReadsServers, services),
        Tool::immediate("get_fail2ban_status", Toolset::Monitoring, Effect::ReadsServers, fail2ban),
        Tool::immediate("get_pm2_logs", Toolset::Monitoring, Effect::ReadsServers, pm2_logs),
        Tool::immediate("get_docker_logs", Toolset::Monitoring, Effect::ReadsServers, docker_logs),
        Tool::immediate("tail_file", Toolset::Monitoring, Effect::ReadsServers, tail),
        Tool::immediate("server_inventory", Toolset::Monitoring, Effect::ReadsServers, inventory).unlisting(&["force"]),
    ]
}

#[derive(Deserialize, JsonSchema)]
pub struct OnServer {
    alias: String,
    sudo: Option<SudoChoice>,
}

#[derive(Deserialize, JsonSchema)]
pub struct InventoryArguments {
    #[serde(flatten)]
    server: OnServer,
    // Nothing is cached, and nothing is verbose.
    #[serde(rename = "force")]
    _force: Option<bool>,
    #[serde(rename = "compact")]
    _compact: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Jail {
    #[serde(flatten)]
    server: OnServer,
    jail: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct LogOptions {
    #[serde(flatten)]
    server: OnServer,
    #[schemars(range(min = 1))]
    lines: Option<u64>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Pm2Logs {
    #[serde(flatten)]
    log_options: LogOptions,
    app: Option<String>,
    #[serde(default)]
    errors: bool,
}

#[derive(Deserialize, JsonSchema)]
pub struct DockerLogs {
    #[serde(flatten)]
    log_options: LogOptions,
    container: String,
    since: Option<String>,
    #[serde(default)]
    timestamps: bool,
}

#[derive(Deserialize, JsonSchema)]
pub struct Tail {
    #[serde(flatten)]
    log_options: LogOptions,
    filepath: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Logs {
    output: String,
    line_count: usize,
}

/// A list that could not be had is absent, and `unavailable` says why.
#[derive(Default, Serialize, JsonSchema)]
pub struct Services {
    systemd: Option<Vec<Unit>>,
    pub docker: Option<Vec<Container>>,
    pub pm2: Option<Vec<Pm2Process>>,
    unavailable: Vec<Unavailable>,
}

#[derive(Serialize, JsonSchema)]
struct Unavailable {
    name: &'static str,
    error: ShownError,
}

#[derive(Serialize, JsonSchema)]
pub struct ServerInventory {
    alias: String,
    resources: Option<Resources>,
    #[serde(flatten)]
    services: Services,
}

impl OnServer {
    fn prober(self, call: &Call) -> Result<Prober<'_>> {
        call.prober(&self.alias, SudoChoice::user(self.sudo)?)
    }
}

impl Services {
    /// Fails when the server itself is refused or out of reach.
    pub async fn of(prober: &Prober<'_>) -> Result<Self> {
        let target = prober
            .call
            .target(&prober.alias, ConnectionKind::Command, |action| action.elevated(prober.sudo.as_ref()))
            .await?;
        prober.call.app.pool.reach(&target, ConnectionKind::Command).await?;
        let (systemd, docker, pm2) = tokio::join!(
            prober.learn(services::systemd()),
            prober.learn(services::docker()),
            prober.learn(services::pm2())
        );
        let mut all = Self::default();
        all.systemd = all.part(prober.call, "systemd", systemd)?;
        all.docker = all.part(prober.call, "docker", docker)?;
        all.pm2 = all.part(prober.call, "pm2", pm2)?;
        Ok(all)
    }

    /// A fact that could not be learnt is listed as unavailable, unless an approval would give it.
    pub fn part<T>(&mut self, call: &Call, name: &'static str, learnt: Result<T>) -> Result<Option<T>> {
        match learnt {
            Ok(fact) => Ok(Some(fact)),
            Err(error) if error.is(Case::NeedsApproval) => Err(error),
            Err(error) => {
                self.unavailable.push(Unavailable { name, error: call.show(&error) });
                Ok(None)
            }
        }
    }
}

/// A rule about `sh` is not about this.
async fn resources_of(prober: &Prober<'_>) -> Result<Resources> {
    let fact = resources::fact();
    fact.read(prober.run(&fact.probe, |action| action.elevated(prober.sudo.as_ref())).await?)
}

pub async fn resources(call: Arc<Call>, server: OnServer) -> Result<Resources> {
    resources_of(&server.prober(&call)?).await
}

pub async fn services(call: Arc<Call>, server: OnServer) -> Result<Services> {
    Services::of(&server.prober(&call)?).await
}

pub async fn inventory(
    call: Arc<Call>,
    InventoryArguments { server, .. }: InventoryArguments,
) -> Result<ServerInventory> {
    let prober = server.prober(&call)?;
    let (services, resources) = tokio::join!(Services::of(&prober), resources_of(&prober));
    let mut services = services?;
    Ok(ServerInventory { resources: services.part(&call, "resources", resources)?, alias: prober.alias, services })
}

pub async fn fail2ban(call: Arc<Call>, Jail { mut server, jail }: Jail) -> Result<fail2ban::Status> {
    for jail in jail.iter() {
        plain("jail", jail)?;
    }
    let user = call.unguarded_target(&call.one_server("alias", &server.alias)?).await?.server.user.clone();
    server.sudo.get_or_insert(SudoChoice::Root(user != "root"));
    server.prober(&call)?.learn(fail2ban::fact(jail.as_deref())).await
}

async fn logs(prober: &Prober<'_>, fact: Fact<String>) -> Result<Logs> {
    prober.learn(fact).await.map(|output| Logs { line_count: output.lines().count(), output })
}

pub async fn pm2_logs(call: Arc<Call>, Pm2Logs { log_options, app, errors }: Pm2Logs) -> Result<Logs> {
    let prober = log_options.server.prober(&call)?;
    let mut id = None;
    // PM2 answers an unknown name with no lines and no error.
    if let Some(name) = app {
        let apps = prober.learn(services::pm2()).await?;
        let found = apps.iter().find(|app| app.name == name).or(apps.iter().find(|app| app.id.to_string() == name));
        let nearest = nearest(&name, apps.iter().map(|app| app.name.as_str()), 3);
        id = Some(found.ok_or_else(|| fail!("unknown_name", name = &name, nearest = nearest))?.id);
    }
    logs(&prober, services::pm2_logs(id, log_options.lines.unwrap_or(DEFAULT_LOG_LINES), errors)).await
}

pub async fn docker_logs(
    call: Arc<Call>,
    DockerLogs { log_options, container, since, timestamps }: DockerLogs,
) -> Result<Logs> {
    plain("container", &container).and(since.iter().try_for_each(|since| plain("since", since)))?;
    let fact =
        services::docker_logs(&container, log_options.lines.unwrap_or(DEFAULT_LOG_LINES), since.as_deref(), timestamps);
    logs(&log_options.server.prober(&call)?, fact).await
}

pub async fn tail(
    call: Arc<Call>,
    Tail { log_options: LogOptions { server, lines }, filepath }: Tail,
) -> Result<Content> {
    let part = Part { tail: lines.or(Some(DEFAULT_FILE_LINES)), ..Part::default() };
    part_of(&call, &FileSource::new(Some(server.alias), filepath), part, SudoChoice::user(server.sudo)?).await
}
