//! Lending the ssh-agent to a server's commands.

use std::path::PathBuf;

use russh::Channel;
use russh::client::{ChannelOpenHandle, Msg};
use russh::keys::agent::AgentSessionBinding;

use super::identities::connect_to_agent;

#[derive(Clone)]
pub struct ForwardedAgent {
    pub socket: PathBuf,
    pub binding: Option<AgentSessionBinding>,
}

impl ForwardedAgent {
    /// Serves one program on the server. Dropping `consent` refuses it.
    pub async fn serve(self, channel: Channel<Msg>, consent: ChannelOpenHandle) {
        let Ok(mut agent) = connect_to_agent(&self.socket).await else { return };
        if let Some(binding) = &self.binding {
            // So that the agent can apply `ssh-add -h`. One that knows no such limits refuses this, and still works.
            drop(agent.bind_session(binding, true).await);
        }
        consent.accept().await;
        drop(tokio::io::copy_bidirectional(&mut channel.into_stream(), &mut agent.into_inner()).await);
    }
}
