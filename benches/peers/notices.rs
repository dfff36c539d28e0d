//! How soon a notice leaves, and what a dead endpoint costs.

use std::time::{Duration, SystemTime};

use crate::measure::{compare, lab, medians, seconds, time};
use crate::support::*;

const ROUNDS: usize = 301;
const BACKLOG: usize = 1000;
/// So that the tidying after one turn is not charged to the next.
const SETTLE: Duration = Duration::from_millis(20);

fn add_destination(convoi: &Convoi) -> Webhook {
    let hook = Webhook::start();
    convoi
        .add_config(&format!("[notify.ops]\nurl = '{}'\nsecret = 'a2V5'\nevents = ['completed', 'failed']", hook.url));
    hook
}

fn delay() {
    let Lab { mcp, convoi, .. } = &mut lab();
    let hook = add_destination(convoi);
    let delay = |round: usize| {
        let job = mcp.exec("web", "echo oops >&2; false");
        let ended_at = text(&job["completed_at"]).parse::<jiff::Timestamp>().unwrap();
        let ended_at = SystemTime::UNIX_EPOCH + Duration::from_nanos(ended_at.as_nanosecond() as u64);
        hook.accepted(round + 1)[round].at.duration_since(ended_at).unwrap().as_secs_f64()
    };
    let mut delays: Vec<_> = (0..ROUNDS).map(delay).collect();
    delays.sort_by(f64::total_cmp);
    let [median, slowest] = [delays[ROUNDS / 2], delays[ROUNDS - 1]].map(time);
    println!("  from a job's end to its notice's arrival: median {median}, slowest {slowest}");
}

fn dead_endpoint() {
    let mut labs = [lab(), lab()];
    let hook = add_destination(&labs[0].convoi);
    hook.answer_always(Webhook::SILENCE);
    for lab in &mut labs {
        (0..=BACKLOG).for_each(|_| drop(lab.mcp.exec("web", "true")));
    }
    has(&labs[0].convoi.json(&["notify", "list"]), json!({"destinations": [{"pending": BACKLOG}]}));
    let times: [f64; 2] = medians(ROUNDS, |which| {
        std::thread::sleep(SETTLE);
        seconds(|| has(&labs[which].mcp.exec("web", "true"), json!({"status": "completed"})))
    });
    compare("warm `true`", &["a dead endpoint with a full backlog", "no destination"], &times);
}

pub fn run() {
    delay();
    dead_endpoint();
}
