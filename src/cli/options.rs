//! From flags to a tool's arguments, for the verbs that start jobs and for schedules. A flag that is not given, or that
//! the verb lacks, gives no argument.

use std::io::Read;

use clap::ArgMatches;
use serde_json::{Map, Value, json};

use super::start::{has_flag, pairs, parsed, word, words};
use crate::error::{Result, fail};
use crate::handshake::LONGEST_MESSAGE;
use crate::i18n;

#[rustfmt::skip]
const TEXTS: [&str; 8] = [
    "idempotency-key", "priority", "retries", "notify-room", "concurrency", "canary", "max-failures", "cwd",
];
const SWITCHES: [&str; 9] =
    ["in-place", "dry-run", "sudo", "pty", "fresh-login", "login-shell", "verify", "force", "delete"];
const LISTS: [&str; 3] = ["after", "ok-codes", "exclude"];
const TIMES: [&str; 2] = ["timeout", "remind-after"];

fn seconds(arguments: &ArgMatches, name: &str) -> Result<Option<f64>> {
    parsed(arguments, name, |given| {
        let count = given.parse().ok().filter(|count: &f64| count.is_finite());
        count.or_else(|| Some(crate::config::parse_duration(given)?.as_secs_f64()))
    })
}

/// A date, or a time with no offset, is of this machine's zone. The daemon judges whatever else is given.
fn start_time(given: &str) -> String {
    let is_local = given.parse::<jiff::civil::DateTime>().is_ok() && given.parse::<jiff::Timestamp>().is_err();
    let local = crate::config::parse_time(given).filter(|_| is_local);
    local.map_or_else(|| given.to_owned(), |time| time.to_string())
}

fn read_input() -> Result<String> {
    let mut text = String::new();
    let most = LONGEST_MESSAGE as u64 / 6;
    std::io::stdin()
        .take(most + 1)
        .read_to_string(&mut text)
        .map_err(|cause| fail!("bad_argument-stdin", cause = &cause))?;
    if text.len() as u64 > most { Err(fail!("too_large-input", limit = i18n::Value::Bytes(most))) } else { Ok(text) }
}

fn of_commands(arguments: &ArgMatches) -> Result<[(&'static str, Value); 4]> {
    let mut env = pairs(arguments, "env")?;
    env.extend(pairs(arguments, "secret-env")?.into_iter().map(|(name, secret)| (name, json!({"secret": secret}))));
    let stdin = match (has_flag(arguments, "stdin"), word(arguments, "secret-stdin")) {
        (true, Some(_)) => return Err(fail!("usage-together", first = "--stdin", second = "--secret-stdin")),
        (true, None) => read_input()?.into(),
        (false, secret) => secret.map_or(Value::Null, |secret| json!({"secret": secret})),
    };
    let every = seconds(arguments, "until-every")?;
    let within = seconds(arguments, "within")?;
    let until = |timeout| json!({"timeout": timeout, "every": every, "successes": word(arguments, "successes")});
    let revert = |cmd| json!({"cmd": cmd, "within": within, "confirm": word(arguments, "confirm")});
    Ok([
        ("env", (!env.is_empty()).then_some(env).into()),
        ("stdin", stdin),
        ("until", seconds(arguments, "until")?.map(until).into()),
        ("revert", word(arguments, "revert").map(revert).into()),
    ])
}

fn of_transfers(arguments: &ArgMatches) -> Result<[(&'static str, Value); 2]> {
    let rate = parsed(arguments, "limit-rate", |given| given.parse::<bytesize::ByteSize>().ok().map(|size| size.0))?;
    let mut pickup = Map::new();
    pickup.extend(seconds(arguments, "settle")?.map(|settle| ("settle".into(), settle.into())));
    pickup.extend(has_flag(arguments, "remove-source").then(|| ("remove".into(), true.into())));
    pickup.extend(word(arguments, "move-to").map(|folder| ("move_to".into(), folder.into())));
    let is_pickup = has_flag(arguments, "pickup") || !pickup.is_empty();
    Ok([("limit_rate", rate.into()), ("pickup", is_pickup.then_some(pickup).into())])
}

pub fn given(arguments: &ArgMatches) -> Result<Map<String, Value>> {
    let mut options: Vec<(_, Value)> = Vec::new();
    options.extend(TEXTS.map(|name| (name, word(arguments, name).into())));
    options.extend(SWITCHES.map(|name| (name, has_flag(arguments, name).then_some(true).into())));
    options.extend(LISTS.map(|name| (name, Some(words(arguments, name)).filter(|it| !it.is_empty()).into())));
    for name in TIMES {
        options.push((name, seconds(arguments, name)?.into()));
    }
    options.push(("run-at", word(arguments, "run-at").map(start_time).into()));
    options.push(("sudo", word(arguments, "sudo-user").into()));
    options.extend(of_commands(arguments)?);
    options.extend(of_transfers(arguments)?);
    let given = options.into_iter().filter(|(_, value)| !value.is_null());
    Ok(given.map(|(name, value)| (name.replace('-', "_"), value)).collect())
}

/// `arguments` are an object, to which the flags are added.
pub fn with_flags(mut arguments: Value, flags: &ArgMatches) -> Result<Value> {
    if let Some(fields) = arguments.as_object_mut() {
        fields.extend(given(flags)?);
    }
    Ok(arguments)
}
