//! What differs between operating systems. Only Unix is written.

mod files;
mod paths;
mod process;

pub use files::*;
pub use paths::*;
pub use process::*;
