//! `join_room`, `send_message`, `wait_for_message` and `leave_chat`.

use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::{Result, fail};
use crate::i18n::msg;
use crate::model::room::{Body, RoomMessage, check_name};
use crate::model::{elapsed, now};
use crate::pipeline::views::room_message::{self, CONVOI, RoomMessageView};
use crate::pipeline::wait::Subject;
use crate::pipeline::{Call, Effect, Tool, Toolset};
use crate::store::Membership;

const DEFAULT_MAX_WAIT: f64 = 60.0;
const MAX_WAIT: (f64, f64) = (1.0, 300.0);
/// A member that only listens is noted as present this often, at the cost of a write.
const PRESENCE: Duration = Duration::from_secs(3600);

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::immediate("join_room", Toolset::Default, Effect::Talks, join),
        Tool::immediate("send_message", Toolset::Default, Effect::Talks, send),
        Tool::immediate("wait_for_message", Toolset::Default, Effect::Reads, wait),
        Tool::immediate("leave_chat", Toolset::Default, Effect::Talks, leave),
    ]
}

#[derive(Deserialize, JsonSchema)]
pub struct Join {
    room_id: String,
    display_name: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Joined {
    status: &'static str,
    room_id: String,
    client_id: String,
    cursor: String,
    message: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct MemberArguments {
    room_id: String,
    client_id: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct Say {
    #[serde(flatten)]
    membership: MemberArguments,
    message: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Sent {
    success: bool,
    message_id: String,
    timestamp: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct Listen {
    #[serde(flatten)]
    membership: MemberArguments,
    timeout: Option<f64>,
    cursor: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Received {
    #[serde(flatten)]
    post: RoomMessageView,
    timeout: Option<bool>,
    warnings: Option<Vec<String>>,
}

#[derive(Serialize, JsonSchema)]
pub struct Left {
    success: bool,
    message: String,
}

impl From<RoomMessage> for Sent {
    fn from(post: RoomMessage) -> Self {
        Self { success: true, message_id: post.id.to_string(), timestamp: post.at.to_string() }
    }
}

fn membership_of(call: &Call, MemberArguments { room_id, client_id }: MemberArguments) -> Membership {
    Membership { room: room_id, member: client_id, call: call.id }
}

pub fn check_sender(argument: &str, name: &str) -> Result<()> {
    if name.trim().eq_ignore_ascii_case(CONVOI) {
        return Err(fail!("bad_argument-reserved_name", name = name));
    }
    check_name(argument, name)
}

pub fn check_message(call: &Call, message: &str) -> Result<()> {
    if message.is_empty() {
        return Err(fail!("bad_argument-empty", name = "message"));
    }
    crate::pipeline::limits::check_size("message", message.len(), call.setup.config.limits.message, "message")
}

pub fn read_cursor(typed: Option<&String>, room: &str) -> Result<Option<u64>> {
    let read = |typed: &String| {
        typed.trim().parse().map_err(|_| fail!("bad_argument-room_cursor", cursor = typed, room = room))
    };
    typed.map(read).transpose()
}

pub async fn join(call: Arc<Call>, Join { room_id, display_name }: Join) -> Result<Joined> {
    check_name("room_id", &room_id).and(check_sender("display_name", &display_name))?;
    let (member, room) = call.app.store.join(room_id, display_name, call.id).await?;
    Ok(Joined {
        status: if room.members == 1 { "room_created" } else { "joined" },
        message: call.say(&msg!("room-joined", room = &room.name, count = room.members)),
        room_id: room.name,
        client_id: member.id.to_string(),
        cursor: member.read.to_string(),
    })
}

pub async fn send(call: Arc<Call>, Say { membership, message }: Say) -> Result<Sent> {
    check_message(&call, &message)?;
    call.app.store.send(membership_of(&call, membership), message).await.map(Sent::from)
}

pub async fn is_visible(call: &Call, post: Option<&RoomMessage>) -> bool {
    match (post.map(|post| &post.body), call.scope()) {
        (Some(Body::Event { id, .. }), Some(_)) => call.visible(*id).await.is_some(),
        _ => true,
    }
}

pub async fn wait(call: Arc<Call>, Listen { membership, timeout, cursor }: Listen) -> Result<Received> {
    let store = &call.app.store;
    let membership = &membership_of(&call, membership);
    let asked = read_cursor(cursor.as_ref(), &membership.room)?;
    let missed = &std::sync::atomic::AtomicU64::new(0);
    let presence = PRESENCE.min(call.setup.config.rooms.keep_members / 2);
    let call = &call;
    let mut first_look = Some(asked);
    let look = || {
        let mut cursor = first_look.take().flatten();
        async move {
            let (member, room) = store.member(membership).await?;
            let was_answered = member.deliveries.iter().any(|(call, _)| *call == membership.call);
            let is_current = cursor.unwrap_or(member.read) == room.posted && member.read == room.posted;
            if is_current && !was_answered && elapsed(member.seen_at, now()) < presence {
                return Ok((None, member.read));
            }
            let mut membership = membership.clone();
            loop {
                let delivery = store.deliver(membership.clone(), cursor.take()).await?;
                missed.fetch_add(delivery.missed, std::sync::atomic::Ordering::Relaxed);
                if is_visible(call, delivery.post.as_ref()).await {
                    return Ok((delivery.post, delivery.cursor));
                }
                membership.call = uuid::Uuid::new_v4();
            }
        }
    };
    let deadline = call.deadline(timeout.unwrap_or(DEFAULT_MAX_WAIT).clamp(MAX_WAIT.0, MAX_WAIT.1));
    let subject = Subject::Room(membership.room.clone());
    let (post, cursor) = call.watch(subject, deadline, look, |(post, _)| post.is_some()).await?;
    let missed = missed.load(std::sync::atomic::Ordering::Relaxed);
    let warnings = (missed > 0).then(|| vec![call.say(&msg!("warning-messages_expired", count = missed))]);
    let Some(post) = post else {
        let mut silence = RoomMessageView::default();
        (silence.message, silence.cursor) = (call.say(&msg!("room-silent")), cursor.to_string());
        return Ok(Received { post: silence, timeout: Some(true), warnings });
    };
    Ok(Received { post: room_message::view(call, post, cursor, true).await?, timeout: None, warnings })
}

pub async fn leave(call: Arc<Call>, membership: MemberArguments) -> Result<Left> {
    let message = call.say(&msg!("room-left", room = &membership.room_id));
    call.app.store.leave(membership_of(&call, membership)).await.map(|()| Left { success: true, message })
}
