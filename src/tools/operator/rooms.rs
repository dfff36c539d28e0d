//! The operator in rooms, who reads and writes without joining.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::{Result, fail};
use crate::i18n::msg;
use crate::model::room::{JOBS_ROOM, Room, RoomState};
use crate::pipeline::arguments::Nothing;
use crate::pipeline::views::Acknowledgement;
use crate::pipeline::views::room_message::{self, RoomMessageView};
use crate::pipeline::wait::Subject;
use crate::pipeline::{Call, Effect, Role, Tool, Toolset};
use crate::tools::rooms::{Sent, check_message, check_sender, is_visible, read_cursor};

const PAGE: u64 = 100;

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::immediate("operator/rooms", Toolset::Operator, Effect::Reads, list),
        Tool::immediate("operator/room_read", Toolset::Operator, Effect::Reads, read),
        Tool::immediate("operator/room_send", Toolset::Operator, Effect::Talks, send).for_roles_from(Role::Approver),
        Tool::immediate("operator/room_lock", Toolset::Operator, Effect::EditsRecords, lock),
    ]
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct RoomList {
    pub rooms: Vec<RoomView>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct RoomView {
    pub room_id: String,
    pub status: String,
    pub members: u64,
    pub messages: u64,
    pub active_at: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct Read {
    room_id: String,
    cursor: Option<String>,
    #[schemars(range(min = 0))]
    wait: Option<f64>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Transcript {
    pub messages: Vec<RoomMessageView>,
    pub cursor: String,
    /// Of the page before this one, while any of it is kept.
    pub earlier_cursor: Option<String>,
    #[serde(default)]
    pub has_later: bool,
}

#[derive(Deserialize, JsonSchema)]
pub struct Say {
    room_id: String,
    sender: String,
    message: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct Lock {
    room_id: String,
    locked: bool,
}

pub async fn list(call: Arc<Call>, _: Nothing) -> Result<RoomList> {
    let view = |room: Room| RoomView {
        status: if room.state == RoomState::Open { "open" } else { "closed" }.into(),
        members: room.members,
        messages: room.posted - room.expired,
        active_at: room.active_at.to_string(),
        room_id: room.name,
    };
    Ok(RoomList { rooms: call.app.store.rooms().await?.into_iter().map(view).collect() })
}

/// Without a cursor, the latest page. Whoever waits may do so before the room is made.
pub async fn read(call: Arc<Call>, Read { room_id, cursor, wait }: Read) -> Result<Transcript> {
    let store = &call.app.store;
    let cursor = read_cursor(cursor.as_ref(), &room_id)?;
    let unmade = || wait.filter(|wait| *wait > 0.0).map(|_| Room::default());
    let look =
        || async { store.room(&room_id).await?.or_else(unmade).ok_or_else(|| fail!("unknown_room", room = &room_id)) };
    let has_news = |room: &Room| cursor.is_none_or(|cursor| room.posted > cursor);
    let room = call.watch(Subject::Room(room_id.clone()), call.deadline(wait.unwrap_or(0.0)), look, has_news).await?;
    let start = cursor.unwrap_or(room.posted.saturating_sub(PAGE)).clamp(room.expired, room.posted);
    match cursor {
        None if start > room.expired => {
            call.warn(msg!("warning-earlier_messages", count = start - room.expired, cursor = room.expired.to_string()))
        }
        Some(cursor) if cursor < start && start == room.expired => {
            call.warn(msg!("warning-messages_expired", count = start - cursor))
        }
        _ => {}
    }
    let end = room.posted.min(start + PAGE);
    let mut messages = Vec::new();
    for (number, post) in store.messages_since(&room_id, start, end - start).await? {
        if is_visible(&call, Some(&post)).await {
            messages.push(room_message::view(&call, post, number, false).await?);
        }
    }
    let earlier_cursor = (start > room.expired).then(|| start.saturating_sub(PAGE).max(room.expired).to_string());
    Ok(Transcript { messages, cursor: end.to_string(), earlier_cursor, has_later: end < room.posted })
}

pub async fn send(call: Arc<Call>, Say { room_id, sender, message }: Say) -> Result<Sent> {
    check_sender("sender", &sender).and(check_message(&call, &message))?;
    // A token speaks in its own name alone.
    let sender = call.caller.token.clone().unwrap_or(sender);
    call.app.store.send_as(room_id, sender, message, call.id).await.map(Sent::from)
}

pub async fn lock(call: Arc<Call>, Lock { room_id, locked }: Lock) -> Result<Acknowledgement> {
    let (state, done) = match locked {
        true if room_id == JOBS_ROOM => return Err(fail!("bad_argument-jobs_room")),
        true => (RoomState::Locked, msg!("room-locked", room = &room_id)),
        false => (RoomState::Open, msg!("room-opened", room = &room_id)),
    };
    call.app.store.set_room_state(room_id, state).await.map(|()| Acknowledgement { message: call.say(&done) })
}
