//! `runbook_run`, and the tool that each runbook file becomes.

pub mod check;
mod plan;
pub mod schema;
mod second_run;
mod step;

use std::sync::{Arc, LazyLock};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use self::plan::RunRequest;
pub use self::second_run::{retry, undo};
pub use self::step::render_step;
use crate::config::files::TextFile;
use crate::error::{Error, Result, fail};
use crate::i18n::msg;
use crate::model::runbook::Runbook;
use crate::model::spec::Author;
use crate::pipeline::arguments::Names;
use crate::pipeline::job_request::{JobRequest, Options};
use crate::pipeline::{Call, Tool, Toolset};
use crate::runbooks::{self, first_mistake, params};
use crate::store::Arguments;

pub fn tools() -> Vec<Tool> {
    vec![Tool::job("runbook_run", Toolset::Default, run).unlisting(&Options::SELDOM_USED).keeping_blanks(&["alias"])]
}

/// Stands for every `run_NAME`.
pub static OWN_TOOL: LazyLock<Tool> =
    LazyLock::new(|| Tool::job("run_*", Toolset::Runbooks, run_own).with_any_arguments());

#[derive(Deserialize, JsonSchema)]
struct RunArguments {
    name: Option<String>,
    text: Option<String>,
    #[serde(default)]
    params: Arguments,
    alias: Option<Names>,
    #[serde(flatten)]
    options: Options,
}

/// Those of the runbook's servers that the call asks for.
fn servers(call: &Call, runbook: &Runbook, narrowed: Option<&Names>) -> Result<Vec<String>> {
    if runbook.steps.is_empty() {
        call.warn_if_ignored("alias", narrowed.is_some());
        return Ok(Vec::new());
    }
    let narrowed = narrowed.map(|names| call.select(names.as_slice())).transpose()?.map(|it| it.aliases);
    let Some((selectors, line)) = &runbook.alias else {
        let aliases = narrowed.ok_or_else(|| fail!("missing_argument", name = "alias"))?;
        let record = aliases.iter().find(|alias| runbook.path.is_some() && call.setup.inventory.is_record(alias));
        return record.map_or(Ok(()), |alias| Err(fail!("denied-record_in_file", name = alias))).map(|()| aliases);
    };
    let blame = |error: Error| error.within(runbooks::place(runbook, *line));
    let mut aliases = call.select(selectors).map(|selection| selection.aliases);
    if runbook.path.is_some() {
        let (declared, left_out) = call.setup.inventory.select_declared(selectors).map_err(blame)?;
        if !left_out.is_empty() && call.scope().is_none() {
            call.warn(msg!("warning-records_left_out", aliases = left_out));
        }
        aliases = Ok(declared.into_iter().filter(|alias| call.sees_server(alias)).collect());
    }
    let aliases = aliases.map_err(blame)?;
    let allowed: std::collections::HashSet<_> = aliases.iter().collect();
    if let Some(alias) = narrowed.iter().flatten().find(|alias| !allowed.contains(alias)) {
        return Err(fail!("denied-wider", alias = alias, runbook = &runbook.name, selectors = selectors.clone()));
    }
    let chosen = narrowed.unwrap_or(aliases);
    if chosen.is_empty() {
        Err(blame(fail!("no_match-nothing_left", selector = selectors.join(","))))
    } else {
        Ok(chosen)
    }
}

async fn run(call: Arc<Call>, asked: RunArguments) -> Result<JobRequest> {
    let known = || call.setup.runbooks.files.keys().collect::<Vec<_>>();
    let (runbook, author) = match (&asked.name, &asked.text) {
        (Some(_), Some(_)) => return Err(fail!("bad_argument-together", first = "name", second = "text")),
        (None, None) => return Err(fail!("missing_argument-runbook", known = known())),
        (Some(name), None) => (Runbook::clone(call.setup.runbooks.get(name.trim())?), Author::RunbookFile),
        (None, Some(text)) => {
            let file = TextFile::of("text".as_ref(), text.as_bytes());
            let read =
                crate::sync::blocking(move || runbooks::read("text", &file, false).map_err(|it| first_mistake(&it)));
            (read.await?, call.author())
        }
    };
    if let Some(mistake) = check::of_arguments(&runbook).into_iter().next() {
        return Err(mistake);
    }
    // An empty list chooses no server, and must not come to mean all of them.
    let narrowed = asked.alias.as_ref().filter(|names| !matches!(names, Names::One(name) if name.is_empty()));
    let request = RunRequest {
        params: params::values(&runbook, &asked.params)?,
        servers: servers(&call, &runbook, narrowed)?,
        options: asked.options,
        runbook,
        author,
        earlier: None,
    };
    Box::pin(plan::plan(&call, request)).await
}

async fn run_own(call: Arc<Call>, given: Arguments) -> Result<JobRequest> {
    let tool = call.tool_name().to_owned();
    let (mut arguments, params): (Arguments, Arguments) =
        given.into_iter().partition(|(name, _)| params::RESERVED.contains(&name.as_str()));
    arguments.insert("name".into(), call.setup.runbooks.of_tool(&tool).cloned().into());
    arguments.insert("params".into(), params.into());
    let arguments = super::registry::find("runbook_run")?.normalise(arguments)?;
    let mut request = run(call, serde_json::from_value(Value::from(arguments)).map_err(Error::internal)?).await?;
    for step in &mut request.steps {
        step.tool = Some(tool.clone());
    }
    Ok(request)
}
