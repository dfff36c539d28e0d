//! The verbs that start jobs: `exec`, `cp`, `sync` and `retry`.

use clap::ArgMatches;
use serde_json::{Value, json};

use super::operator::{Operator, Reply};
use super::{Cli, CliResult, follow, options, show};
use crate::error::{Error, Result, fail};

use crate::i18n::{self, Language, msg};
use crate::model::job::Status;
use crate::pipeline::describe;
use crate::pipeline::dry_run::DryRun;
use crate::pipeline::submit::JobToolResult;
use crate::platform;

pub fn word<'a>(arguments: &'a ArgMatches, name: &str) -> Option<&'a str> {
    arguments.try_get_one::<String>(name).ok().flatten().map(String::as_str)
}

/// For a flag that not every verb has. Only a debug build of clap tells such a flag from one that is not set.
pub fn has_flag(arguments: &ArgMatches, name: &str) -> bool {
    arguments.try_get_one::<bool>(name).is_ok_and(|flag| flag == Some(&true))
}

pub fn words<'a>(arguments: &'a ArgMatches, name: &str) -> Vec<&'a str> {
    arguments.try_get_many::<String>(name).ok().flatten().into_iter().flatten().map(String::as_str).collect()
}

pub fn parsed<T>(arguments: &ArgMatches, name: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>> {
    word(arguments, name)
        .map(|given| parse(given).ok_or_else(|| fail!("usage-value", word = format!("--{name}"), given = given)))
        .transpose()
}

/// For `--since` and `--until`.
pub fn moment(
    arguments: &ArgMatches,
    name: &str,
    parse: fn(&str) -> Option<jiff::Timestamp>,
) -> Result<Option<jiff::Timestamp>> {
    let read = |given| parse(given).ok_or_else(|| fail!("usage-moment", word = format!("--{name}"), given = given));
    word(arguments, name).map(read).transpose()
}

pub async fn submit(cli: &Cli, arguments: &ArgMatches, tool: &str, call: Value) -> CliResult {
    let mut call = options::with_flags(call, arguments)?;
    call["wait"] = 0.into();
    let with_names = has_flag(arguments, "stream");
    let is_set = |flag: &&str| arguments.get_flag(flag);
    if let Some(other) = ["json", "detach", "dry-run"].into_iter().find(is_set).filter(|_| with_names) {
        return Err(fail!("usage-together", first = "--stream", second = format!("--{other}")).into());
    }
    let mut operator = Operator::connect(cli).await?;
    let is_attended = !arguments.get_flag("detach") && !arguments.get_flag("dry-run");
    // From before the job exists, so that no Ctrl-C leaves it behind.
    let interrupts = is_attended.then(platform::interrupts).transpose().map_err(Error::internal)?;
    let mut reply: Reply<JobToolResult> = operator.call(tool, call).await?;
    if let JobToolResult::Queued(started) = &reply.result
        && started.status() == Status::AwaitingApproval
    {
        if arguments.get_flag("yes") {
            let seal = started.approval().map(|approval| &approval.seal);
            reply =
                operator.call("operator/decide", json!({"id": started.id(), "approve": true, "seal": seal})).await?;
        } else if !cli.json {
            show::remark(started.message());
        }
    }
    if let (Some(interrupts), JobToolResult::Queued(started)) = (interrupts, &reply.result) {
        return follow::attend(cli, &mut operator, started, interrupts, with_names).await;
    }
    operator.warn(&reply.warnings);
    match &reply.result {
        _ if cli.json => show::json(&reply.json),
        JobToolResult::DryRun(dry_run) => show_dry_run(operator.language(), dry_run),
        JobToolResult::Queued(started) => show::line(started.id()),
    }
    Ok(operator.saw_failure.into())
}

fn show_dry_run(language: Language, dry_run: &DryRun) {
    for plan in dry_run.plans.iter().flatten() {
        show::warnings(plan.warnings.iter().flatten());
        let Some(preview) = &plan.preview else {
            show::line(&format!("=== {}\n{}", plan.alias, show::cell(plan.diff.as_ref()).trim_end()));
            continue;
        };
        for (sign, paths) in [('+', &preview.copy), ('-', &preview.delete)] {
            for path in paths {
                show::line(&format!("{sign} {path}"));
            }
        }
        show::line(&language.say(&msg!(
            "cli-plan",
            alias = &plan.alias,
            copy = preview.files_to_copy,
            size = i18n::Value::Bytes(preview.bytes_to_copy),
            skip = preview.files_to_skip,
            delete = preview.files_to_delete
        )));
    }
    if let Some(servers) = &dry_run.servers {
        show::line(describe::servers(servers).trim_start());
    }
    for step in dry_run.steps.iter().flatten() {
        show::line(&format!("{} ({}): {}", show::cell(step.name.as_ref()), step.total, step.work));
    }
    show::line(&format!("{} ({})", dry_run.message, dry_run.aliases.join(", ")));
    if let Some(reason) = &dry_run.reason {
        show::line(reason);
    }
    if let Some(error) = &dry_run.error {
        show::error(error);
    }
}

/// One word is a script; several are a program and its arguments, each of which stays whole.
pub fn command_line(arguments: &ArgMatches) -> String {
    match &words(arguments, "cmd")[..] {
        [script] => (*script).to_owned(),
        several => several.iter().map(|word| crate::shell::word(word)).collect::<Vec<_>>().join(" "),
    }
}

/// Of a flag or an operand that is given as `NAME=VALUE`, any number of times.
pub fn pairs(arguments: &ArgMatches, name: &str) -> Result<serde_json::Map<String, Value>> {
    let mut pairs = serde_json::Map::new();
    for given in words(arguments, name) {
        let word = if name == "params" { "NAME=VALUE".to_owned() } else { format!("--{name}") };
        let (key, value) = given.split_once('=').ok_or_else(|| fail!("usage-value", word = word, given = given))?;
        if pairs.insert(key.to_owned(), value.into()).is_some_and(|earlier| earlier != value) {
            return Err(fail!("usage-repeated", word = key));
        }
    }
    Ok(pairs)
}

pub async fn exec(cli: &Cli, arguments: &ArgMatches) -> CliResult {
    let call = json!({"alias": word(arguments, "target"), "cmd": command_line(arguments)});
    let ending = submit(cli, arguments, "task_exec", call).await;
    // Afterwards, when a pipe has had time to be written to or closed.
    if ending.is_ok() && !arguments.get_flag("stdin") && platform::has_unread_input() {
        show::remark(&cli.language().say(&msg!("cli-input_ignored")));
    }
    ending
}

/// As with scp, a colon before any slash names a server. That of `group:` or of an IPv6 address does not count.
fn split_place(place: &str) -> (Option<&str>, &str) {
    // On Windows, `C:dir` and `C:\dir` are on a drive, and a colon after a backslash is part of a path.
    let before_colon = place.split(':').next().unwrap_or_default();
    let is_drive = before_colon.len() == 1 && before_colon.starts_with(|letter: char| letter.is_ascii_alphabetic());
    if cfg!(windows) && (is_drive || before_colon.contains('\\')) {
        return (None, place);
    }
    let mut depth = 0;
    let head = place.split('/').next().unwrap_or_default();
    let separates = |&(at, c): &(usize, char)| {
        depth += i32::from(c == '[') - i32::from(c == ']');
        c == ':' && depth == 0 && at > 0 && head[..at].rsplit([',', '!']).next() != Some("group")
    };
    match head.char_indices().find(separates) {
        Some((at, _)) => (Some(&place[..at]), Some(&place[at + 1..]).filter(|path| !path.is_empty()).unwrap_or("~/")),
        None => (None, place),
    }
}

/// The arguments of `task_transfer` for two places as `cp` takes them.
pub fn transfer_arguments(cli: &Cli, source: &str, destination: &str, is_sync: bool) -> Result<Value> {
    let mut call = match (split_place(source), split_place(destination)) {
        // The daemon would take the path for one of its own machine.
        ((None, local), (Some(_), _)) | ((Some(_), _), (None, local)) if cli.remote.is_some() => {
            return Err(fail!("denied-remote_files", path = local));
        }
        ((None, local), (Some(alias), remote)) => {
            json!({"direction": "upload", "alias": alias, "local": local, "remote": remote})
        }
        ((Some(alias), remote), (None, local)) => {
            json!({"direction": "download", "alias": alias, "local": local, "remote": remote})
        }
        ((Some(from), local), (Some(alias), remote)) => {
            json!({"direction": "server_to_server", "source_alias": from, "alias": alias, "local": local, "remote": remote})
        }
        _ => return Err(fail!("usage-no_server")),
    };
    call["sync"] = is_sync.into();
    Ok(call)
}

pub async fn transfer(cli: &Cli, arguments: &ArgMatches, is_sync: bool) -> CliResult {
    let [source, destination] = ["source", "destination"].map(|name| word(arguments, name).unwrap_or_default());
    submit(cli, arguments, "task_transfer", transfer_arguments(cli, source, destination, is_sync)?).await
}

pub async fn retry(cli: &Cli, arguments: &ArgMatches) -> CliResult {
    submit(cli, arguments, "task_retry", json!({"id": word(arguments, "id")})).await
}
