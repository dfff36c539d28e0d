//! What differs between operating systems. Only Unix is written.

mod files;
mod process;

pub use files::*;
pub use process::*;
