//! Keeping this node's known_hosts in step with what the cluster knows. All of it blocks.

use russh::keys::PublicKey;
use russh::keys::ssh_key::public::KeyData;
use sha2::{Digest, Sha256};

use super::known_hosts::Marker;
use super::trust;
use crate::error::{Error, Result, fail};
use crate::model::server::{Server, Via};
use crate::store::{Cluster, HostKeys};
use crate::sync::Lock;

fn written(key: &KeyData) -> Result<String> {
    PublicKey::from(key.clone()).to_openssh().map_err(Error::internal)
}

/// The same private address behind two jump hosts is two machines.
fn shared_name(server: &Server) -> String {
    let name = server.known_name();
    match &server.via {
        Via::Direct => name,
        Via::Jump(jump) => format!("{name} via {}", shared_name(jump)),
        // The command may hold a secret.
        Via::Command(command) => format!("{name} via {}", hex::encode(Sha256::digest(command))),
    }
}

fn disagreement(server: &Server) -> Error {
    fail!("host_key_changed-nodes", host = server.known_name(), alias = &server.alias)
}

/// For a key that is about to be recorded here. Of two nodes that meet a server at once, the first decides.
pub fn offer(cluster: &Cluster, server: &Server, key: &KeyData, is_vouched: bool) -> Result<()> {
    let key = written(key)?;
    let kept = cluster.offer_host_keys(&shared_name(server), HostKeys { keys: vec![key.clone()], is_vouched })?;
    if kept.contains(&key) { Ok(()) } else { Err(disagreement(server)) }
}

pub fn synchronise(cluster: &Cluster, server: &Server) -> Result<()> {
    let name = shared_name(server);
    let found = cluster.host_keys(&name)?;
    let _alone = trust::DECIDING.locked();
    let mut own = trust::entries(server)?;
    own.retain(|entry| entry.marker == Marker::None);
    let own_keys = own.iter().map(|entry| written(entry.key.key_data())).collect::<Result<Vec<_>>>()?;
    let shared = match found {
        Some(shared) => shared,
        None if own.is_empty() => return Ok(()),
        None => {
            let offered = HostKeys { keys: own_keys.clone(), is_vouched: false };
            HostKeys { keys: cluster.offer_host_keys(&name, offered)?, is_vouched: false }
        }
    };
    let agrees = own_keys.iter().any(|key| shared.keys.contains(key));
    if shared.is_vouched {
        for (entry, key) in own.iter().zip(&own_keys) {
            if !shared.keys.contains(key) && server.trust.user_files.contains(&entry.file) {
                trust::withdraw(entry, &server.known_name())?;
            }
        }
    } else if !agrees && !own.is_empty() {
        return Err(disagreement(server));
    }
    for key in shared.keys.iter().filter(|_| !agrees) {
        trust::remember(server, PublicKey::from_openssh(key).map_err(Error::internal)?.key_data())?;
    }
    Ok(())
}
