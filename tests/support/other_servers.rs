//! Servers other than the container's own sshd. Each is added to the config as `other`.

use std::process::{Child, Command, Stdio};

use super::{Lab, PROJECT, free_port, until};

/// A server that runs on this machine, and serves a folder of the test.
pub struct Program {
    child: Child,
    pub port: u16,
}

fn await_listener(port: u16) {
    until("it listens", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
}

impl Drop for Program {
    fn drop(&mut self) {
        drop(self.child.kill().and_then(|()| self.child.wait()));
    }
}

impl Lab {
    fn serve(&self, port: u16, command: &mut Command) -> Program {
        let program = Program { child: command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap(), port };
        await_listener(port);
        self.add_server("other", port, "tester", "shell = 'none'");
        program
    }

    /// On the folder `served`. It answers requests out of order, and needs writes in order.
    pub fn add_rclone(&self) -> Program {
        let port = free_port();
        let mut rclone = self.convoi.program("rclone");
        rclone.args(["serve", "sftp", "served", "--authorized-keys", "../id.pub", "--dir-cache-time", "0"]);
        self.serve(port, rclone.args(["--addr", &format!("127.0.0.1:{port}")]))
    }

    /// `kind` is one of those of `tests/client/asyncssh_server.py`.
    pub fn add_asyncssh(&self, kind: &str) -> Program {
        let port = free_port();
        let mut python = self.convoi.program(&format!("{PROJECT}/tests/client/venv/bin/python"));
        self.serve(port, python.args([&format!("{PROJECT}/tests/client/asyncssh_server.py"), &port.to_string(), kind]))
    }

    pub fn add_proftpd(&self) {
        let port = free_port();
        self.sshd.sh(&format!(
            "ssh-keygen -q -t ecdsa -m PEM -N '' -f /etc/ssh/pro; ssh-keygen -e -f id.pub >/etc/ssh/pro-users
            cat >/etc/pro.conf <<END
LoadModule mod_sftp.c
DefaultAddress 127.0.0.1
SocketBindTight on
Port {port}
UseIPv6 off
UseReverseDNS off
WtmpLog off
AuthOrder mod_auth_unix.c
RequireValidShell off
AllowOverwrite on
ScoreboardFile off
SFTPEngine on
SFTPHostKey /etc/ssh/pro
SFTPAuthorizedUserKeys file:/etc/ssh/pro-users
END
            proftpd -c /etc/pro.conf"
        ));
        await_listener(port);
        self.add_server("other", port, "tester", "shell = 'none'");
    }

    pub fn add_dropbear(&self) {
        let port = free_port();
        self.sshd.sh(&format!(
            "install -d -o tester -m 700 /home/tester/.ssh; install -o tester -m 600 id.pub /home/tester/.ssh/authorized_keys
            dropbearkey -t ed25519 -f /etc/ssh/bear >/dev/null; dropbear -r /etc/ssh/bear -p 127.0.0.1:{port}"
        ));
        await_listener(port);
        self.add_server("other", port, "tester", "");
    }

    /// With its own key exchanges, and its own SFTP server.
    pub fn add_openssh_10(&self) -> u16 {
        let port = free_port();
        let prefix = std::env::var("CONVOI_TEST_SERVERS").expect("scripts/test installs it and names it");
        self.sshd.sh(&format!(
            "mkdir -p {prefix}/var/empty /var/empty; ln -s /opt/servers/bin /opt/servers/lib /opt/servers/libexec {prefix}
            {prefix}/bin/sshd -f /dev/null -o ListenAddress=127.0.0.1:{port} -h /etc/ssh/host -o StrictModes=no -o PidFile=none \
                -o AuthorizedKeysFile=/etc/ssh/authorized -o 'Subsystem sftp /opt/servers/libexec/sftp-server' -o PerSourcePenalties=no \
                -o SshdSessionPath=/opt/servers/libexec/sshd-session -o SshdAuthPath=/opt/servers/libexec/sshd-auth \
                -o LogLevel=DEBUG -E /var/log/sshd-10"
        ));
        await_listener(port);
        self.add_server("other", port, "tester", "");
        port
    }

    /// Go's pkg/sftp, which answers requests out of order, behind sshd.
    pub fn add_go_sftp(&self) {
        self.add_server("other", self.sshd.listen("Subsystem sftp /opt/servers/bin/go-sftp-server"), "tester", "");
    }
}
