//! What a function demands if it changes a machine outside a job.

/// Proof that the rules, and a person wherever they ask for one, have allowed all that a call has planned.
pub struct Permit(());

impl Permit {
    /// For the pipeline alone, which `tests/project.rs` checks.
    pub fn grant() -> Self {
        Self(())
    }
}
