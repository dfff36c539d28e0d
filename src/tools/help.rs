//! `help` and `guide`.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::registry::{TOOLS, find};
use super::runbooks;
use crate::config::Config;
use crate::error::Result;
use crate::i18n::msg;
use crate::model::runbook::{Runbook, tool_name};
use crate::pipeline::Caller;
use crate::pipeline::views::Acknowledgement;
use crate::pipeline::{Call, Effect, Tool, Toolset};

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::immediate("help", Toolset::Default, Effect::Reads, help),
        Tool::immediate("guide", Toolset::Queue, Effect::Reads, guide),
    ]
}

#[derive(Deserialize, JsonSchema)]
pub struct HelpArguments {
    tool: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct HelpResult {
    message: String,
    tools: Vec<Entry>,
    arguments: Option<Vec<Argument>>,
}

#[derive(Serialize, JsonSchema)]
struct Entry {
    name: String,
    title: String,
    toolset: &'static str,
    enabled: bool,
    hint: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Argument {
    name: String,
    required: bool,
    description: String,
}

/// The key of the text that tells an agent how to use the tools that it has.
pub fn instructions(caller: &Caller, config: Option<&Config>) -> &'static str {
    let has = |toolset| caller.has_toolset(toolset, config);
    if has(Toolset::Runbooks) && !has(Toolset::Default) { "mcp-runbook_instructions" } else { "mcp-instructions" }
}

pub async fn help(call: Arc<Call>, HelpArguments { tool }: HelpArguments) -> Result<HelpResult> {
    let entry = |tool: &Tool| {
        let hint = (!call.may_use(tool))
            .then(|| call.say(&msg!("help-toolset_off", toolsets = tool.toolset.beside_default())));
        Entry {
            name: tool.name.into(),
            title: tool.title(call.language()),
            toolset: tool.toolset.name(),
            enabled: hint.is_none(),
            hint,
        }
    };
    let of_runbook = |runbook: &Arc<Runbook>| Entry {
        name: tool_name(&runbook.name),
        title: runbook.description.clone(),
        ..entry(&runbooks::OWN_TOOL)
    };
    let all = &call.setup.runbooks;
    if let Some(name) = tool.as_deref().and_then(|tool| all.of_tool(tool)) {
        let runbook = all.get(name)?;
        let arguments = Some(arguments(runbooks::schema::of_tool(runbook, call.language()).into()));
        return Ok(HelpResult { message: runbook.description.clone(), tools: vec![of_runbook(runbook)], arguments });
    }
    let Some(tool) = tool.as_deref().map(find).transpose()? else {
        return Ok(HelpResult {
            message: call.language().text(instructions(&call.caller, Some(&call.setup.config))),
            tools: TOOLS.iter().map(entry).chain(all.sound().map(of_runbook)).collect(),
            arguments: None,
        });
    };
    let arguments = Some(arguments(tool.input_schema(call.language()).into()));
    Ok(HelpResult { message: tool.description(call.language()), tools: vec![entry(tool)], arguments })
}

fn arguments(schema: Value) -> Vec<Argument> {
    let argument = |(name, property): (&String, &Value)| Argument {
        name: name.clone(),
        required: schema["required"].as_array().is_some_and(|required| required.iter().any(|other| other == name)),
        description: property["description"].as_str().unwrap_or_default().to_owned(),
    };
    schema["properties"].as_object().into_iter().flatten().map(argument).collect()
}

#[derive(Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Section {
    #[default]
    Index,
    Sources,
    FileEditing,
    Workflows,
    Cheatsheet,
    Audit,
    Security,
    Pitfalls,
}

#[derive(Deserialize, JsonSchema)]
pub struct Chapter {
    #[serde(default)]
    section: Section,
}

pub async fn guide(call: Arc<Call>, Chapter { section }: Chapter) -> Result<Acknowledgement> {
    let key = format!("guide-{}", serde_json::json!(section).as_str().unwrap_or_default());
    Ok(Acknowledgement { message: call.language().text(&key) })
}
