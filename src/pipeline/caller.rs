//! Who calls, and which tools they have.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Role, Tool, Toolset};
use crate::config::Config;
use crate::i18n::Language;
use crate::model::audit::Record;
use crate::model::schedule::Owner;

/// The `runbooks` toolset brings these along, for runs alone.
const FOR_FOLLOWING_RUNS: [&str; 4] = ["task_status", "task_output", "wait_for_task", "task_cancel"];

/// What a client says of itself, before any of an agent's bytes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Caller {
    pub role: Role,
    pub language: Option<Language>,
    pub system_language: Language,
    pub toolsets: Option<Vec<String>>,
    pub folder: Option<PathBuf>,
    pub agent: Option<PathBuf>,
    /// The rest are the daemon's own findings.
    #[serde(skip)]
    pub token: Option<String>,
    #[serde(skip)]
    pub pid: Option<i32>,
    /// The operator's account, or what an agent's client calls itself.
    #[serde(skip)]
    pub name: Option<String>,
    /// The jobs that it has named are kept for as long as it is connected, since it may still be printing them.
    #[serde(skip)]
    pub is_command_line: bool,
    #[serde(skip)]
    pub is_dashboard: bool,
}

impl Caller {
    pub fn new(role: Role) -> Self {
        let (language, system_language, toolsets, folder, agent, token, pid, name) = Default::default();
        Self {
            role,
            language,
            system_language,
            toolsets,
            folder,
            agent,
            token,
            pid,
            name,
            is_command_line: false,
            is_dashboard: false,
        }
    }

    pub fn of_token(name: &str, role: Role) -> Self {
        Self { token: Some(name.to_owned()), system_language: Language::of_system(), ..Self::new(role) }
    }

    pub fn language(&self, config: Option<&Config>) -> Language {
        self.language.or(config.and_then(|config| config.language)).unwrap_or(self.system_language)
    }

    /// The audit's `who`, which has `name` beside it.
    pub fn kind(&self) -> String {
        self.token.as_ref().map_or_else(|| self.role.name().to_owned(), |token| format!("token:{token}"))
    }

    /// A job's `who`.
    pub fn who(&self) -> String {
        self.as_owner().who()
    }

    pub fn as_owner(&self) -> Owner {
        let is_operator = self.role == Role::Operator;
        Owner {
            is_operator,
            folder: self.folder.clone(),
            token: self.token.clone(),
            name: self.name.clone(),
            node: None,
        }
    }

    /// For what it asks of the daemon itself, which is no tool.
    pub fn record_of(&self, request: &str) -> Record {
        Record {
            id: uuid::Uuid::new_v4(),
            who: Some(self.kind()),
            name: self.name.clone(),
            pid: self.pid,
            tool: Some(request.to_owned()),
            ..Record::default()
        }
    }

    /// The operator, on the daemon's own machine.
    pub fn is_local_operator(&self) -> bool {
        self.role == Role::Operator && self.token.is_none()
    }

    /// A person has every toolset, unless their token lists some.
    pub fn has_toolset(&self, toolset: Toolset, config: Option<&Config>) -> bool {
        let of_token = || config?.http.tokens.get(self.token.as_ref()?)?.toolsets.as_ref();
        let of_agents = || config?.toolsets.as_ref().filter(|_| self.role == Role::Agent);
        match self.toolsets.as_ref().or_else(of_token).or_else(of_agents) {
            Some(names) => names.iter().any(|name| name == "all" || name == toolset.name()),
            None => self.role.is_person() || toolset == Toolset::Default,
        }
    }

    pub fn may_use(&self, tool: &Tool, config: Option<&Config>) -> bool {
        let follows_runs = FOR_FOLLOWING_RUNS.contains(&tool.name) && self.has_toolset(Toolset::Runbooks, config);
        let has_it = self.has_toolset(tool.toolset, config) || follows_runs || tool.name == "help";
        tool.is_open_to(self.role) && (has_it || tool.is_for_operator())
    }
}
