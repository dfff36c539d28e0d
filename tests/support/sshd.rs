//! OpenSSH in a container that lives as long as this value, or the process that holds it.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::Mutex;

use super::{free_port, shell, until};

const END: &str = "\u{1}end";
/// The post-quantum exchange that this sshd would prefer costs more than most tests do.
const USUAL: &str = "KexAlgorithms curve25519-sha256\n\
    ListenAddress 127.0.0.1\nUsePAM no\nPrintMotd no\nStrictModes no\nHostKey /etc/ssh/host\n\
    AuthorizedKeysFile /etc/ssh/authorized\nSubsystem sftp /usr/lib/openssh/sftp-server";

pub struct Sshd {
    root_shell: Mutex<(Child, BufReader<ChildStdout>)>,
    /// Has the same path in the container. It holds the key `id`, which every account accepts.
    pub folder: PathBuf,
    pub port: u16,
}

impl Sshd {
    /// `/small` holds 1 MiB. The account `tester` may use sudo without a password.
    pub fn start(folder: &Path, options: &str) -> Self {
        let variable = |name| std::env::var(name).expect("scripts/test builds the image and names it");
        let (run, shared) = (variable("CONVOI_TEST_RUN"), folder.display());
        let mut words = run.split_whitespace();
        let mut container = Command::new(words.next().unwrap());
        container.args(words).args(["--tmpfs", "/small:size=1m,mode=1777", "--volume", &format!("{shared}:{shared}")]);
        let mut child = container
            .args([&variable("CONVOI_TEST_IMAGE"), "sh"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap());
        shell(folder, "ssh-keygen -q -t ed25519 -N '' -f id");
        let mut sshd = Self { root_shell: Mutex::new((child, answers)), folder: folder.to_owned(), port: 0 };
        sshd.sh("mkdir -p /run/sshd; ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/host; install -m 644 id.pub /etc/ssh/authorized
            printf 'Defaults !fqdn\ntester ALL=(ALL) NOPASSWD: ALL\n' >/etc/sudoers.d/tests");
        sshd.add_user("tester", "/bin/bash");
        sshd.port = sshd.listen(options);
        sshd
    }

    pub fn add_user(&self, name: &str, login_shell: &str) {
        self.sh(&format!("useradd --create-home --password '*' --shell {login_shell} {name}"));
    }

    /// The accounts `node0`, `node1`…, each with its own home. `useradd` would take minutes for a thousand.
    pub fn add_nodes(&self, count: usize) {
        self.sh(&format!(
            "cd /home; for n in $(seq 0 {}); do echo node$n:*:$((20000 + n)):100::/home/node$n:/bin/sh >>/etc/passwd
            install -d -o $((20000 + n)) node$n; done",
            count - 1
        ));
    }

    /// Starts a further sshd. `options` override the usual ones, and may end with `Match` blocks.
    pub fn listen(&self, options: &str) -> u16 {
        let port = free_port();
        let is_overridden =
            |line: &&str| options.contains(line.split(' ').next().unwrap()) && !line.starts_with("Listen");
        let usual: Vec<_> = USUAL.lines().filter(|line| !is_overridden(line)).collect();
        self.sh(&format!(
            "cat >/etc/ssh/{port} <<'END'\nPort {port}\nPidFile /run/{port}.pid\n{}\n{options}\nEND",
            usual.join("\n")
        ));
        self.launch(port);
        port
    }

    fn launch(&self, port: u16) {
        self.sh(&format!("rm -f /run/{port}.pid; /usr/sbin/sshd -f /etc/ssh/{port} -E /var/log/sshd"));
        until("sshd listens", || self.holds(&format!("test -s /run/{port}.pid")));
    }

    /// Ends the first sshd with its connections, and starts it again.
    pub fn restart(&self) {
        let pid = self.sh(&format!("cat /run/{}.pid", self.port));
        self.sh(&format!("kill -STOP {pid}; for monitor in $(pgrep -P {pid}); do kill -9 $(pgrep -P $monitor) $monitor || true; done; kill -9 {pid}"));
        until("the port is free", || std::net::TcpStream::connect(("127.0.0.1", self.port)).is_err());
        self.launch(self.port);
    }

    fn run(&self, script: &str) -> (bool, String) {
        let (child, answers) = &mut *self.root_shell.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        let order = format!("(set -e; cd {}\n{script}\n) </dev/null 2>&1; echo \"{END}$?\"\n", self.folder.display());
        child.stdin.as_mut().unwrap().write_all(order.as_bytes()).unwrap();
        let mut output = Vec::new();
        loop {
            assert!(answers.read_until(b'\n', &mut output).unwrap() > 0, "the container has ended");
            if let Some((said, code)) = String::from_utf8_lossy(&output).rsplit_once(END) {
                return (code == "0\n", said.trim_end().to_owned());
            }
        }
    }

    /// Runs a script as the container's root, in the shared folder.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let (succeeded, output) = self.run(script);
        assert!(succeeded, "{script}: {output}");
        output
    }

    pub fn holds(&self, script: &str) -> bool {
        self.run(script).0
    }

    /// nginx, on the port that it returns, with `/srv/www`. `/private` needs a password, and `/tmp/access` has each `X-Key`.
    pub fn serve_http(&self) -> u16 {
        let port = free_port();
        self.sh(&format!(
            r#"mkdir -p /srv/www; echo home | tee /srv/www/index.html >/srv/www/private; rm /etc/nginx/sites-enabled/*
            printf '%s\n' "it's:{{PLAIN}}a\\b sesame" >/etc/nginx/users
            echo 'log_format key $http_x_key; server {{ listen 127.0.0.1:{port}; root /srv/www; access_log /tmp/access key;
                location /private {{ auth_basic x; auth_basic_user_file users; }} }}' >/etc/nginx/conf.d/z.conf; nginx"#
        ));
        port
    }

    /// systemd, Docker, PM2 and fail2ban cannot run here. These print what the real ones printed, and for logs their arguments.
    pub fn add_recorded_programs(&self) {
        shell(&self.folder, concat!("cp -r '", env!("CARGO_MANIFEST_DIR"), "/tests/recorded' ."));
        self.sh(r#"cp -r recorded /srv; cd /usr/local/bin; install -d -o tester /home/tester/.pm2
            su tester -c 'sleep 9999 >/dev/null 2>&1 & echo $! >/home/tester/.pm2/pm2.pid'
            add() { printf '#!/bin/sh\n[ "$1" != logs ] || exec printf "%%s\\n" "$@" >&2\ncd /srv/recorded; %s' "$2" >$1; chmod 755 $1; }
            add systemctl 'cat systemctl'; add docker 'cat docker-ps'; add pm2 'cat pm2-jlist'
            add fail2ban-client 'printf "%s\n" "$(id -un) $2" >/tmp/jail; [ "$2" ] && cat fail2ban-jail || cat fail2ban-status'"#);
    }

    /// Shell text for the folder of a job's one step.
    pub fn job_folder(job: &str) -> String {
        format!("/home/tester/.convoi/jobs/folders/at.$(cat /home/tester/.convoi/jobs/{job}*)")
    }

    /// The pid of a job's runner, then those of its descendants.
    pub fn job_pids(&self, job: &str) -> String {
        self.sh(&format!(
            "tree() {{ echo $1; for child in $(pgrep -P $1); do tree $child; done; }}
            tree $(cat {}/pid) | xargs",
            Self::job_folder(job)
        ))
    }

    /// How many of the container's processes have exactly this command line.
    pub fn processes(&self, command_line: &str) -> usize {
        self.run(&format!("pgrep -cfx '{command_line}'")).1.parse().unwrap()
    }
}

impl Drop for Sshd {
    fn drop(&mut self) {
        let (child, _) = self.root_shell.get_mut().unwrap_or_else(std::sync::PoisonError::into_inner);
        drop(child.stdin.take());
        drop(child.wait());
    }
}
