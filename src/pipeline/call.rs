//! What one call carries.

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use indexmap::IndexSet;
use jiff::Timestamp;
use tokio::sync::mpsc;
use tokio::time::Instant;
use uuid::Uuid;

use super::audit::AuditedCall;
use super::{Caller, Role, Tool, Toolset, dashboard_words};
use crate::app::App;
use crate::error::{Error, Result, ShownError};
use crate::i18n::{Language, Message, Value, msg};
use crate::inventory::setup::Setup;
use crate::model::schedule::Owner;
use crate::model::spec::Author;
use crate::model::{elapsed, now};
use crate::store::Arguments;
use crate::sync::Lock;

pub const LONGEST_TIME: Duration = Duration::from_secs(100 * 365 * 86_400);

/// How a job that a call waits for is getting on.
pub struct ProgressUpdate {
    pub message: String,
    /// Done, and in all.
    pub bytes: Option<(u64, u64)>,
}

/// The context of one call: who asks, for what, and under which configuration.
#[derive(Clone)]
pub struct Call {
    pub app: Arc<App>,
    pub setup: Arc<Setup>,
    pub caller: Arc<Caller>,
    /// Becomes the id of the job, so that a call that is sent again finds it.
    pub id: Uuid,
    pub began: Instant,
    pub began_at: Timestamp,
    pub progress: Option<mpsc::Sender<ProgressUpdate>>,
    /// Its client can put an approval to a person, so the call does not wait for one.
    pub may_ask_person: bool,
    pub(super) audited: AuditedCall,
    /// A person has approved it, so rules that ask let it through.
    pub(super) is_approved: bool,
    /// For its audit: servers that it has come to, as through a job or a shell.
    pub(super) reached: Arc<Mutex<IndexSet<String>>>,
    /// For its result: what was cut, left out or ignored.
    pub(super) warnings: Arc<Mutex<IndexSet<Message>>>,
}

pub fn seconds(count: f64) -> Duration {
    Duration::try_from_secs_f64(count).unwrap_or(LONGEST_TIME).min(LONGEST_TIME)
}

/// A `timeout` argument, where 0 stands for none.
pub fn time_limit(count: f64) -> Option<Duration> {
    Some(seconds(count)).filter(|limit| !limit.is_zero())
}

impl Call {
    pub fn new(app: Arc<App>, caller: Arc<Caller>) -> Result<Self> {
        Self::sent_as(Uuid::new_v4(), now(), app, caller)
    }

    /// The call that a client first sent with this id, at this time.
    pub fn sent_as(id: Uuid, began_at: Timestamp, app: Arc<App>, caller: Arc<Caller>) -> Result<Self> {
        let began = Instant::now().checked_sub(elapsed(began_at, now())).unwrap_or_else(Instant::now);
        Ok(Self {
            setup: app.setup()?,
            app,
            caller,
            id,
            began,
            began_at,
            progress: None,
            may_ask_person: false,
            audited: AuditedCall::default(),
            is_approved: false,
            reached: Arc::default(),
            warnings: Arc::default(),
        })
    }

    pub fn of_tool(self, name: &str, arguments: &Arguments) -> Self {
        Self { audited: AuditedCall::new(name, arguments), ..self }
    }

    pub fn approved(self) -> Self {
        Self { is_approved: true, ..self }
    }

    /// For what goes on after the call that set it up.
    pub fn as_owner(app: &Arc<App>, owner: &Owner, agent: Option<PathBuf>) -> Result<Self> {
        let setup = app.setup()?;
        let own_agent = setup.config.ssh.agent.clone();
        // A token that has been given a lesser role has lost its rights here too.
        let role = match owner.token.as_ref().and_then(|name| setup.config.http.tokens.get(name)).map(|it| it.role) {
            Some(role @ (Role::Agent | Role::Viewer | Role::Approver)) => role,
            _ if owner.is_operator => Role::Operator,
            _ => Role::Agent,
        };
        let caller = Caller {
            // Those of a client were checked when it was set up.
            toolsets: owner.token.is_none().then(|| vec!["all".into()]),
            folder: owner.folder.clone(),
            agent: agent.or(own_agent).or_else(crate::platform::own_agent),
            token: owner.token.clone(),
            name: owner.name.clone(),
            ..Caller::new(role)
        };
        Self::new(app.clone(), Arc::new(caller))
    }

    /// Of what it sets up to go on after it.
    pub fn owner(&self) -> Owner {
        Owner { node: self.app.node_name().map(str::to_owned), ..self.caller.as_owner() }
    }

    /// As the caller named it.
    pub fn tool_name(&self) -> &str {
        self.audited.tool.as_deref().unwrap_or_default()
    }

    /// For reading a runbook file's steps as the operator wrote them. Relative paths start at `folder`.
    pub fn as_operator_in(&self, folder: Option<PathBuf>) -> Self {
        let toolsets = Some(vec!["all".into()]);
        let caller = Caller { role: Role::Operator, toolsets, folder, ..Caller::clone(&self.caller) };
        Self { caller: Arc::new(caller), ..self.clone() }
    }

    pub fn is_limited_to_runs(&self) -> bool {
        let has = |toolset| self.caller.has_toolset(toolset, Some(&self.setup.config));
        self.caller.role == Role::Agent && has(Toolset::Runbooks) && !has(Toolset::Default)
    }

    pub fn author(&self) -> Author {
        if self.caller.role == Role::Operator { Author::Operator } else { Author::Agent }
    }

    pub fn language(&self) -> Language {
        self.caller.language(Some(&self.setup.config))
    }

    pub fn may_use(&self, tool: &Tool) -> bool {
        self.caller.may_use(tool, Some(&self.setup.config))
    }

    /// A token is not told what went wrong on a server that it does not have.
    fn within_scope<'a>(&self, message: &'a Message) -> Cow<'a, Message> {
        let Some(scope) = self.scope() else { return Cow::Borrowed(message) };
        let is_foreign =
            |(name, value): &(_, Value)| *name == "alias" && !matches!(value, Value::Text(it) if scope.contains(it));
        let mut told = if message.key == "blame-job" && message.args.iter().any(is_foreign) {
            msg!("blame-hidden")
        } else {
            message.clone()
        };
        for (_, value) in &mut told.args {
            if let Value::Message(inner) = value {
                *inner = self.within_scope(inner).into_owned();
            }
        }
        Cow::Owned(told)
    }

    pub fn say(&self, message: &Message) -> String {
        let message = self.within_scope(message);
        match self.caller.is_dashboard {
            true => self.language().say(&dashboard_words::sentence(&message, self.language())),
            false => self.language().say(&message),
        }
    }

    pub fn show(&self, error: &Error) -> ShownError {
        let error = Error(self.within_scope(&error.0).into_owned());
        match self.caller.is_dashboard {
            true => dashboard_words::show(&error, self.language()),
            false => error.show_to(self.caller.role.is_person(), self.language()),
        }
    }

    pub fn warn(&self, warning: Message) {
        self.warnings.locked().insert(warning);
    }

    /// For an argument that was given, and has no effect in this call.
    pub fn warn_if_ignored(&self, argument: &str, is_ignored: bool) {
        if is_ignored {
            self.warn(msg!("warning-ignored", name = argument));
        }
    }

    /// The first `most` items of the result's list `field`, with a warning if there are more.
    pub fn first_of<T>(&self, field: &str, most: usize, items: impl IntoIterator<Item = T>) -> Vec<T> {
        let mut items = items.into_iter();
        let kept = items.by_ref().take(most).collect();
        self.warn_if_cut(field, most, most + items.count());
        kept
    }

    /// The length of a list that is kept short for a model's sake. A person's output goes to a terminal or a pipe.
    pub fn unless_person(&self, most: usize) -> usize {
        if self.caller.role.is_person() { usize::MAX } else { most }
    }

    pub fn warn_if_cut(&self, field: &str, shown: usize, total: usize) {
        if total > shown {
            self.warn(msg!("warning-list_cut", name = field, shown = shown, total = total));
        }
    }

    /// Rules about tools are there to restrain agents, and do not keep people from seeing the queue and the fleet.
    pub fn is_person_looking(&self, tool: &Tool) -> bool {
        self.caller.role.is_person() && tool.only_looks()
    }

    /// `id` is that of a batch, or of a job that is in none.
    pub fn keep_while_connected(&self, id: Uuid) {
        if self.caller.is_command_line {
            self.app.retention.keep_while_alive(id, Arc::<Caller>::downgrade(&self.caller));
        }
    }

    pub fn agent_socket(&self) -> Option<PathBuf> {
        self.caller.agent.clone().or_else(|| self.setup.config.ssh.agent.clone())
    }
}
