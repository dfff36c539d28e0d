//! What has happened since the daemon started, for `/metrics`.

use std::collections::BTreeMap;
use std::sync::Mutex;

use crate::model::job::Status;
use crate::sync::Lock;

#[derive(Clone, Default)]
pub struct Counts {
    /// By tool, and by whether it was answered or refused.
    pub calls: BTreeMap<(&'static str, bool), u64>,
    pub endings: BTreeMap<Status, u64>,
    /// By the code of the error.
    pub rejected: BTreeMap<String, u64>,
}

#[derive(Default)]
pub struct Counters(Mutex<Counts>);

impl Counters {
    pub fn count_call(&self, tool: &'static str, is_answered: bool) {
        *self.0.locked().calls.entry((tool, is_answered)).or_default() += 1;
    }

    pub fn count_ending(&self, status: Status) {
        *self.0.locked().endings.entry(status).or_default() += 1;
    }

    pub fn count_rejected(&self, code: &str) {
        *self.0.locked().rejected.entry(code.to_owned()).or_default() += 1;
    }

    pub fn read(&self) -> Counts {
        self.0.locked().clone()
    }
}
