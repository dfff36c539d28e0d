//! Rooms, their members and their posts.

use std::sync::atomic::Ordering::Relaxed;

use async_trait::async_trait;
use jiff::Timestamp;
use uuid::Uuid;

use super::Transaction;
use super::{Backend, Scan, keys};
use crate::error::{Result, fail};
use crate::model::job::Job;
use crate::model::now;
use crate::model::room::{Body, JOBS_ROOM, JobEvent, Member, Room, RoomMessage, RoomState};
use crate::store::{Delivery, Membership, RoomStore, Topic};

const REMEMBERED_DELIVERIES: usize = 16;
const EXPIRED_IN_A_COMMIT: u64 = 5000;
const MOST_ROOMS: usize = 10_000;
const MOST_MEMBERS: u64 = 10_000;

/// The checks come in this order, so that each error is the nearest cause.
fn admit(membership: &Membership, member: Option<Member>, room: Option<Room>) -> Result<(Member, Room)> {
    let member = member.ok_or_else(|| fail!("unknown_client", id = &membership.member))?;
    let room = room.ok_or_else(|| fail!("unknown_room", room = &membership.room))?;
    room.check_open()?;
    if member.room != room.name || member.left_by.is_some() {
        return Err(fail!("not_member", id = member.id, room = room.name));
    }
    Ok((member, room))
}

impl Membership {
    fn member_key(&self) -> Vec<u8> {
        keys::member(self.member.trim().parse().unwrap_or_default())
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

    fn member(&self, membership: &Membership) -> Result<(Member, Room)> {
        admit(membership, self.get(&membership.member_key())?, self.get(&keys::room(&membership.room))?)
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
        while room.posted - room.expired > self.context().room_capacity.load(Relaxed) {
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

    pub fn post_event(&mut self, room: &str, id: Uuid, happening: JobEvent) -> Result<()> {
        let room = self.room_or_new(room)?;
        // Nobody could ever be given these, and a busy queue would pay for each.
        if room.state == RoomState::Locked || (room.name == JOBS_ROOM && room.members == 0) {
            return Ok(());
        }
        self.append(room, Uuid::new_v4(), Body::Event { id, happening }).map(drop)
    }

    pub fn announce(&mut self, job: &Job, happening: JobEvent) -> Result<()> {
        // A run's room hears of each server's end, and not of each step's.
        let is_news = job.step_of.is_none() || happening != JobEvent::Ended;
        let own_room = job.room.as_deref().filter(|room| *room != JOBS_ROOM && is_news);
        let mut rooms = std::iter::once(JOBS_ROOM).chain(own_room);
        rooms.try_for_each(|room| self.post_event(room, job.id, happening))
    }

    fn deliver(&mut self, membership: &Membership, cursor: Option<u64>) -> Result<Delivery> {
        let (mut member, room) = self.member(membership)?;
        if let Some(&(_, number)) = member.deliveries.iter().find(|(call, _)| *call == membership.call) {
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
            member.deliveries.push_front((membership.call, member.read));
        }
        let delivery = Delivery { post, cursor: member.read, missed: room.expired.saturating_sub(start) };
        self.put_member(member).map(|()| delivery)
    }

    fn dismiss(&mut self, member: &Member) -> Result<()> {
        let mut room = self.room_or_new(&member.room)?;
        room.members = room.members.saturating_sub(1);
        if room.members == 0 && room.state == RoomState::Open && room.name != JOBS_ROOM {
            room.state = RoomState::Deserted;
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
        if room.members == 0
            && room.expired == room.posted
            && room.active_at < before
            && room.state != RoomState::Locked
        {
            self.remove(keys::room(name));
        } else if room.expired > start {
            self.put(keys::room(name), &room)?;
        }
        Ok(room.expired - start == EXPIRED_IN_A_COMMIT)
    }
}

#[async_trait]
impl<B: Backend> RoomStore for B {
    fn set_room_capacity(&self, messages: usize) {
        self.context().room_capacity.store(messages as u64, Relaxed);
    }

    async fn room(&self, name: &str) -> Result<Option<Room>> {
        self.value(keys::room(name)).await
    }

    async fn rooms(&self) -> Result<Vec<Room>> {
        self.gather(keys::ROOMS, |_, room| Some(room)).await
    }

    async fn check_room_count(&self, name: &str) -> Result<()> {
        if self.room(name).await?.is_some() {
            return Ok(());
        }
        let keys = self.entries(Scan::keys(keys::ROOMS, MOST_ROOMS)).await?;
        if keys.len() == MOST_ROOMS { Err(fail!("too_large-rooms", limit = MOST_ROOMS)) } else { Ok(()) }
    }

    async fn messages_since(&self, room: &str, cursor: u64, limit: u64) -> Result<Vec<(u64, RoomMessage)>> {
        let scan = Scan { after: Some(keys::post(room, cursor)), ..Scan::values(keys::posts(room), limit as usize) };
        let mut messages = Vec::new();
        for (key, message) in self.entries(scan).await? {
            let number = keys::number_ending(&key);
            if number <= cursor.saturating_add(limit) {
                messages.push((number, self.decode(&message)?));
            }
        }
        Ok(messages)
    }

    async fn member(&self, membership: &Membership) -> Result<(Member, Room)> {
        let member = self.value(membership.member_key()).await?;
        admit(membership, member, self.room(&membership.room).await?)
    }

    async fn join(&self, room: String, name: String, id: Uuid) -> Result<(Member, Room)> {
        self.check_room_count(&room).await?;
        let join = move |transaction: &mut Transaction| {
            let mut room = transaction.room_or_new(&room)?;
            if let Some(member) = transaction.get(&keys::member(id))? {
                return Ok((member, room));
            } else if room.state == RoomState::Locked {
                room.check_open()?;
            } else if room.members >= MOST_MEMBERS {
                return Err(fail!("too_large-members", room = room.name, limit = MOST_MEMBERS));
            }
            (room.state, room.members, room.active_at) = (RoomState::Open, room.members + 1, now().max(room.active_at));
            let member = Member { id, room: room.name.clone(), name, read: room.posted, ..Member::default() };
            transaction.put_member(member.clone())?;
            transaction.put_room(&room).map(|()| (member, room))
        };
        self.add(join).await
    }

    async fn send(&self, membership: Membership, text: String) -> Result<RoomMessage> {
        let send = move |transaction: &mut Transaction| {
            let (member, room) = transaction.member(&membership)?;
            let words = Body::Words { member: Some(member.id), sender: member.name.clone(), text };
            transaction.put_member(member)?;
            transaction.say(room, membership.call, words)
        };
        self.add(send).await
    }

    async fn send_as(&self, room: String, sender: String, text: String, call: Uuid) -> Result<RoomMessage> {
        let send = move |transaction: &mut Transaction| {
            let found: Room = transaction.get(&keys::room(&room))?.ok_or_else(|| fail!("unknown_room", room = room))?;
            found.check_open()?;
            transaction.say(found, call, Body::Words { member: None, sender, text })
        };
        self.add(send).await
    }

    async fn deliver(&self, membership: Membership, cursor: Option<u64>) -> Result<Delivery> {
        self.write(move |transaction| transaction.deliver(&membership, cursor)).await
    }

    async fn leave(&self, membership: Membership) -> Result<()> {
        let leave = move |transaction: &mut Transaction| {
            let known = transaction.get::<Member>(&membership.member_key())?;
            let member = match known.filter(|member| member.room == membership.room) {
                Some(member) if member.left_by == Some(membership.call) => return Ok(()),
                // Even from a locked room.
                Some(member) if member.left_by.is_none() => member,
                _ => transaction.member(&membership)?.0,
            };
            transaction.dismiss(&member)?;
            transaction.put_member(Member { left_by: Some(membership.call), ..member })
        };
        self.write(leave).await
    }

    async fn set_room_state(&self, room: String, state: RoomState) -> Result<()> {
        let set = move |transaction: &mut Transaction| {
            let found: Room = transaction.get(&keys::room(&room))?.ok_or_else(|| fail!("unknown_room", room = room))?;
            transaction.put_room(&Room { state, ..found })
        };
        self.write(set).await
    }

    async fn expire_rooms(&self, posted_before: Timestamp, seen_before: Timestamp) -> Result<()> {
        let absent =
            self.gather(keys::MEMBERS, |_, member: Member| (member.seen_at < seen_before).then_some(member.id)).await?;
        let forget = move |transaction: &mut Transaction| {
            for key in absent.into_iter().map(keys::member) {
                if let Some(member) = transaction.get::<Member>(&key)?.filter(|member| member.seen_at < seen_before) {
                    member.left_by.is_none().then(|| transaction.dismiss(&member)).transpose()?;
                    transaction.remove(key);
                }
            }
            Ok(())
        };
        self.write(forget).await?;
        for Room { name, .. } in self.rooms().await? {
            let expire = |name: String| self.write(move |writing| writing.expire_room(&name, posted_before));
            while expire(name.clone()).await? {}
        }
        Ok(())
    }
}
