//! `convoi rooms`.

use clap::ArgMatches;
use serde_json::{Value, json};

use super::operator::Operator;
use super::show::{self, cell, items, text};
use super::start::{word, words};
use super::{Cli, CliResult, Failure};
use crate::i18n::msg;

const PATIENCE_SECONDS: u64 = 3600;

/// Further lines are indented, so that no message can pass for another's.
fn print(post: &Value) {
    let time: String = text(&post["timestamp"]).chars().take("2027-01-31T02:00:00".len()).collect();
    show::line(&format!("{time}Z  {}: {}", text(&post["sender"]), text(&post["message"]).replace('\n', "\n    ")));
}

async fn read(cli: &Cli, operator: &mut Operator, arguments: &ArgMatches) -> CliResult {
    let keeps_up = arguments.get_flag("follow");
    let mut cursor = Value::from(word(arguments, "cursor"));
    let room = word(arguments, "room").unwrap_or_default();
    let mut wait = 0;
    loop {
        let asked = json!({"room_id": room, "cursor": cursor, "wait": wait});
        let page = match operator.call("operator/room_read", asked).await {
            Err(Failure::FromDaemon(error)) if keeps_up && error.code == "unknown_room" => {
                show::remark(&operator.language().say(&msg!("cli-room_awaited", room = room)));
                json!({"cursor": "0"})
            }
            page => page?,
        };
        operator.warn(&page);
        wait = if keeps_up { PATIENCE_SECONDS } else { 0 };
        items(&page["messages"]).iter().for_each(if cli.json { show::json } else { print });
        if !keeps_up && items(&page["messages"]).is_empty() {
            return Ok(0);
        }
        cursor = page["cursor"].clone();
    }
}

pub async fn run(cli: &Cli, arguments: &ArgMatches) -> CliResult {
    let (verb, arguments) = arguments.subcommand().unwrap_or(("list", arguments));
    let mut operator = Operator::connect(cli).await?;
    let room = word(arguments, "room");
    let result = match verb {
        "read" => return read(cli, &mut operator, arguments).await,
        "send" => {
            let sender = word(arguments, "as").map_or_else(crate::platform::user_name, str::to_owned);
            let message = words(arguments, "message").join(" ");
            operator.call("operator/room_send", json!({"room_id": room, "sender": sender, "message": message})).await?
        }
        "list" => operator.call("operator/rooms", json!({})).await?,
        _ => operator.call("operator/room_lock", json!({"room_id": room, "locked": verb == "close"})).await?,
    };
    let language = operator.language();
    let rooms = items(&result["rooms"]);
    let row = |room: &Value| {
        let facts = ["room_id", "status", "members", "messages"].map(|field| cell(&room[field]));
        facts.into_iter().chain([show::relative(language, &room["active_at"])]).collect()
    };
    match verb {
        _ if cli.json => show::json(&result),
        "list" if rooms.is_empty() => show::line(&language.say(&msg!("cli-no_rooms"))),
        "list" => show::table(language, &["room", "status", "members", "messages", "active"], rooms.iter().map(row)),
        "send" => {}
        _ => show::line(text(&result["message"])),
    }
    Ok(0)
}
