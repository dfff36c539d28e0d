//! Windows. The functions mean what those of `unix` do, where they are described.

mod access;
mod entry;
mod files;
mod paths;
mod pipes;
mod process;
mod system;

pub use access::{close_folder_to_others, is_open_to_others, is_owned_by_this_account, user_id};
pub use entry::*;
pub use files::*;
pub use paths::*;
pub use pipes::*;
pub use process::*;
