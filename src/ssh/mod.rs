//! Connections to servers. No russh type leaves this module.

mod agent_forwarding;
mod algorithms;
mod dial;
mod forwarding;
mod host_key;
mod identities;
mod known_hosts;
mod login;
mod pool;
mod public_key;
mod remarks;
mod session;
mod shared_keys;
mod transport;
mod trust;

use std::path::PathBuf;
use std::sync::Arc;

pub use forwarding::Forwarder;
pub use host_key::{Holders, HostKey};
#[cfg(any(test, feature = "fuzzing"))]
pub use known_hosts::fuzz;
pub use pool::{ConnectionKind, KEEP_IN_A_CROWD, Pool};
pub use public_key::PublicKey;
pub use session::{ChannelEvent, Outbox, Request, Session};
pub use shared_keys::synchronise as synchronise_host_keys;
pub use transport::ByteStream;

use crate::model::server::Server;

/// A server, with the ssh-agent of whoever asks for it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    pub server: Arc<Server>,
    pub agent: Option<PathBuf>,
    /// That is a schedule, whose agent is the daemon's.
    pub is_scheduled: bool,
}
