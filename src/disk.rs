//! The disk that holds Convoi's own data: how much is free, and how to write to it durably.

use std::io::{self, Write};
use std::path::Path;

use crate::error::{Result, fail};
use crate::platform;
pub use crate::platform::sync_folder;

/// With less than this free, no new work is taken or started, so that running jobs can still record their end.
pub const LOW_BYTES: u64 = 8 << 20;

/// A filesystem that does not tell counts as having space.
pub fn free_bytes(path: &Path) -> u64 {
    platform::free_bytes(path).unwrap_or(u64::MAX)
}

pub fn check_space(path: &Path, bytes: u64) -> Result<()> {
    if free_bytes(path) < bytes { Err(fail!("disk_full-data", path = path)) } else { Ok(()) }
}

/// After a crash, the file holds either what it held before or all of `content`.
pub fn replace_file(path: &Path, content: &[u8]) -> io::Result<()> {
    let draft = path.with_added_extension("new");
    let mut file = platform::private_file().write(true).create(true).truncate(true).open(&draft)?;
    if let Err(cause) = file.write_all(content).and_then(|()| file.sync_data()) {
        drop(std::fs::remove_file(&draft));
        return Err(cause);
    }
    std::fs::rename(&draft, path)?;
    path.parent().map_or(Ok(()), sync_folder)
}
