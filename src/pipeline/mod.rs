//! The one path of every call, from its arguments to its result. It knows no tool by name.

pub mod admission;
pub mod approval;
pub mod arguments;
pub mod audit;
mod blanks;
pub mod call;
mod caller;
pub mod dashboard_words;
pub mod describe;
mod dispatch;
pub mod dry_run;
pub mod file_access;
pub mod job_request;
pub mod limits;
pub mod prober;
pub mod result;
mod schema;
mod scope;
mod spellings;
pub mod submit;
mod tool;
pub mod views;
pub mod wait;

pub use call::{Call, ProgressUpdate};
pub use caller::Caller;
pub use dispatch::{ToolResult, dispatch, outcome};
pub use tool::{Effect, Tool};

pub use crate::model::role::Role;
pub use crate::model::toolset::Toolset;
