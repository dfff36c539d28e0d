//! Listing runbooks, following a run, and starting a schedule's run at once.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::error::{Error, Result, ShownError, fail};
use crate::model::runbook::Runbook;
use crate::pipeline::views::{self, BatchView, View};
use crate::pipeline::{Call, Effect, Role, Tool, Toolset};
use crate::runbooks::params;
use crate::store::Arguments;
use crate::tools::runbooks::check;

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::immediate("operator/runbooks", Toolset::Operator, Effect::Reads, list),
        Tool::immediate("operator/run_progress", Toolset::Operator, Effect::Reads, progress)
            .for_roles_from(Role::Agent),
        Tool::immediate("operator/schedule_run", Toolset::Operator, Effect::Schedules, run_schedule),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct ListArguments {
    name: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct RunbookList {
    pub runbooks: Vec<RunbookView>,
    pub problems: Vec<ShownError>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct RunbookView {
    pub name: String,
    pub file: String,
    pub description: String,
    pub alias: Vec<String>,
    /// The JSON Schema of each.
    pub params: Arguments,
    pub steps: Vec<String>,
    /// Of the one that is asked for by name.
    pub text: Option<String>,
    pub problems: Vec<ShownError>,
}

#[derive(Deserialize, JsonSchema)]
struct ProgressArguments {
    id: String,
    /// As the last answer gave it.
    version: Option<String>,
    #[schemars(range(min = 0))]
    wait: f64,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct RunProgress {
    pub version: String,
    pub batch: BatchView,
}

#[derive(Deserialize, JsonSchema)]
struct ScheduleName {
    name: String,
}

/// To a limited token, one that can run on some of its servers.
fn is_visible(call: &Call, runbook: Option<&Runbook>) -> bool {
    let reaches =
        |runbook: &Runbook| runbook.alias.as_ref().is_none_or(|(selectors, _)| call.select(selectors).is_ok());
    call.scope().is_none() || runbook.is_some_and(reaches)
}

async fn list(call: Arc<Call>, ListArguments { name }: ListArguments) -> Result<RunbookList> {
    let all = &call.setup.runbooks;
    // A mistake's sentence may suggest any server's name.
    let show =
        |errors: &[Error]| errors.iter().filter(|_| call.scope().is_none()).map(|error| call.show(error)).collect();
    if let Some(name) = name.as_ref().filter(|name| !all.files.contains_key(*name)) {
        all.get(name)?;
    }
    let mut runbooks = Vec::new();
    for (known, file) in all.files.iter().filter(|(known, _)| name.as_ref().is_none_or(|name| name == *known)) {
        if !is_visible(&call, file.runbook.as_deref().ok()) {
            continue;
        }
        let mut view = RunbookView {
            name: known.clone(),
            file: file.path.to_string_lossy().into_owned(),
            problems: show(&check::of_file(file, &call.setup)),
            ..RunbookView::default()
        };
        if let Ok(runbook) = &file.runbook {
            view.description.clone_from(&runbook.description);
            view.alias = runbook.alias.clone().unwrap_or_default().0;
            view.params = runbook.params.iter().map(|param| (param.name.clone(), params::schema(param))).collect();
            view.steps = runbook.all_steps().map(|step| step.name.clone()).collect();
        }
        if name.is_some() {
            let path = file.path.clone();
            view.text =
                crate::sync::blocking(move || crate::config::files::TextFile::read(&path)).await.ok().map(|it| it.text);
        }
        runbooks.push(view);
    }
    if let Some(name) = name.filter(|_| runbooks.is_empty()) {
        return Err(fail!("denied-runbook_scope", name = name));
    }
    Ok(RunbookList { runbooks, problems: show(&all.problems) })
}

/// Waits until a server has moved on.
async fn progress(call: Arc<Call>, asked: ProgressArguments) -> Result<RunProgress> {
    let id = call.one_batch(&asked.id).await?.id;
    let look = || async {
        let batch = views::batch::complete(&call, &call.app.store.get(id).await?.into_batch()?).await?;
        let state = serde_json::to_vec(&(&batch.run, batch.status)).map_err(Error::internal)?;
        Ok(RunProgress { version: hex::encode(Sha256::digest(state)), batch })
    };
    let is_news = |now: &RunProgress| asked.version.as_ref() != Some(&now.version);
    call.watch(id.into(), call.deadline(asked.wait), look, is_news).await
}

async fn run_schedule(call: Arc<Call>, ScheduleName { name }: ScheduleName) -> Result<View> {
    let id = crate::tools::schedules::runs::start_now(&call, &name).await?;
    views::whole(&call, call.app.store.get(id).await?).await
}
