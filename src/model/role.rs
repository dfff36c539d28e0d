//! What a caller is, which decides what it may do.

use serde::{Deserialize, Serialize};

/// Each of the last three may do all that the one before it may.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    Agent,
    Viewer,
    Approver,
    Operator,
}

impl Role {
    pub const ALL: [Self; 4] = [Self::Agent, Self::Viewer, Self::Approver, Self::Operator];

    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn is_person(self) -> bool {
        self != Self::Agent
    }

    pub fn may_decide(self) -> bool {
        self >= Self::Approver
    }
}

/// Whether `typed` names a caller such as `token:ci`: whole, by its kind, or by its own name.
pub fn names_caller(typed: &str, who: &str) -> bool {
    who == typed || who.split_once(':').is_some_and(|(kind, name)| typed == kind || typed == name)
}
