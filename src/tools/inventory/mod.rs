//! The tools that list servers, and that edit Convoi's own records and notes.

pub mod authorize_key;
pub mod notes;
pub mod records;
pub mod servers;
