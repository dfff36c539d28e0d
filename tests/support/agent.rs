//! An ssh-agent, whose socket is `agent` beside a test's config.

use std::process::Child;

use super::{Convoi, Mcp, until};

pub struct Agent(Child);

impl Agent {
    pub fn start(convoi: &Convoi, keys: &str) -> Self {
        let agent = Self(convoi.program("ssh-agent").arg("-Da").arg(convoi.path("agent")).spawn().unwrap());
        until("the agent listens", || convoi.path("agent").exists());
        convoi.sh(&format!("cd ..; SSH_AUTH_SOCK=agent ssh-add -q {keys}"));
        agent
    }

    pub fn client(&self, convoi: &Convoi) -> Mcp {
        let mut command = convoi.command(&["mcp"]);
        command.env("SSH_AUTH_SOCK", convoi.path("agent"));
        Mcp::open(command)
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        drop(self.0.kill().and_then(|()| self.0.wait()));
    }
}
