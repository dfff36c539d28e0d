//! Work spelt out for a person, in the words of its tool's arguments and with nothing left out.

use std::fmt::Write;
use std::time::Duration;

use super::job_request::{DEFAULT_TIMEOUT, PlannedServer};
use crate::model::spec::{Change, Commands, Edit, Location, Side, Transfer, Work};
use crate::runbooks::params;
use indexmap::IndexMap;

/// Stands for each job's own server, in the paths of a transfer that several jobs share.
pub const EACH_SERVER: &str = "<server>";
/// Starts each further line of a value, so that no value can pass for another field.
const FURTHER_LINE: &str = "  | ";

/// Lines of `name: value`.
#[derive(Default)]
pub struct Description(pub String);

impl Description {
    pub fn add(&mut self, name: &str, value: impl ToString) {
        let _ = writeln!(self.0, "{name}: {}", value.to_string().replace('\n', &format!("\n{FURTHER_LINE}")));
    }

    /// Each name with its value, as they were added.
    pub fn fields(&self) -> Vec<(&str, String)> {
        let mut fields = Vec::<(_, String)>::new();
        for line in self.0.split('\n') {
            match (line.strip_prefix(FURTHER_LINE), fields.last_mut()) {
                (Some(further), Some((_, value))) => value.extend(["\n", further]),
                _ => fields.extend(line.split_once(": ").map(|(name, value)| (name, value.to_owned()))),
            }
        }
        fields
    }

    pub fn add_any(&mut self, name: &str, value: Option<impl ToString>) {
        if let Some(value) = value {
            self.add(name, value);
        }
    }

    fn add_flag(&mut self, name: &str, is_set: bool) {
        self.add_any(name, is_set.then_some(true));
    }

    fn add_time(&mut self, name: &str, time: Duration) {
        self.add(name, time.as_secs_f64());
    }

    pub fn add_work(&mut self, work: &Work) {
        match work {
            Work::Commands(commands) => self.add_commands(commands),
            Work::Transfer(transfer) => self.add_transfer(transfer),
            Work::Edit(edit) => self.add_edit(edit),
            Work::Permit { call, .. } => self.add("tool", call),
            Work::Question(question) => self.add("approve", question),
            Work::Runbook(run) => {
                self.add("runbook", &run.runbook.name);
                for (name, value) in &run.params {
                    self.add("params", format!("{name}={}", params::as_text(value)));
                }
                self.add("rollback", format!("{:?}", run.runbook.rollback).to_lowercase());
                self.add_any("lock", run.runbook.lock.as_ref());
                self.0 += run.preview.as_deref().unwrap_or_default();
            }
            Work::Unrendered => {}
        }
    }

    fn add_commands(&mut self, commands: &Commands) {
        self.add_any("sudo", commands.sudo.as_ref());
        self.add_any("cwd", commands.cwd.as_ref());
        let texts = || commands.steps.iter().map(|step| &step.command).chain(commands.other_commands());
        let used = commands.variables.iter().filter(|(name, _)| texts().any(|text| text.contains(*name)));
        for (name, value) in used.chain(&commands.env) {
            self.add("env", format!("{name}={value}"));
        }
        for (name, secret) in &commands.secret_env {
            self.add("env.secret", format!("{name}={secret}"));
        }
        for step in &commands.steps {
            let timeout = step.timeout.map_or(0.0, |limit| limit.as_secs_f64());
            self.add("cmd", &step.command);
            self.add_flag("continue_on_error", step.continue_on_error);
            self.add_any("timeout", (timeout != DEFAULT_TIMEOUT && commands.reboot.is_none()).then_some(timeout));
        }
        self.add_any("ok_codes", (commands.ok_codes != [0]).then(|| format!("{:?}", commands.ok_codes)));
        self.add_flag("pty", commands.pty);
        for (prompt, answer) in commands.responses.iter().flatten() {
            self.add("responses", format!("{prompt} → {answer}"));
        }
        self.add_any("stdin", commands.stdin.as_ref());
        self.add_any("stdin.secret", commands.secret_stdin.as_ref());
        self.add_flag("fresh_login", commands.fresh_login && commands.reboot.is_none());
        self.add_any("login_shell", commands.login_shell);
        if let Some(until) = &commands.until {
            self.add_time("until.every", until.every);
            self.add_time("until.timeout", until.timeout);
            self.add("until.successes", until.successes);
        }
        if let Some(revert) = &commands.revert {
            self.add("revert.cmd", &revert.command);
            self.add_time("revert.within", revert.within);
            self.add_any("revert.confirm", revert.confirm.as_ref());
        }
        if let Some(reboot) = &commands.reboot {
            self.add("tool", "task_reboot");
            self.add_any("ready", reboot.ready.as_ref());
            self.add_time("timeout", reboot.timeout);
        }
    }

    fn add_transfer(&mut self, transfer: &Transfer) {
        let place = |location: &Location| match &location.side {
            Side::Local => location.path.clone(),
            side => format!("{}:{}", side.alias(EACH_SERVER), location.path),
        };
        for pair in &transfer.pairs {
            self.add("files", format!("{} → {}", place(&pair.source), place(&pair.destination)));
        }
        self.add_flag("force", transfer.force);
        self.add_flag("sync", transfer.sync);
        self.add_flag("delete", transfer.delete);
        for pattern in &transfer.exclude {
            self.add("exclude", pattern);
        }
        if let Some(pickup) = &transfer.pickup {
            self.add_time("pickup.settle", pickup.settle);
            self.add_flag("pickup.remove", pickup.remove);
            self.add_any("pickup.move_to", pickup.move_to.as_ref());
        }
        self.add_any("sudo", transfer.sudo.as_ref());
    }

    fn add_edit(&mut self, edit: &Edit) {
        self.add("path", &edit.path);
        self.add_any("sudo", edit.sudo.as_ref());
        self.add_any("mode", edit.mode.map(|mode| format!("{mode:04o}")));
        self.add_any("validate", edit.validate.as_ref());
        self.add_any("expected_hash", edit.expected_hash.as_ref());
        self.add_flag("backup", edit.backup);
        self.add_any("encoding", edit.is_base64.then_some("base64"));
        match &edit.change {
            Change::Write { content, .. } => self.add("content", content),
            Change::Replace { content } => self.add("new_content", content),
            Change::Substitute { old, new, everywhere } => {
                self.add("old_string", old);
                self.add("new_string", new);
                self.add_flag("replace_all", *everywhere);
            }
        }
    }
}

/// Servers whose steps are the same come together.
pub fn servers(servers: &[PlannedServer]) -> String {
    let mut alike = IndexMap::<_, Vec<&str>>::new();
    for server in servers {
        alike.entry(&server.steps).or_default().push(&server.alias);
    }
    let mut text = Description::default();
    for (steps, aliases) in alike {
        let _ = writeln!(text.0, "\n== {}", aliases.join(", "));
        for step in steps {
            let mut own = Description::default();
            own.add_any("alias", step.alias.as_ref());
            own.add_any("if", step.r#if.as_ref());
            own.add_any("skipped", step.skipped);
            own.0.extend(step.work.iter().map(|work| format!("{work}\n")));
            own.0.extend(step.undo.iter().flat_map(|undo| undo.lines()).map(|line| format!("undo {line}\n")));
            let _ = writeln!(text.0, "- {}", step.name);
            text.0.extend(own.0.lines().map(|line| format!("    {line}\n")));
        }
    }
    text.0
}
