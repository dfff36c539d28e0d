//! One operation: its name, its typed arguments and result, and its handler.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::job_request::Order;
use super::submit::{Started, submit};
use super::{Call, Toolset, arguments, schema};
use crate::error::{Error, Result};
use crate::i18n::{Language, Message};
use crate::store::Arguments;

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

type Answering = Box<dyn Fn(Arc<Call>, Value) -> BoxFuture<'static, Result<Value>> + Send + Sync>;
type Ordering = Box<dyn Fn(&Call, Value) -> Result<Order> + Send + Sync>;

enum Handler {
    Answers(Answering),
    /// It only says what to do, so it can also be a step of a workflow or the call of a schedule.
    Orders(Ordering),
}

pub struct Tool {
    pub name: &'static str,
    pub toolset: Toolset,
    pub effect: Effect,
    input: Map<String, Value>,
    pub output_schema: fn() -> Map<String, Value>,
    handler: Handler,
}

fn typed<A: DeserializeOwned>(arguments: Value) -> Result<A> {
    serde_json::from_value(arguments).map_err(Error::internal)
}

impl Tool {
    /// A tool that does its work within the call, with no job.
    pub fn immediate<A, R, F>(name: &'static str, toolset: Toolset, effect: Effect, run: fn(Arc<Call>, A) -> F) -> Tool
    where
        A: DeserializeOwned + JsonSchema + Send + 'static,
        R: Serialize + JsonSchema + 'static,
        F: Future<Output = Result<R>> + Send + 'static,
    {
        let run = move |call, arguments| {
            async move { serde_json::to_value(run(call, typed(arguments)?).await?).map_err(Error::internal) }.boxed()
        };
        let handler = Handler::Answers(Box::new(run));
        Tool { name, toolset, effect, input: schema::input::<A>(), output_schema: schema::output::<R>, handler }
    }

    /// A tool that only says which jobs to start.
    pub fn job<A>(name: &'static str, toolset: Toolset, order: fn(&Call, A) -> Result<Order>) -> Tool
    where
        A: DeserializeOwned + JsonSchema + 'static,
    {
        let handler = Handler::Orders(Box::new(move |call, arguments| order(call, typed(arguments)?)));
        let (input, output_schema) = (schema::input::<A>(), schema::output::<Started>);
        Tool { name, toolset, effect: Effect::RunsJobs, input, output_schema, handler }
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

    pub fn normalise(&self, arguments: Arguments) -> Result<Arguments> {
        arguments::normalise(&self.input, arguments)
    }

    pub fn is_for_operator(&self) -> bool {
        self.toolset == Toolset::Operator
    }

    pub fn gives_orders(&self) -> bool {
        matches!(self.handler, Handler::Orders(_))
    }

    /// Takes normalised arguments.
    pub fn order(&self, call: &Call, arguments: Arguments) -> Result<Order> {
        match &self.handler {
            Handler::Orders(order) => {
                let mut order = order(call, arguments.into())?;
                order.steps.iter_mut().for_each(|step| _ = step.tool.get_or_insert_with(|| self.name.to_owned()));
                Ok(order)
            }
            Handler::Answers(_) => Err(Error::internal(self.name)),
        }
    }

    /// Takes normalised arguments.
    pub async fn run(&self, call: Arc<Call>, arguments: Arguments) -> Result<Value> {
        if let Handler::Answers(answer) = &self.handler {
            return answer(call, arguments.into()).await;
        }
        let order = self.order(&call, arguments)?;
        serde_json::to_value(submit(call, order).await?).map_err(Error::internal)
    }
}
