//! `policy_blocklist_list`, `_add` and `_remove`: deny patterns kept with the records. They can only tighten the policy.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::{Result, fail};
use crate::i18n::{Message, msg};
use crate::inventory::records::{Blocked, Records};
use crate::pipeline::arguments::{Nothing, plain};
use crate::pipeline::{Call, Effect, Role, Tool, Toolset};
use crate::policy::CommandPattern;
use crate::sync::blocking;

const LONGEST_PATTERN: usize = 1000;

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::immediate("policy_blocklist_list", Toolset::Policy, Effect::Reads, list),
        Tool::immediate("policy_blocklist_add", Toolset::Policy, Effect::EditsRecords, add),
        Tool::immediate("policy_blocklist_remove", Toolset::Policy, Effect::EditsRecords, remove),
    ]
}

#[derive(Deserialize, JsonSchema)]
pub struct Pattern {
    pattern: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Blocklist {
    message: Option<String>,
    command_blocklist: Vec<String>,
    /// Those that an agent may remove.
    removable: Vec<String>,
}

fn view(call: &Call, message: Option<Message>) -> Result<Blocklist> {
    let kept = Records::read(&call.app.live_setup.records)?.blocklist;
    let configured = call.setup.config.policy.general.commands.deny.iter().map(|rule| rule.text.clone());
    Ok(Blocklist {
        message: message.map(|message| call.say(&message)),
        command_blocklist: configured.chain(kept.iter().map(|blocked| blocked.pattern.clone())).collect(),
        removable: kept.into_iter().filter(|blocked| blocked.by_agent).map(|blocked| blocked.pattern).collect(),
    })
}

pub async fn list(call: Arc<Call>, _: Nothing) -> Result<Blocklist> {
    view(&call, None)
}

pub async fn add(call: Arc<Call>, Pattern { pattern }: Pattern) -> Result<Blocklist> {
    plain("pattern", &pattern)?;
    if pattern.len() > LONGEST_PATTERN {
        return Err(fail!("too_large-path", name = "pattern", limit = LONGEST_PATTERN));
    }
    CommandPattern::new(&pattern)?;
    blocking(move || {
        let by_agent = call.caller.role == Role::Agent;
        let limit = call.setup.config.limits.steps;
        call.app.edit_records(|Records { blocklist, .. }| {
            match blocklist.iter().position(|blocked| blocked.pattern == pattern) {
                Some(at) => blocklist[at].by_agent &= by_agent,
                None if blocklist.len() >= limit => {
                    return Err(fail!("too_large-steps", count = limit + 1, limit = limit));
                }
                None => blocklist.push(Blocked { pattern: pattern.clone(), by_agent }),
            }
            Ok(())
        })?;
        view(&call, Some(msg!("blocklist-added", pattern = pattern)))
    })
    .await
}

pub async fn remove(call: Arc<Call>, Pattern { pattern }: Pattern) -> Result<Blocklist> {
    blocking(move || {
        let configured = call.setup.config.policy.general.commands.deny.iter().find(|rule| rule.text == pattern);
        let message = call.app.edit_records(|Records { blocklist, .. }| {
            let at = blocklist.iter().position(|blocked| blocked.pattern == pattern);
            match (at.filter(|at| blocklist[*at].by_agent || call.caller.role == Role::Operator), configured) {
                (Some(at), None) => Ok(msg!("blocklist-removed", pattern = blocklist.remove(at).pattern)),
                (None, None) if at.is_none() => Ok(msg!("blocklist-absent", pattern = &pattern)),
                _ => Err(fail!("denied-operators_rule", pattern = &pattern)),
            }
        })?;
        view(&call, Some(message))
    })
    .await
}
