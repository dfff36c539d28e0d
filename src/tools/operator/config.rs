//! Checking the configuration.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::files::Watched;
use crate::error::{Error, Result, ShownError};
use crate::i18n::msg;
use crate::inventory::setup::Setup;
use crate::model::spec::Author;
use crate::notices;
use crate::pipeline::arguments::Nothing;
use crate::pipeline::{Call, Effect, Role, Tool, Toolset};
use crate::sync::blocking;
use crate::tools::runbooks;

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::immediate("operator/check_config", Toolset::Operator, Effect::Reads, check)
            .for_roles_from(Role::Operator),
    ]
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ConfigCheck {
    pub servers: usize,
    pub problems: Vec<ShownError>,
}

/// Of a configuration that could be read. It blocks.
pub fn problems(setup: &Setup) -> Vec<Error> {
    let config = &setup.config;
    let mut problems: Vec<_> = setup.inventory.all_problems().cloned().collect();
    problems.extend(config.secrets.keys().filter_map(|name| setup.named_secret(name, Author::Operator, &[]).err()));
    problems.extend(runbooks::check::of_all(setup));
    for (name, destination) in &config.notify {
        let unknown_runbooks = destination.runbooks.iter().flatten().filter_map(|name| setup.runbooks.get(name).err());
        let own = notices::check(destination).err().into_iter().chain(unknown_runbooks);
        problems.extend(own.map(|error| error.within(msg!("place-destination", name = name))));
    }
    problems
}

/// For an operator elsewhere. It reads the files afresh, since a broken edit is not in force.
async fn check(call: Arc<Call>, _: Nothing) -> Result<ConfigCheck> {
    if let Some(scope) = call.scope() {
        call.warn(msg!("warning-config_unchecked"));
        return Ok(ConfigCheck { servers: scope.len(), problems: Vec::new() });
    }
    blocking(move || {
        let live = &call.app.live_setup;
        let setup = Setup::load(&live.config_file, &live.records, &mut Watched::default())?;
        let problems = problems(&setup).iter().map(|problem| call.show(problem)).collect();
        Ok(ConfigCheck { servers: setup.inventory.entries.len(), problems })
    })
    .await
}
