//! The `project_*` tools: a local folder, and where it is deployed.

pub mod journals;

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::files::folders::{self, Compared, Folders};
use crate::error::{Result, fail};
use crate::i18n::msg;
use crate::model::documents::Project;
use crate::model::room::check_name;
use crate::pipeline::arguments::{Nothing, SudoChoice};
use crate::pipeline::file_access::FileSource;
use crate::pipeline::limits::check_path;
use crate::pipeline::views::Acknowledgement;
use crate::pipeline::{Call, Effect, Tool, Toolset};

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::immediate("project_set", Toolset::Projects, Effect::EditsRecords, set).keeping_blanks(&[
            "description",
            "servers",
            "ignore",
            "tags",
            "network",
        ]),
        Tool::immediate("project_get", Toolset::Projects, Effect::Reads, get),
        Tool::immediate("project_list", Toolset::Projects, Effect::Reads, list),
        Tool::immediate("project_remove", Toolset::Projects, Effect::EditsRecords, remove),
        Tool::immediate("project_resolve", Toolset::Projects, Effect::Reads, resolve),
        Tool::immediate("project_diff", Toolset::Projects, Effect::ReadsServers, diff),
    ]
}

const IGNORED_BY_DEFAULT: [&str; 5] = ["node_modules", ".git", "dist", "coverage", ".env"];
const USUAL_ROLE: &str = "prod";

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct NamedProject {
    name: String,
    #[serde(flatten)]
    project: Project,
}

#[derive(Deserialize, JsonSchema)]
pub struct Named {
    name: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct Role {
    name: String,
    role: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Diff {
    #[serde(flatten)]
    role: Role,
    #[serde(default)]
    include_diff: bool,
    sudo: Option<SudoChoice>,
    #[serde(rename = "compact")]
    _compact: Option<bool>,
}

#[derive(Serialize, JsonSchema)]
pub struct ProjectList {
    projects: BTreeMap<String, Project>,
    count: usize,
}

#[derive(Serialize, JsonSchema)]
pub struct Resolved {
    name: String,
    role: Option<String>,
    local: Option<FileSource>,
    remote: Option<FileSource>,
    ignore: Vec<String>,
    runtime: Option<Map<String, Value>>,
    url: Option<String>,
    description: Option<String>,
    network: Option<Map<String, Value>>,
}

/// A token sees only its own servers among a project's.
fn as_seen(call: &Call, mut project: Project) -> Project {
    if let Some(servers) = &mut project.servers {
        servers.retain(|_, place| call.sees_server(&place.alias));
    }
    project
}

pub async fn set(call: Arc<Call>, NamedProject { name, mut project }: NamedProject) -> Result<NamedProject> {
    check_name("name", &name)?;
    call.walk(true, project.ignore.as_deref().unwrap_or_default())?;
    if let Some(local) = &mut project.local {
        local.path = check_path("local.path", &local.path).and(call.local_path(&local.path))?;
    }
    for place in project.servers.iter_mut().flat_map(BTreeMap::values_mut) {
        place.alias = check_path("path", &place.path).and(call.one_server("alias", &place.alias))?;
    }
    let merge = |known: Option<Project>| {
        let known = known.unwrap_or_default();
        let project = project.clone();
        Ok(Project {
            description: project.description.or(known.description),
            local: project.local.or(known.local),
            servers: project.servers.or(known.servers),
            ignore: project.ignore.or(known.ignore),
            tags: project.tags.or(known.tags),
            network: project.network.or(known.network),
        })
    };
    Ok(NamedProject { project: call.app.store.edit_document(&name, merge).await?, name })
}

pub async fn get(call: Arc<Call>, Named { name }: Named) -> Result<NamedProject> {
    Ok(NamedProject { project: as_seen(&call, call.document(&name).await?), name })
}

pub async fn list(call: Arc<Call>, _: Nothing) -> Result<ProjectList> {
    let all = call.app.store.documents().await?.into_iter();
    let projects: BTreeMap<_, _> = all.map(|(name, project)| (name, as_seen(&call, project))).collect();
    Ok(ProjectList { count: projects.len(), projects })
}

pub async fn remove(call: Arc<Call>, Named { name }: Named) -> Result<Acknowledgement> {
    call.document::<Project>(&name).await?;
    call.app.store.remove_document::<Project>(&name).await?;
    Ok(Acknowledgement { message: call.say(&msg!("record-removed", name = name)) })
}

pub async fn resolve(call: Arc<Call>, Role { name, role }: Role) -> Result<Resolved> {
    let Project { description, local, servers, ignore, network, .. } = as_seen(&call, call.document(&name).await?);
    let mut servers = servers.unwrap_or_default();
    let only = || servers.keys().next().filter(|_| servers.len() == 1).cloned();
    let role = role.or_else(only).or((!servers.is_empty()).then(|| USUAL_ROLE.to_owned()));
    let place = role.as_ref().map(|role| {
        let roles: Vec<_> = servers.keys().cloned().collect();
        servers.remove(role).ok_or_else(|| fail!("unknown_name-role", name = role, roles = roles))
    });
    let place = place.transpose()?;
    let source =
        |alias, path, side: &str| FileSource { label: Some(format!("{name}:{side}")), ..FileSource::new(alias, path) };
    Ok(Resolved {
        local: local.map(|local| source(None, local.path, "local")),
        remote: place.clone().zip(role.as_ref()).map(|(place, role)| source(Some(place.alias), place.path, role)),
        ignore: ignore.unwrap_or_else(|| IGNORED_BY_DEFAULT.map(str::to_owned).into()),
        runtime: place.clone().and_then(|place| place.runtime),
        url: place.and_then(|place| place.url),
        name,
        role,
        description,
        network,
    })
}

pub async fn diff(call: Arc<Call>, Diff { role, include_diff, sudo, .. }: Diff) -> Result<Compared> {
    let Resolved { name, local, remote, ignore: ignore_patterns, .. } = resolve(call.clone(), role).await?;
    let (source1, source2) = local.zip(remote).ok_or_else(|| fail!("incomplete_project", name = name))?;
    let recursive = None;
    let compare_content = None;
    folders::compare(
        call,
        Folders { source1, source2, recursive, compare_content, include_diff, ignore_patterns, sudo },
    )
    .await
}
