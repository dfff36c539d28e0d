//! What pickups remember. Each source and destination has a key.

use async_trait::async_trait;
use jiff::Timestamp;

use crate::error::Result;
use crate::model::pickup::{PickupState, SeenFile};
use crate::model::raw_path::RawPath;

#[async_trait]
pub trait PickupStore: Send + Sync {
    async fn pickup_state(&self, key: &str) -> Result<PickupState>;

    /// `None` forgets a file. `polled_at` comes with the findings of a poll.
    async fn record_pickup(
        &self,
        key: &str,
        polled_at: Option<Timestamp>,
        files: Vec<(RawPath, Option<SeenFile>)>,
    ) -> Result<()>;

    /// Forgets the sources that have not been polled since.
    async fn expire_pickups(&self, polled_before: Timestamp) -> Result<()>;
}
