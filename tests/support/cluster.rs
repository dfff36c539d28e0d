//! Daemons named `a`, `b`… that share a PostgreSQL, with a server: `web` reaches it directly, and `far` through a relay.

use std::ops::Deref;
use std::sync::Mutex;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use super::{Convoi, Postgres, Relay, Sshd, Value, column, items, json, until};

pub struct Daemon {
    pub convoi: Convoi,
    /// Its way to the database.
    pub link: Relay,
    frozen: Mutex<Option<Pid>>,
}

pub struct Cluster<const N: usize> {
    pub nodes: [Daemon; N],
    pub relay: Relay,
    pub sshd: Sshd,
    pub postgres: Postgres,
    /// It has the key, and is the working folder of the server's root shell.
    pub folder: Convoi,
}

impl Daemon {
    /// It starts at its first call.
    pub fn new(name: &str, config: &str, postgres: &Postgres) -> Self {
        let link = Relay::start(postgres.port, Duration::ZERO);
        let mut convoi = Convoi::as_configured(&format!("store.url = {{ env = 'DATABASE' }}\n{config}"));
        convoi.variables = vec![("CONVOI_NODE".into(), name.into()), ("DATABASE".into(), Postgres::url_on(link.port))];
        Self { convoi, link, frozen: Mutex::default() }
    }

    pub fn freeze(&self) {
        let pid = Pid::from_raw(self.pid().unwrap() as i32).unwrap();
        kill_process(pid, Signal::STOP).unwrap();
        *self.frozen.lock().unwrap() = Some(pid);
    }

    pub fn thaw(&self) {
        if let Some(pid) = self.frozen.lock().unwrap().take() {
            kill_process(pid, Signal::CONT).unwrap();
        }
    }

    /// What it says of a node.
    pub fn node(&self, name: &str) -> Value {
        let listed = self.json(&["nodes"]);
        listed["nodes"].as_array().into_iter().flatten().find(|it| it["name"] == name).cloned().unwrap_or_default()
    }
}

impl Deref for Daemon {
    type Target = Convoi;

    fn deref(&self) -> &Convoi {
        &self.convoi
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.thaw();
        if std::thread::panicking() {
            println!("{:?}\n{}", self.variables[0], self.sh("cat ../data/logs/* | grep -v 'job ended' | tail -n 25"));
        }
    }
}

impl<const N: usize> Cluster<N> {
    /// The server has `/tmp/log`, which every account can write, and the accounts `node0` to `node5`.
    pub fn new(config: &str) -> Self {
        let (postgres, folder) = (Postgres::default(), Convoi::as_configured(""));
        let sshd = Sshd::start(folder.top(), "");
        sshd.add_nodes(6);
        sshd.sh("install -m 666 /dev/null /tmp/log");
        let relay = Relay::start(sshd.port, Duration::ZERO);
        let key = folder.path("id");
        let server = |alias: &str, port, user: &str| {
            format!("\n[servers.{alias}]\nhost = '127.0.0.1'\nport = {port}\nuser = '{user}'\nkey = {key:?}\n")
        };
        let mut config = config.to_owned() + &server("web", sshd.port, "tester") + &server("far", relay.port, "tester");
        config.extend((0..6).map(|n| server(&format!("s{n}"), sshd.port, &format!("node{n}"))));
        let nodes = std::array::from_fn(|n| Daemon::new(&"abcd"[n..=n], &config, &postgres));
        let cluster = Self { nodes, relay, sshd, postgres, folder };
        cluster.until_all_alive();
        cluster
    }

    /// Starts those that do not run.
    pub fn until_all_alive(&self) {
        until("every node sees every other", || {
            let seen = self.nodes.each_ref().map(|node| node.json(&["nodes"]));
            let is_whole = |nodes: &Value| items(nodes).len() == N && column(nodes, "alive") == json!(vec![true; N]);
            seen.iter().all(|listed| listed.get("nodes").is_some_and(is_whole))
        });
    }

    pub fn write_everywhere(&self, relative: &str, content: &str) {
        self.nodes.iter().for_each(|node| node.write(relative, content));
    }

    pub fn log(&self) -> String {
        self.sshd.sh("paste -sd, /tmp/log")
    }
}

impl<const N: usize> Drop for Cluster<N> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!(
                "{}",
                self.sshd.sh("ps -e --forest -o pid,stat,etime,wchan:20,args | cut -c-120; tail /var/log/sshd")
            );
        }
    }
}
