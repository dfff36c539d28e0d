//! `convoi rooms`.

use clap::ArgMatches;
use serde_json::{Value, json};

use super::follow::LONGEST_WAIT_SECONDS;
use super::grammar::{RoomsVerb, subcommand};
use super::operator::{Operator, Reply};
use super::show::{self, cell};
use super::start::{word, words};
use super::{Cli, CliResult, Failure};
use crate::error::Code;
use crate::i18n::msg;
use crate::pipeline::views::Acknowledgement;
use crate::pipeline::views::room_message::RoomMessageView;
use crate::tools::operator::rooms::{RoomList, RoomView, Transcript};

/// Further lines are indented, so that no message can pass for another's.
fn print(post: &RoomMessageView) {
    let time: String = cell(post.timestamp.as_ref()).chars().take("2027-01-31T02:00:00".len()).collect();
    show::line(&format!("{time}Z  {}: {}", cell(post.sender.as_ref()), post.message.replace('\n', "\n    ")));
}

async fn read(cli: &Cli, operator: &mut Operator, arguments: &ArgMatches) -> CliResult {
    let keeps_up = arguments.get_flag("follow");
    let mut cursor = word(arguments, "cursor").map(str::to_owned);
    let room = word(arguments, "room").unwrap_or_default();
    let mut wait = 0;
    loop {
        let asked = json!({"room_id": room, "cursor": cursor, "wait": wait});
        wait = if keeps_up { LONGEST_WAIT_SECONDS } else { 0 };
        let page: Reply<Transcript> = match operator.call("operator/room_read", asked).await {
            Err(Failure::FromDaemon(error)) if keeps_up && error.code() == Code::UnknownRoom => {
                show::remark(&operator.language().say(&msg!("cli-room_awaited", room = room)));
                cursor = Some("0".into());
                continue;
            }
            page => page?,
        };
        operator.warn(&page.warnings);
        for (at, post) in page.result.messages.iter().enumerate() {
            if cli.json { show::json(&page.json["messages"][at]) } else { print(post) }
        }
        if !keeps_up && cursor.as_ref() == Some(&page.result.cursor) {
            return Ok(0);
        }
        cursor = Some(page.result.cursor);
    }
}

async fn list(cli: &Cli, operator: &mut Operator) -> CliResult {
    let listing: Reply<RoomList> = operator.call("operator/rooms", json!({})).await?;
    let language = operator.language();
    let row = |room: &RoomView| {
        let active = show::relative(language, &room.active_at);
        vec![room.room_id.clone(), room.status.clone(), room.members.to_string(), room.messages.to_string(), active]
    };
    match &listing.result.rooms[..] {
        _ if cli.json => show::json(&listing.json),
        [] => show::line(&language.say(&msg!("cli-no_rooms"))),
        rooms => show::table(language, &["room", "status", "members", "messages", "active"], rooms.iter().map(row)),
    }
    Ok(0)
}

async fn send(cli: &Cli, operator: &mut Operator, arguments: &ArgMatches) -> CliResult {
    if word(arguments, "as").is_some() {
        cli.check_local("--as")?;
    }
    let sender = word(arguments, "as").map_or_else(crate::platform::user_name, str::to_owned);
    let message = words(arguments, "message").join(" ");
    let asked = json!({"room_id": word(arguments, "room"), "sender": sender, "message": message});
    let sent: Reply<Value> = operator.call("operator/room_send", asked).await?;
    if cli.json {
        show::json(&sent.json);
    }
    Ok(0)
}

pub async fn run(cli: &Cli, arguments: &ArgMatches) -> CliResult {
    let (verb, arguments) = subcommand(arguments);
    let mut operator = Operator::connect(cli).await?;
    match verb {
        RoomsVerb::List => list(cli, &mut operator).await,
        RoomsVerb::Read => read(cli, &mut operator, arguments).await,
        RoomsVerb::Send => send(cli, &mut operator, arguments).await,
        RoomsVerb::Close | RoomsVerb::Open => {
            let asked = json!({"room_id": word(arguments, "room"), "locked": verb == RoomsVerb::Close});
            operator.call::<Acknowledgement>("operator/room_lock", asked).await?.print(cli, &mut operator)
        }
    }
}
