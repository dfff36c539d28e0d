//! Moving files between this machine and servers.

mod copy;
mod exclude;
mod flow;
mod glob;
mod journal;
mod landing;
mod mover;
mod pass;
mod plan;
mod tally;

pub use exclude::Excludes;
pub use flow::Progress;
pub use landing::{End, PathGuard};
pub use mover::Mover;
pub use plan::Preview;

use crate::error::{Case, Code, Error};

/// Nothing else can work after such an error, and the job may go on later from where it was.
fn interrupts(error: &Error) -> bool {
    matches!(error.code(), Code::Unreachable | Code::SftpEnded | Code::Cancelled | Code::Storage)
        || error.is(Case::DataDiskFull)
}
