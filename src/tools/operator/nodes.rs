//! Listing the nodes of a cluster, and taking one out of service.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::{Result, fail};
use crate::i18n::msg;
use crate::pipeline::arguments::Nothing;
use crate::pipeline::{Call, Effect, Tool, Toolset};

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::immediate("operator/nodes", Toolset::Operator, Effect::Reads, list),
        Tool::immediate("operator/node_change", Toolset::Operator, Effect::Adjusts, change),
    ]
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct NodeList {
    pub nodes: Vec<NodeView>,
    pub message: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct NodeView {
    pub name: String,
    pub alive: bool,
    pub version: String,
    /// How many jobs.
    pub running: u64,
    pub draining: bool,
    pub last_seen: String,
    /// It is the one that answers.
    pub this_node: bool,
    pub same_rules: bool,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum NodeAction {
    Drain,
    Resume,
    Forget,
}

#[derive(Deserialize, JsonSchema)]
struct ChangeArguments {
    action: NodeAction,
    name: String,
}

async fn list(call: Arc<Call>, _: Nothing) -> Result<NodeList> {
    let Some(cluster) = call.app.store.cluster() else {
        return Ok(NodeList { nodes: Vec::new(), message: Some(call.say(&msg!("nodes-none"))) });
    };
    let surveyed = cluster.survey().await?;
    let others = cluster.nodes_with_other_rules();

    let nodes = surveyed.into_iter().map(|(node, last_seen, running)| NodeView {
        alive: node.is_alive,
        version: node.version,
        running,
        draining: node.is_draining,
        last_seen: last_seen.to_string(),
        this_node: node.name == cluster.name,
        same_rules: !others.contains(&node.name),
        name: node.name,
    });
    Ok(NodeList { nodes: nodes.collect(), message: None })
}

async fn change(call: Arc<Call>, ChangeArguments { action, name }: ChangeArguments) -> Result<NodeList> {
    call.check_unlimited()?;
    let cluster = call.app.store.cluster().ok_or_else(|| fail!("bad_config-no_cluster"))?;
    let message = match action {
        NodeAction::Drain => cluster.set_draining(&name, true).await.map(|()| match cluster.is_alive(&name) {
            true => msg!("nodes-draining", name = &name),
            false => msg!("nodes-draining_down", name = &name),
        }),
        NodeAction::Resume => cluster.set_draining(&name, false).await.map(|()| msg!("nodes-resumed", name = &name)),
        NodeAction::Forget => cluster.forget(&name).await.map(|()| msg!("nodes-forgotten", name = &name)),
    };
    Ok(NodeList { message: Some(call.say(&message?)), ..list(call, Nothing {}).await? })
}
