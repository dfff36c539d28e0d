//! `server_list` and `server_group_list`.

use std::sync::Arc;

use futures::{StreamExt, stream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::{Result, ShownError};
use crate::inventory::Origin;
use crate::model::server::Via;
use crate::pipeline::arguments::{Names, Nothing};
use crate::pipeline::views::unless_empty;
use crate::pipeline::{Call, Effect, Tool, Toolset};

const DEFAULT_PAGE: usize = 100;
const LARGEST_PAGE: usize = 1000;
const LISTED_PROBLEMS: usize = 20;
const RESOLVED_AT_ONCE: usize = 8;
/// `ssh -G` costs a process for each. In a longer list, Ansible's hosts are shown as written.
const MOST_RESOLVED: usize = 1000;

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::immediate("server_list", Toolset::Default, Effect::Reads, list),
        Tool::immediate("server_group_list", Toolset::Inventory, Effect::Reads, groups),
    ]
}

#[derive(Deserialize, JsonSchema)]
pub struct ListArguments {
    alias: Option<Names>,
    #[schemars(range(min = 1))]
    limit: Option<usize>,
    cursor: Option<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ServerList {
    pub servers: Vec<ServerView>,
    pub total: usize,
    pub next_cursor: Option<String>,
    pub problems: Option<Vec<ShownError>>,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct ServerView {
    pub alias: String,
    pub host: Option<String>,
    pub port: Option<u16>,
    pub user: Option<String>,
    pub jump: Option<String>,
    pub groups: Vec<String>,
    pub readonly: bool,
    pub origin: Option<Origin>,
    pub file: Option<String>,
    pub line: Option<usize>,
    pub warnings: Option<Vec<String>>,
    pub error: Option<ShownError>,
}

#[derive(Serialize, JsonSchema)]
pub struct Groups {
    groups: Vec<Group>,
}

#[derive(Serialize, JsonSchema)]
struct Group {
    name: String,
    total: usize,
    aliases: Vec<String>,
}

async fn view(call: &Call, alias: &str, is_resolved: bool) -> ServerView {
    let inventory = &call.setup.inventory;
    let entry = call.setup.inventory.entries.get(alias);
    let mut view = ServerView {
        alias: alias.to_owned(),
        groups: inventory.groups_of(alias),
        readonly: inventory.is_readonly(alias),
        origin: entry.map(|entry| entry.origin),
        file: entry.map(|entry| entry.file.to_string_lossy().into_owned()),
        line: entry.and_then(|entry| entry.line),
        ..ServerView::default()
    };
    if let Some(Ok(settings)) =
        entry.filter(|entry| entry.origin == Origin::Ansible && !is_resolved).map(|entry| &entry.settings)
    {
        call.warn(crate::i18n::msg!("warning-as_written", limit = MOST_RESOLVED));
        let host = Some(settings.host.clone().unwrap_or_else(|| alias.to_owned()));
        return ServerView {
            host,
            port: settings.port,
            user: settings.user.clone(),
            jump: settings.jump.clone(),
            ..view
        };
    }
    match inventory.resolve(alias).await {
        Ok(server) => {
            (view.host, view.port, view.user) =
                (Some(server.host.clone()), Some(server.port), Some(server.user.clone()));
            view.jump = if let Via::Jump(jump) = &server.via { Some(jump.alias.clone()) } else { None };
            view.warnings = unless_empty(server.warnings.iter().map(|warning| call.say(warning)).collect());
        }
        Err(error) => view.error = Some(call.show(&error)),
    }
    view
}

pub async fn list(call: Arc<Call>, ListArguments { alias, limit, cursor }: ListArguments) -> Result<ServerList> {
    let inventory = &call.setup.inventory;
    let limit = limit.unwrap_or(DEFAULT_PAGE).min(LARGEST_PAGE);
    let selection = alias.map(|alias| call.select(alias.as_slice())).transpose()?;
    let mut aliases: Vec<&String> =
        selection.as_ref().map_or_else(|| inventory.entries.keys().collect(), |chosen| chosen.aliases.iter().collect());
    aliases.retain(|alias| call.sees_server(alias));
    aliases.sort_unstable();
    let rest = &aliases[cursor.map_or(0, |cursor| aliases.partition_point(|alias| **alias <= cursor))..];
    let is_resolved = aliases.len() <= MOST_RESOLVED;
    let views: Vec<_> = rest.iter().take(limit).map(|alias| view(&call, alias, is_resolved)).collect();
    Ok(ServerList {
        servers: stream::iter(views).buffered(RESOLVED_AT_ONCE).collect().await,
        total: aliases.len(),
        next_cursor: (rest.len() > limit).then(|| rest[limit - 1].clone()),
        problems: unless_empty(
            call.first_of("problems", LISTED_PROBLEMS, inventory.all_problems().filter(|_| call.scope().is_none()))
                .into_iter()
                .map(|problem| call.show(problem))
                .collect(),
        ),
    })
}

/// How many there are, and the first of them.
pub async fn page(call: &Arc<Call>, alias: Option<String>, limit: usize) -> Result<(usize, Vec<ServerView>)> {
    let listing =
        list(call.clone(), ListArguments { alias: alias.map(Names::One), limit: Some(limit), cursor: None }).await?;
    call.warn_if_cut("servers", listing.servers.len(), listing.total);
    Ok((listing.total, listing.servers))
}

pub async fn groups(call: Arc<Call>, _: Nothing) -> Result<Groups> {
    let groups = call.setup.inventory.groups.iter();
    let group = |(name, members): (&String, &std::collections::BTreeSet<String>)| {
        let seen = members.iter().filter(|alias| call.sees_server(alias));
        Group {
            name: name.clone(),
            total: seen.clone().count(),
            aliases: call.first_of(&format!("{name}.aliases"), DEFAULT_PAGE, seen.cloned()),
        }
    };
    Ok(Groups { groups: groups.map(group).filter(|group| group.total > 0 || call.scope().is_none()).collect() })
}
