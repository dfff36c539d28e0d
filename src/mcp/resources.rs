//! Jobs and their output as resources. Each is read through its tool, and so under the same rules.

use std::sync::Arc;
use std::time::Duration;

use futures::future::OptionFuture;
use rmcp::model::{Resource, ResourceContents, ResourceTemplate};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::error::{Error, Result, fail};
use crate::i18n::{Language, msg};
use crate::pipeline::Call;
use crate::pipeline::views::JobView;
use crate::store::{Listener, Topic};
use crate::tools::jobs::listing::JobList;
use crate::tools::jobs::output::OutputPage;

const JOBS: &str = "convoi://jobs/";
const SERVERS: &str = "convoi://servers/";
const JSON: &str = "application/json";
const TEXT: &str = "text/plain";
const PAGE: usize = 50;
pub const MOST_COMPLETIONS: usize = 100;
/// Between two notices about one resource, so that a talkative command does not flood its client.
const PAUSE: Duration = Duration::from_millis(200);

enum Address<'a> {
    Job(&'a str),
    Output { id: &'a str, stream: &'a str, offset: &'a str },
    Server(&'a str),
}

fn parse(uri: &str) -> Result<Address<'_>> {
    let (path, offset) = uri.split_once("?offset=").unwrap_or((uri, "0"));
    match (path.strip_prefix(JOBS).map(|rest| (rest, rest.split_once('/'))), path.strip_prefix(SERVERS)) {
        (Some((id, None)), _) => Ok(Address::Job(id)),
        (Some((_, Some((id, stream @ ("stdout" | "stderr"))))), _) => Ok(Address::Output { id, stream, offset }),
        (_, Some(rest)) if let Some(alias) = rest.strip_suffix("/jobs") => Ok(Address::Server(alias)),
        _ => Err(fail!("unknown_resource", uri = uri)),
    }
}

async fn ask(call: &Arc<Call>, tool: &str, arguments: Value) -> Result<Value> {
    Ok(crate::tools::call(call.clone(), tool, arguments.as_object().cloned().unwrap_or_default()).await?.value)
}

async fn ask_for<T: DeserializeOwned>(call: &Arc<Call>, tool: &str, arguments: Value) -> Result<T> {
    serde_json::from_value(ask(call, tool, arguments).await?).map_err(Error::internal)
}

pub fn templates(language: Language) -> Vec<ResourceTemplate> {
    let templates = [
        ("job", format!("{JOBS}{{id}}"), JSON),
        ("stdout", format!("{JOBS}{{id}}/stdout{{?offset}}"), TEXT),
        ("stderr", format!("{JOBS}{{id}}/stderr{{?offset}}"), TEXT),
        ("server_jobs", format!("{SERVERS}{{alias}}/jobs"), JSON),
    ];
    let template = |(name, uri, kind): (&str, String, &str)| {
        ResourceTemplate::new(uri, name)
            .with_description(language.text(&format!("resource-{name}")))
            .with_mime_type(kind)
    };
    templates.map(template).into()
}

/// Newest first, with the cursor of the next page.
pub async fn list(call: &Arc<Call>, cursor: Option<String>) -> Result<(Vec<Resource>, Option<String>)> {
    let page: JobList = ask_for(call, "task_queue", json!({"limit": PAGE, "cursor": cursor})).await?;
    let resource = |job: &JobView| {
        Resource::new(format!("{JOBS}{}", job.id), &job.id)
            .with_title(format!("{}: {}", job.alias, crate::i18n::shorten(job.work(), 80)))
            .with_description(&job.message)
            .with_mime_type(JSON)
    };
    Ok((page.jobs.iter().map(resource).collect(), page.next_cursor))
}

pub async fn read(call: &Arc<Call>, uri: &str) -> Result<Vec<ResourceContents>> {
    let part = |text: String, kind| ResourceContents::text(text, uri).with_mime_type(kind);
    let value = match parse(uri)? {
        Address::Job(id) => ask(call, "task_status", json!({"id": id})).await?,
        Address::Server(alias) => {
            let alias = percent_encoding::percent_decode_str(alias).decode_utf8_lossy();
            ask(call, "task_queue", json!({"alias": alias})).await?
        }
        Address::Output { id, stream, offset } => {
            let page: OutputPage =
                ask_for(call, "task_output", json!({"id": id, "stream": stream, "offset": offset})).await?;
            let next = format!("{JOBS}{id}/{stream}?offset={}", page.next_offset);
            let is_cut = page.next_offset < page.total_bytes;
            let warnings = page.warnings.into_iter().flatten();
            let remarks = warnings.chain(is_cut.then(|| call.say(&msg!("resource-more", uri = next))));
            return Ok([page.data].into_iter().chain(remarks).map(|it| part(it, TEXT)).collect());
        }
    };
    Ok(vec![part(value.to_string(), JSON)])
}

/// One more than can be sent, when there are more.
pub async fn complete(call: &Call, argument: &str, typed: &str) -> Result<Vec<String>> {
    match argument {
        "id" => Ok(call.ids_starting(typed, MOST_COMPLETIONS + 1).await?.iter().map(ToString::to_string).collect()),
        "alias" => Ok(call.names_starting(typed).take(MOST_COMPLETIONS + 1).collect()),
        _ => Ok(Vec::new()),
    }
}

pub struct Subscription {
    state: Listener,
    output: Option<Listener>,
    has_told: bool,
}

impl Subscription {
    pub async fn open(call: &Call, uri: &str) -> Result<Self> {
        let listen = |topic| call.app.store.signals().listen(topic);
        let (state, output) = match parse(uri)? {
            Address::Job(id) => (Topic::State(call.find(id).await?.id()), None),
            Address::Output { id, .. } => {
                call.one_job(id).await.map(|job| (Topic::State(job.id), Some(Topic::Output(job.id))))?
            }
            Address::Server(alias) => {
                let alias = percent_encoding::percent_decode_str(alias).decode_utf8_lossy().into_owned();
                let selection = call.select(std::slice::from_ref(&alias))?;
                (if selection.single { Topic::Server(alias.into()) } else { Topic::Queue }, None)
            }
        };
        Ok(Self { state: listen(state), output: output.map(listen), has_told: false })
    }

    pub async fn changed(&mut self) {
        if std::mem::replace(&mut self.has_told, true) {
            tokio::time::sleep(PAUSE).await;
        }
        tokio::select! {
            () = self.state.raised() => {}
            Some(()) = OptionFuture::from(self.output.as_mut().map(Listener::raised)) => {}
        }
    }
}
