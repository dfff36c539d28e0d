//! Putting a notice into words, and into its destination's format.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};

use crate::app::App;
use crate::config::notify::Format;
use crate::error::{Code, Error, Result, ShownError};
use crate::i18n::{Language, Message, harmless, msg, shorten};
use crate::masks;
use crate::model::batch::Batch;
use crate::model::job::{Job, NO_SERVER, Status};
use crate::model::notice::{Notice, NoticeEvent, Subject};
use crate::model::schedule::{Run, RunOutcome};
use crate::model::stream::Stream;
use crate::output::text::{broken_start, decode};
use crate::pipeline::views::schedule::RunView;
use crate::pipeline::views::{self, JobView, sentences};
use crate::pipeline::{Call, Caller, Role, result};
use crate::store::{Page, Scope};
use crate::sync::blocking;

const STDERR_LINES: u64 = 20;
const STDERR_BYTES: u64 = 2000;
const TITLE_CHARS: usize = 120;
const NAMED_SERVERS: usize = 20;

#[derive(Default, Serialize)]
struct Body {
    id: String,
    event: &'static str,
    at: String,
    title: String,
    /// All that it says, but for `stderr`.
    message: String,
    stderr: Option<String>,
    /// Earlier notices that this destination will never get.
    dropped: Option<u64>,
    job: Option<JobView>,
    batch: Option<BatchSummary>,
    schedule: Option<ScheduleSummary>,
}

#[derive(Serialize)]
struct BatchSummary {
    batch_id: String,
    status: Status,
    total: u64,
    counts: BTreeMap<Status, u64>,
    runbook: Option<String>,
    schedule: Option<String>,
    who: Option<String>,
    /// The first few servers on which it failed, and the cause on the first.
    failed: Vec<String>,
    error: Option<ShownError>,
}

#[derive(Serialize)]
struct ScheduleSummary {
    name: String,
    #[serde(flatten)]
    run: RunView,
}

struct Writer {
    call: Call,
    event: NoticeEvent,
    body: Body,
    /// What happened, and then what to do about it.
    facts: Vec<String>,
    advice: Vec<String>,
}

/// One line.
pub fn title(language: Language, notice: &Notice) -> String {
    let what = match (&notice.subject, notice.subject.schedule(), notice.subject.runbook()) {
        (_, Some(name), _) => msg!("notice-of_schedule", name = name),
        (_, _, Some(name)) => msg!("notice-of_runbook", name = name),
        (Subject::Job(job), ..) if job.alias == NO_SERVER => {
            msg!("notice-of_call", work = shorten(&job.summary, TITLE_CHARS))
        }
        (Subject::Job(job), ..) => msg!("notice-of_job", work = shorten(&job.summary, TITLE_CHARS), alias = &job.alias),
        (Subject::Batch(batch), ..) => msg!("notice-of_batch", count = batch.total()),
        _ => msg!("notice-of_test"),
    };
    let title = language.say(&Message::new(format!("notice-{}", notice.event.name())).with("what", what));
    masks::hidden(title).split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The last lines of a job's stderr, if its output is still kept.
async fn end_of_stderr(call: &Call, job: &Job) -> Option<String> {
    let encoding = call.setup.inventory.encoding_of(&job.alias);
    let outputs = call.app.outputs.clone();
    let job = job.clone();
    let read = move || {
        let log = outputs.log(&job, job.attempts.len(), Stream::Stderr)?;
        let start = log.start_of_tail(STDERR_LINES, STDERR_BYTES)?;
        let bytes = log.read(start..log.total)?;
        let skipped = if start > 0 && bytes.len() as u64 == STDERR_BYTES { broken_start(&bytes, encoding) } else { 0 };
        Ok(decode(&bytes[skipped..], encoding).text)
    };
    blocking(read).await.ok().filter(|text| !text.trim().is_empty())
}

impl Writer {
    fn tell(&mut self, fact: Message) {
        self.facts.push(self.call.say(&fact));
    }

    fn advise(&mut self, advice: Message) {
        self.advice.push(self.call.say(&advice));
    }

    /// `failed` is the job that holds the cause: the subject, or one of its jobs or steps.
    async fn explain(&mut self, failed: &Job, id: uuid::Uuid) {
        self.body.stderr = end_of_stderr(&self.call, failed).await;
        self.advice.extend(failed.error.as_ref().map(|error| self.call.show(error).hint));
        // What may have run must be looked at first, as its hint says, and what was denied is not wanted.
        if failed.status == Status::Failed && failed.error.as_ref().is_none_or(|error| error.code() != Code::Denied) {
            self.advise(msg!("notice-retry", id = id));
        }
    }

    async fn describe_job(&mut self, job: &Job) {
        let mut view = views::job::brief(&self.call, job).await;
        if job.schedule.is_some() || job.summary.chars().count() > TITLE_CHARS {
            self.tell(msg!("notice-work", work = &job.summary));
        }
        self.facts.push(view.reminder.clone().unwrap_or_else(|| view.message.clone()));
        if self.event == NoticeEvent::Failed {
            self.explain(job, job.id).await;
            view.stderr.clone_from(&self.body.stderr);
        }
        view.transfer.files = job.picked_up().map(|picked_up| picked_up.paths().collect());
        self.close(job.who.as_ref(), job.id);
        self.body.job = Some(view);
    }

    /// In a run, the job of the step that failed.
    async fn cause_within(&self, job: &Job) -> Job {
        let step = job.run.as_ref().and_then(|run| run.failed_undo().or(run.failed_step()));
        match step.and_then(|(_, ended)| ended.job) {
            Some(id) => self.call.app.store.job(id).await.unwrap_or_else(|_| job.clone()),
            None => job.clone(),
        }
    }

    async fn describe_batch(&mut self, batch: &Batch) -> Result<()> {
        let store = self.call.app.store.clone();
        let scope = Scope::Batch(batch.id);
        if let Some(first) = store.list(&scope, &Status::ALL, Page::After(0), 1).await?.pop()
            && !batch.is_workflow
        {
            self.tell(msg!("notice-work", work = first.summary));
        }
        self.tell(sentences::batch_state(batch));
        let statuses: &[Status] =
            if self.event == NoticeEvent::Failed { &[Status::Failed, Status::Crashed] } else { &[] };
        let failed = store.list(&scope, statuses, Page::After(0), NAMED_SERVERS).await?;
        let aliases: indexmap::IndexSet<_> =
            failed.iter().map(|job| &job.alias).filter(|it| *it != NO_SERVER).collect();
        let aliases: Vec<_> = aliases.into_iter().cloned().collect();
        if !aliases.is_empty() {
            let more = (batch.count(Status::Failed) + batch.count(Status::Crashed)).saturating_sub(failed.len() as u64);
            self.tell(msg!("notice-failed_on", aliases = aliases.clone(), more = more));
        }
        // A run's own sentence gives it.
        if let Some(failure) =
            batch.failure.clone().filter(|_| self.event == NoticeEvent::Failed && batch.run.is_none())
        {
            self.tell(msg!("notice-first_failure", failure = failure));
        }
        let first = failed.iter().min_by_key(|job| job.completed_at);
        if let Some(first) = first {
            self.explain(&self.cause_within(first).await, batch.id).await;
        }
        if self.event == NoticeEvent::Approval
            && let Some(found) = store.if_kept(batch.id).await?
            && let Some(request) = crate::pipeline::approval::request(&self.call, &found).await?
        {
            self.tell(request.reason);
        }
        self.close(batch.who.as_ref(), batch.id);
        self.body.batch = Some(BatchSummary {
            batch_id: batch.id.to_string(),
            status: batch.status(),
            total: batch.total(),
            counts: batch.counts.clone(),
            runbook: batch.run.as_ref().map(|run| run.runbook.clone()),
            schedule: batch.schedule.clone(),
            who: batch.who.clone(),
            failed: aliases,
            error: first.and_then(|job| views::job::failure(&self.call, job)),
        });
        Ok(())
    }

    fn close(&mut self, who: Option<&String>, id: uuid::Uuid) {
        if let Some(who) = who {
            self.tell(msg!("notice-who", who = who));
        }
        self.advise(msg!("notice-status", id = id));
    }

    async fn describe_schedule(&mut self, name: &str, run: &Run) {
        let view = views::schedule::run(&self.call, run, run.due_at.to_string()).await;
        self.facts.push(view.message.clone());
        if let RunOutcome::Refused(error) = &run.outcome {
            self.advice.push(self.call.show(error).hint);
        }
        self.advise(msg!("notice-run_now", name = crate::shell::word(name)));
        self.body.schedule = Some(ScheduleSummary { name: name.to_owned(), run: view });
    }
}

/// No line but the first starts in the margin, where `mail` would take a `~` or a lone `.` for an order.
fn indented(text: &str, margin: &str) -> String {
    harmless(text).trim_end().replace('\n', &format!("\n{margin}"))
}

fn as_text(body: &Body) -> String {
    let stderr = body.stderr.as_ref().map(|text| format!("\n\nstderr:\n  | {}", indented(text, "  | ")));
    masks::hidden(format!("{}{}\n", body.message, stderr.unwrap_or_default()))
}

/// Slack then reads no markup, mention or link in it.
fn for_slack(text: &str) -> Value {
    let escaped = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    json!({"text": escaped, "mrkdwn": false, "parse": "none", "unfurl_links": false, "unfurl_media": false})
}

pub async fn render(app: &Arc<App>, notice: &Notice, format: Format, dropped: u64) -> Result<String> {
    let caller = Caller { system_language: Language::of_system(), ..Caller::new(Role::Operator) };
    let call = Call::new(app.clone(), Arc::new(caller))?;
    let body = Body {
        id: notice.id.to_string(),
        event: notice.event.name(),
        at: notice.at.to_string(),
        title: title(call.language(), notice),
        dropped: (dropped > 0).then_some(dropped),
        ..Body::default()
    };
    let mut writer = Writer { call, event: notice.event, body, facts: Vec::new(), advice: Vec::new() };
    match &notice.subject {
        Subject::Job(job) => writer.describe_job(job).await,
        Subject::Batch(batch) => writer.describe_batch(batch).await?,
        Subject::Schedule { name, run, .. } => writer.describe_schedule(name, run).await,
        Subject::Test => {}
    }
    if dropped > 0 {
        writer.advise(msg!("notice-dropped", count = dropped));
    }
    let Writer { mut body, facts, advice, .. } = writer;
    let lines = [body.title.clone()].into_iter().chain(facts).chain(advice).filter(|line| !line.is_empty());
    body.message = lines.map(|line| indented(&line, "    ")).collect::<Vec<_>>().join("\n  ");
    Ok(match format {
        Format::Text => as_text(&body),
        Format::Slack => for_slack(&as_text(&body)).to_string(),
        Format::Json => {
            result::without_secrets(serde_json::to_value(body).map_err(Error::internal)?).to_string() + "\n"
        }
    })
}
