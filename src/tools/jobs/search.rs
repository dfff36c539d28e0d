//! The search of `task_queue`: by text, output, time and caller. Each page has a bounded time, and says how far it got.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use regex::{Regex, RegexBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::listing::{JobList, Listing};
use crate::config::{parse_end_time, parse_time};
use crate::error::{Code, Error, Result, fail};
use crate::i18n::msg;
use crate::masks::hidden;
use crate::model::job::Job;
use crate::model::spec::Work;
use crate::model::stream::Stream;
use crate::output::{LineFinder, Stopped};
use crate::pipeline::Call;
use crate::pipeline::views::{self, JobView};
use crate::store::{Candidates, JobFilter};
use crate::sync::blocking;

const TIME_FOR_A_PAGE: Duration = Duration::from_millis(750);
const TIME_FOR_A_PAGE_OF_OUTPUT: Duration = Duration::from_secs(5);
const CANDIDATES_AT_ONCE: usize = 500;
/// For more servers, reading every job is quicker than merging their listings.
const MOST_MERGED_SERVERS: usize = 8;
const MATCHES_OF_A_JOB: usize = 10;
const LONGEST_TEXT: usize = 1000;

#[derive(Deserialize, JsonSchema)]
pub struct SearchArguments {
    search: Option<String>,
    output: Option<String>,
    since: Option<String>,
    until: Option<String>,
    who: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Searched {
    pub message: String,
    /// No job is left to look at.
    pub complete: bool,
    /// How many this page looked at. A token with `servers` is not told, since others' jobs count.
    pub jobs: Option<u64>,
    /// The creation of the oldest of them.
    pub back_to: Option<String>,
}

/// Where a search goes on: with the jobs below `before`, the first of which it may have read in part.
#[derive(Clone, Copy, Default)]
struct Cursor {
    before: u64,
    /// Among that job's streams, attempt by attempt.
    stream: usize,
    offset: u64,
}

/// What a job's output gave.
enum OutputResult {
    Lines(Vec<String>, bool),
    OutOfTime(Cursor),
}

/// A job for the page, with the lines of its output that match.
struct Match {
    job: Job,
    lines: Vec<String>,
    is_cut: bool,
}

/// Where a page ends, and the creation of the last job that it looked at.
type PageEnd = (Cursor, Timestamp);

pub struct Search<'a> {
    call: &'a Arc<Call>,
    listing: &'a Listing,
    filter: JobFilter,
    text: Option<Regex>,
    finder: Option<LineFinder>,
    deadline: Instant,
}

impl Cursor {
    fn below(number: u64) -> Self {
        Self { before: number, ..Self::default() }
    }

    fn parse(text: &str) -> Option<Self> {
        match text.split('.').map(|part| part.parse().ok()).collect::<Option<Vec<u64>>>()?[..] {
            [before] => Some(Self::below(before)),
            [before, stream, offset] => Some(Self { before, stream: stream as usize, offset }),
            _ => None,
        }
    }

    fn text(self) -> String {
        match self {
            Self { before, stream: 0, offset: 0 } => before.to_string(),
            Self { before, stream, offset } => format!("{before}.{stream}.{offset}"),
        }
    }
}

fn time(name: &str, typed: Option<String>, parse: fn(&str) -> Option<Timestamp>) -> Result<Option<Timestamp>> {
    let read = |text: String| parse(&text).ok_or_else(|| fail!("bad_argument-moment", name = name, given = text));
    typed.map(read).transpose()
}

/// Its commands and paths, whole.
fn texts_of(work: &Work) -> Vec<&String> {
    match work {
        Work::Commands(commands) => {
            commands.steps.iter().map(|it| &it.command).chain(commands.other_commands()).collect()
        }
        Work::Transfer(transfer) => {
            transfer.pairs.iter().flat_map(|it| [&it.source.path, &it.destination.path]).collect()
        }
        Work::Edit(edit) => vec![&edit.path],
        Work::Question(text) | Work::Permit { call: text, .. } => vec![text],
        Work::Runbook(_) | Work::Unrendered => Vec::new(),
    }
}

/// It blocks.
fn search_output(
    call: &Call,
    finder: &mut LineFinder,
    job: &Job,
    from: Cursor,
    deadline: Instant,
) -> Result<OutputResult> {
    let encoding = call.setup.inventory.encoding_of(&job.alias);
    let streams = (1..=job.attempts.len()).flat_map(|attempt| Stream::BOTH.map(|stream| (attempt, stream)));
    let mut lines = Vec::new();
    for (index, (attempt, stream)) in streams.enumerate().skip(from.stream) {
        let log = call.app.outputs.log(job, attempt, stream)?;
        if !log.gaps.is_empty() {
            call.warn(msg!("warning-searched_in_part"));
        }
        let offset = if index == from.stream { from.offset } else { 0 };
        match finder.search(&log, encoding, offset, &mut lines, MATCHES_OF_A_JOB + 1, deadline) {
            Ok(Stopped::AtTheEnd) => {}
            Ok(Stopped::OutOfTime { offset }) if lines.is_empty() => {
                return Ok(OutputResult::OutOfTime(Cursor { before: job.number + 1, stream: index, offset }));
            }
            Ok(_) => {
                lines.truncate(MATCHES_OF_A_JOB);
                return Ok(OutputResult::Lines(lines, true));
            }
            Err(error) if error.code() == Code::OutputMissing => call.warn(msg!("warning-searched_in_part")),
            Err(error) => return Err(error),
        }
    }
    Ok(OutputResult::Lines(lines, false))
}

/// Those of `candidates` whose output matches, up to `room` of them. It blocks.
fn match_output(
    call: &Call,
    finder: &mut LineFinder,
    candidates: Vec<Match>,
    from: Cursor,
    room: usize,
    deadline: Instant,
) -> Result<(Vec<Match>, Option<PageEnd>)> {
    let mut matches = Vec::new();
    for Match { job, .. } in candidates.into_iter().filter(|it| it.job.kind.runs_commands()) {
        let from = if job.number + 1 == from.before { from } else { Cursor::default() };
        let end = (Cursor::below(job.number), job.created_at);
        match search_output(call, finder, &job, from, deadline)? {
            OutputResult::OutOfTime(cursor) => return Ok((matches, Some((cursor, job.created_at)))),
            OutputResult::Lines(lines, _) if lines.is_empty() => {}
            OutputResult::Lines(lines, is_cut) => matches.push(Match { job, lines, is_cut }),
        }
        if matches.len() == room || Instant::now() >= deadline {
            return Ok((matches, Some(end)));
        }
    }
    Ok((matches, None))
}

impl<'a> Search<'a> {
    /// `None` when nothing is asked for beyond the listing.
    pub fn new(call: &'a Arc<Call>, listing: &'a Listing, asked: SearchArguments) -> Result<Option<Self>> {
        let SearchArguments { search, output, since, until, who } = asked;
        let given = [search, output, since, until, who].map(|text| text.filter(|text| !text.is_empty()));
        if given.iter().all(Option::is_none) {
            return Ok(None);
        }
        let [search, output, since, until, who] = given;
        for (name, text) in [("search", &search), ("who", &who)] {
            if text.as_ref().is_some_and(|text| text.len() > LONGEST_TEXT) {
                return Err(fail!("too_large-path", name = name, limit = LONGEST_TEXT));
            }
        }
        let since = time("since", since, parse_time)?;
        let until = time("until", until, parse_end_time)?;
        if let Some((since, until)) = since.zip(until).filter(|(since, until)| since > until) {
            return Err(fail!("bad_argument-period", since = since, until = until));
        }
        let literal = |text: &String| RegexBuilder::new(&regex::escape(text)).case_insensitive(true).build();
        Ok(Some(Self {
            call,
            listing,
            text: search.as_ref().map(literal).transpose().map_err(Error::internal)?,
            finder: output.as_ref().map(|pattern| LineFinder::new("output", pattern)).transpose()?,
            deadline: Instant::now() + if output.is_some() { TIME_FOR_A_PAGE_OF_OUTPUT } else { TIME_FOR_A_PAGE },
            filter: JobFilter {
                status: listing.status,
                aliases: listing.aliases.clone(),
                who,
                since,
                until,
                text: search,
            },
        }))
    }

    async fn candidates(&self, numbers: Range<u64>) -> Result<Candidates> {
        let Listing { status, aliases, batch } = self.listing;
        let is_narrow = aliases.as_ref().map_or(status.is_some(), |aliases| aliases.len() <= MOST_MERGED_SERVERS);
        // With a text, the store passes over most jobs without decoding them, which beats any listing but a batch's.
        if batch.is_none() && (!is_narrow || self.text.is_some()) {
            return self.call.app.store.search(&self.filter, numbers, CANDIDATES_AT_ONCE).await;
        }
        let mut jobs = self.listing.page(self.call, numbers.end, CANDIDATES_AT_ONCE).await?;
        jobs.retain(|job| numbers.contains(&job.number));
        let reached = jobs.last().map(|job| (job.number, job.created_at));
        let examined = jobs.len() as u64;
        jobs.retain(|job| self.filter.admits(job));
        Ok(Candidates { jobs, examined, reached })
    }

    /// As a caller would see it, or a secret could be guessed a letter at a time.
    async fn holds_text(&self, job: &Job) -> Result<bool> {
        let Some(pattern) = &self.text else { return Ok(true) };
        let holds = |text: &String| pattern.is_match(text) && pattern.is_match(&hidden(text.clone()));
        if [&job.summary].into_iter().chain(&job.name).chain(&job.schedule).any(holds) {
            return Ok(true);
        } else if !job.summary.contains('…') {
            return Ok(false);
        }
        match self.call.app.store.spec(job).await {
            Err(error) if error.code() == Code::UnknownId => Ok(false),
            spec => Ok(texts_of(&spec?.work).into_iter().any(holds)),
        }
    }

    /// Those of `jobs` that the caller sees and that hold the text, up to `room` of them.
    async fn match_text(&self, jobs: Vec<Job>, room: usize) -> Result<(Vec<Match>, Option<PageEnd>)> {
        let mut matches = Vec::new();
        for job in jobs {
            let end = (Cursor::below(job.number), job.created_at);
            if self.call.sees_job(&job).await && self.holds_text(&job).await? {
                matches.push(Match { job, lines: Vec::new(), is_cut: false });
            }
            if self.finder.is_none() && (matches.len() == room || Instant::now() >= self.deadline) {
                return Ok((matches, Some(end)));
            }
        }
        Ok((matches, None))
    }

    /// Adds those of `jobs` that match, until the page is full or its time is over.
    async fn fill(&mut self, page: &mut PartialPage, jobs: Vec<Job>, from: Cursor) -> Result<Option<PageEnd>> {
        let room = page.limit - page.jobs.len();
        let (mut matches, mut end) = self.match_text(jobs, room).await?;
        if let Some(mut finder) = self.finder.take() {
            let call = self.call.clone();
            let deadline = self.deadline;
            let search = move || Ok((match_output(&call, &mut finder, matches, from, room, deadline)?, finder));
            ((matches, end), finder) = blocking(search).await?;
            self.finder = Some(finder);
        }
        for Match { job, lines, is_cut } in matches {
            let view = views::job::brief(self.call, &job).await;
            let matches_truncated = is_cut.then_some(true);
            page.jobs.push(JobView { matches: views::unless_empty(lines), matches_truncated, ..view });
        }
        Ok(end)
    }

    pub async fn page(mut self, cursor: Option<&str>, limit: usize) -> Result<JobList> {
        let read = |text| Cursor::parse(text).ok_or_else(|| fail!("bad_argument-cursor", cursor = text));
        let mut cursor = cursor.map_or(Ok(Cursor::below(u64::MAX)), read)?;
        let first = match self.filter.since {
            Some(since) => self.call.app.store.first_number_since(since).await?,
            None => 0,
        };
        let mut page = PartialPage { jobs: Vec::new(), limit, examined: 0, back_to: None };
        let next = loop {
            let Candidates { jobs, examined, reached } = self.candidates(first..cursor.before).await?;
            let Some((last, created_at)) = reached else { break None };
            if let Some((end, back_to)) = self.fill(&mut page, jobs, cursor).await? {
                // The store has gone further than this page.
                page.examined += examined.saturating_sub(end.before.saturating_sub(last));
                page.back_to = Some(back_to);
                break Some(end);
            }
            page.examined += examined;
            page.back_to = Some(created_at);
            cursor = Cursor::below(last);
            if Instant::now() >= self.deadline {
                break Some(cursor);
            }
        };
        let searched = self.describe(&page, next.is_none());
        Ok(JobList { jobs: page.jobs, next_cursor: next.map(Cursor::text), searched: Some(searched) })
    }

    fn describe(&self, page: &PartialPage, is_complete: bool) -> Searched {
        let back_to = page.back_to.unwrap_or_else(crate::model::now);
        let found = page.jobs.len();
        let message = match is_complete {
            true => msg!("search-complete", found = found),
            false if found == page.limit => msg!("search-full", found = found, time = back_to),
            false => msg!("search-out_of_time", found = found, time = back_to),
        };
        Searched {
            message: self.call.say(&message),
            complete: is_complete,
            jobs: self.call.scope().is_none().then_some(page.examined),
            back_to: page.back_to.map(|at| at.to_string()),
        }
    }
}

/// A page as it fills.
struct PartialPage {
    jobs: Vec<JobView>,
    limit: usize,
    examined: u64,
    back_to: Option<Timestamp>,
}
