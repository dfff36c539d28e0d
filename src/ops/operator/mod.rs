//! What only the operator may ask. These are no tools: they exist on an operator's connection alone.

mod approvals;
mod boards;
mod output;
mod rooms;
mod servers;

use std::sync::LazyLock;

use super::Effect::{EditsRecords, Reads, ReadsServers, Talks};
use super::Tool;
use super::tool::tool;

pub static METHODS: LazyLock<Vec<Tool>> = LazyLock::new(|| {
    vec![
        tool("operator/check", "", ReadsServers, servers::check),
        tool("operator/import", "", EditsRecords, servers::import),
        tool("operator/trust", "", EditsRecords, servers::trust),
        // The decision writes its own record, in its own commit.
        tool("operator/decide", "", Talks, approvals::decide),
        tool("operator/audit_head", "", Reads, approvals::audit_head),
        tool("operator/batch_groups", "", Reads, output::groups),
        tool("operator/batch_output", "", Reads, output::follow),
        tool("operator/activity", "", Reads, boards::activity),
        tool("operator/stages", "", Reads, boards::stages),
        tool("operator/transfers", "", Reads, boards::transfers),
        tool("operator/audit", "", Reads, boards::audit),
        tool("operator/rooms", "", Reads, rooms::list),
        tool("operator/room_read", "", Reads, rooms::read),
        tool("operator/room_send", "", Talks, rooms::send),
        tool("operator/room_lock", "", EditsRecords, rooms::lock),
    ]
});
