//! What a shell script would run and touch, as tree-sitter's grammar of bash reads it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::ControlFlow;

use tree_sitter::{Node, ParseOptions, Parser, Tree};

use super::words::{Word, spell};
use super::wrappers::{self, Inner};
use crate::i18n::{Message, msg, shorten};

/// Of programs that run others, and of substitutions within each other. Each level reads the inner text again.
const DEEPEST: usize = 16;
const NESTING: [&str; 4] = ["command_substitution", "process_substitution", "expansion", "arithmetic_expansion"];
/// The grammar goes back to the start of a heredoc's line for each of its characters, and reports nothing meanwhile.
/// It is therefore given the text in pieces, which are counted. These are enough for a line of about 16 KiB.
const PIECE_BYTES: usize = 1024;
const PIECES_FOR_ANY_TEXT: usize = 150_000;
/// The parser reports every hundred steps or so, and its recovery from errors can be quadratic.
const REPORTS_FOR_ANY_TEXT: usize = 1000;
const SYSTEM_FOLDERS: [&str; 6] = ["/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/local/bin", "/usr/local/sbin"];
/// Through these a shell runs text that no command shows.
const HIDING_VARIABLES: [&str; 6] = ["BASH_ENV", "ENV", "PS4", "SHELLOPTS", "BASH_CMDS", "BASH_ALIASES"];
const VARIABLE_BUILTINS: &str = "read mapfile readarray getopts let declare typeset local export readonly unset";
/// What an allow list can vouch for. Arithmetic, tests and `${…}` can run what a variable holds.
const PLAIN: &str = "program list pipeline command command_name word number raw_string string string_content \
    concatenation simple_expansion variable_name special_variable_name command_substitution subshell comment \
    compound_statement negated_command redirected_statement file_redirect file_descriptor heredoc_redirect \
    heredoc_start heredoc_body heredoc_content heredoc_end herestring_redirect variable_assignment \
    variable_assignments if_statement elif_clause else_clause while_statement do_group";

thread_local! {
    static PARSER: RefCell<Parser> = RefCell::new({
        let mut parser = Parser::new();
        drop(parser.set_language(&tree_sitter_bash::LANGUAGE.into()));
        parser
    });
}

#[derive(Debug)]
pub struct SimpleCommand {
    /// The program, which is known, and its arguments.
    pub words: Vec<Word>,
    /// It only runs what is listed after it.
    pub is_transparent: bool,
    /// The position of the `sudo` that runs it.
    pub elevated_by: Option<usize>,
}

#[derive(Debug, Default)]
pub struct Script {
    pub commands: Vec<SimpleCommand>,
    /// As `NAME=value`.
    pub assignments: Vec<String>,
    /// With whether each is written.
    pub redirections: Vec<(Word, bool)>,
    /// Why it may run more than `commands`.
    pub opaque: Option<Message>,
    /// A construct that is followed well enough to catch a mistake, but not to be a boundary.
    pub intricate: Option<String>,
    /// The variables whose values are known, as in a runbook's step.
    pub values: BTreeMap<String, String>,
    /// A standard stream that it opens again to write.
    reopened: Option<Word>,
    reads_a_file: bool,
}

/// The name of a program, and whether that name alone says which it is.
pub fn program_name(path: &str) -> (&str, bool) {
    path.rsplit_once('/').map_or((path, true), |(folder, name)| (name, SYSTEM_FOLDERS.contains(&folder)))
}

pub(super) fn parse(text: &str) -> Option<Tree> {
    let mut reports = REPORTS_FOR_ANY_TEXT + text.len() / 8;
    let mut progress = |_: &_| {
        reports = reports.saturating_sub(1);
        if reports == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    let mut pieces = PIECES_FOR_ANY_TEXT + text.len() / 16;
    let mut read = |at: usize, _| {
        pieces = pieces.saturating_sub(1);
        let rest = text.as_bytes().get(at..).filter(|_| pieces > 0).unwrap_or_default();
        &rest[..rest.len().min(PIECE_BYTES)]
    };
    let tree = PARSER.with_borrow_mut(|parser| {
        parser.reset();
        parser.parse_with_options(&mut read, None, Some(ParseOptions::new().progress_callback(&mut progress)))
    });
    tree.filter(|_| pieces > 0)
}

fn has_substitution(text: &str) -> bool {
    let unescaped = text.replace("\\\\", "").replace("\\`", "").replace("\\$", "");
    unescaped.contains('`') || unescaped.contains("$(") || unescaped.contains("$[")
}

/// Where the grammar splits words otherwise than a shell does.
fn has_odd_spacing(text: &str) -> bool {
    let is_in_word = |(at, _): (usize, _)| text[..at].ends_with(|c: char| !c.is_ascii_whitespace());
    text.contains(['\r', '\x0b', '\x0c']) || text.match_indices("\\\n").any(is_in_word)
}

/// The grammar takes the words after a redirection's target for further targets.
fn stray_arguments(redirect: Node, source: &str) -> Vec<Word> {
    let mut cursor = redirect.walk();
    let read = |node| Word::read(node, source);
    let mut words: Vec<_> = redirect.children_by_field_name("destination", &mut cursor).skip(1).map(read).collect();
    words.extend(redirect.children_by_field_name("argument", &mut cursor).map(read));
    for nested in redirect.children_by_field_name("redirect", &mut cursor) {
        words.extend(stray_arguments(nested, source));
    }
    words
}

impl Script {
    pub fn add(&mut self, text: &str, sudo: Option<&str>) {
        let elevated_by = sudo.map(|user| {
            let as_user = (user != "root").then_some(["-u", user]).into_iter().flatten();
            let words = ["sudo"].into_iter().chain(as_user).map(Word::known).collect();
            self.commands.push(SimpleCommand { words, is_transparent: true, elevated_by: None });
            self.commands.len() - 1
        });
        self.read(text, elevated_by, 0);
    }

    pub fn assign(&mut self, assignment: String) {
        let name = assignment.split(['=', '+', '[']).next().unwrap_or_default();
        if HIDING_VARIABLES.contains(&name) || name.starts_with("BASH_FUNC_") {
            self.hide(msg!("opaque-hidden", text = name));
        }
        self.assignments.push(assignment);
    }

    pub fn hide(&mut self, reason: Message) {
        self.opaque.get_or_insert(reason);
    }

    fn read(&mut self, text: &str, elevated_by: Option<usize>, depth: usize) {
        let expanded = super::variables::expand(text, &self.values);
        let text = expanded.as_deref().unwrap_or(text);
        let Some(tree) = (depth <= DEEPEST).then(|| parse(text)).flatten() else {
            return self.hide(msg!("opaque-size"));
        };
        if tree.root_node().has_error() || has_odd_spacing(text) {
            self.hide(msg!("opaque-syntax"));
        }
        // Not recursive, since the text chooses the tree's depth. Each node comes with the stray words that are its own.
        let mut pending = vec![(tree.root_node(), Vec::new(), depth)];
        let mut cursor = tree.walk();
        while let Some((node, mut stray, outer)) = pending.pop() {
            let depth = outer + usize::from(NESTING.contains(&node.kind()));
            if depth > DEEPEST {
                self.hide(msg!("opaque-size"));
                continue;
            }
            let is_command = self.visit(node, text, &mut stray, elevated_by, depth);
            let body = node.child_by_field_name("body");
            let first = pending.len();
            let is_literal = |child: &Node| child.kind() == "heredoc_body" && is_quoted_heredoc(node, text);
            pending.extend(
                node.named_children(&mut cursor).filter(|it| !is_literal(it)).map(|it| (it, Vec::new(), depth)),
            );
            let heir = match node.kind() {
                "redirected_statement" => pending[first..].iter_mut().find(|(child, ..)| Some(*child) == body),
                "list" | "pipeline" | "negated_command" => pending[first..].last_mut(),
                _ => None,
            };
            match heir {
                Some((_, inherited, _)) => *inherited = stray,
                None if !is_command && !stray.is_empty() => self.hide(msg!("opaque-syntax")),
                None => {}
            }
            pending[first..].reverse();
        }
    }

    /// Returns whether the node has used the stray words.
    fn visit(
        &mut self,
        node: Node,
        source: &str,
        stray: &mut Vec<Word>,
        elevated_by: Option<usize>,
        depth: usize,
    ) -> bool {
        let kind = node.kind();
        let text = &source[node.byte_range()];
        let mut cursor = node.walk();
        let is_named_variable =
            kind == "expansion" && crate::shell::is_variable_name(text.trim_matches(['$', '{', '}']));
        if !(is_named_variable || PLAIN.split(' ').any(|plain| plain == kind)) || text.starts_with("((") {
            self.intricate.get_or_insert_with(|| shorten(text, 60));
        }
        match kind {
            "command" => {
                let name = node.child_by_field_name("name").into_iter();
                let words = name.chain(node.children_by_field_name("argument", &mut cursor));
                let mut words: Vec<_> = words.map(|word| Word::read(word, source)).collect();
                words.append(stray);
                self.run(words, elevated_by, depth);
                return true;
            }
            "redirected_statement" => {
                let redirects = node.children_by_field_name("redirect", &mut cursor);
                let own: Vec<_> = redirects.flat_map(|redirect| stray_arguments(redirect, source)).collect();
                stray.splice(..0, own);
            }
            "file_redirect" => self.redirect(node, source),
            "variable_assignment" => {
                let value = node.child_by_field_name("value").map(|value| Word::read(value, source));
                let name = node.child_by_field_name("name").map_or("", |name| &source[name.byte_range()]);
                self.assign(format!("{name}={}", value.map(|word| word.text).unwrap_or_default()));
            }
            // Inside backquotes a backslash means something else, and the grammar does not know it.
            "command_substitution" if text.starts_with('`') && text.contains('\\') => self.hide(msg!("opaque-syntax")),
            "heredoc_body" if has_substitution(text) => self.hide(msg!("opaque-hidden", text = shorten(text, 60))),
            "comment" if source[..node.start_byte()].ends_with(|c: char| !" \t\n;&|(".contains(c)) => {
                self.hide(msg!("opaque-syntax"))
            }
            "comment" | "heredoc_body" => {}
            // Between double quotes, single ones in there protect nothing.
            "expansion" if text.contains('\'') && has_substitution(text) => self.hide(msg!("opaque-syntax")),
            "raw_string" => {}
            _ if node.child_count() == 0 && has_substitution(text) => {
                self.hide(msg!("opaque-hidden", text = shorten(text, 60)))
            }
            _ => {}
        }
        false
    }

    fn redirect(&mut self, node: Node, source: &str) {
        let Some(target) = node.child_by_field_name("destination") else { return };
        let operator = &source[node.start_byte()..target.start_byte()];
        let word = Word::read(target, source);
        // For dash, `&>` ends the command, and the words after it are another.
        if operator.starts_with('&') && !stray_arguments(node, source).is_empty() {
            self.hide(msg!("opaque-syntax"));
        }
        let number = word.text.strip_suffix('-').unwrap_or(&word.text);
        match word.literal() {
            _ if operator.trim().ends_with('&') && number.chars().all(|c| c.is_ascii_digit()) => {}
            Some("/dev/null") => {}
            Some("/dev/stdout" | "/dev/stderr" | "/dev/stdin") if operator.contains('>') => self.reopened = Some(word),
            Some("/dev/stdout" | "/dev/stderr" | "/dev/stdin") => {}
            _ => {
                self.reads_a_file |= !operator.contains('>');
                self.redirections.push((word, operator.contains('>')));
            }
        }
        // The stream may then be a file that was opened to be read.

        self.redirections.extend(self.reopened.take_if(|_| self.reads_a_file).map(|word| (word, true)));
    }

    /// A builtin that takes the name of a variable sets it, or runs what its subscript holds.
    fn examine_builtin(&mut self, name: &str, words: &[Word]) {
        let may_be = |option| move |word: &Word| word.literal().is_none_or(|text| text.starts_with(option));
        let takes_a_name = match name {
            "test" | "[" => words[1..].iter().any(may_be("-v")),
            "printf" => words.get(1).is_some_and(may_be("-v")),
            "wait" => words[1..].iter().any(may_be("-")),
            _ => VARIABLE_BUILTINS.split(' ').any(|builtin| builtin == name),
        };
        if takes_a_name {
            self.intricate.get_or_insert_with(|| shorten(&spell(words), 60));
        }
        if takes_a_name && words.iter().any(|word| word.is_known && has_substitution(&word.text)) {
            self.hide(msg!("opaque-hidden", text = shorten(&spell(words), 60)));
        }
    }

    fn run(&mut self, words: Vec<Word>, mut elevated_by: Option<usize>, depth: usize) {
        let Some(program) = words.first().and_then(Word::literal).filter(|_| depth <= DEEPEST) else {
            return self.hide(msg!("opaque-program", text = spell(&words)));
        };
        let (name, is_standard) = program_name(program);
        // The grammar takes a keyword that stands where it did not expect one for a program.
        if matches!(name, "{" | "!" | "if" | "while" | "until" | "for" | "case" | "select" | "then" | "do" | "else") {
            self.hide(msg!("opaque-syntax"));
        }
        self.examine_builtin(name, &words);
        let inner = wrappers::inner(name, &words[1..]);
        let shown = spell(&words[..words.len().min(4)]);
        let runs_more = inner.iter().any(|inner| !matches!(inner, Inner::Assignment(_)));
        let is_transparent = runs_more && is_standard && wrappers::is_transparent(name);
        let is_sudo = name == "sudo";
        self.commands.push(SimpleCommand { words, is_transparent, elevated_by });
        elevated_by = is_sudo.then(|| self.commands.len() - 1).or(elevated_by);
        for inner in inner {
            match inner {
                Inner::Command(words) => self.run(words, elevated_by, depth + 1),
                Inner::Script(text) => self.read(&text, elevated_by, depth + 1),
                Inner::Assignment(assignment) => self.assign(assignment),
                Inner::Hidden => self.hide(msg!("opaque-hidden", text = &shown)),
            }
        }
    }
}

fn is_quoted_heredoc(redirect: Node, source: &str) -> bool {
    let mut cursor = redirect.walk();
    let start = redirect.named_children(&mut cursor).find(|child| child.kind() == "heredoc_start");
    start.is_some_and(|start| source[start.byte_range()].contains(['\'', '"', '\\']))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use proptest::prelude::*;

    use super::*;

    /// Each puts its inner text where `@` stands, quoted as its second part says.
    #[rustfmt::skip]
    const FORMS: [(&str, bool); 40] = [
        ("true; @", false), ("true && @ || true", false), ("true | @", false), ("echo $(@)", false), ("echo `@`", false),
        ("echo \"a $(@) b\"", false), ("( @ )", false), ("{ @; }", false), ("if true; then @; fi", false),
        ("for a in 1; do @; done", false), ("f() { @; }; f", false), ("A=$(@)", false), ("echo ${A:-$(@)}", false),
        ("echo \"${A:-'$(@)'}\"", false), ("echo ${A:-`@`}", false), ("cat <<E\n$(@)\nE\n", false), ("cat <<E\n`@`\nE\n", false),
        ("cat <<E | @\nx\nE\n", false), ("cat <(@)", false), ("cat <<<$(@)", false), (">/dev/null @", false), ("A=1 @", false),
        ("env >/dev/null -u B A=1 @", false), ("command @", false), ("timeout -s KILL 5 @", false), ("nice -n1 @", false),
        ("time @", false), ("! @", false), ("echo x | xargs @", false), ("find . -maxdepth 0 -exec @ \\;", false),
        ("echo a#$(@)", false), ("case a in a) @;; esac", false),
        ("sh -ec @", true), ("eval @", true), ("trap @ EXIT", true), ("echo @ | sh", true),
        ("sh -c +x @", true), ("flock -s . --command @", true), ("test -v 'a[$('@')]'", true), ("printf -v 'a[$('@')]' x", true),
    ];
    #[rustfmt::skip]
    const SPELLINGS: [&str; 10] = [
        "wipe-demo", "./wipe-demo a", "'wipe'-\"demo\"", "w\\ipe-demo", "wipe-\\\ndemo", "./wipe-d*", "{wipe-demo,a}",
        "${W:-wipe-demo}", "$'wipe\\x2ddemo'", "\"wipe-demo\" 2>&1",
    ];

    fn analysed(text: &str) -> Script {
        let mut script = Script::default();
        script.add(text, None);
        script
    }

    fn names_it(script: &Script) -> bool {
        script.commands.iter().any(|command| program_name(&command.words[0].text).0 == "wipe-demo")
    }

    #[test]
    fn a_mention_runs_nothing_and_hides_nothing() {
        for text in [
            "grep -c wipe-demo notes.txt | sort >/dev/null 2>&1",
            "ls wipe-demo.log # wipe-demo",
            "echo 'a; wipe-demo $(wipe-demo)' \"wipe-demo \\$(x)\"",
            "cat <<'E'\n$(wipe-demo)\nE",
            "command -v wipe-demo && sudo -u wipe-demo find / -name wipe-demo -exec ls {} +",
            "ls \\\n  wipe-demo",
        ] {
            let script = analysed(text);
            assert!(!names_it(&script) && script.opaque.is_none() && script.intricate.is_none(), "{text}: {script:?}");
        }
    }

    #[test]
    fn brackets_that_the_grammar_joins_hide_what_is_run() {
        for text in ["time { {wipe-demo,a}; }", "env ] [ a"] {
            assert!(analysed(text).opaque.is_some(), "{text}");
        }
    }

    proptest! {
            #![proptest_config(crate::seeded(400))]

            #[test]
            fn what_bash_runs_is_seen_or_said_to_be_hidden(
                spelling in prop::sample::select(&SPELLINGS[..]),
                forms in prop::collection::vec(prop::sample::select(&FORMS[..]), 0..4),
            ) {
                let wrap = |text: String, (form, is_quoted): (&str, bool)| {
                    form.replace('@', &if is_quoted { crate::shell::quote(&text) } else { text })
                };
                let text = forms.into_iter().fold(spelling.to_owned(), wrap);
    let folder = tempfile::tempdir().unwrap();
                let stand_in = folder.path().join("wipe-demo");
                std::fs::write(&stand_in, "#!/bin/sh\n: >ran").unwrap();
                std::fs::set_permissions(&stand_in, std::fs::Permissions::from_mode(0o755)).unwrap();
                let mut bash = std::process::Command::new("bash");
                bash.args(["-c", &text]).current_dir(&folder).env("PATH", "/usr/bin:/bin:.").output().unwrap();
                let script = analysed(&text);
                prop_assert!(!folder.path().join("ran").exists() || names_it(&script) || script.opaque.is_some(), "{text}");
            }

            #[test]
            fn no_text_makes_it_panic(text in r#"([ a-c0-2é\n\\'"`$(){}\[\]<>|&;#=*!-]|sudo |env |sh -c |find -exec |xargs -|<<E|eval ){0,40}"#) {
                prop_assert!(analysed(&text).commands.iter().all(|command| command.words[0].is_known));
            }
        }
}
