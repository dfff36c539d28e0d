//! The files that pickups have seen, and when each source was last polled.

use async_trait::async_trait;
use jiff::Timestamp;

use super::reader::Reader;
use super::writer::Transaction;
use super::{SledStore, keys};
use crate::error::Result;
use crate::model::pickup::{PickupState, SeenFile};
use crate::model::raw_path::RawPath;
use crate::store::PickupStore;

fn read_state(reader: &Reader, pickup: &str) -> Result<PickupState> {
    let database = reader.database();
    let mut state = PickupState { polled_at: database.get(&keys::poll(pickup))?, ..PickupState::default() };
    let range = keys::seen_files(pickup);
    let prefix = range.start.len();
    for key in database.keys(range, false, usize::MAX)? {
        if let Some(file) = database.get(&key)? {
            state.files.insert(RawPath(key[prefix..].to_vec().into()), file);
        }
    }
    Ok(state)
}

impl Transaction<'_> {
    fn expire_pickup(&mut self, pickup: &str, polled_before: Timestamp) -> Result<()> {
        if self.get::<Timestamp>(&keys::poll(pickup))?.is_some_and(|at| at < polled_before) {
            for key in self.shared.reader.database().keys(keys::seen_files(pickup), false, usize::MAX)? {
                self.remove(key);
            }
            self.remove(keys::poll(pickup));
        }
        Ok(())
    }
}

#[async_trait]
impl PickupStore for SledStore {
    async fn pickup_state(&self, key: &str) -> Result<PickupState> {
        let key = key.to_owned();
        self.scan(move |reader| read_state(reader, &key)).await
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
        self.writer.write(record).await
    }

    async fn expire_pickups(&self, polled_before: Timestamp) -> Result<()> {
        let find_idle = move |reader: &Reader| {
            let mut idle = Vec::new();
            for key in reader.database().keys(keys::all(keys::POLLS), false, usize::MAX)? {
                if reader.database().get::<Timestamp>(&key)?.is_some_and(|at| at < polled_before) {
                    idle.push(String::from_utf8_lossy(&key[1..]).into_owned());
                }
            }
            Ok(idle)
        };
        for pickup in self.scan(find_idle).await? {
            self.writer.write(move |transaction| transaction.expire_pickup(&pickup, polled_before)).await?;
        }
        Ok(())
    }
}
