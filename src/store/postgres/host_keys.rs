//! The host keys that any node has come to know. The methods block.

use super::cluster::Cluster;
use super::database::{Statement, column, only_row, text, wait};
use crate::error::Result;

#[derive(Default)]
pub struct HostKeys {
    /// As known_hosts writes them.
    pub keys: Vec<String>,
    /// An operator has checked them, so they replace whatever a node knew.
    pub is_vouched: bool,
}

impl Cluster {
    pub fn host_keys(&self, host: &str) -> Result<Option<HostKeys>> {
        let look = Statement::new("SELECT keys, is_vouched FROM convoi.host_keys WHERE name = $1").bind(text(host));
        let Some(row) = wait(self.database.query(look))?.pop() else { return Ok(None) };
        Ok(Some(HostKeys { keys: column(&row, 0)?, is_vouched: column(&row, 1)? }))
    }

    /// Returns the keys that hold afterwards: those of the first node to offer any, unless these are vouched for.
    pub fn offer_host_keys(&self, host: &str, HostKeys { keys, is_vouched }: HostKeys) -> Result<Vec<String>> {
        let sql = "INSERT INTO convoi.host_keys AS known VALUES ($1, $2, $3) ON CONFLICT (name) DO UPDATE
            SET keys = CASE WHEN $3 THEN $2 ELSE known.keys END, is_vouched = known.is_vouched OR $3 RETURNING keys";
        let offer = Statement::new(sql).bind(text(host)).bind(keys).bind(is_vouched);
        column(&only_row(wait(self.database.query(offer))?)?, 0)
    }
}
