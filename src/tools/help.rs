//! `help` and `guide`.

use std::sync::Arc;

use indexmap::IndexSet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::registry::{TOOLS, find};
use super::runbooks;
use crate::config::Config;
use crate::error::{Result, fail, nearest};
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
    toolset: Option<String>,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct HelpResult {
    message: String,
    tools: Vec<Entry>,
    arguments: Option<Vec<Argument>>,
    hint: Option<String>,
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

fn entry(call: &Call, tool: &Tool) -> Entry {
    let hint =
        (!call.may_use(tool)).then(|| call.say(&msg!("help-toolset_off", toolsets = tool.toolset.beside_default())));
    Entry {
        name: tool.name.into(),
        title: tool.title(call.language()),
        toolset: tool.toolset.name(),
        enabled: hint.is_none(),
        hint,
    }
}

fn runbook_entry(call: &Call, runbook: &Runbook) -> Entry {
    Entry { name: tool_name(&runbook.name), title: runbook.description.clone(), ..entry(call, &runbooks::OWN_TOOL) }
}

fn runbook_entries(call: &Call) -> impl Iterator<Item = Entry> {
    call.setup.runbooks.sound().map(|runbook| runbook_entry(call, runbook))
}

fn of_tool(call: &Call, name: &str) -> Result<HelpResult> {
    let all = &call.setup.runbooks;
    let (message, entry, schema) = match all.of_tool(name) {
        Some(name) => {
            let runbook = all.get(name)?;
            let schema = runbooks::schema::of_tool(runbook, call.language());
            (runbook.description.clone(), runbook_entry(call, runbook), schema)
        }
        None => {
            let tool = find(name)?;
            (tool.description(call.language()), entry(call, tool), tool.input_schema(call.language()))
        }
    };
    Ok(HelpResult { message, tools: vec![entry], arguments: Some(arguments(schema.into())), ..HelpResult::default() })
}

fn of_toolset(call: &Call, name: &str) -> Result<HelpResult> {
    if name != "all" && !Toolset::names().any(|known| known == name) {
        return Err(fail!("unknown_toolset", name = name, nearest = nearest(name, Toolset::names(), 1)));
    }
    let entries = TOOLS.iter().map(|tool| entry(call, tool)).chain(runbook_entries(call));
    let tools = entries.filter(|entry| name == "all" || entry.toolset == name).collect();
    Ok(HelpResult { message: call.say(&msg!("help-toolset")), tools, ..HelpResult::default() })
}

/// Only the tools that the caller has, so that it costs an agent little to ask.
fn of_convoi(call: &Call) -> HelpResult {
    let entries = TOOLS.iter().map(|tool| entry(call, tool)).chain(runbook_entries(call));
    let (tools, others): (Vec<_>, Vec<_>) = entries.partition(|entry| entry.enabled);
    let left_out: IndexSet<_> = others.iter().map(|entry| entry.toolset.to_owned()).collect();
    HelpResult {
        message: call.language().text(instructions(&call.caller, Some(&call.setup.config))),
        tools,
        arguments: None,
        hint: (!left_out.is_empty()).then(|| call.say(&msg!("help-more", toolsets = Vec::from_iter(left_out)))),
    }
}

pub async fn help(call: Arc<Call>, HelpArguments { tool, toolset }: HelpArguments) -> Result<HelpResult> {
    call.warn_if_ignored("toolset", tool.is_some() && toolset.is_some());
    match (tool, toolset) {
        (Some(tool), _) => of_tool(&call, &tool),
        (None, Some(toolset)) => of_toolset(&call, &toolset),
        (None, None) => Ok(of_convoi(&call)),
    }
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
