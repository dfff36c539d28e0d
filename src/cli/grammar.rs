//! The command line's verbs and flags, with their help in the reader's language.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::builder::NonEmptyStringValueParser;
use clap::error::{ContextKind, ErrorKind};
use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use clap_complete::ArgValueCandidates;

use crate::error::{Error, fail};
use crate::i18n::{Language, msg};

#[derive(Clone, Copy, PartialEq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Verb {
    Mcp,
    Exec,
    Cp,
    Sync,
    Run,
    Runbooks,
    Jobs,
    Status,
    Logs,
    Wait,
    Cancel,
    Retry,
    Servers,
    Approve,
    Deny,
    Audit,
    Schedules,
    Rooms,
    Notify,
    Nodes,
    Call,
    Dashboard,
    Init,
    Completions,
    Man,
    Check,
    Import,
    Export,
    Backup,
    Restore,
    Recover,
    Daemon,
    Help,
}

#[derive(Clone, Copy, Default, PartialEq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum AuditVerb {
    #[default]
    List,
    Export,
    Verify,
}

#[derive(Clone, Copy, Default, PartialEq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum DaemonVerb {
    Run,
    Start,
    Service,
    #[default]
    Status,
    Stop,
}

#[derive(Clone, Copy, Default, PartialEq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum RoomsVerb {
    #[default]
    List,
    Read,
    Send,
    Close,
    Open,
}

#[derive(Clone, Copy, Default, PartialEq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum SchedulesVerb {
    #[default]
    List,
    Set,
    Show,
    Run,
    Pause,
    Resume,
    Remove,
}

#[derive(Clone, Copy, Default, PartialEq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum ServersVerb {
    #[default]
    List,
    Status,
    Trust,
}

#[derive(Clone, Copy, Default, PartialEq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum RunbooksVerb {
    #[default]
    List,
    Show,
    Schema,
}

#[derive(Clone, Copy, Default, PartialEq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum NotifyVerb {
    #[default]
    List,
    Test,
}

#[derive(Clone, Copy, Default, PartialEq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum NodesVerb {
    #[default]
    List,
    Drain,
    Resume,
    Forget,
}

/// The verb that follows the first, or else the default one, with its arguments.
pub fn subcommand<V: std::str::FromStr + Default>(arguments: &ArgMatches) -> (V, &ArgMatches) {
    let given = arguments.subcommand().and_then(|(name, arguments)| Some((name.parse().ok()?, arguments)));
    given.unwrap_or((V::default(), arguments))
}

fn command(verb: impl Into<&'static str>) -> Command {
    Command::new(verb.into())
}

fn flag(name: &'static str) -> Arg {
    Arg::new(name).long(name).action(ArgAction::SetTrue)
}

fn option(name: &'static str, value: &'static str) -> Arg {
    Arg::new(name).long(name).value_name(value)
}

/// The daemon takes an empty argument for none, which a script's unset variable does not mean.
fn filled(name: &'static str, value: &'static str) -> Arg {
    option(name, value).value_parser(NonEmptyStringValueParser::new())
}

fn operand(name: &'static str) -> Arg {
    Arg::new(name).value_name(name.to_uppercase()).required(true)
}

fn path(argument: Arg) -> Arg {
    argument.value_parser(value_parser!(PathBuf))
}

/// Those that each run of a schedule can have too.
fn run_flags() -> [Arg; 7] {
    [
        option("remind-after", "TIME"),
        filled("priority", "N").allow_negative_numbers(true),
        filled("retries", "N"),
        filled("notify-room", "ROOM"),
        filled("concurrency", "N"),
        filled("canary", "N"),
        filled("max-failures", "N|N%"),
    ]
}

fn job_flags() -> impl Iterator<Item = Arg> {
    let of_one_call = [
        flag("detach").short('d'),
        flag("dry-run").short('n'),
        flag("yes").short('y'),
        filled("idempotency-key", "KEY"),
        filled("run-at", "DATE"),
        option("after", "ID").value_delimiter(',').action(ArgAction::Append),
    ];
    of_one_call.into_iter().chain(run_flags())
}

/// `every` spells the pause between two tries of `--until`.
fn exec_flags(every: &'static str) -> [Arg; 15] {
    [
        option("cwd", "DIR"),
        option("env", "NAME=VALUE").short('e').action(ArgAction::Append),
        flag("stdin").short('i'),
        flag("pty"),
        option("ok-codes", "N,N").value_delimiter(','),
        option("secret-env", "NAME=SECRET").action(ArgAction::Append),
        filled("secret-stdin", "SECRET"),
        flag("fresh-login"),
        flag("login-shell"),
        option("until", "TIME"),
        option("until-every", "TIME").long(every).requires("until"),
        option("successes", "N").requires("until"),
        filled("revert", "CMD"),
        option("within", "TIME").requires("revert"),
        filled("confirm", "CMD").requires("revert"),
    ]
}

fn transfer_flags() -> [Arg; 4] {
    [
        flag("verify"),
        flag("in-place"),
        option("exclude", "PATTERN").action(ArgAction::Append),
        option("limit-rate", "SIZE"),
    ]
}

fn cp_flags() -> [Arg; 5] {
    [
        flag("force").short('f'),
        flag("pickup"),
        option("settle", "TIME"),
        flag("remove-source"),
        filled("move-to", "DIR"),
    ]
}

fn server_flags() -> [Arg; 3] {
    [option("timeout", "TIME").short('t'), flag("sudo"), filled("sudo-user", "USER")]
}

fn transfer(verb: Verb) -> Command {
    command(verb)
        .args([operand("source"), operand("destination")])
        .args(transfer_flags())
        .args(server_flags())
        .args(job_flags())
}

fn schedules() -> Command {
    let named = |verb| command(verb).arg(operand("name"));
    let timing = [
        filled("cron", "PATTERN"),
        filled("every", "TIME"),
        filled("timezone", "ZONE"),
        option("overlap", "skip|queue|allow"),
        option("missed", "skip|run_once"),
    ];
    let work = [
        operand("target").required(false).requires("cmd"),
        operand("cmd").required(false).num_args(1..).trailing_var_arg(true),
        option("runbook", "NAME"),
        option("param", "NAME=VALUE").action(ArgAction::Append).requires("runbook"),
        filled("alias", "TARGET"),
        option("cp", "").value_names(["SOURCE", "DESTINATION"]),
        option("sync", "").value_names(["SOURCE", "DESTINATION"]),
        option("tool", "TOOL"),
        option("arguments", "JSON").requires("tool"),
    ];
    let verbs = [
        command(SchedulesVerb::List),
        named(SchedulesVerb::Set)
            .args(timing)
            .args(work)
            .args(server_flags())
            .args(run_flags())
            .args(exec_flags("until-every"))
            .args(transfer_flags())
            .args(cp_flags())
            .arg(flag("delete")),
        named(SchedulesVerb::Run).arg(flag("detach").short('d')),
    ];
    command(Verb::Schedules).subcommands(verbs).subcommands(
        [SchedulesVerb::Show, SchedulesVerb::Pause, SchedulesVerb::Resume, SchedulesVerb::Remove].map(named),
    )
}

fn audit() -> Command {
    let filters = [
        ("alias", "ALIAS"),
        ("who", "WHO"),
        ("tool", "TOOL"),
        ("id", "ID"),
        ("verdict", "allow|ask|deny"),
        ("since", "TIME"),
        ("until", "TIME"),
    ];
    let filtered = |verb: &'static str| command(verb).args(filters.map(|(name, value)| option(name, value)));
    let verify = command(AuditVerb::Verify).arg(path(operand("file").required(false).num_args(1..)));
    let verbs =
        [filtered(AuditVerb::List.into()).arg(option("limit", "N")), filtered(AuditVerb::Export.into()), verify];
    filtered(Verb::Audit.into()).arg(option("limit", "N")).subcommands(verbs)
}

fn rooms() -> Command {
    let in_room = |verb| command(verb).arg(operand("room"));
    command(Verb::Rooms).subcommands([
        command(RoomsVerb::List),
        in_room(RoomsVerb::Read).args([flag("follow").short('f'), option("cursor", "CURSOR")]),
        in_room(RoomsVerb::Send).args([operand("message").num_args(1..), option("as", "NAME")]),
        in_room(RoomsVerb::Close),
        in_room(RoomsVerb::Open),
    ])
}

fn verbs() -> Vec<Command> {
    let with_id = |verb| command(verb).arg(operand("id"));
    let daemon_verbs = [
        command(DaemonVerb::Run).args([flag("on-demand").hide(true), flag("replace")]),
        command(DaemonVerb::Start),
        command(DaemonVerb::Service).arg(
            operand("manager")
                .value_name("systemd|launchd|windows")
                .value_parser(["systemd", "launchd", "windows"])
                .hide_possible_values(true)
                .required(false),
        ),
        command(DaemonVerb::Status),
        command(DaemonVerb::Stop),
    ];
    let server_verbs = [
        command(ServersVerb::List).arg(operand("target").required(false)),
        command(ServersVerb::Status).arg(operand("target").required(false)),
        command(ServersVerb::Trust).args([operand("alias"), operand("fingerprint")]),
    ];
    vec![
        command(Verb::Mcp).arg(option("toolsets", "A,B|all").value_delimiter(',').action(ArgAction::Append)),
        command(Verb::Exec)
            .args([operand("target"), operand("cmd").num_args(1..).trailing_var_arg(true)])
            .arg(flag("stream"))
            .args(exec_flags("every"))
            .args(server_flags())
            .args(job_flags()),
        transfer(Verb::Cp).args(cp_flags()).arg(flag("recursive").short('r').hide(true)),
        transfer(Verb::Sync).arg(flag("delete")),
        command(Verb::Run)
            .args([operand("name"), operand("params").value_name("NAME=VALUE").required(false).num_args(1..)])
            .arg(filled("alias", "TARGET"))
            .args(job_flags()),
        command(Verb::Runbooks).subcommands([
            command(RunbooksVerb::List),
            command(RunbooksVerb::Show).arg(operand("name")),
            command(RunbooksVerb::Schema),
        ]),
        command(Verb::Jobs).args([
            option("status", "STATUS"),
            filled("alias", "TARGET"),
            option("batch-id", "ID"),
            option("search", "TEXT"),
            option("output", "REGEX"),
            option("who", "WHO"),
            option("since", "TIME"),
            option("until", "TIME"),
            option("limit", "N"),
            option("cursor", "CURSOR"),
        ]),
        with_id(Verb::Status),
        with_id(Verb::Logs).arg(flag("follow").short('f')),
        with_id(Verb::Wait),
        with_id(Verb::Cancel).args([flag("abandon"), flag("undo")]),
        with_id(Verb::Retry).args([option("timeout", "TIME").short('t'), flag("stream")]).args(job_flags()),
        command(Verb::Servers).arg(operand("target").required(false)).subcommands(server_verbs),
        with_id(Verb::Approve).arg(flag("yes").short('y')),
        with_id(Verb::Deny).arg(option("reason", "TEXT")),
        audit(),
        schedules(),
        rooms(),
        command(Verb::Notify).subcommands([
            command(NotifyVerb::List).args([operand("name").required(false), option("limit", "N")]),
            command(NotifyVerb::Test).arg(operand("name")),
        ]),
        command(Verb::Nodes).subcommands([
            command(NodesVerb::List),
            command(NodesVerb::Drain).args([operand("name"), flag("wait")]),
            command(NodesVerb::Resume).arg(operand("name")),
            command(NodesVerb::Forget).arg(operand("name")),
        ]),
        command(Verb::Call).args([
            operand("tool"),
            operand("arguments").value_name("JSON").required(false),
            flag("wait"),
        ]),
        command(Verb::Dashboard).arg(flag("no-open")),
        command(Verb::Init).args([flag("clients"), flag("example")]),
        command(Verb::Completions).arg(operand("shell").value_name("bash|zsh|fish")),
        command(Verb::Man).arg(path(operand("folder").value_name("DIR").required(false))),
        command(Verb::Check).args([flag("connect"), operand("target").required(false)]),
        command(Verb::Import).arg(path(operand("folder").value_name("DIR"))),
        command(Verb::Export).arg(path(operand("file").required(false))),
        command(Verb::Backup).args([path(operand("file")), flag("final")]),
        command(Verb::Restore).args([path(operand("file").required(false)), flag("resume")]),
        command(Verb::Recover),
        command(Verb::Daemon).subcommand_required(true).subcommands(daemon_verbs),
        command(Verb::Help).arg(operand("verb").required(false).num_args(1..)),
    ]
}

/// A verb's sentence is `verb-NAME`. A flag's is `flag-VERB-NAME`, that of its parent verb, or else `flag-NAME`.
fn describe(mut command: Command, key: &str, language: Language) -> Command {
    let template = format!("{{about}}\n\n{} {{usage}}\n\n{{all-args}}{{after-help}}", language.text("cli-usage"));
    let example = language.attribute(&crate::i18n::Message::new(format!("verb{key}")), "example");
    command = command
        .about(language.text(&format!("verb{key}")))
        .help_template(template)
        .after_help(example.map(|example| language.say(&msg!("cli-example", example = example))).unwrap_or_default())
        .disable_help_flag(true)
        .disable_help_subcommand(true)
        .subcommand_help_heading(language.text("cli-verbs"))
        .subcommand_value_name(language.text("cli-verb"));
    // Under a heading of ours, clap would list the operands by name.
    let mut place = 0;
    let command = command.mut_args(|argument| {
        place += 1;
        let argument = if argument.is_positional() { argument.display_order(place) } else { argument };
        let own = format!("flag{key}-{}", argument.get_id());
        let heading = if argument.is_global_set() {
            "cli-global"
        } else if argument.is_positional() {
            "cli-operands"
        } else {
            "cli-flags"
        };
        let of_family = format!("flag-{}-{}", key.split('-').nth(1).unwrap_or_default(), argument.get_id());
        let known = [own, of_family].into_iter().find(|key| language.knows(key));
        let help = language.text(&known.unwrap_or_else(|| format!("flag-{}", argument.get_id())));
        let names_servers = matches!(argument.get_id().as_str(), "target" | "alias");
        let argument =
            if names_servers { argument.add(ArgValueCandidates::new(super::install::targets)) } else { argument };
        argument.help(help).help_heading(language.text(heading)).hide_env(true)
    });
    command.mut_subcommands(|verb| {
        let key = format!("{key}-{}", verb.get_name());
        describe(verb, &key, language)
    })
}

/// Without its sentences, which only help needs.
pub fn bare() -> Command {
    let everywhere = [
        path(option("config", "FILE").env("CONVOI_CONFIG")),
        path(option("data-dir", "DIR").env("CONVOI_DATA_DIR")),
        option("node", "NAME").env("CONVOI_NODE"),
        option("url", "URL").env("CONVOI_URL"),
        option("lang", "en|fr").env("CONVOI_LANG"),
        flag("json"),
        Arg::new("help").long("help").short('h').action(ArgAction::Help),
    ];
    Command::new("convoi")
        .version(crate::handshake::VERSION)
        .disable_version_flag(true)
        .disable_help_flag(true)
        .disable_help_subcommand(true)
        .arg(Arg::new("version").long("version").short('V').action(ArgAction::Version))
        .args(everywhere.map(|argument| argument.global(true)))
        .subcommand_required(true)
        .subcommands(verbs())
}

pub fn described(language: Language) -> Command {
    describe(bare(), "", language)
}

/// For a command line that starts with what is a verb only after another, as `stop` is after `daemon`.
fn whole_verbs(words: &[OsString]) -> Option<String> {
    let matches = bare().allow_external_subcommands(true).try_get_matches_from(words).ok()?;
    let typed = matches.subcommand_name()?;
    let parents = verbs().into_iter().filter(|verb| verb.find_subcommand(typed).is_some());
    let whole: Vec<_> = parents.map(|verb| format!("`convoi {} {typed}`", verb.get_name())).collect();
    (!whole.is_empty()).then(|| whole.join(", "))
}

/// clap's own sentences exist in English alone.
pub fn explain(error: &clap::Error, words: &[OsString]) -> Error {
    let part = |kinds: &[ContextKind]| {
        kinds.iter().find_map(|kind| error.get(*kind)).map(ToString::to_string).unwrap_or_default()
    };
    let word = part(&[ContextKind::InvalidArg, ContextKind::InvalidSubcommand]);
    let nearest =
        whole_verbs(words).unwrap_or_else(|| part(&[ContextKind::SuggestedArg, ContextKind::SuggestedSubcommand]));
    match (error.kind(), nearest) {
        (ErrorKind::UnknownArgument | ErrorKind::InvalidSubcommand, nearest) if nearest.is_empty() => {
            fail!("usage-unknown", word = word)
        }
        (ErrorKind::UnknownArgument | ErrorKind::InvalidSubcommand, nearest) => {
            fail!("usage-misspelt", word = word, nearest = nearest)
        }
        (ErrorKind::MissingRequiredArgument, _) => fail!("usage-missing", word = word),
        (ErrorKind::MissingSubcommand, _) => fail!("usage-verb", verbs = part(&[ContextKind::ValidSubcommand])),
        (ErrorKind::ArgumentConflict, _) => fail!("usage-repeated", word = word),
        (ErrorKind::InvalidUtf8, _) => fail!("usage-encoding"),
        _ => fail!("usage-value", word = word, given = part(&[ContextKind::InvalidValue])),
    }
}
