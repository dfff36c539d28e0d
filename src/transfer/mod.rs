//! Moving files between this machine and servers.

mod copy;
mod destination;
mod exclude;
mod executor;
mod flow;
mod glob;
mod journal;
mod pass;
mod pickup;
mod plan;
mod report;

pub use destination::{Endpoint, PathGuard};
pub use exclude::Excludes;
pub use executor::TransferExecutor;
pub use flow::Progress;
pub use journal::Journals;
pub use plan::Preview;

use crate::error::{Case, Code, Error};

/// Nothing else can work after such an error, and the job may go on later from where it was.
fn interrupts(error: &Error) -> bool {
    matches!(error.code(), Code::Unreachable | Code::SftpEnded | Code::Cancelled | Code::Storage)
        || matches!(error.code(), Code::DatabaseUnavailable | Code::OnAnotherNode)
        || error.is(Case::DataDiskFull)
}
