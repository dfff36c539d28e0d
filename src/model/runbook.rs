//! A runbook as its file defines it. A run keeps a copy.

use std::collections::BTreeMap;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use uuid::Uuid;

use super::schedule::Owner;
use super::stage::Rollout;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Runbook {
    pub name: String,
    /// `None` for one that was sent as text.
    pub path: Option<PathBuf>,
    pub description: String,
    pub params: Vec<Param>,
    /// Selectors, with their line. Without them, the caller chooses.
    pub alias: Option<(Vec<String>, usize)>,
    pub rollout: Rollout,
    pub rollback: Rollback,
    pub lock: Option<String>,
    pub before: Vec<RunbookStep>,
    pub steps: Vec<RunbookStep>,
    pub after: Vec<RunbookStep>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rollback {
    #[default]
    Failed,
    All,
    None,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Section {
    Before,
    #[default]
    Steps,
    After,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Param {
    pub name: String,
    pub kind: ParamKind,
    pub description: Option<String>,
    pub default: Option<Value>,
    pub choices: Vec<Value>,
    pub pattern: Option<String>,
    /// Of an integer, or of a string's length.
    pub min: Option<i64>,
    pub max: Option<i64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ParamKind {
    #[default]
    String,
    Integer,
    Boolean,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RunbookStep {
    pub name: String,
    pub line: usize,
    /// `None` for a step that asks a person. `run` stands for `task_exec`.
    pub tool: Option<String>,
    /// With their templates.
    pub arguments: Map<String, Value>,
    pub question: Option<String>,
    pub condition: Option<String>,
    pub alias: Option<String>,
    pub undo: Option<String>,
    /// The arguments of `task_exec` with which `undo` runs.
    pub undo_arguments: Map<String, Value>,
    /// Of its keys, and of its arguments.
    pub lines: BTreeMap<String, usize>,
}

/// What the jobs of one section of a run share.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunbookCall {
    pub runbook: Runbook,
    pub section: Section,
    pub params: Map<String, Value>,
    pub owner: Owner,
    pub run_id: Uuid,
    pub started_at: Timestamp,
    /// For steps that set none.
    pub retries: Option<u32>,
    /// The job that runs `before`, or that ran it in the run that this one retries.
    pub before: Option<Uuid>,
    /// Each server's steps with their values, for whoever approves the run.
    pub preview: Option<String>,
}

impl Section {
    pub const ALL: [Self; 3] = [Self::Before, Self::Steps, Self::After];
}

impl Runbook {
    pub fn section(&self, section: Section) -> &[RunbookStep] {
        match section {
            Section::Before => &self.before,
            Section::Steps => &self.steps,
            Section::After => &self.after,
        }
    }

    pub fn all_steps(&self) -> impl Iterator<Item = &RunbookStep> {
        self.before.iter().chain(&self.steps).chain(&self.after)
    }
}

impl Param {
    pub fn variable(&self) -> String {
        format!("PARAM_{}", self.name.to_uppercase())
    }
}

pub fn tool_name(runbook: &str) -> String {
    format!("{TOOL_PREFIX}{}", runbook.replace('-', "_"))
}

pub const TOOL_PREFIX: &str = "run_";

impl RunbookStep {
    /// Whether its script has several commands, of which only the last one's code would count.
    pub fn ignores_failing_lines(&self) -> bool {
        let Some(script) = self.arguments.get("cmd").and_then(Value::as_str) else { return false };
        let ends_a_command =
            |line: &&str| !line.is_empty() && !line.starts_with('#') && !line.ends_with(['\\', '&', '|']);
        let sets_options = script.contains("set -") || script.contains("set +");
        !sets_options && script.lines().map(str::trim).filter(ends_a_command).count() > 1
    }
}
