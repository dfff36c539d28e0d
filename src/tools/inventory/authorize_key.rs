//! `ssh_authorize_key`.

use std::path::Path;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::files;
use crate::error::{Result, fail};
use crate::facts::Probe;
use crate::i18n::msg;
use crate::pipeline::file_access::{FileSource, Located};
use crate::pipeline::{Call, Tool, Toolset};
use crate::policy::Permit;
use crate::ssh::PublicKey;
use crate::tools::files::shown;
use crate::tools::files::write::{Manner, locate_for_writing, write};

const USUAL_FILE: &str = ".ssh/authorized_keys";

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::acting("ssh_authorize_key", Toolset::Inventory, plan_authorize, authorize)
            .unlisting(&["force"])
            .keeping_blanks(&["comment"]),
    ]
}

#[derive(Deserialize, JsonSchema)]
pub struct Authorize {
    target_alias: String,
    source: KeySource,
    user: Option<String>,
    authorized_keys_path: Option<String>,
    comment: Option<String>,
    dry_run: Option<bool>,
    #[serde(rename = "force")]
    _force: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
struct KeySource {
    r#type: Holder,
    pubkey: Option<String>,
    path: Option<String>,
    alias: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Holder {
    String,
    LocalPath,
    Alias,
}

#[derive(Serialize, JsonSchema)]
pub struct Authorized {
    message: String,
    path: String,
    fingerprint: String,
    already_present: bool,
    applied: bool,
    dry_run: bool,
}

/// A public key is no secret, so it is read even from the folders that are closed to agents.
async fn key(call: &Call, KeySource { r#type, pubkey, path, alias }: KeySource) -> Result<PublicKey> {
    let needed =
        |name, given: Option<String>| given.ok_or_else(|| fail!("missing_argument", name = format!("source.{name}")));
    call.warn_if_ignored("source.pubkey", pubkey.is_some() && !matches!(r#type, Holder::String));
    call.warn_if_ignored("source.path", path.is_some() && !matches!(r#type, Holder::LocalPath));
    call.warn_if_ignored("source.alias", alias.is_some() && !matches!(r#type, Holder::Alias));
    let found = match r#type {
        Holder::String => PublicKey::parse(&needed("pubkey", pubkey)?),
        Holder::LocalPath => {
            PublicKey::beside(&files::resolve(&call.local_path(&needed("path", path)?)?, Path::new("/")))
        }
        Holder::Alias => {
            let server =
                call.unguarded_target(&call.one_server("source.alias", &needed("alias", alias)?)?).await?.server;
            server.login.keys.iter().find_map(|path| PublicKey::inside(path).or_else(|| PublicKey::beside(path)))
        }
    };
    found.ok_or_else(|| fail!("bad_argument-public_key"))
}

async fn home_of(call: &Call, alias: &str, user: &str) -> Result<String> {
    let is_plain = user.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && user.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    let unknown = || fail!("not_found-account", user = user, alias = alias);
    let probe = is_plain.then(|| Probe::of(["sh", "-c", &format!("echo ~{user}")])).ok_or_else(unknown)?;
    let home = probe.output(call.prober(alias, None)?.run(&probe, |action| action).await?)?;
    Some(home.trim_end().to_owned()).filter(|home| home.starts_with('/')).ok_or_else(unknown)
}

struct KeyPlan {
    file: Located,
    key: PublicKey,
    comment: Option<String>,
    dry_run: bool,
}

async fn plan_authorize(call: Arc<Call>, asked: Authorize) -> Result<KeyPlan> {
    let Authorize { target_alias, source, user, authorized_keys_path, comment, dry_run, .. } = asked;
    if comment.as_ref().is_some_and(|comment| comment.contains(char::is_control)) {
        return Err(fail!("bad_argument-control", name = "comment"));
    }
    let alias = call.one_server("target_alias", &target_alias)?;
    let key = key(&call, source).await?;
    let own_account = call.unguarded_target(&alias).await?.server.user.clone();
    let sudo = user.filter(|user| *user != own_account);
    let dry_run = dry_run != Some(false);
    let path = match (authorized_keys_path, &sudo) {
        (Some(path), _) => path,
        (None, Some(user)) => format!("{}/{USUAL_FILE}", home_of(&call, &alias, user).await?),
        (None, None) => format!("~/{USUAL_FILE}"),
    };
    let file = locate_for_writing(&call, &FileSource::new(Some(alias), path), sudo).await?;
    Ok(KeyPlan { file, key, comment, dry_run })
}

async fn authorize(
    call: Arc<Call>,
    KeyPlan { file, key, comment, dry_run }: KeyPlan,
    permit: Permit,
) -> Result<Authorized> {
    let held = file.edited(&call).lock().await?;
    let end = &held.file.end;
    let mut content = Vec::new();
    if held.meta.is_some() {
        content = held.content().await?.clone();
    }
    let already_present = key.is_in(&String::from_utf8_lossy(&content));
    if !already_present && !dry_run {
        if let Some(folder) = end.path.parent()
            && end.files.stat(folder, true).await?.is_none()
        {
            end.files.make_folder(folder, 0o700).await?;
        }
        content.extend(content.last().filter(|last| **last != b'\n').map(|_| b'\n'));
        content.extend((key.line(comment.as_deref()) + "\n").bytes());
        let manner = Manner { mode: held.meta.is_none().then_some(0o600), ..Manner::default() };
        write(&call, &file.access, &held, &content, manner, &permit).await?;
    }
    let message = match (already_present, dry_run) {
        (true, _) => msg!("key-present"),
        (_, true) => msg!("key-would_add"),
        _ => msg!("key-added"),
    };
    let message = call.say(&message);
    let applied = !already_present && !dry_run;
    Ok(Authorized {
        message,
        path: shown(&end.path),
        fingerprint: key.fingerprint(),
        already_present,
        applied,
        dry_run,
    })
}
