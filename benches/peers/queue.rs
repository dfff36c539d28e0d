//! The store and the scheduler, under many jobs.

use std::io::{BufWriter, Write};
use std::process::Stdio;

use crate::measure::{compare, median_of_each, medians, seconds, time};
use crate::support::*;

const CLIENTS: usize = 8;
const CALLS_IN_FLIGHT: usize = 16;

/// Jobs for its server fail as soon as they start, which leaves the queue's own cost.
fn convoi() -> Convoi {
    Convoi::new(&format!("[servers.web]\nhost = '127.0.0.1'\nport = {}", free_port()))
}

pub fn submit(convoi: &Convoi, jobs: usize, alias: &str) -> f64 {
    let mut clients: Vec<_> = (0..CLIENTS).map(|_| convoi.mcp()).collect();
    let each = |mcp: &mut Mcp| {
        for number in 0..jobs / CLIENTS + CALLS_IN_FLIGHT {
            if number >= CALLS_IN_FLIGHT {
                assert_eq!(mcp.reply()["result"]["structuredContent"]["status"], "pending");
            }
            if number < jobs / CLIENTS {
                mcp.begin("task_exec", json!({"alias": alias, "cmd": "true", "wait": 0}));
            }
        }
    };
    seconds(|| std::thread::scope(|scope| clients.iter_mut().for_each(|mcp| drop(scope.spawn(|| each(mcp))))))
}

/// Seconds for each job: to accept it while the queue is held up, and then to take it to its end.
fn backlog(jobs: usize) -> [f64; 2] {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let convoi = Convoi::new(&format!(
        "[servers.held]\nhost = '127.0.0.1'\nport = {}\nconnect_timeout = '1h'",
        silent.local_addr().unwrap().port()
    ));
    let (accepting, mut mcp) = (submit(&convoi, jobs, "held"), convoi.mcp());
    let last = mcp.call("task_queue", json!({"limit": 1}))["jobs"][0]["id"].clone();
    let draining = seconds(|| {
        drop(silent);
        has(&mcp.ended(text(&last)), json!({"status": "failed"}));
    });
    [accepting / jobs as f64, draining / jobs as f64]
}

fn synced_appends(convoi: &Convoi) -> f64 {
    let mut file = std::fs::File::create(convoi.path("appends")).unwrap();
    2000.0 / seconds(|| (0..2000).for_each(|_| file.write_all(&[0; 512]).and_then(|()| file.sync_data()).unwrap()))
}

/// Copies of one real job, brought in through `restore`. Returns their ids.
pub fn fill(convoi: &Convoi, jobs: usize) -> Vec<String> {
    let model = text(&convoi.mcp().exec("web", "true")["id"]).to_owned();
    let export = stdout(&convoi.cli(&["export"]));
    let (lines, ids): (Vec<_>, Vec<_>) =
        (export.lines().collect(), (0..jobs).map(|_| uuid::Uuid::new_v4().to_string()).collect());
    let mut restore = convoi.command(&["restore"]).stdin(Stdio::piped()).spawn().unwrap();
    let mut input = BufWriter::new(restore.stdin.take().unwrap());
    writeln!(input, "{}", lines[0]).unwrap();
    ids.iter().for_each(|id| writeln!(input, "{}", lines[1].replace(&model, id)).unwrap());
    writeln!(input, "{}", json!({"end": {"jobs": jobs}})).unwrap();
    drop(input);
    assert!(restore.wait().unwrap().success());
    ids
}

/// Fills the first store with many jobs and the second with few. `after_filling` gets the id of one of the many.
pub fn compare_histories(stores: [&Convoi; 2], after_filling: impl FnOnce(&str)) {
    let sizes = [1_000_000, 20];
    let ids = [0, 1].map(|store| fill(stores[store], sizes[store]));
    after_filling(&ids[0][0]);
    let mut clients = [stores[0].mcp(), stores[1].mcp()];
    let names = ["1,000,000 ended jobs", "20 jobs"];
    let status: [f64; 2] = medians(1001, |store| {
        seconds(|| has(&clients[store].status(fastrand::choice(&ids[store]).unwrap()), json!({"status": "failed"})))
    });
    compare("task_status of a random job", &names, &status);
    let page: [f64; 2] = medians(1001, |store| {
        seconds(|| assert_eq!(items(&clients[store].call("task_queue", json!({}))["jobs"]).len(), 20))
    });
    compare("a page of task_queue", &names, &page);
}

fn history() {
    let stores = [convoi(), convoi()];
    let mut starts = [0.0; 4];
    compare_histories(stores.each_ref(), |id| {
        starts = [(); 4].map(|()| {
            stores[0].kill();
            seconds(|| has(&stores[0].json(&["status", id]), json!({"status": "failed"})))
        })
    });
    let (disk, memory) = (stores[0].sh("du -sm ../data | cut -f1"), stores[0].memory("VmHWM"));
    println!(
        "  1,000,000 ended jobs: first answer after each of four kills {}; peak {memory:.1} MiB; {disk} MiB on disk",
        starts.map(time).join(", ")
    );
}

pub fn run() {
    let rounds = [(); 5].map(|()| {
        let [[accept_few, end_few], [accept_many, end_many]] = [10_000, 100_000].map(backlog);
        [accept_few, end_few, accept_many, end_many, synced_appends(&convoi())]
    });
    let [accept_few, end_few, accept_many, end_many, appends] = median_of_each(&rounds);
    println!(
        "  durable submissions: {:.0} a second; the disk's synced appends: {appends:.0} a second",
        1.0 / accept_many
    );
    let names = ["100,000 pending", "10,000 pending"];
    compare("accepting 1,000 jobs", &names, &[accept_many * 1000.0, accept_few * 1000.0]);
    compare("dispatching and ending 1,000 jobs", &names, &[end_many * 1000.0, end_few * 1000.0]);
    history();
}
