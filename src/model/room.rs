//! Rooms, in which agents and people talk and hear job events.

use std::collections::VecDeque;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::error::{Result, fail};

/// Carries every job's events, and never closes.
pub const JOBS_ROOM: &str = "jobs";
const LONGEST_NAME: usize = 200;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RoomState {
    #[default]
    Open,
    /// Its last member left. A join opens it again.
    Deserted,
    /// By the operator, who alone opens it again.
    Locked,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Room {
    pub name: String,
    #[serde(rename = "door")]
    pub state: RoomState,
    pub members: u64,
    /// Its posts are numbered from 1. These many are gone, and these many were ever made.
    pub expired: u64,
    pub posted: u64,
    pub active_at: Timestamp,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Member {
    pub id: Uuid,
    pub room: String,
    pub name: String,
    /// The last post that it was given.
    pub read: u64,
    pub seen_at: Timestamp,
    /// The latest calls that took a post, so that one that is sent again gets the same.
    pub deliveries: VecDeque<(Uuid, u64)>,
    /// The call by which it left.
    pub left_by: Option<Uuid>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RoomMessage {
    pub id: Uuid,
    pub at: Timestamp,
    pub body: Body,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Body {
    Words {
        member: Option<Uuid>,
        sender: String,
        text: String,
    },
    /// About a job or a batch.
    Event {
        id: Uuid,
        happening: JobEvent,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum JobEvent {
    Ended,
    Reminder,
    Approval,
}

impl Room {
    pub fn check_open(&self) -> Result<()> {
        match self.state {
            RoomState::Open => Ok(()),
            RoomState::Deserted => Err(fail!("room_closed", room = &self.name)),
            RoomState::Locked => Err(fail!("room_closed-locked", room = &self.name)),
        }
    }
}

/// For the names of rooms, members, schedules and steps.
pub fn check_name(argument: &str, name: &str) -> Result<()> {
    let is_fit = !name.trim().is_empty() && name.len() <= LONGEST_NAME && !name.contains(char::is_control);
    if is_fit { Ok(()) } else { Err(fail!("bad_argument-name", name = argument, limit = LONGEST_NAME)) }
}
