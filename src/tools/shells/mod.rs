//! The tools for shells that keep their state between commands.

pub mod sessions;
pub mod tmux;
