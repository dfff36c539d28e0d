//! `help` and `guide`.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::registry::{TOOLS, find};
use crate::error::Result;
use crate::i18n::msg;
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
    name: &'static str,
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

pub async fn help(call: Arc<Call>, HelpArguments { tool }: HelpArguments) -> Result<HelpResult> {
    let entry = |tool: &Tool| {
        let hint = (!call.may_use(tool)).then(|| call.say(&msg!("help-toolset_off", toolset = tool.toolset.name())));
        Entry {
            name: tool.name,
            title: tool.title(call.language()),
            toolset: tool.toolset.name(),
            enabled: hint.is_none(),
            hint,
        }
    };
    let Some(tool) = tool.as_deref().map(find).transpose()? else {
        return Ok(HelpResult {
            message: call.say(&msg!("mcp-instructions")),
            tools: TOOLS.iter().map(entry).collect(),
            arguments: None,
        });
    };
    let schema = Value::from(tool.input_schema(call.language()));
    let arguments = schema["properties"].as_object().into_iter().flatten().map(|(name, property)| Argument {
        name: name.clone(),
        required: schema["required"].as_array().is_some_and(|required| required.iter().any(|other| other == name)),
        description: property["description"].as_str().unwrap_or_default().to_owned(),
    });
    Ok(HelpResult {
        message: tool.description(call.language()),
        tools: vec![entry(tool)],
        arguments: Some(arguments.collect()),
    })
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
