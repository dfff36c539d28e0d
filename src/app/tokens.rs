//! Knowing a token by its secret, and holding it to its rate.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::sync::{Arc, Mutex};

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use sha2::{Digest, Sha256};

use crate::config::secret;
use crate::error::{Result, fail};
use crate::inventory::setup::Setup;
use crate::model::role::Role;
use crate::sync::Lock;

/// Secrets are compared by digest, so that the time of a lookup says nothing of one.
pub type SecretDigest = [u8; 32];
type Names = HashMap<SecretDigest, Vec<String>>;

#[derive(Default)]
pub struct Tokens {
    names: tokio::sync::Mutex<Option<(Arc<Setup>, Arc<Names>)>>,
    /// By token and rate, since the rate may be edited.
    limiters: Mutex<HashMap<(String, usize), DefaultDirectRateLimiter>>,
}

pub fn digest_of(secret: &str) -> SecretDigest {
    Sha256::digest(secret.trim()).into()
}

impl Tokens {
    async fn names(&self, setup: &Arc<Setup>) -> Arc<Names> {
        let mut kept = self.names.lock().await;
        if let Some((_, names)) = kept.as_ref().filter(|(of, _)| Arc::ptr_eq(of, setup)) {
            return names.clone();
        }
        let mut names = Names::new();
        for (name, token) in &setup.config.http.tokens {
            match secret::reveal(&token.secret).await {
                Ok(text) if text.trim().is_empty() => tracing::error!(name, "the token's secret is empty"),
                Ok(text) => names.entry(digest_of(&text)).or_default().push(name.clone()),
                Err(error) => tracing::error!(name, code = error.code().name(), "the token's secret is not available"),
            }
        }
        kept.insert((setup.clone(), Arc::new(names))).1.clone()
    }

    /// The name and the role of the token that has this secret now.
    pub async fn find(&self, setup: &Arc<Setup>, digest: &SecretDigest) -> Result<(String, Role)> {
        let names = self.names(setup).await.get(digest).cloned().unwrap_or_default();
        let mut holders =
            names.iter().filter_map(|name| Some((name.clone(), setup.config.http.tokens.get(name)?.role)));
        let (name, role) = holders.next().ok_or_else(|| fail!("unauthorized"))?;
        // A slip in the config must not give a viewer an operator's rights.
        if holders.any(|(_, other)| other != role) {
            return Err(fail!("unauthorized-shared", names = names));
        }
        Ok((name, role))
    }

    /// False once it has made `rate` requests within a second.
    pub fn spend(&self, token: &str, rate: usize) -> bool {
        let Some(per_second) = NonZeroU32::new(rate.try_into().unwrap_or(u32::MAX)) else { return false };
        let mut limiters = self.limiters.locked();
        let limiter = limiters.entry((token.to_owned(), rate));
        limiter.or_insert_with(|| RateLimiter::direct(Quota::per_second(per_second))).check().is_ok()
    }
}
