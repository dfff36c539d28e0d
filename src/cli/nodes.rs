//! `convoi nodes`.

use std::time::Duration;

use clap::ArgMatches;
use serde_json::json;

use super::grammar::{NodesVerb, subcommand};
use super::operator::{Operator, Reply};
use super::start::word;
use super::{Cli, CliResult, Failure, show};
use crate::i18n::{Language, msg};
use crate::tools::operator::nodes::{NodeList, NodeView};

const BETWEEN_LOOKS: Duration = Duration::from_millis(250);

fn row(language: Language, node: &NodeView) -> Vec<String> {
    let state = match node {
        NodeView { alive: false, .. } => msg!("node-down"),
        NodeView { draining: true, .. } => msg!("node-draining"),
        _ => msg!("node-alive"),
    };
    let remarks = [node.this_node.then(|| msg!("node-own")), (!node.same_rules).then(|| msg!("node-other_rules"))];
    vec![
        node.name.clone(),
        language.say(&state),
        node.version.clone(),
        node.running.to_string(),
        show::relative(language, &node.last_seen),
        remarks.iter().flatten().map(|remark| language.say(remark)).collect::<Vec<_>>().join(", "),
    ]
}

/// Also returns when the node dies, or its drain is ended.
async fn until_idle(operator: &mut Operator, name: &str) -> Result<Reply<NodeList>, Failure> {
    loop {
        let reply: Reply<NodeList> = operator.call("operator/nodes", json!({})).await?;
        let is_busy = |node: &NodeView| node.name == name && node.alive && node.draining && node.running > 0;
        if !reply.result.nodes.iter().any(is_busy) {
            return Ok(reply);
        }
        tokio::time::sleep(BETWEEN_LOOKS).await;
    }
}

pub async fn run(cli: &Cli, arguments: &ArgMatches) -> CliResult {
    let (verb, arguments) = subcommand(arguments);
    let operator = &mut Operator::connect(cli).await?;
    let mut reply: Reply<NodeList> = match verb {
        NodesVerb::List => operator.call("operator/nodes", json!({})).await?,
        _ => {
            let asked = json!({"action": <&str>::from(verb), "name": word(arguments, "name")});
            operator.call("operator/node_change", asked).await?
        }
    };
    if let Some(message) = reply.result.message.as_ref().filter(|_| !cli.json) {
        show::line(message);
    }
    if verb == NodesVerb::Drain && arguments.get_flag("wait") {
        let name = word(arguments, "name").unwrap_or_default();
        reply = until_idle(operator, name).await?;
        if reply.result.nodes.iter().any(|node| node.name == name && node.draining) && !cli.json {
            show::line(&operator.language().say(&msg!("nodes-drained", name = name)));
        }
    }
    if cli.json {
        show::json(&reply.json);
        return Ok(0);
    }
    let language = operator.language();
    if !reply.result.nodes.is_empty() {
        let columns = ["name", "status", "version", "running", "seen", "remark"];
        show::table(language, &columns, reply.result.nodes.iter().map(|node| row(language, node)));
    }
    operator.warn(&reply.warnings);
    Ok(0)
}
