//! The tools that edit servers and groups. They never touch the operator's files.

use std::path::Path;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::files;
use crate::config::servers::check_alias;
use crate::error::{Result, fail};
use crate::i18n::{Message, msg};
use crate::inventory::Origin;
use crate::inventory::records::{Record, Records};
use crate::pipeline::arguments::plain;
use crate::pipeline::views::Acknowledgement;
use crate::pipeline::{Call, Effect, Role, Tool, Toolset};
use crate::sync::blocking;

const LONGEST_FIELD: usize = 4096;
const MOST_RECORDS: usize = 100_000;

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::immediate("server_add", Toolset::Inventory, Effect::EditsRecords, add),
        Tool::immediate("server_remove", Toolset::Inventory, Effect::EditsRecords, remove),
        Tool::immediate("server_group_set", Toolset::Inventory, Effect::EditsRecords, set_group),
        Tool::immediate("server_group_remove", Toolset::Inventory, Effect::EditsRecords, remove_group),
    ]
}

#[derive(Deserialize, JsonSchema)]
pub struct Add {
    alias: String,
    host: String,
    user: String,
    #[schemars(range(min = 1))]
    port: Option<u16>,
    key_path: Option<String>,
    password: Option<String>,
    readonly: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Remove {
    alias: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct SetGroup {
    name: String,
    aliases: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct RemoveGroup {
    name: String,
}

async fn edit(
    call: Arc<Call>,
    change: impl FnOnce(&Call, &mut Records) -> Result<Message> + Send + 'static,
) -> Result<Acknowledgement> {
    blocking(move || {
        let message = call.app.edit_records(|records| {
            let count = |records: &Records| records.servers.len() + records.groups.len();
            let before = count(records);
            let message = change(&call, records)?;
            if count(records) > before.max(MOST_RECORDS) {
                return Err(fail!("too_large-records", limit = MOST_RECORDS));
            }
            Ok(message)
        })?;
        Ok(Acknowledgement { message: call.say(&message) })
    })
    .await
}

fn check_editable(call: &Call, alias: &str) -> Result<()> {
    match call.setup.inventory.entries.get(alias) {
        Some(entry) if entry.origin != Origin::Record => Err(fail!("exists-alias", alias = alias, path = &*entry.file)),
        // Otherwise an agent could lift the guard, or remove the server and add it again.
        _ if call.caller.role == Role::Agent && call.setup.inventory.is_readonly(alias) => {
            Err(fail!("denied-readonly", alias = alias))
        }
        _ if call.caller.role == Role::Agent && call.setup.ruled.has_own_rules(alias) => {
            Err(fail!("denied-ruled_record", name = alias))
        }
        _ => Ok(()),
    }
}

fn check_group_editable(call: &Call, name: &str) -> Result<()> {
    let is_fixed = call.caller.role == Role::Agent && call.setup.relies_on_group(name);
    if is_fixed { Err(fail!("denied-ruled_record", name = name)) } else { Ok(()) }
}

pub async fn add(
    call: Arc<Call>,
    Add { alias, host, user, port, key_path, password, readonly }: Add,
) -> Result<Acknowledgement> {
    check_editable(&call, &alias)?;
    plain("user", &user)?;
    for (name, text) in
        [("host", Some(&host)), ("user", Some(&user)), ("key_path", key_path.as_ref()), ("password", password.as_ref())]
    {
        if text.is_some_and(|text| text.len() > LONGEST_FIELD) {
            return Err(fail!("too_large-path", name = name, limit = LONGEST_FIELD));
        }
    }
    edit(call, move |call, records| {
        let known = records.servers.get(&alias).cloned().unwrap_or_default();
        let port = port.or(known.port);
        // A stored password goes only to the server that it was given for.
        let is_same_server = (&known.host, known.port) == (&host, port);
        if password.is_none() && known.password.is_some() && !is_same_server {
            call.warn(msg!("warning-password_dropped", alias = &alias));
        }
        let password = password.or(known.password.filter(|_| is_same_server));
        let key_path = key_path
            .map(|path| files::resolve(&path, call.caller.folder.as_deref().unwrap_or(Path::new("/"))))
            .or(known.key_path);
        let record = Record { host, user, port, key_path, password, readonly: readonly.unwrap_or(known.readonly) };
        record.check(&alias)?;
        records.servers.insert(alias.clone(), record);
        Ok(msg!("server-saved", alias = alias))
    })
    .await
}

pub async fn remove(call: Arc<Call>, Remove { alias }: Remove) -> Result<Acknowledgement> {
    check_editable(&call, &alias)?;
    edit(call, move |call, records| {
        records.servers.remove(&alias).ok_or_else(|| call.setup.inventory.unknown(&alias))?;
        for members in records.groups.values_mut() {
            members.retain(|member| *member != alias);
        }
        Ok(msg!("server-removed", alias = alias))
    })
    .await
}

pub async fn set_group(call: Arc<Call>, SetGroup { name, aliases }: SetGroup) -> Result<Acknowledgement> {
    check_alias(&name).and(check_group_editable(&call, &name))?;
    let members = call.setup.inventory.select(&aliases, false)?.aliases;
    edit(call, move |call, records| {
        if call.setup.inventory.groups.contains_key(&name) && !records.groups.contains_key(&name) {
            return Err(fail!("exists-group", name = name));
        }
        let message = msg!("group-saved", name = &name, count = members.len());
        records.groups.insert(name, members);
        Ok(message)
    })
    .await
}

pub async fn remove_group(call: Arc<Call>, RemoveGroup { name }: RemoveGroup) -> Result<Acknowledgement> {
    check_group_editable(&call, &name)?;
    edit(call, move |call, records| match records.groups.remove(&name) {
        Some(_) => Ok(msg!("group-removed", name = name)),
        None if call.setup.inventory.groups.contains_key(&name) => Err(fail!("exists-group", name = name)),
        None => Err(fail!(
            "unknown_group",
            name = &name,
            nearest = crate::error::nearest(&name, records.groups.keys().map(String::as_str), 3)
        )),
    })
    .await
}
