//! Rooms, their members and their messages.

use async_trait::async_trait;
use jiff::Timestamp;
use uuid::Uuid;

use crate::error::Result;
use crate::model::room::{Member, Room, RoomMessage, RoomState};

/// Who asks, in which room, and by which call. A call that is sent again has its first effect and no other.
#[derive(Clone)]
pub struct Membership {
    pub room: String,
    pub member: String,
    pub call: Uuid,
}

pub struct Delivery {
    pub post: Option<RoomMessage>,
    pub cursor: u64,
    /// Messages that expired before the member read them.
    pub missed: u64,
}

#[async_trait]
pub trait RoomStore: Send + Sync {
    /// How many messages each room keeps.
    fn set_room_capacity(&self, messages: usize);

    async fn room(&self, name: &str) -> Result<Option<Room>>;

    async fn rooms(&self) -> Result<Vec<Room>>;

    /// Fails if this room would be a new one, and one too many.
    async fn check_room_count(&self, name: &str) -> Result<()>;

    /// Those that are still kept among the `limit` that follow `cursor`, each with its number.
    async fn messages_since(&self, room: &str, cursor: u64, limit: u64) -> Result<Vec<(u64, RoomMessage)>>;

    /// Looks without writing, as a waiter does each time that it wakes.
    async fn member(&self, membership: &Membership) -> Result<(Member, Room)>;

    /// The call's id becomes the member's.
    async fn join(&self, room: String, name: String, call: Uuid) -> Result<(Member, Room)>;

    async fn send(&self, membership: Membership, text: String) -> Result<RoomMessage>;

    /// For the operator, who need not join.
    async fn send_as(&self, room: String, sender: String, text: String, call: Uuid) -> Result<RoomMessage>;

    /// Takes the member's next message, or the one after `cursor`.
    async fn deliver(&self, membership: Membership, cursor: Option<u64>) -> Result<Delivery>;

    async fn leave(&self, membership: Membership) -> Result<()>;

    async fn set_room_state(&self, room: String, state: RoomState) -> Result<()>;

    /// Forgets old messages, members that have long been away, and rooms that are left with neither.
    async fn expire_rooms(&self, posted_before: Timestamp, seen_before: Timestamp) -> Result<()>;
}
