//! Where servers come from, and how they are chosen.

use std::collections::BTreeSet;

use crate::support::*;

fn servers(mcp: &mut Mcp, alias: Value) -> Value {
    let listing = mcp.call("server_list", json!({"alias": alias}));
    listing.get("servers").unwrap_or(&listing).clone()
}

#[test]
fn the_example_and_the_written_config_load_in_both_languages() {
    let convoi = Convoi::new(include_str!("../config.example.toml"));
    has(&convoi.json(&["check"]), json!({"ok": true}));
    has(
        &servers(&mut convoi.mcp(), json!("group:production")),
        json!([{"alias": "db1", "user": "deploy", "jump": "bastion"}, {"alias": "web1", "groups": ["production", "web"]}]),
    );
    fails(&convoi.json(&["init"]), "exists", &["config.toml"]);
    for language in ["en", "fr"] {
        convoi.sh("rm ../config.toml");
        assert!(convoi.cli(&["--lang", language, "init"]).status.success());
        has(&convoi.json(&["check"]), json!({"ok": true}));
        convoi.sh("sed -i '1,2d; s/^# //' ../config.toml; touch ../hosts.ini");
        has(&convoi.json(&["check"]), json!({"ok": true}));
    }
}

#[test]
fn one_bad_entry_is_reported_with_its_line_and_hides_no_other() {
    let clean = "[servers.app-01]\nhost = 'a'\nport = 2222\n[servers.\"db.eu\"]\nhost = 'b'\n[servers.Cache_2]\nhost = 'c'\n[servers.typo]\nhots = 'd'\n";
    let as_saved = format!(
        "\u{feff}{}",
        clean.replace("2222", "\"2222\"\t# quoted").replace(" = ", "\t=\t").replace('\n', "\r\n")
    );
    for config in [clean, &as_saved] {
        let convoi = Convoi::new(config);
        let mut mcp = convoi.mcp();
        let listing = mcp.call("server_list", json!({}));
        assert_eq!(listing, convoi.json(&["servers"]));
        has(
            &listing["servers"],
            json!([{"alias": "Cache_2"}, {"alias": "app-01", "port": 2222, "origin": "config", "line": 1}, {"alias": "db.eu"}, {"alias": "typo"}]),
        );
        fails(&listing["servers"][3], "bad_config", &["config.toml:9", "hots", "host"]);
        fails(&mcp.exec("typo", "true"), "bad_config", &["config.toml:9"]);
        let checked = convoi.cli(&["check"]);
        assert_eq!(checked.status.code(), Some(1));
        mentions(stderr(&checked), &["config.toml:9"]);
    }
}

#[test]
fn an_empty_user_is_an_error_in_toml_and_unset_in_ansible() {
    let convoi = Convoi::new("[inventory]\nansible = ['hosts']\n[servers.blank]\nhost = 'a'\nuser = ''");
    convoi.write("hosts", "listed ansible_user=");
    let listing = convoi.json(&["servers"]);
    fails(&listing["servers"][0], "bad_config", &["config.toml:5", "account"]);
    has(&listing["servers"][1], json!({"alias": "listed", "user": convoi.sh("id -un"), "error": null}));
}

#[test]
fn edits_apply_at_once_and_a_broken_one_leaves_the_last_good_in_force() {
    let convoi = Convoi::new("[queue\n");
    let mut mcp = convoi.mcp();
    fails(&mcp.call("server_list", json!({})), "bad_config", &["config.toml:1"]);
    convoi.write("config.toml", "[servers.a]\nhost = 'a'\n");
    has(&mcp.call("server_list", json!({})), json!({"total": 1, "warnings": null}));
    for (edit, cause) in [
        ("[queue]\nmax_running = 0", "above 0"),
        ("[queue]\nkep = '1d'", "keep"),
        ("\nlanguage = 'de'", "de"),
        ("\n[server.b]", "servers"),
        ("[ssh]\nagent = \"C:\\keys\"", "backslash"),
        ("[ssh]\nagent = \"C:\\Users\"", "backslash"),
        ("[ssh]\nagent = \"C:\\temp\"", "backslash"),
    ] {
        convoi.write("config.toml", edit);
        let listing = mcp.call("server_list", json!({}));
        has(&listing, json!({"total": 1}));
        mentions(&listing["warnings"], &["config.toml:2", cause]);
        fails(&mcp.exec("b", "true"), "unknown_alias", &["config.toml:2", cause, "last good"]);
    }
    convoi.write("config.toml", "");
    has(&mcp.call("server_list", json!({})), json!({"total": 0, "warnings": null}));
}

#[test]
fn ssh_config_hosts_resolve_as_ssh_resolves_them() {
    let Lab { mcp, convoi, sshd, .. } = &mut Lab::default();
    let top = convoi.top().display();
    convoi.sh("mkdir '../my keys'; cp ../id '../my keys/id'");
    convoi.write(
        "home/.ssh/parts/one.conf",
        format!(
            "host alpha a1\r\n\tHostName 127.0.0.1\r\n\tPort={}\r\n\tIdentityFile \"{top}/my keys/id\"\r\n",
            sshd.port
        ),
    );
    let rest = format!(
        "Host behind\nHostName 127.0.0.1\nPort {}\nProxyJump a1\nIdentityFile {top}/id\nSetEnv GREETING=hello\nForwardAgent yes",
        sshd.port
    );
    convoi.write("home/.ssh/config", format!("Include {top}/home/.ssh/parts/*.conf\n{rest}\nMatch originalhost alpha\nUser tester\nHost * !alpha\nUser tester\nHost web-*\n"));
    assert_eq!(column(&servers(mcp, Value::Null), "alias"), json!(["a1", "alpha", "behind", "far", "web"]));
    assert_eq!(column(&servers(mcp, json!("all")), "alias"), json!(["far", "web"]));
    for alias in ["alpha", "a1", "behind"] {
        let resolved =
            |option| convoi.sh(&format!("ssh -F ../home/.ssh/config -GT {alias} | sed -n 's/^{option} //p'"));
        let expected = json!([{"origin": "ssh_config", "host": resolved("hostname"), "user": resolved("user"), "port": resolved("port").parse::<u16>().unwrap()}]);
        has(&servers(mcp, json!(alias)), expected);
        has(&mcp.exec(alias, "id -un"), json!({"stdout": "tester\n"}));
    }
    let behind = mcp.exec("behind", "echo $GREETING");
    has(&behind, json!({"stdout": "hello\n"}));
    mentions(&behind["warnings"], &["ForwardAgent"]);

    convoi.kill();
    convoi.variables.push(("PATH".into(), "/nowhere".into()));
    let mut without_ssh = convoi.mcp();
    has(&without_ssh.exec("web", "true"), json!({"status": "completed"}));
    fails(&without_ssh.exec("alpha", "true"), "ssh_config", &["ssh program"]);
}

const INI: &str = "lone ansible_host=192.0.2.1 ansible_port=\"2201\" # a comment
[web]
web[08:11].example:2202
db-[a:c] ansible_user='o p'
; another comment
[db]
db-a ansible_ssh_host=192.0.2.2
node[0:6:3]
[web:vars]
ansible_user=www
[prod:children]
web
db
[prod:vars]
ansible_user=prod
ansible_port = 2203
[all:vars]
ansible_user=anybody
";

const YAML: &str = "all:
  vars: {ansible_user: anybody}
  hosts:
    lone: {ansible_host: 192.0.2.1, ansible_port: '2201'}
  children:
    prod:
      vars: &common
        ansible_port: 2203
      children:
        web:
          hosts:
            web[08:11].example:
            db-a:
          vars:
            <<: *common
            ansible_user: www  # a comment
        db:
          hosts:
            db-[a:c]:
              ansible_user: dba
";

fn ansible_members(listed: &Value, group: &str) -> BTreeSet<String> {
    let list = |key: &str| {
        listed[group][key].as_array().into_iter().flatten().map(|name| text(name).to_owned()).collect::<Vec<_>>()
    };
    list("children").iter().flat_map(|child| ansible_members(listed, child)).chain(list("hosts")).collect()
}

#[test]
fn ansible_inventories_read_as_ansible_reads_them() {
    for (name, content) in [("hosts.ini", INI), ("hosts.yml", YAML)] {
        let convoi = Convoi::new(&format!("[inventory]\nansible = ['site/{name}']"));
        convoi.write(&format!("site/{name}"), content);
        convoi.write("site/group_vars/db.yml", "ansible_port: 2204\nunrelated: '{{ template }}'\n");
        convoi.write("site/host_vars/db-b/main.yml", "ansible_host: 192.0.2.3\n");
        let peer =
            convoi.program("ansible-inventory").args(["--list", "-i", &format!("../site/{name}")]).output().unwrap();
        let listed: Value = serde_json::from_slice(&peer.stdout).unwrap_or_else(|_| panic!("{}", stderr(&peer)));
        let mut mcp = convoi.mcp();
        let ours = servers(&mut mcp, Value::Null);
        assert_eq!(column(&ours, "alias"), json!(ansible_members(&listed, "all")));
        for server in items(&ours) {
            let (alias, variables) = (text(&server["alias"]), &listed["_meta"]["hostvars"][text(&server["alias"])]);
            let host = variables.get("ansible_ssh_host").or(variables.get("ansible_host")).unwrap_or(&server["alias"]);
            let port: u16 = variables["ansible_port"].to_string().trim_matches('"').parse().unwrap();
            let groups: Vec<_> = ["db", "prod", "web"]
                .into_iter()
                .filter(|group| ansible_members(&listed, group).contains(alias))
                .collect();
            has(
                server,
                json!({"origin": "ansible", "host": host, "port": port, "user": variables["ansible_user"], "groups": groups}),
            );
        }
        convoi.write(&format!("site/{name}"), format!("\u{feff}{}", content.replace('\n', "\r\n")));
        assert_eq!(servers(&mut mcp, Value::Null), ours);
        convoi.write(&format!("site/{name}"), content.replace('\n', "\r"));
        assert_eq!(servers(&mut mcp, Value::Null), ours);
    }
}

#[test]
fn an_ansible_host_connects_and_a_templated_or_vaulted_one_fails_by_name() {
    let Lab { mcp, convoi, sshd, .. } = &mut Lab::new("[inventory]\nansible = ['hosts']", "");
    let common = format!(
        "[all:vars]\nansible_host=127.0.0.1\nansible_port={}\nansible_user=tester\nansible_ssh_private_key_file=id",
        sshd.port
    );
    convoi
        .write("hosts", format!("good\ntemplated ansible_user='{{{{ who }}}}'\nvaulted\nweb ansible_port=1\n{common}"));
    convoi.write("host_vars/vaulted.yml", "ansible_password: !vault |\n  $ANSIBLE_VAULT;1.1;AES256\n  3030\n");
    has(&mcp.exec("good,web", "id -un"), json!({"status": "completed"}));
    convoi.write("group_vars/all/vault.yml", "$ANSIBLE_VAULT;1.1;AES256\n3030\n");
    mentions(&mcp.exec("good", "true")["warnings"], &["all/vault.yml", "not read"]);

    fails(&mcp.exec("templated", "true"), "bad_config", &["templated", "ansible_user"]);
    fails(&mcp.exec("vaulted", "true"), "bad_config", &["vaulted", "ansible_password"]);
}

#[test]
fn selectors_choose_servers_or_suggest_names() {
    let hosts: String = [("web1", "web"), ("web2", "web"), ("db1", "db")]
        .map(|(alias, group)| format!("[servers.{alias}]\nhost = 'h'\ngroups = ['{group}']\n"))
        .concat();
    let convoi = Convoi::new(&format!("{hosts}[groups.prod]\nchildren = ['web', 'db']"));
    let mut mcp = convoi.mcp();
    for (selector, expected) in [
        (json!(["web2", "db1"]), json!(["db1", "web2"])),
        (json!("[\"web1\"]"), json!(["web1"])),
        (json!("group:web"), json!(["web1", "web2"])),
        (json!("prod,!web?"), json!(["db1"])),
        (json!(["all", "!group:db"]), json!(["web1", "web2"])),
        (json!("web:!web1"), json!(["web2"])),
        (json!("group:prod:&group:web:!web2"), json!(["web1"])),
        (json!("db:web1,&prod"), json!(["db1", "web1"])),
        (json!("*1"), json!(["db1", "web1"])),
    ] {
        assert_eq!(column(&servers(&mut mcp, selector), "alias"), expected);
    }
    for (selector, code, near) in [
        ("wbe1", "unknown_alias", "web1"),
        ("group:wbe", "unknown_group", "web"),
        ("wbe*", "no_match", "web1"),
        ("all,!bd1", "unknown_alias", "db1"),
        ("prod:&wbe", "unknown_alias", "web"),
        ("root@127.0.0.1", "unknown_alias", ""),
    ] {
        fails(&mcp.exec(selector, "true"), code, &[near]);
    }
    has(&mcp.call("task_queue", json!({})), json!({"jobs": []}));
}

#[test]
fn all_says_why_it_is_empty_and_a_hint_speaks_to_its_reader() {
    let convoi = Convoi::new("");
    convoi.write("home/.ssh/config", "Host web1\nHostName 127.0.0.1\nPort 1");
    let refused = convoi.json(&["check", "--connect"]);
    fails(&refused, "no_match", &["ssh_config"]);
    mentions(&refused["error"]["hint"], &["web1"]);
    mentions(&convoi.json(&["exec", "wbe1", "--", "true"])["error"]["hint"], &["`convoi servers`"]);
    mentions(&convoi.mcp().exec("wbe1", "true")["error"]["hint"], &["server_list"]);
}

#[test]
fn tools_keep_their_own_records_and_never_touch_the_operator_s() {
    let Lab { mcp, convoi, sshd, .. } = &mut Lab::new("[groups.theirs]\nservers = ['web']", "");
    let (config, added) =
        (convoi.read("config.toml"), json!({"alias": "added", "host": "127.0.0.1", "user": "tester"}));
    mcp.call("server_add", with(added.clone(), json!({"port": sshd.port.to_string(), "keyPath": convoi.path("id")})));
    mcp.call("server_add", added.clone());
    mcp.call("server_group_set", json!({"name": "mine", "aliases": ["added", "web"]}));
    convoi.kill();
    has(&mcp.exec("group:mine", "true"), json!({"status": "completed", "total": 2}));
    has(&servers(mcp, json!("added")), json!([{"origin": "record", "groups": ["mine"]}]));
    fails(&mcp.call("server_add", with(added.clone(), json!({"alias": "web"}))), "exists", &["config.toml"]);
    fails(&mcp.call("server_add", with(added.clone(), json!({"host": "-oProxyCommand=x"}))), "bad_argument", &[]);
    fails(&mcp.call("server_remove", json!({"alias": "web"})), "exists", &["config.toml"]);
    fails(&mcp.call("server_group_set", json!({"name": "theirs", "aliases": ["far"]})), "exists", &["theirs"]);
    mcp.call("server_add", with(added.clone(), json!({"readonly": true})));
    fails(&mcp.call("server_add", with(added, json!({"readonly": false}))), "denied", &["read-only"]);
    assert!(convoi.cli(&["call", "server_remove", r#"{"alias": "added"}"#]).status.success());
    has(
        &mcp.call("server_group_list", json!({})),
        json!({"groups": [{"name": "mine", "aliases": ["web"]}, {"name": "theirs"}]}),
    );
    mcp.call("server_group_remove", json!({"name": "mine"}));
    fails(&mcp.exec("group:mine", "true"), "unknown_group", &[]);
    assert_eq!(convoi.read("config.toml"), config);
}

#[test]
fn import_takes_servers_and_groups_and_leaves_its_source_alone() {
    let Lab { mcp, convoi, sshd, .. } = &mut Lab::default();
    let old = json!({"host": "127.0.0.1", "user": "tester", "port": sshd.port, "keyPath": convoi.path("id")});
    convoi.write(
        "old/servers.json",
        json!({"vps": old, "web": old, "half": {"user": "x", "password": "hidden"}}).to_string(),
    );
    convoi.write("old/server_groups.json", r#"{"legacy": ["vps"]}"#);
    let before = convoi.sh("cd ../old; ls -l --full-time; cat *");
    for _ in 0..2 {
        let imported = convoi.json(&["import", "../old"]);
        has(
            &imported,
            json!({"servers": ["vps"], "groups": ["legacy"], "skipped": [{"code": "bad_config"}, {"code": "exists"}]}),
        );
    }
    has(&mcp.exec("group:legacy", "true"), json!({"status": "completed"}));
    assert_eq!(convoi.sh("cd ../old; ls -l --full-time; cat *"), before);
}

#[test]
fn fleet_status_measures_every_server_and_puts_problems_first() {
    let lab = &mut Lab::default();
    lab.add_server("zombie", free_port(), "tester", "");
    let fleet = lab.mcp.call("fleet_status", json!({}));
    has(
        &fleet,
        json!({"total": 3, "servers": [{"alias": "zombie", "reachable": false, "error": {"code": "unreachable"}}, {"reachable": true}, {"reachable": true}]}),
    );
    let healthy = &fleet["servers"][2];
    let memory: u64 = lab.sshd.sh("awk '/MemTotal/ { print $2 }' /proc/meminfo").parse().unwrap();
    has(healthy, json!({"memory": {"total_bytes": memory * 1024}, "load": [{}, {}, {}]}));
    assert!(healthy["latency_ms"].as_f64() > Some(0.0) && healthy["disk"]["total_bytes"].as_u64() > Some(0));
}

#[test]
fn a_folder_gives_the_hosts_that_ansible_finds_in_it_and_names_what_it_cannot_read() {
    let convoi = Convoi::new("[inventory]\nansible = ['site']");
    convoi.sh("mkdir -p ../site/eu/north ../site/group_vars; cd ../site
        printf '[web]\\nweb1\\n' >eu/north/hosts.prod; echo db1 >eu/databases; echo 'all: {hosts: {app1: }}' >eu/apps.yml
        for name in notes.md hosts.bak hosts~ .hidden other.cfg; do echo ghost >$name; done
        echo 'ansible_port: 2200' >group_vars/web.yml");
    let peer = convoi.program("ansible-inventory").args(["--list", "-i", "../site"]).output().unwrap();
    let ours = servers(&mut convoi.mcp(), Value::Null);
    assert_eq!(column(&ours, "alias"), json!(ansible_members(&serde_json::from_slice(&peer.stdout).unwrap(), "all")));
    has(&ours, json!([{"alias": "app1"}, {"alias": "db1"}, {"alias": "web1", "port": 2200}]));
    assert!(convoi.cli(&["check"]).status.success());

    convoi.write("site/cloud.py", "#!/usr/bin/env python3\nprint('{}')\n");
    convoi.write("site/typed", "one ANSIBLE_USER=deploy\n");
    convoi.write("site/group_vars/all.yml", "\"ansible_host\u{a0}\": elsewhere\n");
    mentions(convoi.json(&["check"]), &["cloud.py", "ANSIBLE_USER", "ansible_user", "ansible_host"]);
}

#[test]
fn a_simple_template_is_filled_in_and_a_hosts_own_ssh_config_describes_its_jump_host() {
    let lab = &mut Lab::new("[inventory]\nansible = ['hosts']", "");
    let (top, port) = (lab.convoi.top().display(), lab.sshd.port);
    let bastion = format!("Host bastion\nHostName 127.0.0.1\nUser tester\nIdentityFile {top}/id\nPort");
    lab.convoi.write("home/.ssh/config", format!("{bastion} 1"));
    lab.convoi.write("ssh.cfg", format!("{bastion} {}\nHost 127.0.0.1\nProxyJump bastion", lab.relay.port));
    let key = "ansible_private_key_file='{{ inventory_dir }}/{{ key_name }}' key_name=id";
    let place = format!("ansible_host=127.0.0.1 ansible_port={port} ansible_ssh_common_args='-F ssh.cfg'");
    lab.convoi.write("hosts", format!("tester {place} {key} ansible_user='{{{{ inventory_hostname }}}}'"));
    has(&lab.mcp.exec("tester", "id -un"), json!({"stdout": "tester\n"}));
    assert!(lab.relay.carried() > 0);
}
