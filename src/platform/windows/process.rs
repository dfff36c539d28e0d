//! This process: its account, its signals and its children.

use std::io::{self, ErrorKind};
use std::path::PathBuf;

use tokio::process::{Child, Command};
pub use tokio::signal::windows::{CtrlC as Signal, ctrl_c as interrupts, ctrl_close as terminations};
use windows_sys::Win32::System::Threading::{CREATE_BREAKAWAY_FROM_JOB, CREATE_NEW_PROCESS_GROUP, CREATE_NO_WINDOW};

use super::system;

pub fn user_name() -> String {
    std::env::var("USERNAME").unwrap_or_default()
}

pub fn account_home() -> Option<PathBuf> {
    std::env::home_dir()
}

pub fn descriptor_limit() -> u64 {
    u64::MAX
}

pub fn raise_descriptor_limit() {}

/// `spawn_detached` has done it.
pub fn detach() {}

pub fn spawn_detached(command: &mut Command) -> io::Result<Child> {
    // A child gets every handle that can be inherited, and whoever reads our output would wait for the daemon's end.
    drop(system::keep_from_children(&io::stdin()));
    drop(system::keep_from_children(&io::stdout()));
    drop(system::keep_from_children(&io::stderr()));
    let apart = CREATE_NEW_PROCESS_GROUP | CREATE_NO_WINDOW;
    match command.creation_flags(apart | CREATE_BREAKAWAY_FROM_JOB).spawn() {
        // The client's job object lets nothing out. If it ends the daemon, the next one recovers as from a crash.
        Err(cause) if cause.kind() == ErrorKind::PermissionDenied => command.creation_flags(apart).spawn(),
        spawned => spawned,
    }
}

pub fn shell_command(line: &str) -> Command {
    let mut shell = Command::new("cmd.exe");
    shell.raw_arg(format!(r#"/d /s /c "{line}""#));
    shell
}

/// With no shell, as ssh.exe does, so that nothing in a host's name can start a command.
pub fn proxy_command(line: &str) -> Command {
    let line = line.trim_start();
    let quoted = line.strip_prefix('"').and_then(|rest| rest.split_once('"'));
    let (program, arguments) = quoted.or(line.split_once(' ')).unwrap_or((line, ""));
    let mut command = Command::new(program);
    command.raw_arg(arguments);
    command
}

pub fn has_unread_input() -> bool {
    let stdin = winapi_util::HandleRef::stdin();
    match winapi_util::file::typ(&stdin) {
        Ok(kind) if kind.is_pipe() => system::may_yield_bytes(&stdin),
        Ok(kind) if kind.is_disk() => stdin.as_file().metadata().is_ok_and(|file| file.len() > 0),
        _ => false,
    }
}
