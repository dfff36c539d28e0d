//! Rooms, their members and their posts.

use std::sync::atomic::Ordering::Relaxed;

use jiff::Timestamp;
use uuid::Uuid;

use super::writer::Transaction;
use super::{Store, Topic, keys};
use crate::error::{Result, fail};
use crate::model::job::Job;
use crate::model::now;
use crate::model::room::{Body, JOBS_ROOM, JobEvent, Member, Room, RoomMessage, RoomState};

const REMEMBERED_DELIVERIES: usize = 16;
const EXPIRED_IN_A_COMMIT: u64 = 5000;
const MOST_ROOMS: usize = 10_000;
const MOST_MEMBERS: u64 = 10_000;

/// Who asks, in which room, and by which call.
#[derive(Clone)]
pub struct Visit {
    pub room: String,
    pub member: String,
    pub call: Uuid,
}

pub struct Delivery {
    pub post: Option<RoomMessage>,
    pub cursor: u64,
    /// Posts that expired before the member read them.
    pub missed: u64,
}

/// The checks come in this order, so that each error is the nearest cause.
fn admit(visit: &Visit, member: Option<Member>, room: Option<Room>) -> Result<(Member, Room)> {
    let member = member.ok_or_else(|| fail!("unknown_client", id = &visit.member))?;
    let room = room.ok_or_else(|| fail!("unknown_room", room = &visit.room))?;
    room.check_open()?;
    if member.room != room.name || member.left_by.is_some() {
        return Err(fail!("not_member", id = member.id, room = room.name));
    }
    Ok((member, room))
}

impl Visit {
    fn member_key(&self) -> Vec<u8> {
        keys::member(self.member.trim().parse().unwrap_or_default())
    }
}

impl Room {
    pub fn check_open(&self) -> Result<()> {
        match self.door {
            RoomState::Open => Ok(()),
            RoomState::Deserted => Err(fail!("room_closed", room = &self.name)),
            RoomState::Locked => Err(fail!("room_closed-locked", room = &self.name)),
        }
    }
}

impl Transaction<'_> {
    fn room_or_new(&self, name: &str) -> Result<Room> {
        Ok(self.get(&keys::room(name))?.unwrap_or_else(|| Room { name: name.to_owned(), ..Room::default() }))
    }

    fn put_room(&mut self, room: &Room) -> Result<()> {
        self.touch(Topic::Room(room.name.as_str().into()));
        self.put(keys::room(&room.name), room)
    }

    fn visit(&self, visit: &Visit) -> Result<(Member, Room)> {
        admit(visit, self.get(&visit.member_key())?, self.get(&keys::room(&visit.room))?)
    }

    fn put_member(&mut self, member: Member) -> Result<()> {
        self.put(keys::member(member.id), &Member { seen_at: now(), ..member })
    }

    fn post(&self, room: &str, number: u64) -> Result<Option<RoomMessage>> {
        self.get(&keys::post(room, number))
    }

    fn expire_oldest(&mut self, room: &mut Room) -> Result<()> {
        room.expired += 1;
        if let Some(RoomMessage { id, body: Body::Words { .. }, .. }) = self.post(&room.name, room.expired)? {
            self.remove(keys::sent(id));
        }
        self.remove(keys::post(&room.name, room.expired));
        Ok(())
    }

    fn append(&mut self, mut room: Room, id: Uuid, body: Body) -> Result<RoomMessage> {
        let post = RoomMessage { id, at: now().max(room.active_at), body };
        (room.posted, room.active_at) = (room.posted + 1, post.at);
        self.put(keys::post(&room.name, room.posted), &post)?;
        while room.posted - room.expired > self.shared.room_capacity.load(Relaxed) {
            self.expire_oldest(&mut room)?;
        }
        self.put_room(&room).map(|()| post)
    }

    fn say(&mut self, room: Room, call: Uuid, words: Body) -> Result<RoomMessage> {
        if let Some(sent) = self.get(&keys::sent(call))?.map_or(Ok(None), |number| self.post(&room.name, number))? {
            return Ok(sent);
        }
        self.put(keys::sent(call), &(room.posted + 1))?;
        self.append(room, call, words)
    }

    pub(super) fn post_event(&mut self, room: &str, id: Uuid, happening: JobEvent) -> Result<()> {
        let room = self.room_or_new(room)?;
        // Nobody could ever be given these, and a busy queue would pay for each.
        if room.door == RoomState::Locked || (room.name == JOBS_ROOM && room.members == 0) {
            return Ok(());
        }
        self.append(room, Uuid::new_v4(), Body::Event { id, happening }).map(drop)
    }

    pub(super) fn announce(&mut self, job: &Job, happening: JobEvent) -> Result<()> {
        let mut rooms = std::iter::once(JOBS_ROOM).chain(job.room.as_deref().filter(|room| *room != JOBS_ROOM));
        rooms.try_for_each(|room| self.post_event(room, job.id, happening))
    }

    fn deliver(&mut self, visit: &Visit, cursor: Option<u64>) -> Result<Delivery> {
        let (mut member, room) = self.visit(visit)?;
        if let Some(&(_, number)) = member.deliveries.iter().find(|(call, _)| *call == visit.call) {
            return Ok(Delivery { post: self.post(&room.name, number)?, cursor: number, missed: 0 });
        }
        let start = cursor.unwrap_or(member.read);
        if start > room.posted {
            return Err(fail!("bad_argument-room_cursor", cursor = start, room = room.name));
        }
        let mut post = None;
        let own = Some(member.id);
        member.read = start.max(room.expired);
        while post.is_none() && member.read < room.posted {
            member.read += 1;
            let is_own = |post: &RoomMessage| matches!(post.body, Body::Words { member, .. } if member == own);
            post = self.post(&room.name, member.read)?.filter(|post| !is_own(post));
        }
        if post.is_some() {
            member.deliveries.truncate(REMEMBERED_DELIVERIES - 1);
            member.deliveries.push_front((visit.call, member.read));
        }
        let delivery = Delivery { post, cursor: member.read, missed: room.expired.saturating_sub(start) };
        self.put_member(member).map(|()| delivery)
    }

    fn dismiss(&mut self, member: &Member) -> Result<()> {
        let mut room = self.room_or_new(&member.room)?;
        room.members = room.members.saturating_sub(1);
        if room.members == 0 && room.door == RoomState::Open && room.name != JOBS_ROOM {
            room.door = RoomState::Deserted;
        }
        self.put_room(&Room { active_at: now().max(room.active_at), ..room })
    }

    /// Returns whether more may be due.
    fn expire_room(&mut self, name: &str, before: Timestamp) -> Result<bool> {
        let Some(mut room) = self.get::<Room>(&keys::room(name))? else { return Ok(false) };
        let start = room.expired;
        while room.expired - start < EXPIRED_IN_A_COMMIT
            && self.post(name, room.expired + 1)?.is_some_and(|post| post.at < before)
        {
            self.expire_oldest(&mut room)?;
        }
        if room.members == 0 && room.expired == room.posted && room.active_at < before && room.door != RoomState::Locked
        {
            self.remove(keys::room(name));
        } else if room.expired > start {
            self.put(keys::room(name), &room)?;
        }
        Ok(room.expired - start == EXPIRED_IN_A_COMMIT)
    }
}

impl Store {
    pub fn room(&self, name: &str) -> Result<Option<Room>> {
        self.database().get(&keys::room(name))
    }

    /// Fails if this room would be a new one, and one too many.
    pub fn check_room_count(&self, name: &str) -> Result<()> {
        let count = || self.database().keys(keys::all(keys::ROOMS), false, MOST_ROOMS).map(|keys| keys.len());
        if self.room(name)?.is_none() && count()? == MOST_ROOMS {
            return Err(fail!("too_large-rooms", limit = MOST_ROOMS));
        }
        Ok(())
    }

    pub fn rooms(&self) -> Result<Vec<Room>> {
        let mut rooms = Vec::new();
        let gather = |room| {
            rooms.push(room);
            Ok(())
        };
        self.each_record(keys::ROOMS, gather).map(|()| rooms)
    }

    pub fn post(&self, room: &str, number: u64) -> Result<Option<RoomMessage>> {
        self.database().get(&keys::post(room, number))
    }

    /// Looks without writing, as a waiter does each time that it wakes.
    pub fn visit(&self, visit: &Visit) -> Result<(Member, Room)> {
        admit(visit, self.database().get(&visit.member_key())?, self.room(&visit.room)?)
    }

    /// The call's id becomes the member's, so a call that is sent again joins once.
    pub async fn join(&self, room: String, name: String, id: Uuid) -> Result<(Member, Room)> {
        self.database().check_room()?;
        self.check_room_count(&room)?;
        let join = move |transaction: &mut Transaction| {
            let mut room = transaction.room_or_new(&room)?;
            if let Some(member) = transaction.get(&keys::member(id))? {
                return Ok((member, room));
            } else if room.door == RoomState::Locked {
                room.check_open()?;
            } else if room.members >= MOST_MEMBERS {
                return Err(fail!("too_large-members", room = room.name, limit = MOST_MEMBERS));
            }
            (room.door, room.members, room.active_at) = (RoomState::Open, room.members + 1, now().max(room.active_at));
            let member = Member { id, room: room.name.clone(), name, read: room.posted, ..Member::default() };
            transaction.put_member(member.clone())?;
            transaction.put_room(&room).map(|()| (member, room))
        };
        self.writer.write(join).await
    }

    pub async fn send(&self, visit: Visit, text: String) -> Result<RoomMessage> {
        self.database().check_room()?;
        let send = move |transaction: &mut Transaction| {
            let (member, room) = transaction.visit(&visit)?;
            let words = Body::Words { member: Some(member.id), sender: member.name.clone(), text };
            transaction.put_member(member)?;
            transaction.say(room, visit.call, words)
        };
        self.writer.write(send).await
    }

    /// For the operator, who need not join.
    pub async fn send_as(&self, room: String, sender: String, text: String, call: Uuid) -> Result<RoomMessage> {
        self.database().check_room()?;
        let send = move |transaction: &mut Transaction| {
            let found: Room = transaction.get(&keys::room(&room))?.ok_or_else(|| fail!("unknown_room", room = room))?;
            found.check_open()?;
            transaction.say(found, call, Body::Words { member: None, sender, text })
        };
        self.writer.write(send).await
    }

    /// Takes the member's next post, or the one after `cursor`.
    pub async fn deliver(&self, visit: Visit, cursor: Option<u64>) -> Result<Delivery> {
        self.writer.write(move |transaction| transaction.deliver(&visit, cursor)).await
    }

    pub async fn leave(&self, visit: Visit) -> Result<()> {
        let leave = move |transaction: &mut Transaction| {
            let known = transaction.get::<Member>(&visit.member_key())?;
            let member = match known.filter(|member| member.room == visit.room) {
                Some(member) if member.left_by == Some(visit.call) => return Ok(()),
                // Even from a locked room.
                Some(member) if member.left_by.is_none() => member,
                _ => transaction.visit(&visit)?.0,
            };
            transaction.dismiss(&member)?;
            transaction.put_member(Member { left_by: Some(visit.call), ..member })
        };
        self.writer.write(leave).await
    }

    pub async fn set_door(&self, room: String, door: RoomState) -> Result<()> {
        let set = move |transaction: &mut Transaction| {
            let found: Room = transaction.get(&keys::room(&room))?.ok_or_else(|| fail!("unknown_room", room = room))?;
            transaction.put_room(&Room { door, ..found })
        };
        self.writer.write(set).await
    }

    /// Forgets old posts, members that have long been away, and rooms that are left with neither.
    pub async fn expire_rooms(&self, posted_before: Timestamp, seen_before: Timestamp) -> Result<()> {
        let mut absent = Vec::new();
        self.each_record(keys::MEMBERS, |member: Member| {
            absent.extend((member.seen_at < seen_before).then_some(member.id));
            Ok(())
        })?;
        let forget = move |transaction: &mut Transaction| {
            for key in absent.into_iter().map(keys::member) {
                if let Some(member) = transaction.get::<Member>(&key)?.filter(|member| member.seen_at < seen_before) {
                    member.left_by.is_none().then(|| transaction.dismiss(&member)).transpose()?;
                    transaction.remove(key);
                }
            }
            Ok(())
        };
        self.writer.write(forget).await?;
        for Room { name, .. } in self.rooms()? {
            let expire = |name: String| self.writer.write(move |writing| writing.expire_room(&name, posted_before));
            while expire(name.clone()).await? {}
        }
        Ok(())
    }
}
