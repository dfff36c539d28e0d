//! Notices that wait for their delivery. Each is written by the commit of its event.

use std::sync::Arc;

use async_trait::async_trait;

use crate::error::Result;
use crate::model::notice::{DeliveryResult, Notice, Outbox, Subscription};

#[async_trait]
pub trait NoticeStore: Send + Sync {
    /// Later commits write their notices for these.
    fn set_subscriptions(&self, subscriptions: &Arc<[Subscription]>);

    async fn outbox(&self, destination: &str) -> Result<Outbox>;

    /// Every destination that has ever had a notice.
    async fn outbox_names(&self) -> Result<Vec<String>>;

    /// `None` for one that was settled long ago.
    async fn notice(&self, destination: &str, number: u64) -> Result<Option<Notice>>;

    async fn record_delivery(&self, destination: String, number: u64, delivery: DeliveryResult) -> Result<()>;
}
