//! Asking a server for a fact, or running a short command on it, within the rules.

use std::time::Duration;

use super::Call;
use crate::error::Result;
use crate::facts::{Fact, Probe, ProbeOutput};
use crate::policy::{Action, Permit};
use crate::ssh::{ConnectionKind, Target};

pub const DEFAULT_MAX_WAIT: Duration = Duration::from_secs(30);

pub struct Prober<'a> {
    pub call: &'a Call,
    pub alias: String,
    pub sudo: Option<String>,
    pub max_wait: Duration,
}

impl Call {
    pub fn prober(&self, alias: &str, sudo: Option<String>) -> Result<Prober<'_>> {
        Ok(Prober { call: self, alias: self.one_server("alias", alias)?, sudo, max_wait: DEFAULT_MAX_WAIT })
    }
}

impl Prober<'_> {
    /// `action` says what the probe amounts to.
    pub async fn run(&self, probe: &Probe, action: impl FnOnce(Action) -> Action) -> Result<ProbeOutput> {
        let target = self.call.target(&self.alias, ConnectionKind::Command, action).await?;
        probe.run(&self.call.app.pool, &target, self.sudo.as_ref(), self.max_wait).await
    }

    /// For a probe that only reads.
    pub async fn look(&self, probe: &Probe) -> Result<ProbeOutput> {
        self.run(probe, |action| action.looking(&probe.command(), self.sudo.as_deref())).await
    }

    pub async fn learn<T>(&self, fact: Fact<T>) -> Result<T> {
        fact.read(self.look(&fact.probe).await?)
    }
}
/// For a probe that changes the server, which `Call::target` has judged in the tool's plan.
pub async fn change(call: &Call, target: &Target, probe: &Probe, _: &Permit) -> Result<String> {
    probe.output(probe.run(&call.app.pool, target, None, DEFAULT_MAX_WAIT).await?)
}
