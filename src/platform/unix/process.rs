//! This process: its account, its limits, its signals and its children.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::FileType;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::process::{Child, Command};
pub use tokio::signal::unix::Signal;
use tokio::signal::unix::{SignalKind, signal};
use uzers::os::unix::UserExt;

/// macOS refuses more.
const MOST_DESCRIPTORS: u64 = 10_240;

pub fn user_id() -> String {
    rustix::process::geteuid().as_raw().to_string()
}

pub fn user_name() -> String {
    uzers::get_current_username().unwrap_or_default().to_string_lossy().into_owned()
}

/// As the system's accounts have it, whatever `HOME` says.
pub fn account_home() -> Option<PathBuf> {
    uzers::get_user_by_uid(uzers::get_current_uid()).map(|account| account.home_dir().to_owned())
}

pub fn descriptor_limit() -> u64 {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

pub fn raise_descriptor_limit() {
    let limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.unwrap_or(u64::MAX).min(MOST_DESCRIPTORS).max(limit.current.unwrap_or(0));
    let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit });
}

/// So that the process outlives the terminal and the client that started it.
pub fn detach() {
    let _ = rustix::process::setsid();
}

/// As by Ctrl-C.
pub fn interrupts() -> io::Result<Signal> {
    signal(SignalKind::interrupt())
}

/// As by a service manager.
pub fn terminations() -> io::Result<Signal> {
    signal(SignalKind::terminate())
}

/// For a daemon, which then calls `detach`.
pub fn spawn_detached(command: &mut Command) -> io::Result<Child> {
    command.spawn()
}

/// For a command line of the operator's.
pub fn shell_command(line: &str) -> Command {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", line]);
    shell
}

/// As ssh runs a `ProxyCommand`.
pub fn proxy_command(line: &str) -> Command {
    shell_command(&format!("exec {line}"))
}

/// A file or a pipe that holds bytes, or a pipe whose writer may yet send some.
pub fn has_unread_input() -> bool {
    let stdin = std::io::stdin();
    let is_pipe = rustix::fs::fstat(&stdin).is_ok_and(|found| FileType::from_raw_mode(found.st_mode) == FileType::Fifo);
    let is_open = || {
        let mut watched = [PollFd::new(&stdin, PollFlags::IN)];
        poll(&mut watched, Some(&Timespec::default())).is_ok_and(|ready| ready == 0)
    };
    !stdin.is_terminal() && (rustix::io::ioctl_fionread(&stdin).is_ok_and(|bytes| bytes > 0) || (is_pipe && is_open()))
}
