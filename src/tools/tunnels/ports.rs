//! The ports on which tunnels may listen: `tunnel_allowlist_add` and `tunnel_allowlist_remove`.

use std::collections::BTreeSet;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::supervisor::reconcile_tunnels;
use crate::error::{Result, fail};
use crate::i18n::msg;
use crate::model::documents::TunnelPort;
use crate::pipeline::{Call, Effect, Role, Tool, Toolset};
use crate::policy::Verdict;

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::immediate("tunnel_allowlist_add", Toolset::Tunnels, Effect::EditsRecords, add),
        Tool::immediate("tunnel_allowlist_remove", Toolset::Tunnels, Effect::EditsRecords, remove),
    ]
}

#[derive(Deserialize, JsonSchema)]
pub struct Port {
    #[schemars(range(min = 1))]
    port: u16,
}

#[derive(Serialize, JsonSchema)]
pub struct Allowed {
    allowlist: BTreeSet<u16>,
}

pub async fn allowed(call: &Call) -> Result<Allowed> {
    let added = call.app.store.document_names::<TunnelPort>().await?.into_iter().filter_map(|name| name.parse().ok());
    Ok(Allowed { allowlist: added.chain(call.setup.config.tunnels.ports.iter().copied()).collect() })
}

pub async fn check(call: &Call, port: u16) -> Result<()> {
    if allowed(call).await?.allowlist.contains(&port) { Ok(()) } else { Err(fail!("denied-port", port = port)) }
}

pub async fn add(call: Arc<Call>, Port { port }: Port) -> Result<Allowed> {
    if check(&call, port).await.is_err() {
        if call.caller.role == Role::Agent {
            call.enforce(Verdict::Ask(msg!("ask-port", port = port)))?;
        }
        call.app.store.put_document(&port.to_string(), TunnelPort {}).await?;
    }
    allowed(&call).await
}

pub async fn remove(call: Arc<Call>, Port { port }: Port) -> Result<Allowed> {
    if call.setup.config.tunnels.ports.contains(&port) {
        return Err(fail!("denied-operators_port", port = port));
    }
    call.app.store.remove_document::<TunnelPort>(&port.to_string()).await?;
    reconcile_tunnels(call.app.clone()).await?;
    allowed(&call).await
}
