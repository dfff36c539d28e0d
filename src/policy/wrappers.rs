//! Programs that run another, and how to find that other among their arguments.

use super::words::Word;

pub enum Inner {
    Command(Vec<Word>),
    Script(String),
    Assignment(String),
    /// It runs something that its arguments do not show.
    Hidden,
}

/// Its options as getopt writes them, with a colon after each that takes a value. Any other hides what is run.
struct Wrapper {
    name: &'static str,
    short: &'static str,
    long: &'static str,
    /// Between its options and the program.
    operands: usize,
}

const fn wrapper(name: &'static str, short: &'static str, long: &'static str, operands: usize) -> Wrapper {
    Wrapper { name, short, long, operands }
}

const WRAPPERS: [Wrapper; 19] = [
    wrapper(
        "sudo",
        "AbEHiknPSsu:g:p:C:T:",
        "user: group: prompt: login shell stdin non-interactive set-home preserve-env",
        0,
    ),
    wrapper("doas", "nu:", "", 0),
    wrapper("env", "i0u:", "ignore-environment null unset:", 0),
    wrapper("command", "p", "", 0),
    wrapper("builtin", "", "", 0),
    wrapper("exec", "cl", "", 0),
    wrapper("nohup", "", "", 0),
    wrapper("nice", "0123456789n:", "adjustment:", 0),
    wrapper("ionice", "tc:n:", "ignore class: classdata:", 0),
    wrapper("time", "pvf:", "portability verbose format:", 0),
    wrapper("timeout", "vk:s:", "foreground preserve-status verbose kill-after: signal:", 1),
    wrapper("setsid", "cfw", "ctty fork wait", 0),
    wrapper("stdbuf", "i:o:e:", "input: output: error:", 0),
    wrapper("busybox", "", "", 0),
    wrapper("xargs", "0rtxn:P:d:L:s:I:", "null no-run-if-empty verbose max-args: max-procs: delimiter:", 0),
    wrapper("chroot", "", "userspec: groups:", 1),
    wrapper("flock", "sxnouw:E:", "shared exclusive nonblock close timeout:", 1),
    wrapper("taskset", "ac", "", 1),
    wrapper("watch", "bcdegptn:", "differences no-title interval:", 0),
];
const SHELL: Wrapper = wrapper("sh", "aceflmnuvxCo:O:", "login norc noprofile posix", 0);
const SHELLS: [&str; 7] = ["sh", "bash", "dash", "ash", "ksh", "mksh", "zsh"];
const FIND_ACTIONS: [&str; 4] = ["-exec", "-execdir", "-ok", "-okdir"];
/// These run text or a program in ways that are not followed.
const HIDING: [&str; 12] =
    ["alias", "hash", "enable", "coproc", "fish", "csh", "tcsh", "nsenter", "unshare", "systemd-run", "at", "parallel"];

/// It does nothing of its own, so an allow list judges only what it runs.
pub fn is_transparent(name: &str) -> bool {
    let is_listed = WRAPPERS.iter().any(|wrapper| wrapper.name == name) && !matches!(name, "chroot" | "flock");
    is_listed || SHELLS.contains(&name) || name == "eval"
}

type Options = Vec<(String, Option<String>)>;

impl Wrapper {
    /// Its options with their values, and what follows them and its operands.
    fn split<'a>(&self, mut rest: &'a [Word]) -> Option<(Options, &'a [Word])> {
        let mut options = Options::new();
        let next = |rest: &mut &'a [Word]| rest.split_off_first()?.literal();
        while rest.first().is_some_and(|word| word.text.starts_with('-')) {
            match next(&mut rest)? {
                "--" => break,
                long if long.starts_with("--") => {
                    let (name, value) = long[2..].split_once('=').map_or((&long[2..], None), |(n, v)| (n, Some(v)));
                    let known = self.long.split(' ').find(|known| known.trim_end_matches(':') == name)?;
                    let value = if known.ends_with(':') && value.is_none() { Some(next(&mut rest)?) } else { value };
                    options.push((name.to_owned(), value.map(str::to_owned)));
                }
                cluster => {
                    for (at, letter) in cluster.char_indices().skip(1) {
                        let takes_value = self.short.split_once(letter).filter(|_| letter != ':')?.1.starts_with(':');
                        let attached = Some(&cluster[at + 1..]).filter(|value| !value.is_empty());
                        let value = if takes_value { Some(attached.or_else(|| next(&mut rest))?) } else { None };
                        options.push((letter.to_string(), value.map(str::to_owned)));
                        if takes_value {
                            break;
                        }
                    }
                }
            }
        }
        let (operands, rest) = rest.split_at(self.operands.min(rest.len()));
        operands.iter().all(|word| word.literal().is_some()).then_some((options, rest))
    }
}

fn script(words: &[Word]) -> Inner {
    let texts: Option<Vec<_>> = words.iter().map(Word::literal).collect();
    texts.map_or(Inner::Hidden, |texts| Inner::Script(texts.join(" ")))
}

fn with_placeholder(words: &[Word], placeholder: &str) -> Vec<Word> {
    let fill = |word: &Word| if word.text.contains(placeholder) { Word::unknown(&word.text) } else { word.clone() };
    words.iter().map(fill).collect()
}

/// A script's file is judged as a program of that name.
fn file(words: &[Word]) -> Inner {
    match words.first().and_then(Word::literal) {
        Some(path) if !path.contains("/dev/") && !path.contains("/proc/") && !path.starts_with('+') => {
            let path = if path.contains('/') { path.to_owned() } else { format!("./{path}") };
            Inner::Command([&[Word::known(&path)], &words[1..]].concat())
        }
        _ => Inner::Hidden,
    }
}

fn wrapped(wrapper: &Wrapper, arguments: &[Word]) -> Option<Vec<Inner>> {
    let (options, mut rest) = wrapper.split(arguments)?;
    let option = |names: &[&str]| options.iter().find(|(name, _)| names.contains(&name.as_str()));
    let mut found = Vec::new();
    while let ("env" | "sudo" | "time", [first, others @ ..]) = (wrapper.name, rest)
        && first.text.contains('=')
    {
        found.push(Inner::Assignment(first.literal()?.to_owned()));
        rest = others;
    }
    found.extend(match (wrapper.name, rest) {
        ("flock", [flag, text]) if matches!(&flag.text[..], "-c" | "--command") => {
            Some(script(std::slice::from_ref(text)))
        }
        // Further options, where none was expected.
        (_, [first, ..]) if first.text.starts_with(['-', '+']) => Some(Inner::Hidden),
        ("sh", _) if option(&["c"]).is_some() => Some(script(rest.get(..1)?)),
        ("sh", _) => Some(file(rest)),
        ("chroot", []) => Some(Inner::Hidden),
        // The shell that sudo starts expands variables in the arguments again.
        ("sudo", _) if option(&["i", "s", "login", "shell"]).is_some() => {
            Some(if rest.is_empty() { Inner::Hidden } else { Inner::Command(with_placeholder(rest, "$")) })
        }
        (_, []) => None,
        ("watch", _) => Some(script(rest)),
        ("xargs", _) => Some(Inner::Command(match option(&["I"]).and_then(|(_, value)| value.as_deref()) {
            Some(placeholder) => with_placeholder(rest, placeholder),
            None => [rest, &[Word::unknown("…")]].concat(),
        })),
        _ => Some(Inner::Command(rest.to_vec())),
    });
    Some(found)
}

fn found_by_find(arguments: &[Word]) -> Vec<Inner> {
    let actions = arguments.split(|word| FIND_ACTIONS.contains(&word.text.as_str())).skip(1);
    let command = |words: &[Word]| {
        let is_end =
            |(at, word): (usize, &Word)| word.text == ";" || (word.text == "+" && at > 0 && words[at - 1].text == "{}");
        Inner::Command(with_placeholder(
            &words[..words.iter().enumerate().position(is_end).unwrap_or(words.len())],
            "{}",
        ))
    };
    let hidden = arguments.iter().any(|word| !word.is_known).then_some(Inner::Hidden);
    actions.map(command).chain(hidden).collect()
}

/// What the program `name` runs in its turn, if anything.
pub fn inner(name: &str, arguments: &[Word]) -> Vec<Inner> {
    let has = |flags: &[&str]| arguments.first().is_some_and(|word| flags.contains(&word.text.as_str()));
    let wrapper = if SHELLS.contains(&name) { Some(&SHELL) } else { WRAPPERS.iter().find(|it| it.name == name) };
    match (name, wrapper) {
        _ if has(&["--version", "--help"]) && arguments.len() == 1 => Vec::new(),
        ("command", _) if has(&["-v", "-V"]) => Vec::new(),
        (_, Some(wrapper)) => wrapped(wrapper, arguments).unwrap_or_else(|| vec![Inner::Hidden]),
        ("eval", _) => vec![script(&arguments[usize::from(has(&["--"]))..])],
        ("trap", _) => arguments[usize::from(has(&["--"]))..].chunks(1).take(1).map(script).collect(),
        ("source" | ".", _) => vec![file(arguments)],
        ("find", _) => found_by_find(arguments),
        ("su" | "runuser", _) => {
            let is_flag =
                |word: &Word| word.text == "--command" || (word.text.starts_with('-') && word.text.ends_with('c'));
            let scripts: Vec<_> =
                arguments.windows(2).filter(|pair| is_flag(&pair[0])).map(|pair| script(&pair[1..])).collect();
            if scripts.is_empty() { vec![Inner::Hidden] } else { scripts }
        }
        _ if HIDING.contains(&name) => vec![Inner::Hidden],
        _ => Vec::new(),
    }
}
