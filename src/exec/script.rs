//! The shell text that starts a command.

use std::collections::BTreeMap;
use std::fmt::Write;

use crate::model::server::{Server, ShellChoice};
use crate::shell::{pieces, quote, quote_on_one_line, with_prelude_if_needed};

/// What the script writes last when it cannot enter `cwd`, and its exit code then.
pub const BAD_CWD: (&str, u32) = ("convoi:bad_cwd", 125);
/// The same, for a change whose watchdog no longer waits.
pub const UNARMED: (&str, u32) = ("convoi:unarmed", 125);
/// Below Linux's limit for one argument.
const ARGUMENT_BYTES: usize = 100_000;
/// Joins a long command's pieces, and hides them from it.
const JOIN_PIECES: &str = r#"cv_text=$(printf %s "$@"); set --; eval "$cv_text""#;

pub struct Command<'a> {
    pub text: String,
    pub cwd: Option<&'a str>,
    pub env: &'a BTreeMap<String, String>,
    pub is_login: bool,
}

pub fn without_comments(script: &str) -> String {
    script.lines().filter(|line| !line.trim_start().starts_with('#')).flat_map(|line| [line, "\n"]).collect()
}

pub fn enter(cwd: Option<&str>) -> String {
    let Some(cwd) = cwd else { return String::new() };
    let folder = match cwd.strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with('/')) {
        Some(rest) => format!("\"$HOME\"{}", quote_on_one_line(rest)),
        None if cwd.starts_with('/') => quote_on_one_line(cwd),
        None => quote_on_one_line(&format!("./{cwd}")),
    };
    format!(" cd {folder} || {{ echo {} >&2; exit {}; }};", BAD_CWD.0, BAD_CWD.1)
}

/// Further words for an `export`.
pub fn exports(env: &BTreeMap<String, String>, server: &Server) -> String {
    let variables = server.env.iter().map(|(name, value)| (name, value)).chain(env);
    variables.map(|(name, value)| format!(" {name}={}", quote_on_one_line(value))).collect()
}

/// A profile may set any variable and enter any folder, and what the caller asked for must win.
/// Gives further words for the `export`, and the text that the login shell runs first.
fn around_profile(command: &Command) -> (String, String) {
    let mut exports = String::new();
    let mut restore = String::new();
    for (name, value) in command.env {
        let _ = write!(exports, " cv_env_{name}={}", quote_on_one_line(value));
        let _ = write!(restore, "export {name}=\"$cv_env_{name}\"; unset cv_env_{name}; ");
    }
    if command.cwd.is_some() {
        exports += " cv_cwd=\"$PWD\"";
        restore += "cd \"$cv_cwd\" || exit; unset cv_cwd; ";
    }
    (exports, restore)
}

/// The space keeps a command that starts with a dash from reading as an option.
fn as_argument(command: String) -> String {
    if command.starts_with(['-', '+']) { format!(" {command}") } else { command }
}

/// The shell and its flags.
fn shell<'a>(asked: &Command, server: &'a Server, found_shell: &'a str) -> (&'a str, &'static str) {
    let shell = match &server.shell {
        ShellChoice::Program(program) => program,
        _ => found_shell,
    };
    // Under sshd, bash would read .bashrc a second time.
    let usual_flags = if shell.ends_with("bash") { "--norc -c" } else { "-c" };
    (shell, if asked.is_login { "-l -c" } else { usual_flags })
}

fn replaces_path(asked: &Command, server: &Server) -> bool {
    asked.env.contains_key("PATH") || server.env.iter().any(|(name, _)| name == "PATH")
}

/// What the supervisor needs to start a command. `None` for one that only `line` can start.
pub fn fields(asked: Command, server: &Server, name: &str, found_shell: &str) -> Option<Vec<String>> {
    let (shell, flags) = shell(&asked, server, found_shell);
    if asked.is_login || asked.text.len() > ARGUMENT_BYTES || (replaces_path(&asked, server) && !shell.starts_with('/'))
    {
        return None;
    }
    let mut fields = vec![asked.cwd.unwrap_or_default().to_owned(), shell.to_owned(), flags.to_owned()];
    fields.extend([as_argument(asked.text), format!("CONVOI_JOB={name}/")]);
    let variables = server.env.iter().map(|(name, value)| (name, value)).chain(asked.env);
    fields.extend(variables.map(|(name, value)| format!("{name}={value}")));
    (!fields.iter().any(|field| field.contains('\0'))).then_some(fields)
}

/// One line that ends by becoming the command. `found_shell` is the best that the server has.
pub fn line(asked: &Command, server: &Server, name: &str, launcher: &str, found_shell: &str) -> String {
    let mut line = enter(asked.cwd);
    let (shell, flags) = shell(asked, server, found_shell);
    let (kept, restore) = if asked.is_login { around_profile(asked) } else { Default::default() };
    let command = &(restore + &asked.text);
    let arguments = if command.len() <= ARGUMENT_BYTES {
        quote_on_one_line(&as_argument(command.clone()))
    } else {
        pieces(command, ARGUMENT_BYTES)
            .fold(format!("{} sh", quote(JOIN_PIECES)), |all, piece| all + " " + &quote_on_one_line(piece))
    };
    let exports = exports(asked.env, server) + &kept;
    // The programs are looked up first, since the variables may replace PATH.
    let _ = write!(line, " set -- {launcher} {};", quote_on_one_line(shell));
    if asked.is_login && server.shell == ShellChoice::Detect {
        // Its profile is in files that no other shell reads.
        let _ = write!(line, " case $SHELL in */zsh) set -- {launcher} \"$SHELL\" ;; esac;");
    }
    if replaces_path(asked, server) {
        line += r#" cv_program=$(command -v "$1"); shift; set -- "$cv_program" "$@";"#;
    }
    with_prelude_if_needed(line + &format!(" export CONVOI_JOB={name}/{exports}; exec \"$@\" {flags} {arguments}"))
}

/// Defines `cv_input`, which prints exactly `input`.
pub fn input_function(input: &str) -> String {
    let print = |piece: &str| format!("printf %b {} &&\n", quote(&piece.replace('\\', r"\\").replace('\0', r"\0000")));
    format!("cv_input() {{ {} true; }}\n", pieces(input, ARGUMENT_BYTES / 5).map(print).collect::<String>())
}
