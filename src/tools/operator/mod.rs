//! What only the operator may ask. These are no tools: they exist on an operator's connection alone.

pub mod approvals;
pub mod dashboard;
pub mod output;
pub mod rooms;
pub mod runbooks;
pub mod servers;
