//! What each destination of notices wants, with its groups spelt out.

use std::sync::Arc;

use super::Inventory;
use crate::config::Config;
use crate::i18n::msg;
use crate::model::notice::Subscription;

/// A filter that names no server is a problem of the inventory, and lets everything through meanwhile.
pub fn resolve(config: &Config, inventory: &mut Inventory) -> Arc<[Subscription]> {
    let mut subscriptions = Vec::new();
    for (name, destination) in &config.notify {
        let servers = match destination.servers.as_ref().map(|selectors| inventory.select(selectors, true)) {
            Some(Ok(selection)) => Some(selection.aliases.into_iter().collect()),
            Some(Err(error)) => {
                inventory.problems.push(error.within(msg!("place-destination", name = name)));
                None
            }
            None => None,
        };
        subscriptions.push(Subscription {
            destination: name.clone(),
            events: destination.events.clone(),
            servers,
            schedules: destination.schedules.clone(),
            runbooks: destination.runbooks.clone(),
            backlog: destination.backlog as u64,
        });
    }
    subscriptions.into()
}
