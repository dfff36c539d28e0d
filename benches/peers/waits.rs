//! Waking one waiter among a thousand, and what they cost while nothing happens.

use std::time::Duration;

use crate::measure::{medians, seconds, time};
use crate::support::*;

const WAITERS: usize = 1000;
const WOKEN: usize = 301;
const IDLE: Duration = Duration::from_secs(60);

fn queued(mcp: &mut Mcp) -> Vec<String> {
    (0..WAITERS).map(|_| mcp.start("web", "true", json!({"run_at": "2999-01-01T00:00:00Z"}))).collect()
}

/// With a progress token, as a client gives that means to stay. Returns once the daemon has taken them all.
fn wait_for(waiters: &mut Mcp, tool: &str, calls: impl Iterator<Item = Value>) {
    for (token, arguments) in calls.enumerate() {
        waiters.send("tools/call", json!({"name": tool, "arguments": arguments, "_meta": {"progressToken": token}}));
    }
    until("each has reported", || {
        waiters.call("help", json!({}));
        waiters.notifications.len() >= WAITERS
    });
}

/// From the call that causes the event, so its synced commit is included.
fn waking(convoi: &Convoi) {
    let (mut actor, mut waiters) = (convoi.mcp(), convoi.mcp());
    let mut jobs = queued(&mut actor);
    wait_for(&mut waiters, "wait_for_task", jobs.iter().map(|id| json!({"task_id": id})));
    let [ending] = medians(WOKEN, |_| {
        let id = jobs.pop().unwrap();
        let taken = seconds(|| {
            actor.begin("task_cancel", json!({"id": id}));
            has(&waiters.finish(), json!({"task_id": id, "status": "cancelled"}));
        });
        actor.finish();
        taken
    });
    let mut waiters = convoi.mcp();
    let mut join = |room: usize| {
        let joined = actor.call("join_room", json!({"room_id": room.to_string(), "display_name": "agent"}));
        json!({"room_id": joined["room_id"], "client_id": joined["client_id"]})
    };
    let mut pairs: Vec<_> = (0..WAITERS).map(|room| [join(room), join(room)]).collect();
    wait_for(&mut waiters, "wait_for_message", pairs.iter().map(|[_, to]| with(to.clone(), json!({"timeout": 300}))));
    let [message] = medians(WOKEN, |_| {
        let [from, _] = pairs.pop().unwrap();
        let taken = seconds(|| {
            actor.begin("send_message", with(from, json!({"message": "go"})));
            has(&waiters.finish(), json!({"message": "go"}));
        });
        actor.finish();
        taken
    });
    println!("  one of 1,000 waiters is answered: {} after an ending, {} after a message", time(ending), time(message));
}

fn idling(convoi: &Convoi) {
    let (mut actor, mut waiters) = (convoi.mcp(), convoi.mcp());
    for name in 0..WAITERS {
        let arguments = json!({"alias": "web", "cmd": "true"});
        let schedule = json!({"name": name.to_string(), "every": "1d", "tool": "task_exec", "arguments": arguments});
        has(&actor.call("schedule_set", schedule), json!({"paused": false}));
    }
    let calls = queued(&mut actor).into_iter().map(|id| json!({"task_id": id, "timeout_seconds": 600}));
    wait_for(&mut waiters, "wait_for_task", calls);
    let pid = convoi.pid().unwrap();
    let [first, second] = [(); 2].map(|()| {
        let before = convoi.processor_time(pid);
        std::thread::sleep(IDLE);
        (convoi.processor_time(pid) - before) / IDLE.as_secs_f64() * 100.0
    });
    println!(
        "  1,000 waiters and 1,000 schedules: {first:.2}% of a core in the first minute, {second:.2}% in the next"
    );
}

pub fn run() {
    [waking, idling].iter().for_each(|measure| measure(&Convoi::new("[servers.web]\nhost = '127.0.0.1'\nport = 1")));
}
