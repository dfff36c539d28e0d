//! What differs between operating systems. `unix` and `windows` export the same names.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;
#[cfg(any(windows, test))]
mod windows_names;

#[cfg(unix)]
pub use unix::*;
#[cfg(windows)]
pub use windows::*;

/// What `stat` tells of a file.
pub struct Status {
    /// With the bits of its type.
    pub mode: u32,
    pub size: u64,
    pub modified: i64,
    pub nanoseconds: u32,
    pub owner: Option<(u32, u32)>,
}

/// The device, and the file's number on it. Hard links share one.
pub type FileId = (u64, u64);
