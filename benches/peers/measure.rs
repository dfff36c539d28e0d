//! Timing contenders in turn.

use std::process::Command;
use std::time::{Duration, Instant};

use crate::support::{Lab, stderr};

pub const DISTANCE: Duration = Duration::from_millis(50);
/// Each link's name, with the server that is reached over it.
pub const LINKS: [(&str, &str); 2] = [("loopback", "web"), ("50 ms", "far")];

/// Gives OpenSSH's tools the same two servers, through the file `peers` in the working folder.
pub fn lab() -> Lab {
    lab_with("")
}

pub fn lab_with(sshd_options: &str) -> Lab {
    // The server leaves no choice, so that every contender has the same cipher and key exchange.
    let lab = Lab::distant("", &format!("Ciphers aes128-gcm@openssh.com\n{sshd_options}"), DISTANCE);
    let (top, web, far) = (lab.convoi.top().display(), lab.sshd.port, lab.relay.port);
    let common = format!(
        "HostName 127.0.0.1\nUser tester\nIdentityFile {top}/id\nUserKnownHostsFile {top}/known\nStrictHostKeyChecking accept-new\nLogLevel error"
    );
    lab.convoi.write("work/peers", format!("Host web\nPort {web}\nHost far\nPort {far}\nHost *\n{common}\n"));
    lab
}

pub fn seconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

/// A virtual machine gives free memory back to its host. Whichever contender wrote to it next would lose half a second.
pub fn touch_free_memory() {
    run(Command::new("dd").args(["if=/dev/zero", "of=/dev/null", "bs=1G", "count=1"]));
}

pub fn run(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", stderr(&output));
}

/// One round gives each contender a turn, so that a change in the machine's load reaches them all.
pub fn medians<const N: usize>(rounds: usize, mut turn: impl FnMut(usize) -> f64) -> [f64; N] {
    let rounds: Vec<[f64; N]> = (0..rounds).map(|_| std::array::from_fn(&mut turn)).collect();
    median_of_each(&rounds)
}

pub fn median_of_each<const N: usize>(rounds: &[[f64; N]]) -> [f64; N] {
    std::array::from_fn(|figure| {
        let mut values: Vec<_> = rounds.iter().map(|round| round[figure]).collect();
        values.sort_by(f64::total_cmp);
        values[values.len() / 2]
    })
}

pub fn time(seconds: f64) -> String {
    if seconds < 1.0 { format!("{:.2} ms", seconds * 1000.0) } else { format!("{seconds:.2} s") }
}

/// The first time, and its ratio to each of the others.
pub fn compare(work: &str, names: &[&str], times: &[f64]) {
    let ratio = |ratio: f64| format!("{ratio:.*}", if ratio < 0.1 { 4 } else { 2 });
    let others = names
        .iter()
        .zip(times)
        .skip(1)
        .map(|(name, other)| format!(" | {name} {} ({}×)", time(*other), ratio(times[0] / other)));
    println!("  {work}: {} {}{}", names[0], time(times[0]), others.collect::<String>());
}
