//! What every back end must do. A back end runs it all with `conformance_tests!`, each case on an empty store.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::join_all;
use serde_json::json;
use uuid::Uuid;

use super::{Arguments, JobCursor, JobFilter, Membership, Page, Scope, Store, Submission, Topic};
use crate::error::{Code, Result, fail};
use crate::i18n::msg;
use crate::model::attempt::{Launch, StepEnd};
use crate::model::audit::Record;
use crate::model::batch::Batch;
use crate::model::documents::Note;
use crate::model::job::{Job, Status};
use crate::model::notice::{DeliveryResult, NoticeEvent, NoticeStatus, Subscription};
use crate::model::pickup::SeenFile;
use crate::model::raw_path::RawPath;
use crate::model::room::{Body, RoomState};
use crate::model::run::{RunSummary, ServerRun, StepPosition, StepRun};
use crate::model::schedule::{Owner, Schedule};
use crate::model::spec::{Commands, Spec, Work};
use crate::model::stage::{Need, Plan, Rollout, StageSlot, When};
use crate::model::state::{Event, Outcome};
use crate::model::timing::Timing;
use crate::model::{later, now};

const RACERS: usize = 16;

/// `$open` gives an empty `Arc<dyn Store>`, and a value that keeps it usable until it is dropped.
macro_rules! conformance_tests {
    ($open:path) => {
        $crate::store::conformance::conformance_tests!($open:
            a_submission_that_is_sent_again_adds_nothing,
            one_of_racing_submissions_gets_a_key,
            a_refused_submission_leaves_no_trace,
            one_of_racing_claims_gets_the_job,
            a_transition_from_an_earlier_step_is_refused,
            a_transition_from_an_earlier_attempt_is_refused,
            a_transition_applies_all_its_events_or_none,
            the_commit_that_ends_a_job_decides_what_waited_for_it,
            a_rollout_keeps_to_its_concurrency,
            a_cancelled_batch_starts_nothing_more,
            the_commit_that_ends_a_step_makes_the_next,
            runs_that_share_a_lock_take_turns,
            endings_come_once_and_in_order,
            listings_go_by_scope_status_and_page,
            a_commit_wakes_its_listeners,
            an_archived_job_comes_back_once,
            one_of_racing_runs_of_a_schedule_starts,
            racing_edits_of_a_document_all_count,
            a_message_is_stored_and_delivered_once,
            the_audit_is_in_order_and_a_call_acts_once,
            the_commit_that_fails_a_job_writes_its_notice,
            a_pickup_remembers_its_own_files,
            a_search_goes_back_in_stretches
        );
    };
    ($open:path: $($case:ident),+) => {
        $(#[tokio::test(flavor = "multi_thread")]
        async fn $case() {
            let (store, _kept) = $open().await;
            $crate::store::conformance::$case(store).await.unwrap();
        })+
    };
}
pub(super) use conformance_tests;

fn new_job(alias: &str) -> Job {
    Job { id: Uuid::new_v4(), alias: alias.to_owned(), created_at: now(), ..Job::default() }
}

fn single(job: Job) -> Submission {
    Submission {
        id: job.id,
        batch: None,
        key: None,
        most_unfinished: usize::MAX,
        record: Record { id: job.id, ..Record::default() },
        parts: vec![(Spec::of(Work::Commands(Commands::default())), vec![job])],
    }
}

fn batch(size: usize) -> Submission {
    let mut submission = single(new_job(""));
    let id = submission.id;
    submission.batch = Some(Batch { id, created_at: now(), ..Batch::default() });
    submission.parts[0].1 = (0..size).map(|at| Job { batch: Some(id), ..new_job(&format!("web{at}")) }).collect();
    submission
}

fn staged(mut submission: Submission, after: Vec<(Uuid, Need)>, rollout: Rollout) -> Submission {
    let stage = Uuid::new_v4();
    let (spec, jobs) = &mut submission.parts[0];
    spec.plan = Some(Plan { stage, after, awaited: String::new(), when: When::Success, rollout });
    for (position, job) in (0..).zip(jobs) {
        job.held = true;
        job.slot = Some(StageSlot { stage, position });
    }
    submission
}

fn launch() -> Launch {
    Launch::Attached(msg!("attached-pty"))
}

fn end_step() -> Event {
    Event::EndStep(StepEnd::default())
}

fn end(outcome: Outcome) -> Event {
    Event::End { outcome, retry_after: Duration::ZERO }
}

fn failure() -> Outcome {
    Outcome::Failed(fail!("exit_status", code = 1))
}

fn code_of<T>(outcome: Result<T>) -> Option<Code> {
    outcome.err().map(|error| error.code())
}

async fn stored(store: &dyn Store, job: Job) -> Result<Job> {
    store.job(store.submit(single(job)).await?).await
}

async fn claimed(store: &dyn Store, job: &Job) -> Result<Job> {
    Ok(store.claim(job, Vec::new(), Some(launch())).await?.expect("a ready job can be claimed"))
}

async fn run(store: &dyn Store, job: &Job, outcome: Outcome) -> Result<Job> {
    let running = claimed(store, job).await?;
    Ok(store.transition(running.position(), vec![end_step(), end(outcome)]).await?.expect("its worker can end it"))
}

/// Each on a task of its own, as several daemons would.
async fn race<T, F>(store: &Arc<dyn Store>, racer: impl Fn(Arc<dyn Store>) -> F) -> Result<Vec<T>>
where
    T: Send + 'static,
    F: Future<Output = Result<T>> + Send + 'static,
{
    let tasks: Vec<_> = (0..RACERS).map(|_| tokio::spawn(racer(store.clone()))).collect();
    join_all(tasks).await.into_iter().map(|joined| joined.unwrap()).collect()
}

pub async fn a_submission_that_is_sent_again_adds_nothing(store: Arc<dyn Store>) -> Result<()> {
    let job = new_job("web");
    for _ in 0..2 {
        assert_eq!(store.submit(single(job.clone())).await?, job.id);
    }
    assert_eq!(store.totals().await?.unfinished, 1);
    assert_eq!(store.audit_head().await?.seq, 1);
    assert_eq!(store.ids_starting(&job.id.to_string()[..6], 3).await?, [job.id]);
    Ok(())
}

pub async fn one_of_racing_submissions_gets_a_key(store: Arc<dyn Store>) -> Result<()> {
    let keyed =
        |fingerprint: &str| Submission { key: Some(("key".into(), fingerprint.into())), ..single(new_job("web")) };
    let ids = race(&store, |store| async move { store.submit(keyed("same")).await }).await?;
    assert_eq!(ids, [ids[0]; RACERS]);
    assert_eq!(store.count(Status::Pending).await?, 1);
    assert_eq!(code_of(store.submit(keyed("other")).await), Some(Code::IdempotencyConflict));
    Ok(())
}

pub async fn a_refused_submission_leaves_no_trace(store: Arc<dyn Store>) -> Result<()> {
    let key = Some(("key".to_owned(), "first".to_owned()));
    let refused = Submission { most_unfinished: 2, key, ..batch(3) };
    let id = refused.id;
    assert_eq!(code_of(store.submit(refused).await), Some(Code::TooLarge));
    assert_eq!(code_of(store.get(id).await), Some(Code::UnknownId));
    assert_eq!(store.totals().await?.unfinished, 0);
    assert_eq!(store.audit_head().await?.seq, 0);
    store.submit(Submission { key: Some(("key".into(), "second".into())), ..batch(3) }).await.map(drop)
}

pub async fn one_of_racing_claims_gets_the_job(store: Arc<dyn Store>) -> Result<()> {
    let job = stored(&*store, new_job("web")).await?;
    let claim = |store: Arc<dyn Store>| {
        let job = job.clone();
        async move { store.claim(&job, Vec::new(), Some(launch())).await }
    };
    assert_eq!(race(&store, claim).await?.iter().flatten().count(), 1);
    let job = store.job(job.id).await?;
    assert_eq!((job.status, job.attempts.len(), job.steps().len()), (Status::Running, 1, 1));
    Ok(())
}

pub async fn a_transition_from_an_earlier_step_is_refused(store: Arc<dyn Store>) -> Result<()> {
    let first = claimed(&*store, &stored(&*store, new_job("web")).await?).await?;
    let second = store.transition(first.position(), vec![end_step(), Event::Launch(launch())]).await?.unwrap();
    assert_eq!(store.transition(first.position(), vec![end_step(), end(Outcome::Completed)]).await?, None);
    assert_eq!(store.job(first.id).await?, second);
    Ok(())
}

pub async fn a_transition_from_an_earlier_attempt_is_refused(store: Arc<dyn Store>) -> Result<()> {
    let unstarted = stored(&*store, Job { retries: 1, ..new_job("web") }).await?;
    let first = claimed(&*store, &unstarted).await?;
    let pending = store.transition(first.position(), vec![end_step(), end(failure())]).await?.unwrap();
    assert_eq!(store.claim(&unstarted, Vec::new(), None).await?, None);
    let second = claimed(&*store, &pending).await?;
    assert_eq!(store.transition(first.position(), vec![end_step(), end(Outcome::Completed)]).await?, None);
    assert_eq!(store.job(first.id).await?, second);
    Ok(())
}

pub async fn a_transition_applies_all_its_events_or_none(store: Arc<dyn Store>) -> Result<()> {
    let job = claimed(&*store, &stored(&*store, new_job("web")).await?).await?;
    assert_eq!(store.transition(job.position(), vec![end_step(), end_step()]).await?, None);
    assert_eq!(store.job(job.id).await?, job);
    Ok(())
}

pub async fn the_commit_that_ends_a_job_decides_what_waited_for_it(store: Arc<dyn Store>) -> Result<()> {
    for (outcome, expected) in [(Outcome::Completed, Status::Pending), (failure(), Status::Skipped)] {
        let first = stored(&*store, new_job("db")).await?;
        let after = vec![(first.id, Need::Completion)];
        let waiting = store.submit(staged(single(new_job("web")), after, Rollout::default())).await?;
        assert_eq!(store.claim(&store.job(waiting).await?, Vec::new(), None).await?, None);
        run(&*store, &first, outcome).await?;
        let waiting = store.job(waiting).await?;
        assert_eq!((waiting.status, waiting.is_ready()), (expected, expected == Status::Pending));
    }
    Ok(())
}

pub async fn a_rollout_keeps_to_its_concurrency(store: Arc<dyn Store>) -> Result<()> {
    let rollout = Rollout { concurrency: Some(2), ..Rollout::default() };
    let id = store.submit(staged(batch(5), Vec::new(), rollout)).await?;
    for left in (1..=5).rev() {
        let mut ready = store.all(&Scope::Batch(id), &[Status::Pending]).await?;
        ready.retain(Job::is_ready);
        assert_eq!(ready.len(), left.min(2));
        run(&*store, &ready[0], Outcome::Completed).await?;
    }
    assert_eq!(store.get(id).await?.status(), Status::Completed);
    Ok(())
}

pub async fn a_cancelled_batch_starts_nothing_more(store: Arc<dyn Store>) -> Result<()> {
    let id = store.submit(batch(2)).await?;
    let jobs = store.all(&Scope::Batch(id), &Status::ALL).await?;
    claimed(&*store, &jobs[0]).await?;
    store.cancel_batch(id, false).await?;
    assert_eq!(store.claim(&jobs[1], Vec::new(), None).await?, None);
    assert_eq!(store.job(jobs[1].id).await?.status, Status::Cancelled);
    let running = store.job(jobs[0].id).await?;
    assert_eq!((running.status, running.cancel_asked), (Status::Running, true));
    Ok(())
}

async fn stored_run(store: &dyn Store) -> Result<Job> {
    let mut submission = batch(1);
    let summary = RunSummary { lock: Some("deploy".into()), ..RunSummary::default() };
    submission.batch.as_mut().unwrap().run = Some(summary);
    let step = StepRun { alias: "lb".into(), has_undo: true, ..StepRun::default() };
    let job = &mut submission.parts[0].1[0];
    job.run = Some(Box::new(ServerRun { steps: vec![step; 2], undoes_on_failure: true, ..ServerRun::default() }));
    let id = job.id;
    store.submit(submission).await?;
    store.job(id).await
}

pub async fn the_commit_that_ends_a_step_makes_the_next(store: Arc<dyn Store>) -> Result<()> {
    let server = stored_run(&*store).await?;
    store.claim(&server, Vec::new(), None).await?;
    for (index, is_undo, outcome) in [
        (0, false, Outcome::Completed),
        (1, false, failure()),
        (1, true, Outcome::Completed),
        (0, true, Outcome::Completed),
    ] {
        let steps = store.all(&Scope::Alias("lb".into()), &[Status::Pending]).await?;
        assert_eq!(Vec::from_iter(steps.iter().map(|job| job.id)), [StepPosition { index, is_undo }.job_id(server.id)]);
        run(&*store, &steps[0], outcome).await?;
    }
    assert_eq!(store.get(server.batch.unwrap()).await?.status(), Status::Failed);
    Ok(())
}

pub async fn runs_that_share_a_lock_take_turns(store: Arc<dyn Store>) -> Result<()> {
    let mut servers = Vec::new();
    for is_first in [true, false, false] {
        let server = stored_run(&*store).await?;
        assert_eq!(store.claim(&server, Vec::new(), None).await?.is_some(), is_first);
        servers.push(server);
    }
    // The one in the middle leaves the line, which must not let the last one in.
    store.cancel_batch(servers[1].batch.unwrap(), false).await?;
    assert!(!store.job(servers[2].id).await?.is_ready());
    store.cancel_batch(servers[0].batch.unwrap(), false).await?;
    let last = store.job(servers[2].id).await?;
    assert!(last.is_ready() && store.claim(&last, Vec::new(), None).await?.is_some());
    Ok(())
}

pub async fn endings_come_once_and_in_order(store: Arc<dyn Store>) -> Result<()> {
    let id = store.submit(batch(3)).await?;
    let jobs = store.all(&Scope::Batch(id), &Status::ALL).await?;
    for at in [2, 0, 1] {
        run(&*store, &jobs[at], Outcome::Completed).await?;
    }
    let batch = store.get(id).await?.into_batch()?;
    let mut seen = Vec::new();
    for cursor in [0, 2, 3] {
        seen.extend(store.endings_since(&batch, cursor, 2).await?.into_iter().map(|(rank, job)| (rank, job.id)));
    }
    assert_eq!(seen, [(1, jobs[2].id), (2, jobs[0].id), (3, jobs[1].id)]);
    assert_eq!(store.count_endings(0).await?.iter().map(|minute| minute.count).sum::<u64>(), 3);
    Ok(())
}

pub async fn listings_go_by_scope_status_and_page(store: Arc<dyn Store>) -> Result<()> {
    let mut jobs = Vec::new();
    for alias in ["web", "web1", "web", "web"] {
        jobs.push(stored(&*store, new_job(alias)).await?);
    }
    jobs[2] = run(&*store, &jobs[2], failure()).await?;
    let those = |positions: &[usize]| positions.iter().map(|at| jobs[*at].clone()).collect::<Vec<_>>();
    let web = Scope::Alias("web".into());
    assert_eq!(store.all(&web, &Status::ALL).await?, those(&[0, 2, 3]));
    assert_eq!(store.all(&web, &[Status::Pending]).await?, those(&[0, 3]));
    assert_eq!(store.list(&Scope::All, &Status::ALL, Page::Before(jobs[3].number), 2).await?, those(&[2, 1]));
    assert_eq!(store.list(&Scope::All, &Status::ALL, Page::After(jobs[0].number), 2).await?, those(&[1, 2]));
    assert_eq!(store.first_ended(10).await?, those(&[2]));
    let mut cursor = JobCursor::newest_first(&*store, web, &[Status::Pending]);
    for expected in [Some(&jobs[3]), Some(&jobs[0]), None] {
        assert_eq!(cursor.next().await?.as_ref(), expected);
    }
    Ok(())
}

pub async fn a_commit_wakes_its_listeners(store: Arc<dyn Store>) -> Result<()> {
    let job = stored(&*store, new_job("web")).await?;
    let mut of_job = store.signals().listen(Topic::State(job.id));
    let mut of_another = store.signals().listen(Topic::State(Uuid::new_v4()));
    store.apply(job.id, Event::Cancel).await?;
    tokio::time::timeout(Duration::from_secs(60), of_job.raised()).await.unwrap();
    assert_eq!(of_another.raised().now_or_never(), None);
    Ok(())
}

pub async fn an_archived_job_comes_back_once(store: Arc<dyn Store>) -> Result<()> {
    let job = run(&*store, &stored(&*store, new_job("web")).await?, failure()).await?;
    assert_eq!(store.totals().await?.bytes, store.size_of(&job));
    let copies = [store.archive(job.clone()).await?, store.archive(job.clone()).await?];
    store.forget(vec![job.clone()]).await?;
    assert_eq!(code_of(store.job(job.id).await), Some(Code::UnknownId));
    assert_eq!(store.totals().await?.bytes, 0);
    for (archived, added) in copies.into_iter().zip([1, 0]) {
        assert_eq!(store.restore(vec![archived]).await?, added);
    }
    store.finish_restore().await?;
    let restored = store.job(job.id).await?;
    assert_eq!((restored.status, &restored.attempts), (Status::Failed, &job.attempts));
    assert_eq!(store.spec(&restored).await?.work, Work::Commands(Commands::default()));
    Ok(())
}

pub async fn one_of_racing_runs_of_a_schedule_starts(store: Arc<dyn Store>) -> Result<()> {
    let period = Duration::from_secs(60);
    let due_at = now();
    let due = Schedule {
        name: "nightly".into(),
        revision: Uuid::new_v4(),
        timing: Timing::Every(period),
        timezone: "UTC".into(),
        tool: "task_exec".into(),
        summary: String::new(),
        overlap: Default::default(),
        missed: Default::default(),
        paused: false,
        owner: Owner { node: Some("a".into()), ..Owner::default() },
        next_at: Some(due_at),
        latest: [None; 2],
        runs: Default::default(),
    };
    let arguments = Arguments::from_iter([("cmd".to_owned(), json!("true"))]);
    assert!(store.replace_schedule(None, due.clone(), Some(arguments.clone()), None).await?);
    let fire = |store: Arc<dyn Store>| {
        let seen = due.clone();
        let next = Schedule { next_at: Some(later(due_at, period)), ..due.clone() };
        async move { store.replace_schedule(Some(seen), next, None, Some(single(new_job("web")))).await }
    };
    assert_eq!(race(&store, fire).await?.into_iter().filter(|has_fired| *has_fired).count(), 1);
    assert_eq!(store.count(Status::Pending).await?, 1);
    assert_eq!(store.next_runs(10).await?, [(later(due_at, period), due.name.clone())]);
    assert_eq!(store.schedule_arguments(&due.name).await?, arguments);
    store.remove_schedule(due.name).await?;
    assert!(store.next_runs(10).await?.is_empty() && store.schedule_names(None, 10).await?.is_empty());
    Ok(())
}

pub async fn racing_edits_of_a_document_all_count(store: Arc<dyn Store>) -> Result<()> {
    let add_warning = |note: Option<Note>| {
        let mut note = note.unwrap_or_default();
        note.warnings.get_or_insert_default().push("fragile".into());
        Ok(note)
    };
    race(&store, |store| async move { store.edit_document("web", add_warning).await }).await?;
    assert_eq!(store.document::<Note>("web").await?.unwrap().warnings.unwrap().len(), RACERS);
    assert_eq!(store.document_names::<Note>().await?, ["web"]);
    assert!(store.remove_document::<Note>("web").await?);
    assert!(!store.remove_document::<Note>("web").await?);
    Ok(())
}

pub async fn a_message_is_stored_and_delivered_once(store: Arc<dyn Store>) -> Result<()> {
    let (sender, _) = store.join("ops".into(), "sender".into(), Uuid::new_v4()).await?;
    let (reader, _) = store.join("ops".into(), "reader".into(), Uuid::new_v4()).await?;
    let call_of = |member: Uuid| Membership { room: "ops".into(), member: member.to_string(), call: Uuid::new_v4() };
    let sending = call_of(sender.id);
    let reading = call_of(reader.id);
    for _ in 0..2 {
        store.send(sending.clone(), "done".into()).await?;
        let post = store.deliver(reading.clone(), None).await?.post.unwrap();
        assert!(matches!(post.body, Body::Words { text, .. } if text == "done"));
    }
    for member in [sender.id, reader.id] {
        assert!(store.deliver(call_of(member), None).await?.post.is_none());
    }
    assert_eq!(store.messages_since("ops", 0, 10).await?.len(), 1);
    store.set_room_state("ops".into(), RoomState::Locked).await?;
    assert_eq!(code_of(store.send(call_of(sender.id), "late".into()).await), Some(Code::RoomClosed));
    Ok(())
}

pub async fn the_audit_is_in_order_and_a_call_acts_once(store: Arc<dyn Store>) -> Result<()> {
    let began_at = now();
    let record = Record { id: Uuid::new_v4(), ..Record::default() };
    store.record_once(began_at, record.clone()).await?;
    assert_eq!(code_of(store.record_once(began_at, record.clone()).await), Some(Code::OutcomeUnknown));
    store.forget_call(began_at, record.id).await?;
    store.record_once(began_at, record).await?;
    race(&store, |store| async move { store.record(Record::default()).await }).await?;
    let total = RACERS as u64 + 2;
    assert_eq!(store.audit_head().await?.seq, total);
    let mut numbers = Vec::new();
    let mut cursor = None;
    loop {
        let page = store.audit_page(cursor, 5).await?;
        numbers.extend(page.records.iter().filter_map(|record| record["seq"].as_u64()));
        cursor = page.next_cursor;
        if cursor.is_none() {
            break;
        }
    }
    assert_eq!(numbers, Vec::from_iter((1..=total).rev()));
    Ok(())
}

pub async fn the_commit_that_fails_a_job_writes_its_notice(store: Arc<dyn Store>) -> Result<()> {
    let events = vec![NoticeEvent::Failed];
    store.set_subscriptions(
        &[Subscription { destination: "ops".into(), events, backlog: 2, ..Default::default() }].into(),
    );
    run(&*store, &stored(&*store, new_job("web")).await?, Outcome::Completed).await?;
    for count in 1..=3 {
        run(&*store, &stored(&*store, new_job("web")).await?, failure()).await?;
        assert_eq!(store.outbox("ops").await?.end, count);
    }
    // The first was dropped while it was being sent.
    for number in [0, 1] {
        store.record_delivery("ops".into(), number, DeliveryResult::Delivered { lost_and_told: 0 }).await?;
    }
    assert_eq!(store.outbox("ops").await?.backlog(), 1);
    assert_eq!(store.notice("ops", 1).await?.map(|notice| notice.status), Some(NoticeStatus::Delivered));
    assert_eq!(store.notice("ops", 2).await?.map(|notice| notice.status), Some(NoticeStatus::Pending));
    Ok(())
}

pub async fn a_pickup_remembers_its_own_files(store: Arc<dyn Store>) -> Result<()> {
    let path = |name: &[u8]| RawPath(name.into());
    let file = Some(SeenFile { size: 1, modified: 2, unchanged_since: now(), missing_since: None, taken: None });
    store.record_pickup("a", Some(now()), vec![(path(b"/\xff"), file.clone()), (path(b"/x"), file)]).await?;
    store.record_pickup("a", None, vec![(path(b"/x"), None)]).await?;
    assert!(store.pickup_state("a").await?.files.into_keys().eq([path(b"/\xff")]));
    assert!(store.pickup_state("b").await?.files.is_empty());
    store.expire_pickups(later(now(), Duration::from_secs(1))).await?;
    assert!(store.pickup_state("a").await?.files.is_empty());
    Ok(())
}

pub async fn a_search_goes_back_in_stretches(store: Arc<dyn Store>) -> Result<()> {
    let mut wanted = Vec::new();
    for who in ["token:ci", "agent", "token:ci", "token:cid"] {
        let job = stored(&*store, Job { who: Some(who.into()), ..new_job("web") }).await?;
        wanted.splice(..0, (who == "token:ci").then_some(job.id));
    }
    let filter = JobFilter { who: Some("ci".into()), ..JobFilter::default() };
    let mut found = Vec::new();
    let mut before = u64::MAX;
    loop {
        let stretch = store.search(&filter, 0..before, 1).await?;
        found.extend(stretch.jobs.iter().map(|job| job.id));
        let Some((number, _)) = stretch.reached else { break };
        before = number;
    }
    assert_eq!(found, wanted);
    Ok(())
}
