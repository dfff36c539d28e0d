//! `tunnel_create`, `tunnel_list` and `tunnel_close`.

pub mod ports;
pub mod supervisor;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout_at};

use crate::error::{Result, ShownError, fail};
use crate::i18n::msg;
use crate::model::documents::{Tunnel, TunnelKind, TunnelRoute};
use crate::model::now;
use crate::model::room::check_name;
use crate::pipeline::arguments::Nothing;
use crate::pipeline::views::Acknowledgement;
use crate::pipeline::{Call, Effect, Role, Tool, Toolset};
use crate::policy::{Permit, Verdict};
use crate::tunnels::Health;

/// How long a listing waits for tunnels that have only just been started.
const SETTLING: Duration = Duration::from_secs(2);

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::acting("tunnel_create", Toolset::Tunnels, plan_create, create).unlisting(&["key_path"]),
        Tool::immediate("tunnel_list", Toolset::Tunnels, Effect::Reads, list),
        Tool::immediate("tunnel_close", Toolset::Tunnels, Effect::Stops, close),
    ]
}

#[derive(Deserialize, JsonSchema)]
pub struct Create {
    name: String,
    #[serde(flatten)]
    route: TunnelRoute,
    // Convoi logs in to both ends itself, so `source` needs no key.
    key_path: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Named {
    name: String,
}

#[derive(Serialize, JsonSchema)]
pub struct TunnelView {
    name: String,
    #[serde(flatten)]
    route: TunnelRoute,
    created_at: String,
    node: Option<String>,
    status: &'static str,
    connections: usize,
    error: Option<ShownError>,
    last_connection_error: Option<ShownError>,
}

#[derive(Serialize, JsonSchema)]
pub struct TunnelList {
    tunnels: Vec<TunnelView>,
    #[serde(flatten)]
    ports: ports::Allowed,
}

fn is_seen(call: &Call, tunnel: &Tunnel) -> bool {
    tunnel.route.source.iter().chain([&tunnel.route.via]).all(|alias| call.sees_server(alias))
}

async fn settled(call: &Call, name: &str, deadline: Instant) -> Health {
    let Some(mut health) = call.app.tunnels.health(name) else { return Health::default() };
    drop(timeout_at(deadline, health.wait_for(|health| health.state.is_some())).await);
    health.borrow().clone()
}

fn view(call: &Call, name: String, tunnel: Tunnel, mut health: Health) -> TunnelView {
    let Tunnel { route, created_at, owner, .. } = tunnel;
    let elsewhere = call.app.other_node(owner.node.as_ref());
    if let Some(node) = elsewhere.filter(|node| call.app.store.cluster().is_some_and(|it| !it.is_alive(node))) {
        health.state = Some(Err(fail!("on_another_node-down", node = node)));
    }
    let unsettled = if elsewhere.is_some() { "on_another_node" } else { "connecting" };
    TunnelView {
        node: owner.node,
        name,
        route,
        created_at,
        status: health.state.as_ref().map_or(unsettled, |state| if state.is_ok() { "active" } else { "down" }),
        connections: health.open_streams,
        error: health.state.and_then(Result::err).map(|error| call.show(&error)),
        last_connection_error: health.last_failure.map(|error| call.show(&error)),
    }
}

async fn plan_create(call: Arc<Call>, Create { name, mut route, key_path }: Create) -> Result<(String, TunnelRoute)> {
    call.warn_if_ignored("key_path", key_path.is_some());
    call.warn_if_ignored("target", route.target.is_some() && route.r#type == TunnelKind::Socks);
    check_name("name", &name)?;
    route.via = call.one_server("via", &route.via)?;
    route.source = route.source.map(|source| call.one_server("source", &source)).transpose()?;
    let cleared = supervisor::clear(&call, &route).await?;
    // That would open this machine's own network to a server.
    if let Some((host, _)) =
        cleared.destination.filter(|_| cleared.dials_from.is_none() && call.caller.role == Role::Agent)
        && host != "localhost"
        && !host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
    {
        call.enforce(Verdict::Ask(msg!("ask-tunnel", host = host, alias = &route.via)))?;
    }
    Ok((name, route))
}

async fn create(call: Arc<Call>, (name, route): (String, TunnelRoute), permit: Permit) -> Result<TunnelView> {
    let app = &call.app;
    let _alone = call.app.tunnels.changing.lock().await;
    if app.store.document::<Tunnel>(&name).await?.is_some() {
        return Err(fail!("exists-tunnel", name = name));
    }
    let tunnel = Tunnel { route, created_at: now().to_string(), owner: call.owner(), agent: call.agent_socket() };
    supervisor::open(app, &name, tunnel.clone(), &permit).await;
    let health = settled(&call, &name, call.deadline_in_silence(crate::pipeline::call::LONGEST_TIME)).await;
    let stored = match health.state.clone() {
        Some(Err(error)) => Err(error),
        _ => app.store.put_document(&name, tunnel.clone()).await,
    };
    if stored.is_err() {
        app.tunnels.stop(&name).await;
    }
    stored.map(|()| view(&call, name, tunnel, health))
}

pub async fn list(call: Arc<Call>, _: Nothing) -> Result<TunnelList> {
    supervisor::reconcile_tunnels(call.app.clone()).await?;
    let mut tunnels = Vec::new();
    let deadline = Instant::now() + SETTLING;
    let mut stored = call.app.store.documents().await?;
    stored.retain(|(_, tunnel)| is_seen(&call, tunnel));
    for (name, tunnel) in stored {
        let health = settled(&call, &name, deadline).await;
        tunnels.push(view(&call, name, tunnel, health));
    }
    Ok(TunnelList { tunnels, ports: ports::allowed(&call).await? })
}

pub async fn close(call: Arc<Call>, Named { name }: Named) -> Result<Acknowledgement> {
    let app = &call.app;
    let _alone = call.app.tunnels.changing.lock().await;
    let tunnel: Tunnel = call.document(&name).await?;
    if !is_seen(&call, &tunnel) {
        return Err(fail!("unknown_name", name = name, nearest = Vec::<String>::new()));
    }
    app.store.remove_document::<Tunnel>(&name).await?;
    app.tunnels.stop(&name).await;
    let message = match app.other_node(tunnel.owner.node.as_ref()) {
        Some(node) => msg!("tunnel-closing_elsewhere", name = name, node = node),
        None => msg!("tunnel-closed", name = name),
    };
    Ok(Acknowledgement { message: call.say(&message) })
}
