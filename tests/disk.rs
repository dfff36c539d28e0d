//! The size of the data folder, and a disk that is full.

use crate::support::*;

const PURGE: &str = r#"{"status": "all_terminal", "dry_run": false}"#;

fn mebibytes(convoi: &Convoi, folder: &str) -> u64 {
    convoi.sh(&format!("du -sm ../{folder} 2>/dev/null | cut -f1")).parse().unwrap()
}

#[test]
fn keep_size_bounds_the_folder_whatever_jobs_carry_and_a_purge_gives_the_space_back() {
    let convoi = Convoi::new("[queue]\nkeep_size = '10 MiB'\n[servers.web]\nhost = '127.0.0.1'\nport = 1");
    let mut mcp = convoi.mcp();
    for (count, bytes) in [(60, 1_000_000), (600, 15_000)] {
        for _ in 0..count {
            mcp.start("web", "cat", json!({"stdin": "x".repeat(bytes)}));
        }
        until("all have ended", || convoi.json(&["daemon", "status"])["unfinished_jobs"] == 0);
        // With the reserve of 4 MiB, the database's slack of 2, and the audit.
        until("the folder is within its bound", || mebibytes(&convoi, "data") <= 10 + 7);
    }
    mcp.exec_with("web", "cat", json!({"stdin": "\0".repeat(8 << 20)}));
    assert!(mebibytes(&convoi, "data") <= 10 + 7);
    convoi.json(&["call", "task_purge", PURGE]);
    assert!(mebibytes(&convoi, "data/queue") <= 7);
    convoi.kill();
    convoi.cli(&["daemon", "stop"]);
    has(&convoi.json(&["recover"]), json!({"recovered": false}));
}

#[test]
fn output_stops_short_of_a_full_disk_and_a_cancel_and_a_purge_still_work() {
    let Lab { mcp, convoi, .. } = &mut Lab::default();
    let _disk = SmallDisk::for_data(convoi, 40);
    let flood = mcp.start("web", "head -c 80000000 /dev/zero; sleep 99", json!({}));
    mcp.when(&flood, |job| text(&job["message"]).contains("is full"));
    has(&mcp.exec("web", "echo short"), json!({"stdout": "short\n"}));
    let cancelled = mcp.call("task_cancel", json!({"id": flood, "wait": 45}));
    has(&cancelled, json!({"status": "cancelled", "output_incomplete": true}));
    mentions(&cancelled["warnings"], &["was full"]);
    has(&convoi.json(&["call", "task_purge", PURGE]), json!({"count": 2}));
    has(&mcp.exec("web", "head -c 5000000 /dev/zero"), json!({"status": "completed", "stdout_bytes": 5_000_000}));
}

#[test]
fn on_a_disk_that_another_program_fills_it_starts_cancels_and_purges() {
    let Lab { mcp, convoi, .. } = &mut Lab::default();
    let disk = SmallDisk::for_data(convoi, 40);
    let running = mcp.start("web", "echo begun; sleep 99", json!({}));
    let pending = mcp.start("web", "true", json!({"run_at": "2999-01-01T00:00:00Z"}));
    mcp.when(&running, |job| job["stdout"] == "begun\n");
    convoi.kill();
    for id in [running, pending] {
        disk.fill();
        has(&mcp.call("task_cancel", json!({"id": id, "wait": 45})), json!({"status": "cancelled"}));
    }
    disk.fill();
    fails(&mcp.exec("web", "true"), "disk_full", &[]);
    has(&convoi.json(&["call", "task_purge", PURGE]), json!({"count": 2}));
    disk.free();
    has(&mcp.exec("web", "true"), json!({"status": "completed"}));
    has(&convoi.json(&["audit", "verify"]), json!({"ok": true}));
}

#[test]
fn a_start_that_a_full_disk_stops_works_once_there_is_room() {
    let convoi = Convoi::new("[servers.web]\nhost = '127.0.0.1'\nport = 1");
    let disk = SmallDisk::for_data(&convoi, 20);
    disk.fill();
    fails(&convoi.json(&["jobs"]), "disk_full", &[]);
    disk.free();
    let id = convoi.mcp().start("web", "true", json!({"run_at": "2999-01-01T00:00:00Z"}));
    convoi.kill();
    convoi.sh("rm ../data/queue/reserve");
    disk.fill();
    fails(&convoi.json(&["jobs"]), "disk_full", &[]);
    disk.free();
    has(&convoi.json(&["status", &id]), json!({"status": "pending"}));
}
