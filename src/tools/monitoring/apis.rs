//! `api_add`, `api_list`, `api_remove`, `api_check` and `check_api_health`.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::http::Uri;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::{Result, ShownError, fail};
use crate::facts::network::{self, Response};
use crate::i18n::msg;
use crate::model::documents::{Api, Authentication, HttpMethod};
use crate::model::room::check_name;
use crate::pipeline::arguments::Nothing;
use crate::pipeline::audit::public_url;
use crate::pipeline::views::Acknowledgement;
use crate::pipeline::{Call, Effect, Tool, Toolset};

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::immediate("api_add", Toolset::Monitoring, Effect::EditsRecords, add)
            .keeping_blanks(&["auth_scheme", "htpasswd_pass"]),
        Tool::immediate("api_list", Toolset::Monitoring, Effect::Reads, list),
        Tool::immediate("api_remove", Toolset::Monitoring, Effect::EditsRecords, remove),
        Tool::immediate("api_check", Toolset::Monitoring, Effect::ReadsServers, check),
        Tool::immediate("check_api_health", Toolset::Monitoring, Effect::ReadsServers, check_address),
    ]
}

#[derive(Deserialize, JsonSchema)]
pub struct Add {
    alias: String,
    #[serde(flatten)]
    api: Api,
}

#[derive(Deserialize, JsonSchema)]
pub struct Named {
    alias: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct Check {
    alias: String,
    server_alias: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct CheckUrl {
    alias: String,
    url: String,
}

#[derive(Serialize, JsonSchema)]
pub struct ApiList {
    apis: BTreeMap<String, Api>,
}

#[derive(Serialize, JsonSchema)]
pub struct Health {
    #[serde(flatten)]
    response: Response,
    error: Option<ShownError>,
}

fn check_url(url: &str) -> Result<()> {
    let is_web = |uri: Uri| matches!(uri.scheme_str(), Some("http" | "https")) && uri.host().is_some();
    if url.parse().is_ok_and(is_web) { Ok(()) } else { Err(fail!("bad_argument-url")) }
}

pub fn check_api(api: &Api) -> Result<()> {
    check_url(&api.url)?;

    for (name, text, is_needed) in [
        ("health_check_endpoint", &api.health_check_endpoint, false),
        ("auth_header_name", &api.auth_header_name, false),
        ("auth_scheme", &api.auth_scheme, false),
        ("api_key", &api.api_key, api.uses(Authentication::ApiKey)),
        ("htpasswd_user", &api.htpasswd_user, api.uses(Authentication::Htpasswd)),
        ("htpasswd_pass", &api.htpasswd_pass, api.uses(Authentication::Htpasswd)),
    ] {
        match text {
            None if is_needed => return Err(fail!("missing_argument", name = name)),
            Some(text) if text.contains(char::is_control) => return Err(fail!("bad_argument-control", name = name)),
            // curl would read the header from a file of that name.
            Some(text) if name == "auth_header_name" && text.parse::<axum::http::HeaderName>().is_err() => {
                return Err(fail!("bad_argument-header", given = text));
            }
            _ => {}
        }
    }
    Ok(())
}

pub async fn add(call: Arc<Call>, Add { alias, api }: Add) -> Result<Acknowledgement> {
    check_name("alias", &alias).and(check_api(&api))?;

    call.warn_if_ignored("api_key", api.api_key.is_some() && !api.uses(Authentication::ApiKey));
    call.warn_if_ignored("htpasswd_pass", api.htpasswd_pass.is_some() && !api.uses(Authentication::Htpasswd));
    call.app.store.put_document(&alias, api).await?;
    Ok(Acknowledgement { message: call.say(&msg!("record-saved", name = alias)) })
}

pub async fn list(call: Arc<Call>, _: Nothing) -> Result<ApiList> {
    let without_secrets = |(name, api): (String, Api)| {
        let url = public_url(&api.url);
        let health_check_endpoint = api.health_check_endpoint.as_deref().map(public_url);
        (name, Api { url, health_check_endpoint, api_key: None, htpasswd_pass: None, ..api })
    };
    Ok(ApiList { apis: call.app.store.documents().await?.into_iter().map(without_secrets).collect() })
}

pub async fn remove(call: Arc<Call>, Named { alias }: Named) -> Result<Acknowledgement> {
    call.document::<Api>(&alias).await?;
    call.app.store.remove_document::<Api>(&alias).await?;
    Ok(Acknowledgement { message: call.say(&msg!("record-removed", name = alias)) })
}

async fn health(call: &Call, server: &str, api: &Api) -> Result<Health> {
    let prober = call.prober(server, None)?;
    let probe = network::request(api);
    let answer = match api.health_check_method {
        Some(HttpMethod::Post) => prober.run(&probe, |action| action.running_somewhere(&probe.command())).await?,
        _ => prober.look(&probe).await?,
    };
    let response = Response::of(&answer);
    let unanswered = probe.output(answer).err().map(|cause| fail!("program_failed-request", cause = cause));
    let error = unanswered.or(response.refusal().map(|code| fail!("http_status", code = code)));
    Ok(Health { response, error: error.map(|error| call.show(&error)) })
}

pub async fn check(call: Arc<Call>, Check { alias, server_alias }: Check) -> Result<Health> {
    // The credentials pass through the server.
    call.check_unlimited()?;
    health(&call, &server_alias, &call.document(&alias).await?).await
}

pub async fn check_address(call: Arc<Call>, CheckUrl { alias, url }: CheckUrl) -> Result<Health> {
    check_url(&url)?;
    health(&call, &alias, &Api { url, ..Api::default() }).await
}
