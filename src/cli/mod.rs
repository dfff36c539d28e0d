//! The command line: the operator's client.

mod archive;
mod audit;
mod backup;
mod dashboard;
mod follow;
mod grammar;
mod install;
mod live_lines;
mod nodes;
mod notify;
mod operator;
mod options;
mod pages;
mod queue;
mod recover;
mod results;
mod rooms;
mod runbooks;
mod runs;
mod schedules;
mod servers;
mod setup;
mod show;
mod start;
mod views;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use clap::ArgMatches;
use clap::error::ErrorKind;
use serde_json::json;

use crate::client::{Dialer, Failure, Reader, RemoteDaemon, bridge};
use crate::config;
use crate::config::files::TextFile;
use crate::error::{Code, Error, Result, fail};
use crate::handshake::{Intent, Welcome};
use crate::i18n::{Language, msg};
use crate::paths::Paths;
use crate::pipeline::{Caller, Role};
use grammar::{DaemonVerb, Verb};

const USAGE: u8 = 2;
/// For verbs that pass a command's own code on, Convoi's failures take the code that ssh gives its own.
const OWN_FAILURE: u8 = 255;
const BLOCKING_THREADS: usize = 16;

pub struct Cli {
    dialer: Dialer,
    /// Set by `--url`.
    remote: Option<RemoteDaemon>,
    json: bool,
    /// Set once it stays with a job. Its calls then wait for a database that is away.
    is_following: Arc<AtomicBool>,
}

/// The exit code.
type CliResult = Result<u8, Failure>;

impl Cli {
    fn new(data: Option<PathBuf>, config: Option<PathBuf>, language: Option<Language>, json: bool) -> Self {
        // JSON carries only UTF-8 paths.
        let usable = |path: &PathBuf| path.to_str().is_some_and(|path| !path.is_empty());
        let caller = Caller {
            language,
            system_language: Language::of_system(),
            folder: std::env::current_dir().ok().filter(usable),
            agent: crate::platform::own_agent().filter(usable),
            ..Caller::new(Role::Operator)
        };
        Self {
            dialer: Dialer {
                paths: Paths::new(data, config),
                caller,
                program: std::env::current_exe().unwrap_or_default(),
            },
            remote: None,
            is_following: Arc::default(),
            json,
        }
    }

    /// For a command line that did not parse, which must still be answered in its language.
    fn guess(words: &[OsString]) -> Self {
        let words: Vec<_> = words.iter().map(|word| word.to_string_lossy()).take_while(|word| word != "--").collect();
        let value = |flag: &str, variable: &str| {
            let after = |(at, word): (usize, &std::borrow::Cow<str>)| match word.strip_prefix(flag)? {
                "" => words.get(at + 1).map(ToString::to_string),
                rest => rest.strip_prefix('=').map(str::to_owned),
            };
            words.iter().enumerate().find_map(after).or_else(|| std::env::var(variable).ok())
        };
        let data = value("--data-dir", "CONVOI_DATA_DIR").map(PathBuf::from);
        let config = value("--config", "CONVOI_CONFIG").map(PathBuf::from);
        Self::new(
            data,
            config,
            value("--lang", "CONVOI_LANG").and_then(|tag| Language::parse(&tag)),
            words.iter().any(|word| word == "--json"),
        )
    }

    /// Reads the config file, so whoever has a daemon's welcome uses that.
    fn language(&self) -> Language {
        let configured = || config::parse(&TextFile::read(&self.dialer.paths.config()).ok()?).ok()?.0.language;
        self.dialer.caller.language.or_else(configured).unwrap_or(self.dialer.caller.system_language)
    }

    fn complain(&self, failure: Failure) {
        let error = match failure {
            Failure::Here(error) => error.show_to(true, self.language()),
            Failure::FromDaemon(error) => error,
        };
        // Inside a value that was cut short, nobody would find it.
        if self.json && !show::has_open_line() { show::json(&json!({"error": error})) } else { show::error(&error) }
    }

    /// Asks the daemon, here or elsewhere, for what is no call.
    async fn open(&self, intent: Intent) -> Result<(Reader, Welcome), Failure> {
        match &self.remote {
            Some(remote) => remote.open(intent, &self.dialer.caller).await,
            None => Ok(self.dialer.connect(intent).await.map(|(stream, welcome)| (Box::pin(stream) as _, welcome))?),
        }
    }

    fn begin_following(&self) {
        self.is_following.store(true, Ordering::Relaxed);
    }

    /// For what works only on the daemon's own machine.
    fn check_local(&self, word: &str) -> Result<()> {
        self.remote
            .as_ref()
            .map_or(Ok(()), |remote| Err(fail!("usage-local_only", word = word, url = remote.url.as_str())))
    }

    fn choose_daemon(&mut self, verb: Verb, arguments: &ArgMatches) -> Result<()> {
        let needs_none = matches!(verb, Verb::Init | Verb::Completions | Verb::Man);
        let Some(url) = start::word(arguments, "url").filter(|url| !url.is_empty() && !needs_none) else {
            return Ok(());
        };
        let remote = RemoteDaemon::new(url)?;
        if remote.is_exposed() {
            show::remark(&self.language().say(&msg!("cli-plain_http", url = url)));
        }
        self.remote = Some(remote);
        if matches!(verb, Verb::Mcp | Verb::Import | Verb::Restore | Verb::Recover) {
            self.check_local(&format!("convoi {}", <&str>::from(verb)))?;
        }
        Ok(())
    }

    async fn run(&mut self, verb: Verb, arguments: &ArgMatches) -> CliResult {
        arguments
            .get_one::<String>("lang")
            .filter(|tag| !tag.is_empty())
            .map(|tag| config::language(tag))
            .transpose()?;
        self.choose_daemon(verb, arguments)?;
        match verb {
            Verb::Mcp => {
                // Its stdout belongs to the protocol.
                self.json = false;
                let toolsets = arguments
                    .get_many::<String>("toolsets")
                    .map(|names| config::toolsets(names.map(|name| name.trim().to_owned()).collect()));
                let caller =
                    Caller { role: Role::Agent, toolsets: toolsets.transpose()?, ..self.dialer.caller.clone() };
                Ok(bridge::run(Dialer { caller, ..self.dialer.clone() }).await.map(|()| 0)?)
            }
            Verb::Exec => start::exec(self, arguments).await,
            Verb::Cp | Verb::Sync => start::transfer(self, arguments, verb == Verb::Sync).await,
            Verb::Retry => start::retry(self, arguments).await,
            Verb::Run => runbooks::run(self, arguments).await,
            Verb::Runbooks => runbooks::list_or_show(self, arguments).await,
            Verb::Jobs => queue::jobs(self, arguments).await,
            Verb::Status | Verb::Cancel => queue::about(self, arguments, verb).await,
            Verb::Approve | Verb::Deny => queue::decide(self, arguments, verb == Verb::Approve).await,
            Verb::Audit => audit::run(self, arguments).await,
            Verb::Logs => queue::logs(self, arguments).await,
            Verb::Wait => queue::wait(self, arguments).await,
            Verb::Call => queue::call(self, arguments).await,
            Verb::Servers => servers::run(self, arguments).await,
            Verb::Schedules => schedules::run(self, arguments).await,
            Verb::Rooms => rooms::run(self, arguments).await,
            Verb::Notify => notify::run(self, arguments).await,
            Verb::Nodes => nodes::run(self, arguments).await,
            Verb::Init => install::init(self, arguments),
            Verb::Completions => install::completions(self, arguments),
            Verb::Man => install::man(self, arguments),
            Verb::Dashboard => dashboard::open(self, arguments).await,
            Verb::Check => setup::check(self, arguments).await,
            Verb::Import => setup::import(self, arguments).await,
            Verb::Recover => recover::run(self).await,
            Verb::Export => archive::export(self, arguments).await,
            Verb::Backup => backup::backup(self, arguments).await,
            Verb::Restore => archive::restore(self, arguments).await,
            Verb::Daemon => setup::daemon(self, arguments).await,
            Verb::Help => Ok(0),
        }
    }
}

fn explain_usage(words: &[OsString]) -> u8 {
    let cli = Cli::guess(words);
    let Err(error) = grammar::described(cli.language()).try_get_matches_from(words) else { return 0 };
    if matches!(error.kind(), ErrorKind::DisplayHelp | ErrorKind::DisplayVersion) {
        drop(error.print());
        return 0;
    }
    cli.complain(grammar::explain(&error, words).into());
    USAGE
}

pub fn main() -> u8 {
    install::complete_if_asked();
    let mut words: Vec<_> = std::env::args_os().collect();
    if words.len() == 1 {
        words.push("--help".into());
    }
    let matches = grammar::bare().try_get_matches_from(&words);
    let Some((verb, arguments)) = matches.as_ref().ok().and_then(ArgMatches::subcommand) else {
        return explain_usage(&words);
    };
    let Ok(verb) = verb.parse::<Verb>() else { return explain_usage(&words) };
    if verb == Verb::Help {
        words.iter().position(|word| word == "help").map(|at| words.remove(at));
        return explain_usage(&[words, vec!["--help".into()]].concat());
    }
    let path = |name| arguments.get_one::<PathBuf>(name).cloned();
    let language = arguments.get_one::<String>("lang").and_then(|tag| Language::parse(tag));
    let mut cli = Cli::new(path("data-dir"), path("config"), language, arguments.get_flag("json"));
    cli.dialer.paths.named_node = arguments.get_one::<String>("node").filter(|name| !name.is_empty()).cloned();
    let is_daemon = verb == Verb::Daemon && matches!(grammar::subcommand(arguments), (DaemonVerb::Run, _));
    let mut builder = if is_daemon {
        tokio::runtime::Builder::new_multi_thread()
    } else {
        tokio::runtime::Builder::new_current_thread()
    };
    let ending = builder
        .enable_all()
        .max_blocking_threads(BLOCKING_THREADS)
        .build()
        .map_err(|cause| Error::internal(cause).into())
        .and_then(|runtime| {
            let ending = runtime.block_on(cli.run(verb, arguments));
            runtime.shutdown_background();
            ending
        });
    ending.unwrap_or_else(|failure| {
        let is_usage = matches!(&failure, Failure::Here(error) if error.code() == Code::Usage);
        cli.complain(failure);
        if is_usage {
            USAGE
        } else if matches!(verb, Verb::Exec | Verb::Wait | Verb::Retry) {
            OWN_FAILURE
        } else {
            1
        }
    })
}
