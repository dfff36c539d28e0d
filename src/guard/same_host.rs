//! Other aliases of the same machine, whose rules therefore hold too.

use std::collections::{BTreeSet, HashMap};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::{StreamExt, stream};
use tokio::sync::OnceCell;

use crate::config::files::Watched;
use crate::error::Result;
use crate::inventory::Origin;
use crate::inventory::setup::Setup;
use crate::model::server::{Server, Via};
use crate::ssh::{Holders, HostKey, Pool, Target};
use crate::sync::Lock;
use crate::sync::without_blocking_others;

const AT_ONCE: usize = 16;
const LOOKUP_TIME: Duration = Duration::from_secs(2);

/// A server that has rules of its own.
struct RuledServer {
    server: Arc<Server>,
    addresses: Vec<SocketAddr>,
    scanned: OnceCell<HostKey>,
}

type Found = (Watched, Vec<String>);

/// Holds for one reading of the configuration.
pub struct SameHostAliases {
    pub setup: Arc<Setup>,
    pub(super) homes: super::homes::Homes,
    ruled: OnceCell<(Vec<RuledServer>, BTreeSet<PathBuf>)>,
    found: Mutex<HashMap<(String, Option<HostKey>), Found>>,
}

async fn addresses(server: &Server) -> Vec<SocketAddr> {
    if server.via != Via::Direct {
        return Vec::new();
    }
    let found = tokio::time::timeout(LOOKUP_TIME, tokio::net::lookup_host((server.host.as_str(), server.port))).await;
    let plain = |address: SocketAddr| SocketAddr::new(address.ip().to_canonical(), address.port());
    found.ok().and_then(Result::ok).into_iter().flatten().map(plain).collect()
}

/// The same private address behind two jump hosts is two machines.
fn has_same_endpoint(left: &Server, right: &Server) -> bool {
    let has_same_way = match (&left.via, &right.via) {
        (Via::Jump(left), Via::Jump(right)) => has_same_endpoint(left, right),
        (left, right) => left == right,
    };
    left.host.eq_ignore_ascii_case(&right.host) && left.port == right.port && has_same_way
}

impl RuledServer {
    /// For an agent's record, whose address may be any of the machine's. No credential is sent.
    async fn shows(&self, key: &HostKey, pool: &Pool, caller: &Target) -> bool {
        let known = without_blocking_others(true, || HostKey::known_for(&self.server));
        if known.is_ok_and(|known| known.iter().any(|it| it.is_comparable(key))) {
            return false;
        }
        let target = Target { server: self.server.clone(), ..caller.clone() };
        self.scanned.get_or_try_init(|| pool.scan(&target)).await == Ok(key)
    }
}

impl SameHostAliases {
    pub fn new(setup: Arc<Setup>) -> Self {
        Self { setup, homes: Default::default(), ruled: OnceCell::new(), found: Mutex::default() }
    }

    /// False when no other server has a rule that this one lacks.
    pub fn may_matter(&self, alias: &str) -> bool {
        let own = self.setup.ruled.profile(alias);
        !own.is_separate && self.setup.ruled.by_profile.keys().any(|other| other.adds_to(own))
    }

    async fn gather(&self) -> (Vec<RuledServer>, BTreeSet<PathBuf>) {
        let locate = |alias: String| async move {
            let server = self.setup.inventory.resolve(&alias).await.ok()?;
            Some(RuledServer { addresses: addresses(&server).await, server, scanned: OnceCell::new() })
        };
        let aliases: Vec<_> = self.setup.ruled.by_profile.values().flatten().cloned().collect();
        let located: Vec<_> = stream::iter(aliases).map(locate).buffered(AT_ONCE).collect().await;
        let ruled: Vec<_> = located.into_iter().flatten().collect();
        let trusts = ruled.iter().map(|ruled| &ruled.server.trust);
        let files = trusts.flat_map(|trust| trust.user_files.iter().chain(&trust.global_files)).cloned().collect();
        (ruled, files)
    }

    /// One alias for each further set of rules. `shown` is the key that the server has just proved, once connected.
    pub async fn of(&self, target: &Target, shown: Option<HostKey>, pool: &Pool) -> Result<Vec<String>> {
        let server = &target.server;
        let asked = (target.server.alias.clone(), shown.clone());
        if let Some((_, same_host)) = self.found.locked().get(&asked).filter(|(files, _)| !files.changed()) {
            return Ok(same_host.clone());
        }
        let (ruled, files) = self.ruled.get_or_init(|| self.gather()).await;
        let mut watched = Watched::default();
        for file in files.iter() {
            watched.add(file);
        }
        let holders = without_blocking_others(true, || {
            let keys = [HostKey::known_for(server)?, Vec::from_iter(shown.clone())].concat();
            Holders::of(&keys, files.iter().map(AsRef::as_ref))
        })?;
        let own_addresses = addresses(server).await;
        let profile = |ruled: &RuledServer| self.setup.ruled.profile(&ruled.server.alias);
        let others = ruled.iter().filter(|other| profile(other).adds_to(self.setup.ruled.profile(&server.alias)));
        let (mut same_host, strangers): (Vec<_>, Vec<_>) = others.partition(|other| {
            has_same_endpoint(server, &other.server)
                || other.addresses.iter().any(|address| own_addresses.contains(address))
                || holders.include(&other.server)
        });
        let is_record = self.setup.inventory.entries.get(&server.alias).is_some_and(|it| it.origin == Origin::Record);
        if let Some(key) = shown.as_ref().filter(|_| is_record) {
            let scans: Vec<_> = strangers.iter().map(|other| other.shows(key, pool, target)).collect();
            let answers: Vec<_> = stream::iter(scans).buffered(AT_ONCE).collect().await;
            same_host.extend(
                strangers.into_iter().zip(answers).filter_map(|(other, is_same_host)| is_same_host.then_some(other)),
            );
        }
        let mut profiles = BTreeSet::new();
        same_host.retain(|other_alias| profiles.insert(profile(other_alias)));
        let same_host: Vec<_> = same_host.iter().map(|other_alias| other_alias.server.alias.clone()).collect();
        self.found.locked().insert(asked, (watched, same_host.clone()));
        Ok(same_host)
    }
}
