//! The manual against the product: the tutorial is followed as it is written, and every error code is explained.

use std::collections::BTreeSet;
use std::path::Path;

use regex::Regex;

use crate::support::*;

const TUTORIAL: &str = include_str!("../docs/tutorial.md");
const TROUBLESHOOTING: &str = include_str!("../docs/troubleshooting.md");
const CODES: &str = include_str!("../src/error/code.rs");

/// The one command that is left out, since the program is already built. `scripts/try-install` tries installing.
const INSTALL: &str = "cargo install --locked --path .\n";
/// What the reader replaces with a server of their own.
const EXAMPLE_SERVER: &str = "host = \"web1.example.org\"\nport = 22\nuser = \"deploy\"\n";

/// The language and the text of each fenced block.
fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap())
}

/// Runs a block with `convoi` on the PATH, and returns both of its streams as one.
#[track_caller]
fn run(convoi: &Convoi, script: &str) -> String {
    let folder = Path::new(env!("CARGO_BIN_EXE_convoi")).parent().unwrap();
    let path = format!("{}:{}", folder.display(), std::env::var("PATH").unwrap());
    let mut shell = convoi.program("sh");
    shell.env("PATH", path).env_remove("CONVOI_CONFIG").args(["-ec", &format!("exec 2>&1\n{script}")]);
    let output = shell.output().unwrap();
    let code = script.split_once("# exits with ").map_or(0, |(_, code)| code.trim().parse::<i32>().unwrap());
    assert_eq!(output.status.code(), Some(code), "{script}{}", stdout(&output));
    stdout(&output)
}

/// Adds a block to the file that its first line names.
fn add_to_file(convoi: &Convoi, block: &str) {
    let name = block.lines().next().and_then(|line| line.strip_prefix("# ~/")).expect(block);
    let file = format!("home/{name}");
    assert!(convoi.path(&file).parent().unwrap().is_dir(), "nothing has made the folder of {name}");
    convoi.write(&file, std::fs::read_to_string(convoi.path(&file)).unwrap_or_default() + block);
}

/// Each line of the excerpt is a whole line of the output, in order. `…` stands for any text, and spacing is free.
#[track_caller]
fn assert_excerpt(output: &str, excerpt: &str) {
    let squeeze = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let mut printed = output.lines().map(squeeze);
    for line in excerpt.lines() {
        let parts: Vec<_> = line.split('…').map(|part| regex::escape(&squeeze(part))).collect();
        let pattern = Regex::new(&format!("^{}$", parts.join(".*"))).unwrap();
        assert!(printed.any(|it| pattern.is_match(&it)), "{line:?} is missing or out of order in:\n{output}");
    }
}

#[test]
fn the_tutorial_works_as_it_is_written() {
    let mut convoi = Convoi::new("");
    // The tutorial finds this file by itself. The test's own calls, which name their config, must name the same.
    let config = convoi.path("home/.config/convoi/config.toml").display().to_string();
    convoi.variables.push(("CONVOI_CONFIG".to_owned(), config));
    let sshd = Sshd::start(convoi.top(), "");
    convoi.sh("cp ../id ../home/.ssh/id_ed25519");

    let server = format!("host = \"127.0.0.1\"\nport = {}\nuser = \"tester\"\n", sshd.port);
    let tutorial = TUTORIAL.replace(EXAMPLE_SERVER, &server);
    assert!(tutorial.contains(&server) && !tutorial.contains("example.org"), "the server must be the test's own");
    let mut steps = blocks(&tutorial);
    assert_eq!(steps.next(), Some(("sh", INSTALL)));
    let mut output = String::new();
    for (language, block) in steps {
        match language {
            "sh" => output = run(&convoi, block),
            "text" => assert_excerpt(&output, block),
            "toml" | "yaml" => add_to_file(&convoi, block),
            _ => panic!("a block of {language:?} would go untested"),
        }
    }

    mentions(output, &["http://127.0.0.1:"]);
    assert_eq!(sshd.sh("cd /home/tester/convoi-tutorial; cat index.html about.html"), "Hello again\nAbout us");
    has(&convoi.json(&["jobs", "--limit", "1"]), json!({"jobs": [{"cmd": "date", "status": "completed"}]}));
}

#[test]
fn troubleshooting_explains_every_error_code_and_no_other() {
    let variants = CODES.split_once("pub enum Code {").unwrap().1.split_once('}').unwrap().0;
    let capital = Regex::new(r"\B[A-Z]").unwrap();
    let codes: BTreeSet<_> = variants
        .lines()
        .filter_map(|line| line.trim().strip_suffix(',').filter(|name| !name.starts_with("//")))
        .map(|name| capital.replace_all(name, "_$0").to_lowercase())
        .collect();
    let tables = TROUBLESHOOTING.split_once("\n## Error codes\n").unwrap().1;
    let first_cells = tables.lines().filter_map(|line| line.split('|').nth(1));
    let explained: BTreeSet<_> =
        first_cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).map(str::to_owned).collect();
    let differing: Vec<_> = codes.symmetric_difference(&explained).collect();
    assert!(codes.len() > 100 && differing.is_empty(), "docs/troubleshooting.md lacks or invents {differing:?}");
}
