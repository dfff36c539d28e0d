//! Convoi with a server: `web` reaches it directly, and `far` through a relay.

use std::time::Duration;

use super::{Convoi, Mcp, Relay, Sshd};

pub struct Lab {
    pub mcp: Mcp,
    pub relay: Relay,
    pub sshd: Sshd,
    pub convoi: Convoi,
}

impl Default for Lab {
    fn default() -> Self {
        Self::new("", "")
    }
}

impl Lab {
    pub fn new(config: &str, sshd_options: &str) -> Self {
        Self::distant(config, sshd_options, Duration::ZERO)
    }

    pub fn distant(config: &str, sshd_options: &str, round_trip: Duration) -> Self {
        let convoi = Convoi::new(config);
        let sshd = Sshd::start(convoi.top(), sshd_options);
        let relay = Relay::start(sshd.port, round_trip);
        convoi.add_config(&format!(
            "[servers.web]\n{}\n[servers.far]\n{}",
            login(sshd.port, "tester"),
            login(relay.port, "tester")
        ));
        Self { mcp: convoi.mcp(), relay, sshd, convoi }
    }

    /// A server that logs in with the usual key.
    pub fn add_server(&self, alias: &str, port: u16, user: &str, more: &str) {
        self.convoi.add_config(&format!("[servers.{alias}]\n{}\n{more}", login(port, user)));
    }

    /// A server with no credential but those in `more`.
    pub fn add_bare_server(&self, alias: &str, port: u16, more: &str) {
        self.convoi
            .add_config(&format!("[servers.{alias}]\nhost = '127.0.0.1'\nport = {port}\nuser = 'tester'\n{more}"));
    }

    /// A new account, as a server of the same name.
    pub fn add_account(&self, name: &str, login_shell: &str, more: &str) {
        self.sshd.add_user(name, login_shell);
        self.add_server(name, self.sshd.port, name, more);
    }

    /// The servers `node0`, `node1`…, in the group `nodes`, each an account of its own.
    pub fn add_nodes(&self, count: usize) {
        self.sshd.add_nodes(count);
        let server =
            |n| format!("[servers.node{n}]\n{}\ngroups = ['nodes']\n", login(self.sshd.port, &format!("node{n}")));
        self.convoi.add_config(&(0..count).map(server).collect::<String>());
    }

    /// Names, kinds, modes, link targets, times and contents must all be equal.
    #[track_caller]
    pub fn assert_same_tree(&self, left: &str, right: &str) {
        let describe = |top| {
            self.sshd.sh(&format!(
                "cd '{top}'; {{ find . -mindepth 1 -type l -printf '%p -> %l\\0' -o -printf '%p %y %m %Ts\\0'; \
                 find . -type f -exec sha256sum -z {{}} +; }} | sort -z | cat -v"
            ))
        };
        assert_eq!(describe(left).replace("^@", "\n"), describe(right).replace("^@", "\n"));
    }
}

fn login(port: u16, user: &str) -> String {
    format!("host = '127.0.0.1'\nport = {port}\nuser = '{user}'\nkey = 'id'")
}

impl Lab {
    /// `wipe-demo` stands in for a dangerous program: it adds a line to `/tmp/wiped`.
    pub fn with_stand_in(config: &str) -> Self {
        let lab = Self::new(config, "");
        lab.sshd.sh("install -m 666 /dev/null /tmp/wiped; cd /usr/local/bin
            printf '#!/bin/sh\\necho wiped \"$@\" >>/tmp/wiped' >wipe-demo; chmod 755 wipe-demo");
        lab
    }

    pub fn wipes(&self) -> usize {
        self.sshd.sh("wc -l </tmp/wiped").parse().unwrap()
    }

    /// A program that every account finds first, also under sudo.
    pub fn add_program(&self, name: &str, script: &str) {
        self.convoi.write("program", format!("#!/bin/dash\n{script}\n"));
        self.sshd.sh(&format!("install -m 755 program /usr/local/bin/{name}"));
    }

    /// With `/tmp/log`, which every account can write.
    pub fn with_nodes(config: &str, count: usize) -> Self {
        let lab = Self::new(config, "");
        lab.add_nodes(count);
        lab.sshd.sh("install -m 666 /dev/null /tmp/log");
        lab
    }

    /// The lines of `/tmp/log`, which is then emptied.
    pub fn take_log(&self) -> String {
        self.sshd.sh("paste -sd, /tmp/log; : >/tmp/log")
    }

    pub fn add_runbook(&self, name: &str, text: &str) {
        self.convoi.write(&format!("runbooks/{name}.yaml"), text);
    }

    /// A container cannot reboot. Here each account's shells read their boot id from `~/boot`, and `reboot` ends
    /// the processes of the account that ran it and changes that file.
    pub fn allow_reboots(&self) {
        self.add_program("reboot", "user=${SUDO_USER:-$USER}; echo down $user >>/tmp/log\nsetsid dash -c \"sleep 0.2; date +%N >/home/$user/boot; kill -9 \\$(pgrep -u $user)\" >/dev/null 2>&1 &");
        self.convoi.write("shell", "#!/bin/dash\n[ $# = 0 ] || exec dash \"$@\"\nsed -u \"s,/proc/sys/kernel/random/boot_id,$HOME/boot,\" | dash\n");
        self.add_program("perl", "sed -u \"s,/proc/sys/kernel/random/boot_id,$HOME/boot,\" | /usr/bin/perl \"$@\"");
        self.sshd.sh("for home in /home/*; do echo first >$home/boot; done; rm /bin/sh; install -m 755 shell /bin/sh");
    }

    /// Another sshd, with a host key of its own.
    pub fn other_machine(&self) -> u16 {
        let key = self.sshd.sh("key=$(mktemp -u); ssh-keygen -q -t ed25519 -N '' -f $key; echo $key");
        self.sshd.listen(&format!("HostKey {key}"))
    }
}
