//! How a tool that starts no job gets at files, here or on a server, within the rules.

use std::path::Path;
use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use typed_path::UnixPathBuf;

use super::Call;
use super::limits::check_path;
use crate::edit::EditedFile;
use crate::error::{Result, fail};
use crate::exec::Sudo;
use crate::files::RegularFile;
use crate::files::diff::Version;
use crate::files::tree::Walk;
use crate::fs::{Filesystem, Local, Meta, Sandbox};
use crate::guard::path_guard;
use crate::masks::{self, Masks};
use crate::model::spec::{Side, Transfer};
use crate::platform;
use crate::policy::{Action, Usage};
use crate::ssh::ConnectionKind;
use crate::transfer::{Endpoint, Excludes};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LocationKind {
    Local,
    Remote,
}

#[derive(Clone, Deserialize, JsonSchema)]
pub struct Machine {
    pub r#type: LocationKind,
    pub alias: Option<String>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct FileSource {
    pub r#type: LocationKind,
    pub path: String,
    pub alias: Option<String>,
    pub label: Option<String>,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct FileOrigin {
    server: String,
    r#type: LocationKind,
    path: String,
    pub label: String,
}

/// One machine's files, as far as the call may use them.
#[derive(Clone)]
pub struct FileAccess {
    pub alias: Option<String>,
    pub sudo: Option<String>,
    pub home: Endpoint,
    pub encoding: &'static Encoding,
    pub own_masks: Arc<Masks>,
}

/// A path on one machine, with its links followed.
#[derive(Clone)]
pub struct Located {
    pub access: FileAccess,
    pub end: Endpoint,
    pub meta: Option<Meta>,
    pub origin: FileOrigin,
}

pub fn server_name(alias: Option<&String>) -> String {
    alias.map_or("localhost", String::as_str).to_owned()
}

impl LocationKind {
    pub fn of(alias: Option<&String>) -> Self {
        alias.map_or(Self::Local, |_| Self::Remote)
    }
}

impl Machine {
    pub fn of(alias: Option<String>) -> Self {
        Self { r#type: LocationKind::of(alias.as_ref()), alias }
    }
}

impl FileSource {
    pub fn new(alias: Option<String>, path: String) -> Self {
        Self { r#type: LocationKind::of(alias.as_ref()), path, alias, label: None }
    }

    pub fn origin(&self) -> FileOrigin {
        let server = server_name(self.alias.as_ref());
        let label = self.label.clone().unwrap_or_else(|| format!("{server}:{}", self.path));
        FileOrigin { server, r#type: self.r#type, path: self.path.clone(), label }
    }
}

impl FileAccess {
    /// Returns whether it found a secret.
    pub fn hide(&self, bytes: &mut [u8]) -> bool {
        masks::current().hide_bytes(bytes) | self.own_masks.hide_bytes(bytes)
    }

    /// How far a secret can reach past a cut.
    pub fn margin(&self) -> u64 {
        masks::current().longest.max(self.own_masks.longest) as u64
    }

    pub fn absolute(&self, call: &Call, typed: &str) -> Result<UnixPathBuf> {
        Ok(self.home.files.absolute(&if self.alias.is_none() { call.local_path(typed)? } else { typed.to_owned() }))
    }

    pub async fn find(&self, call: &Call, typed: &str) -> Result<(Endpoint, Option<Meta>)> {
        self.home.at(self.absolute(call, typed)?).resolved().await
    }
}

impl Located {
    pub fn file(&self) -> Result<RegularFile> {
        RegularFile::new(&self.end.files, self.end.path.clone(), self.meta)
    }

    pub fn edited(&self, call: &Call) -> EditedFile {
        let FileAccess { alias, encoding, own_masks, .. } = self.access.clone();
        EditedFile { end: self.end.clone(), alias, encoding, own_masks, most_bytes: call.setup.config.limits.stdin }
    }

    pub fn version(&self, bytes: Option<Vec<u8>>) -> Version {
        Version { label: self.origin.label.clone(), bytes, encoding: self.access.encoding }
    }
}

impl Call {
    /// By "local" they would mean their own machine, and get the daemon's.
    fn is_person_elsewhere(&self) -> bool {
        self.caller.role.is_person() && self.caller.token.is_some()
    }

    /// A relative path starts at the client's working folder.
    pub fn local_path(&self, typed: &str) -> Result<String> {
        // Only a runbook's file gives such a caller a folder.
        if self.is_person_elsewhere() && self.caller.folder.is_none() {
            return Err(fail!("denied-remote_files", path = typed));
        }
        let path = platform::with_slashes(typed);
        if Path::new(&*path).is_absolute() || path.starts_with("~/") || path == "~" {
            return Ok(path.into_owned());
        }
        let folder = self.caller.folder.as_ref().ok_or_else(|| fail!("bad_argument-relative", path = typed))?;
        // Windows' `D:a` starts at a working folder that only the client's shell knows.
        let joined = Some(folder.join(&*path)).filter(|joined| joined.is_absolute());
        let joined = joined.ok_or_else(|| fail!("bad_argument-drive", path = typed))?;
        Ok(platform::with_slashes(&joined.to_string_lossy()).into_owned())
    }

    /// Where an agent may read and write on this machine.
    pub fn roots(&self) -> Vec<std::path::PathBuf> {
        if self.is_person_elsewhere() {
            return Vec::new();
        }
        // Desktop clients start their servers in `/`, which nobody chose as a root.
        let working_folder = || self.caller.folder.iter().filter(|folder| folder.parent().is_some()).cloned().collect();
        self.setup.config.local.roots.clone().unwrap_or_else(working_folder)
    }

    pub fn sandbox(&self) -> Option<Arc<Sandbox>> {
        (!self.caller.is_local_operator())
            .then(|| Arc::new(self.app.transfer_executor.sandbox(&self.roots(), &self.setup)))
    }

    pub async fn access(
        &self,
        place: &Machine,
        sudo: Option<String>,
        paths: &[String],
        usage: Usage,
    ) -> Result<FileAccess> {
        for path in paths.iter() {
            check_path("path", path)?;
        }
        let alias = match (place.r#type, &place.alias) {
            (LocationKind::Remote, Some(alias)) => self.one_server("alias", alias)?,
            (LocationKind::Remote, None) => return Err(fail!("missing_argument", name = "alias")),
            (LocationKind::Local, Some(_)) => return Err(fail!("bad_argument-local_alias")),
            (LocationKind::Local, None) => {
                if sudo.is_some() {
                    self.warn(crate::i18n::msg!("warning-local_sudo"));
                }
                let sandbox = self.sandbox();
                let home = Endpoint { files: Arc::new(Local(sandbox.clone())), sandbox, rules: None, path: "/".into() };
                return Ok(FileAccess { alias: None, sudo: None, home, encoding: UTF_8, own_masks: Arc::default() });
            }
        };
        let action = |action: Action| {
            paths.iter().fold(action, |action, path| action.touching(path, usage)).elevated(sudo.as_ref())
        };
        let (target, same_host) = self.target_and_same_host(&alias, ConnectionKind::Bulk, action).await?;
        let elevation = Sudo::of(sudo.as_ref(), &target.server).await?;
        let max_wait = Some(target.server.longest_silence().saturating_mul(2));
        let files = crate::fs::connect(&self.app.pool, &target, elevation, max_wait).await?;
        let names = vec![(Side::Target, [vec![alias.clone()], same_host].concat())];
        let rules = path_guard(&self.setup, names, self.is_approved, false).map(|it| (it, Side::Target, usage));
        Ok(FileAccess {
            home: Endpoint { files, sandbox: None, rules, path: "/".into() },
            encoding: self.setup.inventory.encoding_of(&alias),
            own_masks: Arc::new(Masks::of_login(&target.server)),
            alias: Some(alias),
            sudo,
        })
    }

    pub async fn locate(&self, source: &FileSource, sudo: Option<String>, usage: Usage) -> Result<Located> {
        let place = Machine { r#type: source.r#type, alias: source.alias.clone() };
        let access = self.access(&place, sudo, std::slice::from_ref(&source.path), usage).await?;
        let (end, meta) = access.find(self, &source.path).await?;
        Ok(Located { access, end, meta, origin: source.origin() })
    }

    pub fn walk(&self, is_recursive: bool, ignored: &[String]) -> Result<Walk> {
        self.check_count(ignored.len())?;
        Ok(Walk { excludes: Excludes::new(ignored, false)?, is_recursive, depth: self.setup.config.limits.tree_depth })
    }

    pub fn check_count(&self, count: usize) -> Result<()> {
        let limit = self.setup.config.limits.steps;
        if count > limit { Err(fail!("too_large-steps", count = count, limit = limit)) } else { Ok(()) }
    }
}

/// Refuses at once what the transfer itself checks again when it runs.
pub fn confine(call: &Call, transfer: &mut Transfer) -> Result<()> {
    let roots = call.roots();
    let sandbox = call.app.transfer_executor.sandbox(&roots, &call.setup);
    transfer.roots = Some(roots);
    let mut locations = transfer
        .pairs
        .iter()
        .flat_map(|pair| [&pair.source, &pair.destination])
        .filter(|location| location.side == Side::Local);
    locations.try_for_each(|location| {
        call.local_path(&location.path)?;
        let files: &dyn Filesystem = &Local(None);
        sandbox.admit(&platform::native_path(&files.absolute(&location.path))).map(drop)
    })
}
