//! The command line's verbs and flags, with their help in the reader's language.

use std::path::PathBuf;

use clap::error::{ContextKind, ErrorKind};
use clap::{Arg, ArgAction, Command, value_parser};
use clap_complete::ArgValueCandidates;

use crate::error::{Error, fail};
use crate::i18n::{Language, msg};

fn flag(name: &'static str) -> Arg {
    Arg::new(name).long(name).action(ArgAction::SetTrue)
}

fn option(name: &'static str, value: &'static str) -> Arg {
    Arg::new(name).long(name).value_name(value)
}

fn operand(name: &'static str) -> Arg {
    Arg::new(name).value_name(name.to_uppercase()).required(true)
}

fn path(argument: Arg) -> Arg {
    argument.value_parser(value_parser!(PathBuf))
}

fn job_flags() -> [Arg; 13] {
    [
        flag("detach").short('d'),
        flag("dry-run").short('n'),
        flag("yes").short('y'),
        option("remind-after", "TIME"),
        option("idempotency-key", "KEY"),
        option("priority", "N").allow_negative_numbers(true),
        option("run-at", "RFC3339"),
        option("retries", "N"),
        option("after", "ID").value_delimiter(',').action(ArgAction::Append),
        option("notify-room", "ROOM"),
        option("concurrency", "N"),
        option("canary", "N"),
        option("max-failures", "N|N%"),
    ]
}

fn server_flags() -> [Arg; 3] {
    [option("timeout", "TIME").short('t'), flag("sudo"), option("sudo-user", "USER")]
}

fn transfer(name: &'static str) -> Command {
    let manner = [flag("verify"), option("exclude", "PATTERN").action(ArgAction::Append), option("limit-rate", "SIZE")];
    Command::new(name)
        .args([operand("source"), operand("destination")])
        .args(manner)
        .args(server_flags())
        .args(job_flags())
}

fn schedules() -> Command {
    let named = |verb| Command::new(verb).arg(operand("name"));
    let timing = [
        option("cron", "PATTERN"),
        option("every", "TIME"),
        option("timezone", "ZONE"),
        option("overlap", "skip|queue|allow"),
        option("missed", "skip|run_once"),
    ];
    let work = [
        operand("target").required(false).requires("cmd"),
        operand("cmd").required(false).num_args(1..).trailing_var_arg(true),
        flag("sudo").requires("cmd"),
    ];
    let verbs = [Command::new("list"), named("set").args(timing).args(work)];
    Command::new("schedules").subcommands(verbs).subcommands(["show", "pause", "resume", "remove"].map(named))
}

fn audit() -> Command {
    let filters = [
        ("alias", "ALIAS"),
        ("who", "WHO"),
        ("tool", "TOOL"),
        ("id", "ID"),
        ("verdict", "allow|ask|deny"),
        ("since", "TIME"),
    ];
    let filtered = |verb| Command::new(verb).args(filters.map(|(name, value)| option(name, value)));
    let verify = Command::new("verify").arg(path(operand("file").required(false).num_args(1..)));
    let verbs = [filtered("list").arg(option("limit", "N")), filtered("export"), verify];
    filtered("audit").arg(option("limit", "N")).subcommands(verbs)
}

fn rooms() -> Command {
    let in_room = |verb| Command::new(verb).arg(operand("room"));
    Command::new("rooms").subcommands([
        Command::new("list"),
        in_room("read").args([flag("follow").short('f'), option("cursor", "CURSOR")]),
        in_room("send").args([operand("message").num_args(1..), option("as", "NAME")]),
        in_room("close"),
        in_room("open"),
    ])
}

fn verbs() -> Vec<Command> {
    let with_id = |name| Command::new(name).arg(operand("id"));
    let surroundings = [
        option("cwd", "DIR"),
        option("env", "NAME=VALUE").short('e').action(ArgAction::Append),
        flag("stdin").short('i'),
        flag("pty"),
        flag("stream"),
        option("ok-codes", "N,N").value_delimiter(','),
    ];
    let daemon_verbs = [
        Command::new("run").args([flag("on-demand").hide(true), flag("replace")]),
        Command::new("service").arg(
            operand("manager")
                .value_name("systemd|launchd")
                .value_parser(["systemd", "launchd"])
                .hide_possible_values(true)
                .required(false),
        ),
        Command::new("status"),
        Command::new("stop"),
    ];
    let server_verbs = [
        Command::new("list").arg(operand("target").required(false)),
        Command::new("status").arg(operand("target").required(false)),
        Command::new("trust").args([operand("alias"), operand("fingerprint")]),
    ];
    vec![
        Command::new("mcp").arg(option("toolsets", "A,B|all").value_delimiter(',').action(ArgAction::Append)),
        Command::new("exec")
            .args([operand("target"), operand("cmd").num_args(1..).trailing_var_arg(true)])
            .args(surroundings)
            .args(server_flags())
            .args(job_flags()),
        transfer("cp").args([flag("force").short('f'), flag("recursive").short('r').hide(true)]),
        transfer("sync").arg(flag("delete")),
        Command::new("jobs").args([
            option("status", "STATUS"),
            option("alias", "TARGET"),
            option("batch-id", "ID"),
            option("limit", "N"),
            option("cursor", "CURSOR"),
        ]),
        with_id("status"),
        with_id("logs").arg(flag("follow").short('f')),
        with_id("wait"),
        with_id("cancel").arg(flag("abandon")),
        with_id("retry").args([option("timeout", "TIME").short('t'), flag("stream")]).args(job_flags()),
        Command::new("servers").subcommands(server_verbs),
        with_id("approve").arg(flag("yes").short('y')),
        with_id("deny").arg(option("reason", "TEXT")),
        audit(),
        schedules(),
        rooms(),
        Command::new("call").args([
            operand("tool"),
            operand("arguments").value_name("JSON").required(false),
            flag("wait"),
        ]),
        Command::new("dashboard").arg(flag("no-open")),
        Command::new("init").arg(flag("clients")),
        Command::new("completions").arg(operand("shell").value_name("bash|zsh|fish")),
        Command::new("man").arg(path(operand("folder").value_name("DIR").required(false))),
        Command::new("check").args([flag("connect"), operand("target").required(false)]),
        Command::new("import").arg(path(operand("folder").value_name("DIR"))),
        Command::new("export").arg(path(operand("file").required(false))),
        Command::new("restore").args([path(operand("file").required(false)), flag("resume")]),
        Command::new("recover"),
        Command::new("daemon").subcommand_required(true).subcommands(daemon_verbs),
        Command::new("help").arg(operand("verb").required(false).num_args(1..)),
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
        let (own, heading) = (
            format!("flag{key}-{}", argument.get_id()),
            if argument.is_global_set() {
                "cli-global"
            } else if argument.is_positional() {
                "cli-operands"
            } else {
                "cli-flags"
            },
        );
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

/// clap's own sentences exist in English alone.
pub fn explain(error: &clap::Error) -> Error {
    let part = |kinds: &[ContextKind]| {
        kinds.iter().find_map(|kind| error.get(*kind)).map(ToString::to_string).unwrap_or_default()
    };
    let word = part(&[ContextKind::InvalidArg, ContextKind::InvalidSubcommand]);
    match (error.kind(), part(&[ContextKind::SuggestedArg, ContextKind::SuggestedSubcommand])) {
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
