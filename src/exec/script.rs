//! The shell text that starts a command.

use std::fmt::Write;

use crate::model::server::{Server, ShellChoice};
use crate::model::spec::Commands;
use crate::shell::{pieces, quote, quote_on_one_line, with_prelude_if_needed};

/// What the script writes last when it cannot enter `cwd`, and its exit code then.
pub const BAD_CWD: (&str, u32) = ("convoi:bad_cwd", 125);
/// Below Linux's limit for one argument.
const ARGUMENT_BYTES: usize = 100_000;
/// Joins a long command's pieces, and hides them from it.
const JOIN_PIECES: &str = r#"cv_text=$(printf %s "$@"); set --; eval "$cv_text""#;

pub fn enter(commands: &Commands) -> String {
    let Some(cwd) = &commands.cwd else { return String::new() };
    let folder = match cwd.strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with('/')) {
        Some(rest) => format!("\"$HOME\"{}", quote_on_one_line(rest)),
        None if cwd.starts_with('/') => quote_on_one_line(cwd),
        None => quote_on_one_line(&format!("./{cwd}")),
    };
    format!(" cd {folder} || {{ echo {} >&2; exit {}; }};", BAD_CWD.0, BAD_CWD.1)
}

/// Further words for an `export`.
pub fn exports(commands: &Commands, server: &Server) -> String {
    let variables = server.env.iter().map(|(name, value)| (name, value)).chain(&commands.env);
    variables.map(|(name, value)| format!(" {name}={}", quote_on_one_line(value))).collect()
}

/// One line that ends by becoming the command. `found_shell` is the best that the server has.
pub fn line(
    commands: &Commands,
    step: usize,
    server: &Server,
    name: &str,
    launcher: &str,
    found_shell: &str,
) -> String {
    let mut line = enter(commands);
    let shell = match &server.shell {
        ShellChoice::Program(program) => program,
        _ => found_shell,
    };
    let command = &commands.steps[step].command;
    let arguments = if command.len() <= ARGUMENT_BYTES {
        // The space keeps a command that starts with a dash from reading as an option.
        quote_on_one_line(&if command.starts_with(['-', '+']) { format!(" {command}") } else { command.clone() })
    } else {
        pieces(command, ARGUMENT_BYTES)
            .fold(format!("{} sh", quote(JOIN_PIECES)), |all, piece| all + " " + &quote_on_one_line(piece))
    };
    // Under sshd, bash would read .bashrc a second time.
    let flags = if shell.ends_with("bash") { "--norc -c" } else { "-c" };
    let exports = exports(commands, server);
    // The programs are looked up first, since the variables may replace PATH.
    let _ = write!(line, " set -- {launcher} {};", quote_on_one_line(shell));
    if commands.env.contains_key("PATH") || server.env.iter().any(|(name, _)| name == "PATH") {
        line += r#" cv_program=$(command -v "$1"); shift; set -- "$cv_program" "$@";"#;
    }
    with_prelude_if_needed(line + &format!(" export CONVOI_JOB={name}/{exports}; exec \"$@\" {flags} {arguments}"))
}

/// Defines `cv_input`, which prints exactly `input`.
pub fn input_function(input: &str) -> String {
    let print = |piece: &str| format!("printf %b {} &&\n", quote(&piece.replace('\\', r"\\").replace('\0', r"\0000")));
    format!("cv_input() {{ {} true; }}\n", pieces(input, ARGUMENT_BYTES / 5).map(print).collect::<String>())
}
