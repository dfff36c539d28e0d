//! The real binary, with a home, a config and a data folder of its own.

use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use super::postgres::new_database;
use super::{Mcp, Value, shell, stderr, until};

pub struct Convoi {
    top: TempDir,
    pub variables: Vec<(String, String)>,
    /// What `CONVOI_TEST_STORE` adds at the end of the config, unseen by the test.
    store: String,
}

impl Convoi {
    pub fn new(config: &str) -> Self {
        if std::env::var("CONVOI_TEST_STORE").is_ok_and(|store| store == "postgres") {
            let server = std::env::var("CONVOI_TEST_POSTGRES").unwrap();
            return Self::with_store(config, format!("\n[store]\nurl = '{}'\n", new_database(&server)));
        }
        Self::as_configured(config)
    }

    /// Whatever `CONVOI_TEST_STORE` says.
    pub fn as_configured(config: &str) -> Self {
        Self::with_store(config, String::new())
    }

    fn with_store(config: &str, store: String) -> Self {
        let top = tempfile::Builder::new().prefix("convoi").tempdir().unwrap();
        let convoi = Self { top, variables: Vec::new(), store };
        shell(convoi.top(), "mkdir -p home/.ssh work");
        convoi.write("config.toml", config);
        convoi
    }

    /// With the data folder that a release of this format left.
    pub fn frozen(format: u32) -> Self {
        let convoi = Self::as_configured("[queue]\nkeep = '36500d'\n[rooms]\nkeep = '36500d'\nkeep_members = '36500d'");
        let archive = format!("{}/tests/formats/{format}.tar.gz", super::PROJECT);
        convoi.sh(&format!("mkdir -m 700 ../data; tar --no-same-owner -xzf {archive} -C ../data"));
        convoi
    }

    pub fn top(&self) -> &Path {
        self.top.path()
    }

    /// `work` is the clients' working folder.
    pub fn path(&self, relative: &str) -> PathBuf {
        self.top().join(relative)
    }

    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) {
        let (path, draft) = (self.path(relative), self.path("draft"));
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        let store = if relative == "config.toml" { self.store.as_bytes() } else { &[] };
        std::fs::write(&draft, [content.as_ref(), store].concat()).unwrap();
        std::fs::rename(draft, path).unwrap();
    }

    pub fn read(&self, relative: &str) -> String {
        if relative == "data/audit.jsonl" && !self.store.is_empty() {
            return super::stdout(&self.cli(&["audit", "export"]));
        }
        let text = std::fs::read_to_string(self.path(relative)).unwrap();
        text.strip_suffix(&self.store).unwrap_or(&text).to_owned()
    }

    pub fn add_config(&self, more: &str) {
        self.write("config.toml", format!("{}\n{more}\n", self.read("config.toml")));
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        shell(&self.path("work"), script)
    }

    /// Any program, in the environment that Convoi gets.
    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("LANG", "C.UTF-8")
            .env("HOME", self.path("home"));
        command
            .env("CONVOI_CONFIG", self.path("config.toml"))
            .env("CONVOI_DATA_DIR", self.path("data"))
            .envs(self.variables.clone());
        command.current_dir(self.path("work")).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_convoi"));
        command.args(arguments);
        command
    }

    pub fn cli(&self, arguments: &[&str]) -> Output {
        self.command(arguments).output().unwrap()
    }

    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Value {
        let output = self.cli(&[&["--json"], arguments].concat());
        serde_json::from_slice(&output.stdout)
            .unwrap_or_else(|_| panic!("{arguments:?} printed no JSON: {}", stderr(&output)))
    }

    pub fn mcp(&self) -> Mcp {
        Mcp::open(self.command(&["mcp", "--toolsets", "all"]))
    }

    /// Each verb, such as `rooms read`, with its help. `heading` stands above a help's own verbs.
    pub fn helps(&self, heading: &str) -> Vec<(String, String)> {
        let (mut waiting, mut helps) = (vec![String::new()], Vec::new());
        while let Some(verb) = waiting.pop() {
            let help = super::stdout(&self.command(&["help"]).args(verb.split_whitespace()).output().unwrap());
            let listed = help.lines().skip_while(|line| *line != heading).skip(1).take_while(|line| !line.is_empty());
            let inner =
                listed.filter(|line| !line.starts_with("    ")).filter_map(|line| line.split_whitespace().next());
            waiting.extend(
                inner.map(|name| format!("{verb} {name}").trim().to_owned()).collect::<Vec<_>>().into_iter().rev(),
            );
            helps.push((verb, help));
        }
        helps
    }

    /// Runs one of the browser scripts of `tests/client`, and returns what it prints.
    #[track_caller]
    pub fn browse(&self, script: &str, arguments: &[&str]) -> String {
        let mut node = self.program("node");
        node.envs(std::env::vars().filter(|(name, _)| ["CHROMIUM", "CONVOI_SCREENSHOTS"].contains(&name.as_str())));
        node.args([&format!("{}/tests/client/{script}", super::PROJECT), env!("CARGO_BIN_EXE_convoi")]);
        let output = node.args(arguments).output().unwrap();
        assert!(output.status.success(), "{}", stderr(&output));
        super::stdout(&output)
    }

    /// As soon as something awaits an approval.
    pub fn approve_next(&self) {
        let waiting = || self.json(&["jobs", "--status", "awaiting_approval"])["jobs"][0]["id"].clone();
        until("an approval is asked for", || waiting().is_string());
        assert!(self.cli(&["approve", super::text(&waiting())]).status.success());
    }

    pub fn pid(&self) -> Option<u64> {
        self.json(&["daemon", "status"])["pid"].as_u64()
    }

    /// Sends SIGKILL to this data folder's daemon, if one runs.
    pub fn kill(&self) {
        if let Some(pid) = self.pid() {
            kill_process(Pid::from_raw(pid as i32).unwrap(), Signal::KILL).unwrap();
            // The first thread may be dead while another, still in a system call, holds the daemon's locks.
            until("the daemon has gone", || {
                let status = std::fs::read_to_string(format!("/proc/{pid}/status"));
                status.map_or(true, |status| status.contains("State:\tZ") && status.contains("Threads:\t1\n"))
            });
        }
    }

    /// The seconds of processor time that the daemon has used.
    pub fn processor_time(&self, pid: u64) -> f64 {
        self.sh(&format!("cat /proc/{pid}/task/*/schedstat | awk '{{ total += $1 }} END {{ print total / 1e9 }}'"))
            .parse()
            .unwrap()
    }

    /// In MiB. A debug build's code takes as much as its data, and grows with each feature.
    pub fn peak_without_code(&self) -> f64 {
        self.memory("VmHWM") - self.memory("RssFile")
    }

    /// The daemon's `VmRSS` or `VmHWM`, in MiB.
    pub fn memory(&self, field: &str) -> f64 {
        let line = self.sh(&format!("grep {field} /proc/{}/status", self.pid().unwrap()));
        line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
    }
}

impl Drop for Convoi {
    fn drop(&mut self) {
        drop(self.command(&["daemon", "stop"]).env_remove("CONVOI_URL").output());
        let log = Command::new("sh")
            .args(["-c", "grep -h 'panic' data/logs/*"])
            .current_dir(self.top())
            .output()
            .unwrap()
            .stdout;
        drop(Command::new("chmod").args(["-R", "u+rwX"]).arg(self.top()).output());
        assert!(log.is_empty() || std::thread::panicking(), "{}", String::from_utf8_lossy(&log));
    }
}
