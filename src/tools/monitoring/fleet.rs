//! `fleet_status`.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::{Case, Code, Result, ShownError, fail};
use crate::exec::Dialog;
use crate::facts::resources::{self, Resources};
use crate::i18n::{Message, msg};
use crate::model::server::ShellChoice;
use crate::model::stream::Stream;
use crate::pipeline::arguments::Names;
use crate::pipeline::call::seconds;
use crate::pipeline::views::unless_empty;
use crate::pipeline::{Call, Effect, Tool, Toolset};
use crate::ssh::{ConnectionKind, Request};

pub const DEFAULT_TIMEOUT: f64 = 15.0;
pub const AT_ONCE: usize = 256;
const LISTED: usize = 100;
const NEARLY_FULL_PERCENT: u64 = 90;
const ANSWER_BYTES: usize = 64 << 10;

pub fn tools() -> Vec<Tool> {
    vec![Tool::immediate("fleet_status", Toolset::Default, Effect::ReadsServers, status)]
}

#[derive(Deserialize, JsonSchema)]
pub struct FleetArguments {
    alias: Option<Names>,
    #[schemars(range(min = 0))]
    timeout_s: Option<f64>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Fleet {
    pub message: String,
    pub total: usize,
    pub with_problems: usize,
    pub servers: Vec<ServerHealth>,
    pub servers_omitted: Option<usize>,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ServerHealth {
    pub alias: String,
    pub reachable: bool,
    pub latency_ms: Option<f64>,
    pub load: Option<Vec<f64>>,
    pub cpus: Option<u64>,
    pub memory: Option<SpaceUsage>,
    /// The fullest of the root filesystem and the local disks.
    pub disk: Option<SpaceUsage>,
    pub problems: Option<Vec<String>>,
    pub error: Option<ShownError>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SpaceUsage {
    pub mount: Option<String>,
    pub total_bytes: u64,
    pub available_bytes: u64,
    pub used_percent: u64,
}

fn read(answer: &str) -> ServerHealth {
    let Resources { load_average: load, cpus, memory, disks, .. } = resources::read(answer);
    let memory = memory.map(|memory| SpaceUsage {
        mount: None,
        total_bytes: memory.total,
        available_bytes: memory.available,
        used_percent: memory.used / memory.total.div_ceil(100),
    });
    let disk = disks.into_iter().rev().max_by_key(|disk| disk.use_percent).map(|disk| SpaceUsage {
        mount: Some(disk.mount),
        total_bytes: disk.total,
        available_bytes: disk.available,
        used_percent: disk.use_percent,
    });
    ServerHealth { reachable: true, load, cpus, memory, disk, ..ServerHealth::default() }
}

fn problems(health: &ServerHealth) -> Vec<Message> {
    let is_full = |usage: &&SpaceUsage| usage.used_percent >= NEARLY_FULL_PERCENT;
    let load = health
        .load
        .as_ref()
        .and_then(|load| load.first())
        .zip(health.cpus)
        .filter(|(load, cpus)| **load > 2.0 * *cpus as f64);
    let found = [
        health.disk.as_ref().filter(is_full).map(|disk| {
            msg!("fleet-disk", mount = disk.mount.clone().unwrap_or_default(), percent = disk.used_percent)
        }),
        health.memory.as_ref().filter(is_full).map(|memory| msg!("fleet-memory", percent = memory.used_percent)),
        load.map(|(load, cpus)| msg!("fleet-load", load = load.round() as i64, cpus = cpus)),
    ];
    found.into_iter().flatten().collect()
}

async fn probe(call: &Call, alias: &str) -> Result<ServerHealth> {
    let pool = &call.app.pool;
    let target = call.target(alias, ConnectionKind::Command, |action| action).await?;
    let in_milliseconds = |round_trip: Duration| Some(round_trip.as_micros() as f64 / 1000.0);
    if target.server.shell == ShellChoice::None {
        let session = pool.session(&target, ConnectionKind::Command, Request::Sftp).await?;
        return Ok(ServerHealth {
            reachable: true,
            latency_ms: in_milliseconds(session.connection.round_trip()),
            ..ServerHealth::default()
        });
    }
    let dialog = Dialog::open(pool, &target, ConnectionKind::Command, None, false).await?;
    let connection = dialog.session().connection.clone();
    let answer = dialog.ask(resources::SCRIPT, "", ANSWER_BYTES).await.ok_or_else(|| pool.lost(&target))?;
    // A connection's first session also pays for the login, so a second one gives the link's own time.
    drop(pool.spare_session(&target, ConnectionKind::Command, Request::command("exit")).await);
    Ok(ServerHealth {
        latency_ms: in_milliseconds(connection.round_trip()),
        ..read(&String::from_utf8_lossy(&answer.streams[Stream::Stdout]))
    })
}

pub async fn examine(call: &Call, alias: String, limit: Duration) -> Result<ServerHealth> {
    let probed = tokio::time::timeout(limit, probe(call, &alias))
        .await
        .unwrap_or_else(|_| Err(fail!("timeout-probe", alias = &alias, limit = limit)));
    Ok(match probed {
        Err(error) if error.is(Case::NeedsApproval) => return Err(error),
        Ok(health) => ServerHealth {
            alias,
            problems: unless_empty(problems(&health).iter().map(|problem| call.say(problem)).collect()),
            ..health
        },
        Err(error) => ServerHealth {
            alias,
            reachable: matches!(error.code(), Code::SftpOnly | Code::NoShell),
            error: Some(call.show(&error)),
            ..ServerHealth::default()
        },
    })
}

pub async fn status(call: Arc<Call>, FleetArguments { alias, timeout_s }: FleetArguments) -> Result<Fleet> {
    let aliases = call.select(alias.unwrap_or(Names::One("all".into())).as_slice())?.aliases;
    let most = call.setup.config.limits.targets;
    if aliases.len() > most {
        return Err(fail!("too_large-targets", count = aliases.len(), limit = most));
    }
    let limit = seconds(timeout_s.filter(|limit| *limit > 0.0).unwrap_or(DEFAULT_TIMEOUT));
    let examined = stream::iter(aliases).map(|alias| examine(&call, alias, limit)).buffer_unordered(AT_ONCE);
    let mut servers = examined.collect::<Vec<_>>().await.into_iter().collect::<Result<Vec<_>>>()?;
    servers.sort_by_cached_key(|health| {
        (health.reachable, health.error.is_none(), health.problems.is_none(), health.alias.clone())
    });
    let total = servers.len();
    let with_problems = servers.iter().filter(|health| health.error.is_some() || health.problems.is_some()).count();
    let servers = call.first_of("servers", call.unless_person(LISTED), servers);
    let message = call.say(&msg!("fleet-summary", total = total, problems = with_problems));
    Ok(Fleet {
        message,
        total,
        with_problems,
        servers_omitted: Some(total - servers.len()).filter(|omitted| *omitted > 0),
        servers,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fullest_real_disk_and_a_high_load_are_problems() {
        let health = read(
            "load 9.50 1.00 0.25 1/90 77\ncpus 2\nMemTotal: 1000 kB\nMemAvailable: 750 kB\ndisk overlay 100 10 90 10% /\n\
             disk /dev/loop1 5 5 0 100% /snap/core\ndisk /dev/sdb1 200 190 10 95% /srv/my data\n",
        );
        assert_eq!(health.load, Some(vec![9.5, 1.0, 0.25]));
        assert_eq!(health.memory.as_ref().map(|memory| memory.used_percent), Some(25));
        assert_eq!(
            problems(&health),
            [msg!("fleet-disk", mount = "/srv/my data", percent = 95), msg!("fleet-load", load = 10, cpus = 2)]
        );
    }

    #[test]
    fn what_a_server_does_not_tell_is_absent_and_not_zero() {
        assert_eq!(read("load\ncpus\n"), ServerHealth { reachable: true, ..ServerHealth::default() });
    }
}
