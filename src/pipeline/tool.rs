//! One operation: its name, its typed arguments and result, and its handler.

use std::sync::{Arc, LazyLock};

use futures::FutureExt;
use futures::future::BoxFuture;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::arguments::Manner;
use super::job_request::JobRequest;
use super::submit::JobToolResult;
use super::{Call, Role, Toolset, arguments, schema};
use crate::error::{Error, Result};
use crate::i18n::{Language, Message};
use crate::policy::Permit;
use crate::store::Arguments;

/// Accepted from callers of other servers. They have no effect in any tool.
const NEVER_LISTED: [&str; 4] = ["compact", "skip_policy", "interactive", "auto_respond"];

/// It decides how a call is audited, and the tool's annotations.
#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    Reads,
    ReadsServers,
    /// Changes only Convoi's own state, and destroys nothing.
    Adjusts,
    /// In a room, which is its own record.
    Talks,
    EditsRecords,
    Stops,
    /// Jobs will run because of it, but later.
    Schedules,
    RunsJobs,
    /// Changes a machine at once, with no job, and so must not be repeated after a crash.
    Acts,
}

impl Effect {
    pub fn is_audited(self) -> bool {
        !matches!(self, Self::Reads | Self::Talks)
    }
}

type Pending<T> = BoxFuture<'static, Result<T>>;
type Handle<T> = Box<dyn Fn(Arc<Call>, Value) -> Pending<T> + Send + Sync>;

/// A change that has been planned and judged, and that only lacks its permit.
pub type Planned = Box<dyn FnOnce(Permit) -> Pending<Value> + Send>;

pub(super) enum Handler {
    Immediate(Handle<Value>),
    Acting(Handle<Planned>),
    Job(Handle<JobRequest>),
}

pub struct Tool {
    pub name: &'static str,
    pub toolset: Toolset,
    pub effect: Effect,
    /// Made when it is first needed, since most tools never are.
    input: LazyLock<Map<String, Value>>,
    /// For an operator's method that is not for the roles that its effect implies.
    least_role: Option<Role>,
    pub output_schema: fn() -> Map<String, Value>,
    pub(super) handler: Handler,
    /// Its other form, which starts jobs, and the calls that take that form.
    as_job: Option<(Box<Tool>, NeedsJobs)>,
    /// Arguments that only `help` shows, to keep the list of tools short.
    unlisted: &'static [&'static str],
    /// Optional arguments for which an empty value is not the same as none.
    meaningful_blanks: &'static [&'static str],
}

type NeedsJobs = fn(&Call, &Arguments) -> bool;

fn typed<A: DeserializeOwned>(arguments: Value) -> Result<A> {
    serde_json::from_value(arguments).map_err(Error::internal)
}

pub(super) fn untyped(result: impl Serialize) -> Result<Value> {
    serde_json::to_value(result).map_err(Error::internal)
}

impl Tool {
    fn new<A: JsonSchema, R: JsonSchema>(
        name: &'static str,
        toolset: Toolset,
        effect: Effect,
        handler: Handler,
    ) -> Self {
        Self {
            name,
            toolset,
            effect,
            input: LazyLock::new(schema::input::<A>),
            least_role: None,
            output_schema: schema::output::<R>,
            handler,
            as_job: None,
            unlisted: &[],
            meaningful_blanks: &[],
        }
    }

    /// A tool that reads, or changes only what Convoi stores. It gets no permit.
    pub fn immediate<A, R, F>(name: &'static str, toolset: Toolset, effect: Effect, run: fn(Arc<Call>, A) -> F) -> Self
    where
        A: DeserializeOwned + JsonSchema + Send + 'static,
        R: Serialize + JsonSchema + 'static,
        F: Future<Output = Result<R>> + Send + 'static,
    {
        let handle = move |call, arguments| async move { untyped(run(call, typed(arguments)?).await?) }.boxed();
        Self::new::<A, R>(name, toolset, effect, Handler::Immediate(Box::new(handle)))
    }

    /// A tool that changes a machine with no job. `plan` finds all that will be touched and has it judged, and runs
    /// again after an approval. `act` runs once, with the permit that every change demands.
    pub fn acting<A, P, R, F, G>(
        name: &'static str,
        toolset: Toolset,
        plan: fn(Arc<Call>, A) -> F,
        act: fn(Arc<Call>, P, Permit) -> G,
    ) -> Self
    where
        A: DeserializeOwned + JsonSchema + Send + 'static,
        P: Send + 'static,
        R: Serialize + JsonSchema + 'static,
        F: Future<Output = Result<P>> + Send + 'static,
        G: Future<Output = Result<R>> + Send + 'static,
    {
        let handle = move |call: Arc<Call>, arguments| {
            async move {
                let plan = plan(call.clone(), typed(arguments)?).await?;
                let planned = move |permit| async move { untyped(act(call, plan, permit).await?) }.boxed();
                Ok(Box::new(planned) as Planned)
            }
            .boxed()
        };
        Self::new::<A, R>(name, toolset, Effect::Acts, Handler::Acting(Box::new(handle)))
    }

    /// A tool that only says which jobs to start, and so can also be a workflow's step or a schedule's call.
    pub fn job<A, F>(name: &'static str, toolset: Toolset, request: fn(Arc<Call>, A) -> F) -> Self
    where
        A: DeserializeOwned + JsonSchema + Send + 'static,
        F: Future<Output = Result<JobRequest>> + Send + 'static,
    {
        let handle = move |call, arguments| async move { request(call, typed(arguments)?).await }.boxed();
        Self::new::<A, JobToolResult>(name, toolset, Effect::RunsJobs, Handler::Job(Box::new(handle)))
    }

    /// `R` has the shapes of both forms' results.
    pub fn or_as_job<R: JsonSchema>(self, as_job: Self, needs_jobs: NeedsJobs) -> Self {
        Self { as_job: Some((Box::new(as_job), needs_jobs)), output_schema: schema::output::<R>, ..self }
    }

    /// For a tool whose arguments differ from call to call, and whose handler checks them.
    pub fn with_any_arguments(self) -> Self {
        Self { input: LazyLock::new(Map::new), ..self }
    }

    pub fn for_roles_from(self, least_role: Role) -> Self {
        Self { least_role: Some(least_role), ..self }
    }

    pub fn unlisting(self, unlisted: &'static [&'static str]) -> Self {
        Self { unlisted, ..self }
    }

    pub fn keeping_blanks(self, meaningful_blanks: &'static [&'static str]) -> Self {
        let as_job =
            self.as_job.map(|(tool, needs_jobs)| (Box::new(tool.keeping_blanks(meaningful_blanks)), needs_jobs));
        Self { meaningful_blanks, as_job, ..self }
    }

    /// As a workflow, a runbook or a schedule calls it.
    pub fn job_form(&self) -> Option<&Self> {
        self.as_job.as_ref().map(|(tool, _)| &**tool).or(self.starts_jobs().then_some(self))
    }

    pub(super) fn form_for(&self, call: &Call, arguments: &Arguments) -> &Self {
        self.as_job.as_ref().filter(|(_, needs_jobs)| needs_jobs(call, arguments)).map_or(self, |(tool, _)| tool)
    }

    pub fn title(&self, language: Language) -> String {
        language.attribute(&Message::new(format!("tool-{}", self.name)), "title").unwrap_or_default()
    }

    pub fn description(&self, language: Language) -> String {
        language.text(&format!("tool-{}", self.name))
    }

    pub fn input_schema(&self, language: Language) -> Map<String, Value> {
        schema::described(&self.input, self.name, language)
    }

    /// Without what an agent need not read in every conversation.
    pub fn listed_schema(&self, language: Language) -> Map<String, Value> {
        let mut schema = self.input_schema(language);
        if let Some(Value::Object(properties)) = schema.get_mut("properties") {
            properties.retain(|name, _| !self.unlisted.iter().chain(&NEVER_LISTED).any(|unlisted| unlisted == name));
            for property in properties.values_mut().filter_map(Value::as_object_mut) {
                property.retain(|key, value| key != "minimum" || *value != 0);
            }
        }
        schema
    }

    pub fn normalise(&self, arguments: Arguments) -> Result<Arguments> {
        arguments::normalise(&self.input, arguments, Manner::Call { meaningful_blanks: self.meaningful_blanks })
    }

    pub fn normalise_runbook_step(&self, arguments: Arguments) -> Result<Arguments> {
        arguments::normalise(&self.input, arguments, Manner::Runbook)
    }

    pub fn is_for_operator(&self) -> bool {
        self.toolset == Toolset::Operator
    }

    /// At the queue and the fleet.
    pub fn only_looks(&self) -> bool {
        self.effect == Effect::Reads || self.name == "fleet_status"
    }

    pub fn is_open_to(&self, role: Role) -> bool {
        match (role, self.least_role) {
            (_, Some(least)) => role >= least,
            (Role::Agent, _) => !self.is_for_operator(),
            (Role::Viewer | Role::Approver, _) => self.only_looks(),
            (Role::Operator, _) => true,
        }
    }

    pub fn starts_jobs(&self) -> bool {
        matches!(self.handler, Handler::Job(_))
    }

    /// Takes normalised arguments.
    pub async fn request(&self, call: &Arc<Call>, arguments: Arguments) -> Result<JobRequest> {
        let Handler::Job(request) = &self.handler else { return Err(Error::internal(self.name)) };
        let mut request = request(call.clone(), arguments.into()).await?;
        for step in &mut request.steps {
            step.tool.get_or_insert_with(|| self.name.to_owned());
        }
        Ok(request)
    }
}
