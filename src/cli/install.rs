//! What fits Convoi into a machine: the config file, the MCP clients' lines, a service, completions and the man page.

use std::borrow::Cow;
use std::io::Write;
use std::path::PathBuf;

use clap::ArgMatches;
use clap_complete::CompletionCandidate;
use clap_complete::env::{CompleteEnv, Shells};
use serde_json::json;

use super::setup::tell;
use super::start::word;
use super::{Cli, CliResult, grammar, show};
use crate::client::program;
use crate::config::files::Watched;
use crate::error::{Error, Result, fail};
use crate::i18n::{Message, msg};
use crate::inventory::setup::Setup;
use crate::model::stream::Stream;
use crate::paths::Paths;
use crate::platform;
use crate::shell;

const COMPLETING: &str = "CONVOI_COMPLETE";
const EXAMPLE_CONFIG: &str = include_str!("../../config.example.toml");

/// The program by its whole path, since a desktop client has no shell's PATH; and the files, unless they are the usual.
fn command_line(cli: &Cli, verb: &[&str]) -> Result<Vec<String>> {
    let paths = &cli.dialer.paths;
    let usual = Paths::new(None, None);
    let named =
        [("--data-dir", Some(&paths.data).filter(|it| **it != usual.data)), ("--config", paths.named_config.as_ref())];
    let flags = named.into_iter().filter_map(|(flag, path)| Some([flag.into(), path?.to_string_lossy()])).flatten();
    let program = program::lasting(paths, cli.dialer.program.clone())?;
    let words =
        [Cow::from(program.to_string_lossy().into_owned())].into_iter().chain(verb.iter().map(|word| (*word).into()));
    let node = paths.named_node.iter().flat_map(|name| ["--node".into(), name.into()]);
    Ok(words.chain(flags).chain(node).map(String::from).collect())
}

fn clients(cli: &Cli) -> Result<[(&'static str, String); 6]> {
    let words = command_line(cli, &["mcp"])?;
    let line = words.iter().map(|it| shell::local_word(it)).collect::<Vec<_>>().join(" ");
    // Windows' agent is found without a variable.
    let agent = if cfg!(windows) { "" } else { " --env \"SSH_AUTH_SOCK=$SSH_AUTH_SOCK\"" };
    let server = json!({"command": words[0], "args": words[1..]});
    let listed = json!({"mcpServers": {"convoi": server}}).to_string();
    // Codex gives a server few variables. Its command can store a value, and only its file can pass one on by name.
    let (command, arguments) = (toml::Value::from(words[0].clone()), toml::Value::from(words[1..].to_vec()));
    let table =
        format!("[mcp_servers.convoi]\ncommand = {command}\nargs = {arguments}\nenv_vars = [\"SSH_AUTH_SOCK\"]");
    let mut named = server;
    named["name"] = "convoi".into();
    Ok([
        ("claude_code", format!("claude mcp add --scope user convoi -- {line}")),
        ("claude_desktop", listed.clone()),
        ("codex", format!("codex mcp add convoi{agent} -- {line}")),
        ("codex_config", table),
        ("cursor", listed),
        ("vs_code", format!("code --add-mcp {}", shell::local_word(&named.to_string()))),
    ])
}

pub fn init(cli: &Cli, arguments: &ArgMatches) -> CliResult {
    match (arguments.get_flag("example"), arguments.get_flag("clients")) {
        (true, true) => return Err(fail!("usage-together", first = "--example", second = "--clients").into()),
        (true, false) => return print(cli, EXAMPLE_CONFIG),
        (false, _) => {}
    }
    let path = cli.dialer.paths.config();
    let language = cli.language();
    let clients = clients(cli)?;
    let write = || {
        path.parent().map(std::fs::create_dir_all).transpose()?;
        let mut file = platform::private_file().write(true).create_new(true).open(&path)?;
        file.write_all((language.text("config-template") + "\n").as_bytes())
    };
    let message = match (!arguments.get_flag("clients")).then(write) {
        None => msg!("cli-clients"),
        Some(Ok(())) => msg!("pair", first = msg!("cli-initialised", path = &path), second = msg!("cli-clients")),
        Some(Err(cause)) if cause.kind() == std::io::ErrorKind::AlreadyExists => {
            return Err(fail!("exists-config", path = path).into());
        }
        Some(Err(cause)) => return Err(Error::of_own_file(&path, &cause).into()),
    };
    tell(
        cli,
        &message,
        json!({"path": path.to_string_lossy(), "clients": clients.iter().cloned().collect::<serde_json::Value>()}),
    );
    for (client, line) in clients.iter().filter(|_| !cli.json) {
        // That table only passes SSH_AUTH_SOCK on, which Windows' agent does not need.
        if cfg!(windows) && *client == "codex_config" {
            continue;
        }
        let line = line.replace('\n', "\n  ");
        show::line(&format!("\n{}\n  {line}", language.say(&Message::new(format!("client-{client}")))));
    }
    Ok(0)
}

fn print(cli: &Cli, text: &str) -> CliResult {
    if cli.json {
        show::json(&json!({"text": text}))
    } else {
        show::write(Stream::Stdout, text.as_bytes())
    }
    Ok(0)
}

pub fn service(cli: &Cli, arguments: &ArgMatches) -> CliResult {
    let usual = match std::env::consts::OS {
        "macos" => "launchd",
        "windows" => "windows",
        _ => "systemd",
    };
    let joined = |verb, separator, quote: fn(&str) -> String| -> Result<String> {
        Ok(command_line(cli, verb)?.iter().map(|word| quote(word)).collect::<Vec<_>>().join(separator))
    };
    let text = match word(arguments, "manager").unwrap_or(usual) {
        "launchd" => {
            let element = |word: &str| {
                format!("<string>{}</string>", word.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"))
            };
            let words = joined(&["daemon", "run", "--replace"], "\n    ", element)?;
            include_str!("service/launchd.plist").replace("@WORDS@", &words)
        }
        "windows" => {
            let words = joined(&["daemon", "start"], " ", |word| shell::quote_for_windows(&word.replace('%', "%%")))?;
            // cmd.exe would read a path's accents in the console's old code page.
            format!("@chcp 65001 >nul\r\n@{words}\r\n")
        }
        _ => {
            let quoted = |word: &str| json!(word.replace('%', "%%").replace('$', "$$")).to_string();
            let unit = include_str!("service/systemd.service").replace("@ABOUT@", &cli.language().text("verb"));
            unit.replace("@RUN@", &(joined(&["daemon", "run"], " ", quoted)? + " --replace"))
        }
    };
    print(cli, &text)
}

/// Servers and groups, from the files alone: pressing Tab starts no daemon.
pub fn targets() -> Vec<CompletionCandidate> {
    let paths = Cli::guess(&std::env::args_os().filter(|word| word != "--").collect::<Vec<_>>()).dialer.paths;
    let Ok(Setup { inventory, .. }) = Setup::load(&paths.config(), &paths.records(), &mut Watched::default()) else {
        return Vec::new();
    };
    let groups = inventory.groups.keys().map(|name| format!("group:{name}"));
    // A shell would put the name on the command line as it is.
    let names = inventory.entries.keys().cloned().chain(groups).filter(|name| shell::word(name) == *name);
    names.map(CompletionCandidate::new).collect()
}

/// Ends the program if a shell has called it to complete a word.
pub fn complete_if_asked() {
    CompleteEnv::with_factory(|| grammar::described(Cli::guess(&[]).language())).var(COMPLETING).complete();
}

pub fn completions(cli: &Cli, arguments: &ArgMatches) -> CliResult {
    let name = word(arguments, "shell").unwrap_or_default();
    let shells = Shells::builtins();
    let mut script = Vec::new();
    let shell = shells.completer(name).ok_or_else(|| fail!("usage-value", word = "SHELL", given = name))?;
    shell.write_registration(COMPLETING, "convoi", "convoi", "convoi", &mut script).map_err(Error::internal)?;
    print(cli, &String::from_utf8_lossy(&script))
}

pub fn man(cli: &Cli, arguments: &ArgMatches) -> CliResult {
    let command = grammar::described(cli.language());
    let mut page = Vec::new();
    let Some(folder) = arguments.get_one::<PathBuf>("folder") else {
        clap_mangen::Man::new(command).render(&mut page).map_err(Error::internal)?;
        return print(cli, &String::from_utf8_lossy(&page));
    };
    let written = std::fs::create_dir_all(folder).and_then(|()| clap_mangen::generate_to(command, folder));
    written.map_err(|cause| fail!("file_error", side = msg!("side-local"), path = folder, cause = &cause))?;
    tell(cli, &msg!("cli-man_written", path = folder), json!({"path": folder.to_string_lossy()}));
    Ok(0)
}
