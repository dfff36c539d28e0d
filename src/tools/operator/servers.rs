//! Trying and measuring servers, trusting a key, importing.

use std::sync::Arc;

use futures::{Stream, StreamExt, stream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::{Case, Code, Error, Result, ShownError};
use crate::exec::Shells;
use crate::fs;
use crate::i18n::{Message, msg};
use crate::import;
use crate::model::audit::Record;
use crate::pipeline::arguments::Names;
use crate::pipeline::audit::NAMED_SERVERS;
use crate::pipeline::call::seconds;
use crate::pipeline::views::{Acknowledgement, unless_empty};
use crate::pipeline::{Call, Effect, Tool, Toolset};
use crate::sync::on_own_thread;
use crate::tools::monitoring::apis::check_api;
use crate::tools::monitoring::fleet::{self, ServerHealth};
use crate::tools::reconcile_tunnels;

const CHECKED_AT_ONCE: usize = 64;

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::immediate("operator/check", Toolset::Operator, Effect::ReadsServers, check),
        Tool::immediate("operator/import", Toolset::Operator, Effect::EditsRecords, import),
        Tool::immediate("operator/trust", Toolset::Operator, Effect::EditsRecords, trust),
    ]
}

#[derive(Deserialize, JsonSchema)]
pub struct Check {
    alias: Names,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Checked {
    pub servers: Vec<ServerCheck>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ServerCheck {
    pub alias: String,
    pub ok: bool,
    pub failures: Option<Vec<CheckFailure>>,
    pub warnings: Option<Vec<String>>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct CheckFailure {
    pub stage: String,
    pub error: ShownError,
}

#[derive(Deserialize, JsonSchema)]
pub struct Trust {
    alias: String,
    fingerprint: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct Import {
    folder: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Imported {
    pub message: String,
    pub servers: Vec<String>,
    pub groups: Vec<String>,
    pub counts: std::collections::BTreeMap<String, usize>,
    pub skipped: Vec<ShownError>,
    pub warnings: Option<Vec<String>>,
}

/// The stage of connecting at which an error arises, if it is one of connecting.
fn stage(error: &Error) -> Option<&'static str> {
    Some(match error.code() {
        _ if error.is_wrapped() => return stage(&error.cause()?),
        Code::Unreachable if error.is(Case::UnknownHostName) => "name",
        Code::Unreachable => "tcp",
        Code::Handshake | Code::KnownHosts => "host_key",
        Code::HostKeyChanged | Code::HostKeyRevoked | Code::HostKeyUnknown => "host_key",
        Code::AuthFailed | Code::SecretUnavailable | Code::CertificateExpired => "login",
        Code::KeyFormat | Code::KeyUnreadable | Code::PassphraseNeeded | Code::PassphraseWrong => "login",
        _ => return None,
    })
}

async fn try_server(call: &Call, alias: &str, warnings: &mut Vec<Message>) -> Vec<(&'static str, Error)> {
    let target = match call.unguarded_target(alias).await {
        Ok(target) => target,
        Err(error) => return vec![("config", error)],
    };
    warnings.clone_from(&target.server.warnings);
    let mut failures = Vec::new();
    // A connection that is already open would vouch for a login that no longer works.
    let pool = Arc::new(call.app.pool.without_connections());
    match Shells::new(pool.clone(), call.app.store.clone()).examine(&target).await {
        Ok(reason) => warnings.extend(reason.map(|reason| msg!("warning-attached", reason = reason))),
        Err(error) => match stage(&error) {
            Some(stage) => return vec![(stage, error)],
            None => failures.push(("shell", error)),
        },
    }
    // A device is there for its command line.
    if target.server.prompt.is_some() {
        return failures;
    }
    let files = fs::connect(&pool, &target, None, None).await;
    failures.extend(files.err().map(|error| (stage(&error).unwrap_or("sftp"), error)));
    failures
}

async fn trial(call: &Call, alias: String) -> ServerCheck {
    let mut warnings = Vec::new();
    let failures = try_server(call, &alias, &mut warnings).await;
    let failures = unless_empty(
        failures
            .into_iter()
            .map(|(stage, error)| CheckFailure { stage: stage.into(), error: call.show(&error) })
            .collect(),
    );
    ServerCheck {
        alias,
        ok: failures.is_none(),
        failures,
        warnings: unless_empty(warnings.iter().map(|warning| call.say(warning)).collect()),
    }
}

pub async fn check(call: Arc<Call>, Check { alias }: Check) -> Result<Checked> {
    let aliases = call.select(alias.as_slice())?.aliases;
    Ok(Checked {
        servers: stream::iter(aliases).map(|alias| trial(&call, alias)).buffered(CHECKED_AT_ONCE).collect().await,
    })
}

/// As `fleet_status`, but each server as it answers, so that none waits for the slowest.
pub async fn measure(call: Arc<Call>, selectors: &[String]) -> Result<impl Stream<Item = ServerHealth> + use<>> {
    let aliases = call.select(selectors)?.aliases;
    crate::pipeline::limits::check_total(&call, aliases.len())?;
    let servers = aliases.iter().take(NAMED_SERVERS).cloned().collect();
    call.app.store.record(Record { servers, verdict: Some("allow"), ..call.caller.record_of("fleet_status") }).await?;
    let examine = move |alias: String| {
        let call = call.clone();
        async move {
            let health = fleet::examine(&call, alias.clone(), seconds(fleet::DEFAULT_TIMEOUT)).await;
            health.unwrap_or_else(|error| ServerHealth {
                alias,
                error: Some(call.show(&error)),
                ..ServerHealth::default()
            })
        }
    };
    Ok(stream::iter(aliases).map(examine).buffer_unordered(fleet::AT_ONCE))
}

pub async fn trust(call: Arc<Call>, Trust { alias, fingerprint }: Trust) -> Result<Acknowledgement> {
    call.app.pool.trust(&call.unguarded_target(&alias).await?, fingerprint.trim()).await?;
    Ok(Acknowledgement { message: call.say(&msg!("server-trusted", alias = alias, fingerprint = fingerprint)) })
}

pub async fn import(call: Arc<Call>, Import { folder }: Import) -> Result<Imported> {
    let folder = call.local_path(&folder)?;
    let importer = call.clone();
    let import = move || import::import(folder.into(), &importer.app, &importer.setup.inventory, check_api);
    let import::Imported { servers, groups, counts, skipped, warnings } = on_own_thread(import).await?;
    reconcile_tunnels(call.app.clone()).await?;
    Ok(Imported {
        message: call.say(&msg!("server-imported", servers = servers.len(), groups = groups.len())),
        skipped: skipped.iter().map(|error| call.show(error)).collect(),
        warnings: unless_empty(warnings.iter().map(|warning| call.say(warning)).collect()),
        servers,
        groups,
        counts: counts.into_iter().map(|(kind, count)| (kind.to_owned(), count)).collect(),
    })
}
