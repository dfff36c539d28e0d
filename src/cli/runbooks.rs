//! `convoi run` and `convoi runbooks`.

use clap::ArgMatches;
use serde_json::json;

use super::grammar::{RunbooksVerb, subcommand};
use super::operator::{Operator, Reply};
use super::start::{pairs, submit, word};
use super::{Cli, CliResult, show};
use crate::i18n::msg;
use crate::tools::operator::runbooks::{RunbookList, RunbookView};

pub async fn run(cli: &Cli, arguments: &ArgMatches) -> CliResult {
    let call = json!({"name": word(arguments, "name"), "params": pairs(arguments, "params")?, "alias": word(arguments, "alias")});
    submit(cli, arguments, "runbook_run", call).await
}

pub async fn list_or_show(cli: &Cli, arguments: &ArgMatches) -> CliResult {
    let (verb, arguments) = subcommand(arguments);
    if verb == RunbooksVerb::Schema {
        show::line(&format!("{:#}", crate::tools::runbooks::schema::of_files(cli.language())));
        return Ok(0);
    }
    let mut operator = Operator::connect(cli).await?;
    let reply: Reply<RunbookList> =
        operator.call("operator/runbooks", json!({"name": word(arguments, "name")})).await?;
    let RunbookList { runbooks, problems } = &reply.result;
    let language = operator.language();
    let row = |it: &RunbookView| {
        let params = it.params.keys().cloned().collect::<Vec<_>>().join(", ");
        vec![it.name.clone(), it.alias.join(", "), params, it.description.clone()]
    };
    match (verb, &runbooks[..]) {
        (RunbooksVerb::Show, _) if cli.json => show::json(&reply.json["runbooks"][0]),
        _ if cli.json => show::json(&reply.json),
        (RunbooksVerb::Show, [only]) => {
            show::line(format!("# {}\n{}", only.file, show::cell(only.text.as_ref())).trim_end())
        }
        (_, []) => show::line(
            &language.say(&msg!("cli-no_runbooks", path = cli.dialer.paths.config().with_file_name("runbooks"))),
        ),
        _ => show::table(language, &["name", "server", "params", "description"], runbooks.iter().map(row)),
    }
    operator.warn(&reply.warnings);
    for problem in problems.iter().chain(runbooks.iter().flat_map(|runbook| &runbook.problems)).filter(|_| !cli.json) {
        show::error(problem);
    }
    Ok(0)
}
