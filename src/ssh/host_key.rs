//! Host keys as a way to tell that two names are one machine.

use std::path::Path;

use russh::keys::PublicKey;
use russh::keys::ssh_key::public::KeyData;

use super::known_hosts::{self, Marker};
use super::trust;
use crate::error::Result;
use crate::model::server::Server;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HostKey(pub(super) KeyData);

/// The host patterns of the known_hosts lines that hold one of some keys.
pub struct Holders(Vec<String>);

impl HostKey {
    pub fn known_for(server: &Server) -> Result<Vec<Self>> {
        let plain = trust::entries(server)?.into_iter().filter(|entry| entry.marker == Marker::None);
        Ok(plain.map(|entry| Self(entry.key.key_data().clone())).collect())
    }

    pub fn is_comparable(&self, other: &Self) -> bool {
        self.0.algorithm() == other.0.algorithm()
    }
}

impl Holders {
    pub fn of<'a>(keys: &[HostKey], files: impl Iterator<Item = &'a Path>) -> Result<Self> {
        let written: Vec<_> = keys.iter().filter_map(|key| PublicKey::from(key.0.clone()).to_openssh().ok()).collect();
        let mut hosts = Vec::new();
        for file in files {
            let bytes = known_hosts::read(file)?;
            for line in encoding_rs::UTF_8.decode(&bytes).0.lines().filter(|line| !line.starts_with(['#', '@'])) {
                if let [names, _, key, ..] = line.split_ascii_whitespace().collect::<Vec<_>>()[..]
                    && written.iter().any(|text| text.split(' ').nth(1) == Some(key))
                {
                    hosts.push(names.to_owned());
                }
            }
        }
        Ok(Self(hosts))
    }

    pub fn include(&self, server: &Server) -> bool {
        let name = server.known_name();
        self.0.iter().any(|hosts| known_hosts::applies(hosts, &name))
    }
}
