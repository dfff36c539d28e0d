//! What only the operator may ask. These are no tools: they exist on an operator's connection alone.

mod rooms;
mod servers;

use std::sync::LazyLock;

use super::Effect::{Adjusts, EditsRecords, Reads, ReadsServers};
use super::Tool;
use super::tool::tool;

pub static METHODS: LazyLock<Vec<Tool>> = LazyLock::new(|| {
    vec![
        tool("operator/check", "", ReadsServers, servers::check),
        tool("operator/import", "", EditsRecords, servers::import),
        tool("operator/trust", "", EditsRecords, servers::trust),
        tool("operator/rooms", "", Reads, rooms::list),
        tool("operator/room_read", "", Reads, rooms::read),
        tool("operator/room_send", "", Adjusts, rooms::send),
        tool("operator/room_lock", "", EditsRecords, rooms::lock),
    ]
});
