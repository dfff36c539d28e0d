//! The files that pickups have seen, and when each source was last polled.

use async_trait::async_trait;
use jiff::Timestamp;

use super::Transaction;
use super::{Backend, Scan, keys};
use crate::error::Result;
use crate::model::pickup::{PickupState, SeenFile};
use crate::model::raw_path::RawPath;
use crate::store::PickupStore;

impl Transaction<'_> {
    fn expire_pickup(&mut self, pickup: &str, polled_before: Timestamp) -> Result<()> {
        if self.get::<Timestamp>(&keys::poll(pickup))?.is_some_and(|at| at < polled_before) {
            for key in self.source.first_keys(&keys::seen_files(pickup), usize::MAX)? {
                self.remove(key);
            }
            self.remove(keys::poll(pickup));
        }
        Ok(())
    }
}

#[async_trait]
impl<B: Backend> PickupStore for B {
    async fn pickup_state(&self, key: &str) -> Result<PickupState> {
        let mut state = PickupState { polled_at: self.value(keys::poll(key)).await?, ..PickupState::default() };
        let prefix = keys::seen_files(key);
        for (key, file) in self.entries(Scan::values(prefix.clone(), usize::MAX)).await? {
            state.files.insert(RawPath(key[prefix.len()..].to_vec().into()), self.decode(&file)?);
        }
        Ok(state)
    }

    async fn record_pickup(
        &self,
        key: &str,
        polled_at: Option<Timestamp>,
        files: Vec<(RawPath, Option<SeenFile>)>,
    ) -> Result<()> {
        let pickup = key.to_owned();
        let record = move |transaction: &mut Transaction| {
            for (path, file) in files {
                let key = keys::seen_file(&pickup, path.0.as_bytes());
                match file {
                    Some(file) => transaction.put(key, &file)?,
                    None => transaction.remove(key),
                }
            }
            polled_at.map_or(Ok(()), |at| transaction.put(keys::poll(&pickup), &at))
        };
        self.write(record).await
    }

    async fn expire_pickups(&self, polled_before: Timestamp) -> Result<()> {
        let idle = |key: &[u8], at: Timestamp| {
            (at < polled_before).then(|| String::from_utf8_lossy(&key[keys::POLLS.len()..]).into_owned())
        };
        for pickup in self.gather(keys::POLLS, idle).await? {
            self.write(move |transaction| transaction.expire_pickup(&pickup, polled_before)).await?;
        }
        Ok(())
    }
}
