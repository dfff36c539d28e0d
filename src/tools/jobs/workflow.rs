//! `task_workflow`: a graph of steps, checked whole before anything starts.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::error::{Code, Result, fail, nearest};
use crate::i18n::msg;
use crate::model::room::check_name;
use crate::model::stage::When;
use crate::pipeline::job_request::{JobRequest, Options, RequestedStep};
use crate::pipeline::limits::{check_dependencies, check_total};
use crate::pipeline::{Call, Tool, Toolset};
use crate::store::Arguments;

pub fn tools() -> Vec<Tool> {
    vec![Tool::job("task_workflow", Toolset::Default, request).unlisting(&["priority", "run_at", "after", "retries"])]
}

#[derive(Deserialize, JsonSchema)]
pub struct Workflow {
    steps: Vec<WorkflowStep>,
    #[schemars(range(min = 0))]
    timeout: Option<f64>,
    #[serde(flatten)]
    options: Options,
}

#[derive(Deserialize, JsonSchema)]
struct WorkflowStep {
    name: String,
    tool: String,
    arguments: Arguments,
    #[serde(default)]
    after: Vec<String>,
    #[serde(default)]
    when: When,
}

/// For each step, the positions of those that it comes after.
fn edges(steps: &[WorkflowStep]) -> Result<Vec<BTreeSet<usize>>> {
    let mut positions = HashMap::new();
    for (at, step) in steps.iter().enumerate() {
        check_name(&format!("steps[{at}].name"), &step.name)?;
        if positions.insert(step.name.as_str(), at).is_some() {
            return Err(fail!("bad_workflow-twice", name = &step.name));
        } else if step.when == When::Failure && step.after.is_empty() {
            return Err(fail!("bad_workflow-no_after", name = &step.name));
        }
    }
    let find = |step: &WorkflowStep, name: &String| {
        positions.get(name.as_str()).copied().ok_or_else(|| {
            let nearest = nearest(name, steps.iter().map(|step| step.name.as_str()), 1);
            fail!("bad_workflow-unknown_step", name = &step.name, after = name, nearest = nearest)
        })
    };
    steps.iter().map(|step| step.after.iter().map(|name| find(step, name)).collect()).collect()
}

/// Each step after those that it waits for, and otherwise as given; or a cycle, with its first step repeated.
fn in_order(edges: &[BTreeSet<usize>]) -> Result<Vec<usize>, Vec<usize>> {
    let mut request = Vec::new();
    let mut is_placed = vec![false; edges.len()];
    let mut is_on_path = vec![false; edges.len()];
    for start in 0..edges.len() {
        let mut path = vec![(start, edges[start].iter())];
        while let Some((at, rest)) = path.last_mut().filter(|_| !is_placed[start]) {
            is_on_path[*at] = true;
            match rest.find(|earlier| !is_placed[**earlier]) {
                Some(&again) if is_on_path[again] => {
                    return Err(path.iter().map(|(at, _)| *at).skip_while(|at| *at != again).chain([again]).collect());
                }
                Some(&earlier) => path.push((earlier, edges[earlier].iter())),
                None => {
                    is_placed[*at] = true;
                    request.push(*at);
                    path.pop();
                }
            }
        }
    }
    Ok(request)
}

fn read(call: &Call, asked: &mut WorkflowStep, timeout: Option<f64>) -> Result<(&'static Tool, Arguments)> {
    let tool = crate::tools::registry::job_tool(call, &asked.tool, &["task_workflow", "task_retry", "runbook_run"])?;
    let mut arguments = tool.normalise(std::mem::take(&mut asked.arguments))?;
    if let Some(timeout) = timeout {
        arguments.entry("timeout").or_insert(timeout.into());
    }
    Ok((tool, arguments))
}

async fn step(call: &Arc<Call>, (tool, arguments): &mut (&Tool, Arguments), wider: &Options) -> Result<RequestedStep> {
    let mut step = tool.request(call, std::mem::take(arguments)).await?.steps.remove(0);
    if let Some(name) = step.options.of_a_whole_call() {
        return Err(fail!("bad_argument-in_step", name = name));
    }
    call.warn_if_ignored("steps[].arguments.wait", step.options.wait.is_some());
    step.options = step.options.within(wider);
    step.options.start_time().and(step.options.rollout()).map(|_| step)
}

async fn request(call: Arc<Call>, Workflow { steps: mut asked, timeout, options }: Workflow) -> Result<JobRequest> {
    let call = &call;
    match (asked.len(), call.setup.config.limits.steps) {
        (0, _) => return Err(fail!("bad_argument-empty", name = "steps")),
        (count, limit) if count > limit => return Err(fail!("too_large-steps", count = count, limit = limit)),
        _ => {}
    }
    let shared = options.after.as_ref().map_or(0, Vec::len);
    check_dependencies(call, asked.iter().map(|step| step.after.len() + shared).sum())?;
    let place = |asked: &WorkflowStep| msg!("place-workflow_step", name = &asked.name);
    let read = |asked: &mut WorkflowStep| read(call, asked, timeout).map_err(|error| error.within(place(asked)));
    let calls: Vec<_> = asked.iter_mut().map(read).collect();
    if let Some(unknown) =
        calls.iter().filter_map(|call| call.as_ref().err()).find(|e| e.code() == Code::UnknownArgument)
    {
        return Err(unknown.clone());
    }
    let mut calls = calls.into_iter().collect::<Result<Vec<_>>>()?;
    let edges = edges(&asked)?;
    let sorted = in_order(&edges).map_err(|cycle| {
        let names: Vec<_> = cycle.into_iter().map(|at| asked[at].name.as_str()).collect();
        fail!("bad_workflow-cycle", cycle = names.join(" → "))
    })?;
    let mut steps = Vec::new();
    let mut positions = vec![0; asked.len()];
    let mut total = 0;
    for at in sorted {
        let step = step(call, &mut calls[at], &options).await.map_err(|error| error.within(place(&asked[at])))?;
        total += step.targets.aliases.len();
        check_total(call, total)?;
        positions[at] = steps.len();
        let after = edges[at].iter().map(|earlier| positions[*earlier]).collect();
        steps.push(RequestedStep { name: Some(asked[at].name.clone()), after, when: asked[at].when, ..step });
    }
    Ok(JobRequest { steps, workflow: Some(options), follows_rollback: false, retry_of: None, run: None })
}
