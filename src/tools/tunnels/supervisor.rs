//! Keeping a tunnel open for as long as it is stored and the rules allow it.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;

use super::ports;
use crate::app::App;
use crate::error::{Result, fail};
use crate::model::documents::{Tunnel, TunnelKind, TunnelPort, TunnelRoute};
use crate::model::job::back_off;
use crate::pipeline::Call;
use crate::policy::{Action, Permit};
use crate::ssh::ConnectionKind;
use crate::tunnels::{Health, Route, carry};

const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(20);
/// For changes that another node has made.
const BETWEEN_LOOKS: Duration = Duration::from_secs(1);

pub fn destination(route: &TunnelRoute) -> Result<Option<(String, u16)>> {
    if route.r#type == TunnelKind::Socks {
        return Ok(None);
    }
    let typed = route.target.as_ref().ok_or_else(|| fail!("missing_argument", name = "target"))?;
    let parts = typed.trim().rsplit_once(':').and_then(|(host, port)| {
        let host = host.trim_start_matches('[').trim_end_matches(']');
        crate::config::servers::is_host_name(host).then_some((host.to_owned(), port.parse().ok().filter(|it| *it > 0)?))
    });
    parts.map(Some).ok_or_else(|| fail!("bad_argument-address", given = typed))
}

/// As the rules now stand.
pub async fn clear(call: &Call, asked: &TunnelRoute) -> Result<Route> {
    let destination = destination(asked)?;
    ports::check(call, asked.listen_port).await?;
    let target = async |alias| {
        call.target(alias, ConnectionKind::Command, |action| Action { is_unbounded: true, ..action }).await
    };
    let far = Some(target(&asked.via).await?);
    let near = if let Some(source) = &asked.source { Some(target(source).await?) } else { None };
    let (listens_on, dials_from) = if asked.r#type == TunnelKind::Remote { (far, near) } else { (near, far) };
    Ok(Route {
        listens_on,
        address: (call.setup.config.tunnels.bind, asked.listen_port).into(),
        dials_from,
        destination,
    })
}

pub async fn clear_again(app: &Arc<App>, tunnel: &Tunnel) -> Result<Route> {
    let call = Call::as_owner(app, &tunnel.owner, tunnel.agent.clone().filter(|socket| socket.exists()))?;
    // Whatever needed an approval had it when the tunnel was made.
    let call = call.of_tool("tunnel_create", &Default::default()).approved();
    Box::pin(clear(&call, &tunnel.route)).await
}

async fn keep(app: Arc<App>, tunnel: Tunnel, health: watch::Sender<Health>) {
    let mut failures = 0;
    loop {
        let admit = || async { clear_again(&app, &tunnel).await.map(drop) };
        let Err(error) = async { carry(&app.pool, &clear_again(&app, &tunnel).await?, &health, admit).await }.await;
        let before = health.send_replace(Health { state: Some(Err(error)), ..Health::default() });
        failures = if before.state == Some(Ok(())) { 0 } else { failures + 1 };
        tokio::time::sleep(back_off(failures, FIRST_PAUSE, LONGEST_PAUSE)).await;
    }
}

pub async fn open(app: &Arc<App>, name: &str, tunnel: Tunnel, _: &Permit) {
    start(app, name, tunnel).await
}

async fn start(app: &Arc<App>, name: &str, tunnel: Tunnel) {
    app.tunnels.start(name, |health| keep(app.clone(), tunnel, health)).await;
}

/// Starts the stored tunnels that have no supervisor, and closes those that the rules have come to refuse.
pub async fn reconcile_tunnels(app: Arc<App>) -> Result<()> {
    let _alone = app.tunnels.changing.lock().await;
    let mut own = app.store.documents::<Tunnel>().await?;
    if let Some(node) = app.node_name() {
        // One that was restored from an export goes to the first node that sees it.
        for (name, tunnel) in own.iter_mut().filter(|(_, tunnel)| tunnel.owner.node.is_none()) {
            let claim = |stored: Option<Tunnel>| {
                let mut stored =
                    stored.ok_or_else(|| fail!("unknown_name", name = &*name, nearest = Vec::<String>::new()))?;
                stored.owner.node.get_or_insert_with(|| node.to_owned());
                Ok(stored)
            };
            *tunnel = app.store.edit_document(name, claim).await?;
        }
    }
    own.retain(|(_, tunnel)| app.other_node(tunnel.owner.node.as_ref()).is_none());
    for name in app.tunnels.names().iter().filter(|name| own.iter().all(|(stored, _)| stored != *name)) {
        app.tunnels.stop(name).await;
    }
    for (name, tunnel) in own {
        let state = app.tunnels.health(&name).map(|health| health.borrow().state.clone());
        let is_refused = async || clear_again(&app, &tunnel).await.is_err_and(|error| !error.is_transient());
        if state.is_none() || (state == Some(Some(Ok(()))) && is_refused().await) {
            start(&app, &name, tunnel).await;
        }
    }
    Ok(())
}

/// Opens the stored tunnels. On a node it goes on for ever, since others can close them or take their ports away.
pub async fn follow_tunnels(app: Arc<App>) {
    let mut applied = None;
    loop {
        let stored = tokio::try_join!(app.store.documents::<Tunnel>(), app.store.document_names::<TunnelPort>()).ok();
        // One may have been opened here and closed elsewhere, both since the last look.
        let is_stored = |name: &String| stored.iter().flat_map(|(tunnels, _)| tunnels).any(|(it, _)| it == name);
        let has_changed = stored != applied || !app.tunnels.names().iter().all(is_stored);
        if has_changed && reconcile_tunnels(app.clone()).await.is_ok() {
            applied = stored;
        }
        if app.node_name().is_none() {
            return;
        }
        tokio::time::sleep(BETWEEN_LOOKS).await;
    }
}
