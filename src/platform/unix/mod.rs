//! Linux and macOS.

mod entry;
mod files;
mod paths;
mod process;
mod sockets;

pub use entry::*;
pub use files::*;
pub use paths::*;
pub use process::*;
pub use sockets::*;
