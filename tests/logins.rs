//! Reaching servers and logging in.

use crate::support::*;

#[track_caller]
fn logs_in(mcp: &mut Mcp, alias: &str) {
    has(&mcp.exec(alias, "echo in"), json!({"alias": alias, "stdout": "in\n"}));
}

#[test]
fn each_way_of_not_connecting_has_its_own_error_and_stage() {
    let lab = &mut Lab::default();
    let (silent, port) = (std::net::TcpListener::bind("127.0.0.1:0").unwrap(), lab.sshd.port);
    lab.sshd.sh("echo tester:right-password | chpasswd");
    lab.add_server("closed", free_port(), "tester", "");
    lab.add_server("silent", silent.local_addr().unwrap().port(), "tester", "connect_timeout = '1s'");
    // Too long to be a name, so the resolver refuses it without asking anybody.
    lab.convoi.add_config(&format!("[servers.nameless]\nhost = '{}.invalid'", "a".repeat(300)));
    lab.add_bare_server("keyless", port, "key = 'absent'");
    lab.add_bare_server("wrong", port, "password = 'wrong-password'");
    lab.add_bare_server("unset", port, "password = { env = 'NOT_SET' }");
    lab.add_bare_server("failing", port, "password = { command = 'echo locked >&2; false' }");
    lab.add_server("proxied", port, "tester", "proxy_command = 'echo no route >&2'");
    lab.add_server("nosftp", lab.sshd.listen("Subsystem other /bin/true"), "tester", "");
    lab.add_server("noshell", lab.sshd.listen("ForceCommand internal-sftp"), "tester", "");
    for (alias, code, stage, parts) in [
        ("closed", "unreachable", "tcp", &["connection refused"][..]),
        ("silent", "unreachable", "tcp", &["1 second"]),
        ("nameless", "unreachable", "name", &["does not resolve"]),
        ("proxied", "unreachable", "tcp", &["no route"]),
        ("keyless", "key_unreadable", "login", &["absent"]),
        ("wrong", "auth_failed", "login", &["the password", "no SSH_AUTH_SOCK", "accepts: publickey"]),
        ("unset", "secret_unavailable", "login", &["NOT_SET", "daemon"]),
        ("failing", "secret_unavailable", "login", &["locked"]),
        ("noshell", "sftp_only", "shell", &[]),
    ] {
        let job = lab.mcp.exec(alias, "true");
        has(&job, json!({"status": "failed", "attempts": [{}]}));
        fails(&job, code, parts);
        has(
            &lab.convoi.json(&["check", alias]),
            json!({"ok": false, "servers": [{"failures": [{"stage": stage, "error": {"code": code}}]}]}),
        );
    }
    has(&lab.convoi.json(&["check", "web,nosftp"])["servers"], json!([{"ok": true}, {"ok": true}]));
    lab.sshd.sh("rm /usr/bin/stat");
    has(
        &lab.convoi.json(&["check", "web,nosftp"])["servers"],
        json!([{"ok": true}, {"failures": [{"stage": "sftp"}]}]),
    );
    mentions(stdout(&lab.convoi.cli(&["check", "wrong"])), &["wrong: fails at login"]);
    assert_eq!(lab.convoi.sh("grep -rl -D skip wrong-password ../data || true"), "");
}

#[test]
fn a_password_comes_from_a_string_a_variable_a_file_or_a_command() {
    let lab = &mut Lab::default();
    lab.sshd.sh("echo 'tester:pass word é' | chpasswd");
    lab.convoi.write("secret", "\u{feff}pass word é\r\nnotes\r\n");
    lab.convoi.variables.push(("PASSWORD".into(), "pass word é".into()));
    lab.convoi.kill();
    lab.mcp = lab.convoi.mcp();
    for (alias, source) in [
        ("text", "'pass word é'"),
        ("env", "{ env = 'PASSWORD' }"),
        ("file", "{ file = 'secret' }"),
        ("command", "{ command = 'echo \"$PASSWORD\"' }"),
    ] {
        lab.add_bare_server(alias, lab.sshd.port, &format!("password = {source}"));
        logs_in(&mut lab.mcp, alias);
    }
    assert!(!lab.mcp.call("server_list", json!({})).to_string().contains("pass word"));
    assert_eq!(lab.convoi.sh("grep -rl -D skip 'pass word' ../data || true"), "");
}

#[test]
fn keys_load_in_their_usual_formats() {
    let lab = &mut Lab::default();
    lab.convoi.sh("mkdir ../keys; cd ../keys; ssh-keygen -q -N '' -t ed25519 -f ed25519; ssh-keygen -q -N '' -t ecdsa -f ecdsa; ssh-keygen -q -N '' -t rsa -b 2048 -f rsa
        convert() { cp $1 $2; ssh-keygen -q -p -a 4 -N \"$3\" -m $4 -f $2; }
        for type in ed25519 ecdsa rsa; do convert $type $type-locked 'open sesame' RFC4716; done
        for form in PEM PKCS8; do for type in rsa ecdsa; do convert $type $type-$form '' $form; convert $type $type-$form-locked 'open sesame' $form; done; done
        openssl rsa -in rsa-PEM -traditional -des3 -passout 'pass:open sesame' -out rsa-3des-locked
        sed 's/$/\r/' ed25519 >ed25519-crlf");
    lab.sshd.sh("cat keys/*.pub >>/etc/ssh/authorized");
    for name in lab.convoi.sh("ls ../keys | grep -v pub").lines() {
        let passphrase = if name.ends_with("locked") { "passphrase = 'open sesame'" } else { "" };
        lab.add_bare_server(name, lab.sshd.port, &format!("key = 'keys/{name}'\n{passphrase}"));
        if ["ecdsa-PEM-locked", "rsa-3des-locked"].contains(&name) {
            let job = lab.mcp.exec(name, "true");
            fails(&job, "key_format", &[name, "PRIVATE KEY", "-CBC"]);
            mentions(&job["error"]["hint"], &["ssh-keygen -p -f"]);
            lab.convoi.sh(&format!("ssh-keygen -q -p -a 4 -P 'open sesame' -N 'open sesame' -f ../keys/{name}"));
        }
        logs_in(&mut lab.mcp, name);
    }
    lab.convoi.sh("cd ../keys; head -n 3 ed25519 >damaged");
    for (number, (key, more, code)) in [
        ("ed25519-locked", "passphrase = 'wrong'", "passphrase_wrong"),
        ("rsa-PEM-locked", "passphrase = 'wrong'", "passphrase_wrong"),
        ("rsa-locked", "", "passphrase_needed"),
        ("damaged", "", "key_format"),
        ("rsa.pub", "", "key_unreadable"),
    ]
    .into_iter()
    .enumerate()
    {
        lab.add_bare_server(&format!("bad{number}"), lab.sshd.port, &format!("key = 'keys/{key}'\n{more}"));
        fails(&lab.mcp.exec(&format!("bad{number}"), "true"), code, &[key]);
    }
}

#[test]
fn a_job_logs_in_with_its_submitter_s_agent() {
    let lab = &mut Lab::default();
    lab.add_bare_server("agented", lab.sshd.port, "");
    lab.add_bare_server("named", lab.sshd.port, "agent = 'agent'");
    let agent = Agent::start(&lab.convoi, "id");
    logs_in(&mut agent.client(&lab.convoi), "agented");
    fails(&lab.mcp.exec("agented", "true"), "auth_failed", &["client that submitted the job has no SSH_AUTH_SOCK"]);
    logs_in(&mut lab.mcp, "named");

    let id =
        agent.client(&lab.convoi).start("agented", "echo begun; until [ -e /tmp/go ]; do sleep 0.05; done", json!({}));
    lab.mcp.when(&id, |job| job["stdout"] == "begun\n");
    lab.convoi.kill();
    lab.convoi.sh("mv ../agent ../after-login");
    lab.sshd.sh("touch /tmp/go");
    lab.convoi.variables.push(("SSH_AUTH_SOCK".into(), lab.convoi.path("after-login").display().to_string()));
    has(&lab.convoi.mcp().ended(&id), json!({"status": "completed"}));
}

#[test]
fn certificates_work_for_hosts_and_users() {
    let lab = &mut Lab::new("[ssh]\nhost_key_check = 'strict'", "");
    lab.sshd.sh("cp /etc/ssh/host.pub .");
    lab.convoi.sh("cd ..; for key in ca beside held expired; do ssh-keygen -q -t ed25519 -N '' -f $key; done
        ssh-keygen -q -s ca -I valid -n tester beside.pub held.pub; ssh-keygen -q -s ca -I old -n tester -V 20200101:20200102 expired.pub
        cp host.pub other.pub; ssh-keygen -q -s ca -I host -h -n 127.0.0.1 host.pub; ssh-keygen -q -s ca -I host -h -n elsewhere other.pub
        echo \"@cert-authority [127.0.0.*]:* $(cat ca.pub)\" >home/.ssh/known_hosts");
    lab.sshd.sh("cp ca.pub host-cert.pub other-cert.pub /etc/ssh");
    let [port, misnamed] = ["host", "other"].map(|name| {
        lab.sshd.listen(&format!("TrustedUserCAKeys /etc/ssh/ca.pub\nHostCertificate /etc/ssh/{name}-cert.pub"))
    });
    [("beside", "key = 'beside'"), ("held", ""), ("expired", "key = 'expired'")]
        .into_iter()
        .for_each(|(alias, more)| lab.add_bare_server(alias, port, more));
    lab.add_server("misnamed", misnamed, "tester", "");
    logs_in(&mut lab.mcp, "beside");
    let agent = Agent::start(&lab.convoi, "held; rm held*");
    logs_in(&mut agent.client(&lab.convoi), "held");
    fails(&lab.mcp.exec("expired", "true"), "certificate_expired", &["old", "2020-01-0"]);
    fails(&lab.mcp.exec("misnamed", "true"), "host_key_unknown", &["elsewhere"]);
}

#[test]
fn a_login_goes_on_after_each_factor_and_names_the_missing_one() {
    let lab = &mut Lab::default();
    lab.sshd.sh("echo tester:second-factor | chpasswd
        printf 'auth required pam_unix.so\naccount required pam_permit.so\nsession required pam_permit.so\n' >/etc/pam.d/sshd");
    for (method, options) in
        [("password", ""), ("keyboard-interactive", "UsePAM yes\nKbdInteractiveAuthentication yes")]
    {
        let port = lab.sshd.listen(&format!("AuthenticationMethods publickey,{method}\n{options}"));
        lab.add_server(method, port, "tester", "password = 'second-factor'");
        lab.add_server(&format!("{method}-lacking"), port, "tester", "");
        logs_in(&mut lab.mcp, method);
        fails(&lab.mcp.exec(&format!("{method}-lacking"), "true"), "auth_failed", &[method]);
        lab.add_server(&format!("{method}-wrong"), port, "tester", "password = 'guess'");
        fails(&lab.mcp.exec(&format!("{method}-wrong"), "true"), "auth_failed", &["refused the next factor"]);
    }
    let port = lab.sshd.listen(
        "AuthenticationMethods publickey,password,keyboard-interactive\nUsePAM yes\nKbdInteractiveAuthentication yes",
    );
    lab.add_server(
        "three",
        port,
        "tester",
        "password = 'second-factor'\nanswers = { 'Password:' = { command = 'echo second-factor' } }",
    );
    logs_in(&mut lab.mcp, "three");
}

#[test]
fn jump_hosts_have_their_own_keys_share_a_connection_and_take_the_blame() {
    let lab = &mut Lab::default();
    lab.convoi.sh("cd ..; for hop in first second third; do ssh-keygen -q -t ed25519 -N '' -f $hop; done");
    let ports = ["first", "second", "third"].map(|hop| {
        lab.sshd.add_user(hop, "/bin/sh");
        lab.sshd.sh(&format!("install -m 644 {hop}.pub /etc/ssh/{hop}"));
        lab.sshd.listen(&format!("AuthorizedKeysFile /etc/ssh/{hop}\nAllowUsers {hop}"))
    });
    let entry = Relay::start(ports[0], std::time::Duration::ZERO);
    for (alias, hop, port, jump) in [
        ("first", "first", entry.port, "none"),
        ("second", "second", ports[1], "first"),
        ("third", "third", ports[2], "second"),
        ("chain", "third", ports[2], "first,second"),
    ] {
        lab.convoi.add_config(&format!(
            "[servers.{alias}]\nhost = '127.0.0.1'\nport = {port}\nuser = '{hop}'\nkey = '{hop}'\njump = '{jump}'"
        ));
    }
    lab.add_server("beside", lab.sshd.port, "tester", "jump = 'first'");
    has(&lab.mcp.exec("third,chain", "id -un"), json!({"groups": [{"count": 2, "stdout": "third\n"}]}));
    logs_in(&mut lab.mcp, "beside");
    assert_eq!(entry.open_connections(), 1);
    assert_eq!(lab.convoi.read("home/.ssh/known_hosts").lines().count(), 4);
    has(&lab.mcp.download("third", "/etc/passwd", ".", json!({})), json!({"files_copied": 1}));
    lab.convoi.kill();
    lab.convoi.sh("cd ..; cp first second; rm second.pub");
    fails(&lab.mcp.exec("third", "true"), "auth_failed", &["jump host second"]);
}

#[test]
fn a_proxy_command_and_ipv6_reach_the_server() {
    let lab = &mut Lab::default();
    let hop = format!(
        "ssh -F /dev/null -o UserKnownHostsFile=/dev/null -o StrictHostKeyChecking=no -i {} -p {} tester@127.0.0.1",
        lab.convoi.path("id").display(),
        lab.sshd.port
    );
    lab.add_server("proxied", lab.sshd.port, "tester", &format!("proxy_command = '{hop} -W %h:%p'"));
    logs_in(&mut lab.mcp, "proxied");
    // The mapped form goes through an IPv6 socket even where loopback has no IPv6 address.
    lab.convoi.add_config(&format!(
        "[servers.six]\nhost = '[::ffff:127.0.0.1]'\nport = {}\nuser = 'tester'\nkey = 'id'",
        lab.sshd.port
    ));
    logs_in(&mut lab.mcp, "six");
}

#[test]
fn a_connection_that_is_reset_before_the_launch_is_dialled_again() {
    let Lab { mcp, relay, .. } = &mut Lab::default();
    for bytes in [0, 500, 3000, 5000, 9000] {
        relay.cut();
        relay.cut_after(bytes, false);
        has(&mcp.exec("far", "echo in"), json!({"stdout": "in\n", "attempts": [{}]}));
    }
}

#[test]
fn a_server_that_stalls_during_the_login_is_out_of_reach() {
    let stalling = "AuthorizedKeysFile none\nAuthorizedKeysCommand /bin/sleep 99\nAuthorizedKeysCommandUser root";
    let Lab { mcp, .. } = &mut Lab::new("[ssh]\nkeepalive = '1s'\nconnect_timeout = '5s'", stalling);
    fails(&mcp.exec("web", "true"), "unreachable", &["login", "5 seconds"]);
}

#[test]
fn a_check_logs_in_afresh() {
    let Lab { mcp, convoi, sshd, .. } = &mut Lab::default();
    convoi.write("work/file", "");
    has(&mcp.exec("web", "true"), json!({"status": "completed"}));
    has(&mcp.upload("web", "file", "file", json!({})), json!({"status": "completed"}));
    has(&convoi.json(&["check", "web"]), json!({"ok": true}));
    sshd.sh(": >/etc/ssh/authorized");
    let checked = convoi.json(&["check", "web"]);
    has(
        &checked,
        json!({"ok": false, "servers": [{"failures": [{"stage": "login", "error": {"code": "auth_failed"}}]}]}),
    );
}

/// What sshd has logged since the last look.
fn take_log(sshd: &Sshd) -> String {
    sshd.sh("cat /var/log/sshd; : >/var/log/sshd")
}

fn ssh_logs_in(convoi: &Convoi, port: u16, options: &str) -> bool {
    let usual = "-F /dev/null -o BatchMode=yes -o UserKnownHostsFile=../home/.ssh/known_hosts -l tester";
    let line = format!("ssh {options} {usual} -o StrictHostKeyChecking=yes -p {port} 127.0.0.1 true");
    convoi.program("sh").args(["-c", &line]).env("SSH_AUTH_SOCK", convoi.path("agent")).status().unwrap().success()
}

#[test]
fn the_key_exchange_is_the_one_that_ssh_takes() {
    let lab = &mut Lab::default();
    let offers = ["+curve25519-sha256", "ecdh-sha2-nistp521", "diffie-hellman-group14-sha256,ecdh-sha2-nistp384"];
    for (number, offer) in offers.into_iter().enumerate() {
        let port = lab.sshd.listen(&format!("KexAlgorithms {offer}\nLogLevel DEBUG1"));
        let taken = |sshd: &Sshd| take_log(sshd).lines().find(|it| it.contains("kex: algorithm")).unwrap().to_owned();
        lab.add_server(&format!("s{number}"), port, "tester", "");
        logs_in(&mut lab.mcp, &format!("s{number}"));
        let ours = taken(&lab.sshd);
        assert!(ssh_logs_in(&lab.convoi, port, "-i ../id"));
        assert_eq!(ours, taken(&lab.sshd));
        assert_eq!(number == 0, ours.contains("sntrup761"));
    }
}

#[test]
fn a_refused_credential_is_sent_once_and_the_error_has_the_servers_words() {
    let lab = &mut Lab::default();
    lab.sshd.add_user("gone", "/bin/sh");
    lab.sshd
        .sh("echo tester:right-password | chpasswd; usermod --expiredate 2001-01-01 gone; echo Welcome >/etc/banner");
    lab.add_bare_server(
        "once",
        lab.sshd.listen("MaxAuthTries 1\nKbdInteractiveAuthentication no"),
        "password = 'wrong-password'",
    );
    lab.add_server("expired", lab.sshd.listen("UsePAM yes\nBanner /etc/banner"), "gone", "");
    lab.sshd.add_user("left", "/bin/sh");
    lab.sshd.sh("usermod --expiredate 2001-01-01 left");
    lab.add_server("no-banner", lab.sshd.listen("UsePAM yes"), "left", "");
    for (alias, words, refusal) in [
        ("no-banner", "account has expired", "Access denied for user left"),
        ("once", "Too many authentication failures", "maximum authentication attempts exceeded"),
        ("expired", "account has expired", "Access denied for user gone"),
    ] {
        for job in [lab.mcp.exec(alias, "true"), lab.mcp.download(alias, "/etc/passwd", "copy", json!({}))] {
            fails(&job, "auth_failed", &[words]);
            assert!(!job.to_string().contains("Welcome"));
        }
        let count = || lab.sshd.sh(&format!("grep -c '{refusal}' /var/log/sshd || true")).parse::<u32>().unwrap();
        until("both are logged", || count() >= 2);
        assert_eq!(count(), 2);
    }
}

#[test]
fn a_key_is_offered_at_once_and_an_account_that_needs_none_still_logs_in() {
    let lab = &mut Lab::default();
    lab.sshd.add_user("open", "/bin/sh");
    lab.sshd.sh("passwd -d open; echo Welcome >/etc/banner");
    lab.convoi.sh("ssh-keygen -q -t ed25519 -N '' -f ../stranger; head -n 3 ../id >../damaged");
    let port = lab.sshd.listen("LogLevel DEBUG1\nPermitEmptyPasswords yes\nBanner /etc/banner");
    let without_keys = lab.sshd.listen("PubkeyAuthentication no\nKbdInteractiveAuthentication no");
    lab.add_server("direct", port, "tester", "");
    logs_in(&mut lab.mcp, "direct");
    assert_eq!(lab.sshd.sh("grep -o 'userauth-request .* method [a-z]*' /var/log/sshd | sed 's/.* //'"), "publickey");

    for key in ["stranger", "damaged"] {
        let login = format!("host = '127.0.0.1'\nport = {port}\nuser = 'open'\nkey = '{key}'");
        lab.convoi.add_config(&format!("[servers.{key}]\n{login}"));
        has(&lab.mcp.exec(key, "id -un"), json!({"stdout": "open\n"}));
        let alias = &format!("{key}-for-nothing");
        lab.add_bare_server(alias, without_keys, &format!("key = '{key}'"));
        fails(&lab.mcp.exec(alias, "true"), "auth_failed", &["with a key alone", "accepts: password"]);
    }
    lab.add_bare_server("refused", port, "key = 'stranger'");
    let refused = lab.mcp.exec("refused", "true");
    fails(&refused, "auth_failed", &["stranger", "accepts: publickey"]);
    assert!(!refused.to_string().contains("Welcome"));

    // More keys than the server lets anybody try.
    lab.convoi.sh("cd ..; for n in $(seq 7); do ssh-keygen -q -t ed25519 -N '' -f held$n; done");
    let agent = Agent::start(&lab.convoi, "held?");
    lab.convoi.add_config(&format!("[servers.crowded]\nhost = '127.0.0.1'\nport = {port}\nuser = 'open'"));
    has(&agent.client(&lab.convoi).exec("crowded", "id -un"), json!({"stdout": "open\n"}));
}

#[test]
fn a_login_goes_on_after_the_agent_has_refused_to_sign() {
    let lab = &mut Lab::default();
    lab.sshd.sh("echo tester:right-password | chpasswd");
    // The agent has no way to ask for the confirmation.
    let agent = Agent::start(&lab.convoi, "-c id");
    lab.add_bare_server("alone", lab.sshd.port, "");
    lab.add_bare_server("with-password", lab.sshd.port, "password = 'right-password'");
    let mut mcp = agent.client(&lab.convoi);
    fails(&mcp.exec("alone", "true"), "auth_failed", &["did not sign with the agent's key SHA256:"]);
    logs_in(&mut mcp, "with-password");
}

#[test]
fn an_expired_password_is_not_taken_for_a_lack_of_sftp() {
    let lab = &mut Lab::new("", "UsePAM yes");
    lab.sshd.sh("echo tester:old-password | chpasswd; chage --lastday 0 tester");
    fails(&lab.mcp.download("web", "/etc/passwd", "copy", json!({})), "auth_failed", &["expired password"]);
    mentions(lab.mcp.exec("web", "true")["stderr"].to_string(), &["password has expired"]);
}

#[test]
fn an_old_signature_and_a_key_that_is_limited_to_hosts_log_in_as_with_ssh() {
    let lab = &mut Lab::default();
    let port = lab.sshd.listen("PubkeyAcceptedAlgorithms ssh-rsa");
    lab.sshd
        .sh("ssh-keygen -q -t rsa -b 2048 -N '' -f old; cat old.pub >>/etc/ssh/authorized; chown --reference=id old");
    let top = lab.convoi.top().display();
    let host = |name, list| {
        format!(
            "Host {name}\nHostName 127.0.0.1\nPort {port}\nUser tester\nIdentityFile {top}/old\nPubkeyAcceptedAlgorithms {list}\n"
        )
    };
    lab.convoi.write("home/.ssh/config", host("old", "ssh-rsa") + &host("picky", "ssh-ed25519"));
    logs_in(&mut lab.mcp, "old");
    fails(&lab.mcp.exec("picky", "true"), "auth_failed", &["PubkeyAcceptedAlgorithms"]);

    lab.sshd.sh("echo allowed $(cat /etc/ssh/host.pub) >allowed");
    let agent = Agent::start(&lab.convoi, "-H allowed -h allowed id");
    lab.add_bare_server("listed", lab.sshd.port, "");
    lab.add_bare_server("unlisted", lab.other_machine(), "");
    let mut mcp = agent.client(&lab.convoi);
    logs_in(&mut mcp, "listed");
    assert!(ssh_logs_in(&lab.convoi, lab.sshd.port, ""));
    fails(&mcp.exec("unlisted", "true"), "auth_failed", &[]);
}

#[test]
fn on_another_port_the_bare_name_vouches_and_a_certificate_needs_a_principal_that_matches() {
    let lab = &mut Lab::new("[ssh]\nhost_key_check = 'strict'", "");
    lab.sshd.sh(
        "ssh-keygen -q -t ed25519 -N '' -f /etc/ssh/ca; echo 127.0.0.1 $(cat /etc/ssh/host.pub) >home/.ssh/known_hosts
        echo @cert-authority 127.0.0.1 $(cat /etc/ssh/ca.pub) >>home/.ssh/known_hosts",
    );
    logs_in(&mut lab.mcp, "web");
    assert!(ssh_logs_in(&lab.convoi, lab.sshd.port, "-i ../id"));
    lab.add_server("stranger", lab.other_machine(), "tester", "");
    fails(&lab.mcp.exec("stranger", "true"), "host_key_unknown", &[]);
    for (alias, principals, flaw) in
        [("wild", "-n '127.0.*'", ""), ("none", "", "no host"), ("other", "-n '10.*'", "10.*")]
    {
        let key = format!("/etc/ssh/{alias}");
        lab.sshd.sh(&format!(
            "ssh-keygen -q -t ed25519 -N '' -f {key}; ssh-keygen -q -s /etc/ssh/ca -h -I it {principals} {key}"
        ));
        lab.add_server(alias, lab.sshd.listen(&format!("HostKey {key}\nHostCertificate {key}-cert.pub")), "tester", "");
        match flaw {
            "" => logs_in(&mut lab.mcp, alias),
            _ => fails(&lab.mcp.exec(alias, "true"), "host_key_unknown", &[flaw]),
        }
    }
}

#[test]
fn the_agent_is_lent_only_where_the_operator_says_so_and_until_a_cut() {
    let lab = &mut Lab::default();
    lab.add_bare_server("lent", lab.relay.port, "forward_agent = true");
    let agent = Agent::start(&lab.convoi, "id");
    let mut mcp = agent.client(&lab.convoi);
    let hop = format!("ssh -o BatchMode=yes -o StrictHostKeyChecking=no -p {} 127.0.0.1 echo hopped", lab.sshd.port);
    has(&mcp.exec("lent", &hop), json!({"stdout": "hopped\n", "durable": true}));
    has(&mcp.exec("web", &hop), json!({"exit_code": 255}));
    let waiting = "touch waits; while [ -S \"$SSH_AUTH_SOCK\" ]; do sleep 0.1; done";
    let id = mcp.start("lent", &format!("{waiting}; {hop}"), json!({}));
    until("it runs", || lab.sshd.holds("test -e /home/tester/waits"));
    lab.relay.cut();
    has(&mcp.ended(&id), json!({"exit_code": 255}));
    has(&mcp.exec("lent", &hop), json!({"stdout": "hopped\n"}));
}

#[test]
fn an_old_server_is_reached_by_following_the_hint() {
    let Lab { mcp, convoi, sshd, .. } = &mut Lab::default();
    let port = sshd.listen("Ciphers 3des-cbc");
    let usual = convoi.read("config.toml");
    convoi.add_config(&format!("[servers.old]\nhost = '127.0.0.1'\nport = {port}\nuser = 'tester'\nkey = 'id'"));
    let refused = mcp.exec("old", "true");
    fails(&refused, "handshake", &["3des-cbc"]);
    mentions(&refused["error"]["hint"], &["no `host`", "HostName"]);
    convoi.write("home/.ssh/config", "Host old\nHostName 127.0.0.1\nCiphers +3des-cbc");
    convoi.write("config.toml", format!("{usual}\n[servers.old]\nport = {port}\nuser = 'tester'\nkey = 'id'"));
    has(&mcp.exec("old", "true"), json!({"status": "completed"}));
}
