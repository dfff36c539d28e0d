//! Inventories as Ansible reads them: its config, its vault, and programs.

use crate::support::*;

fn where_to_log_in(convoi: &Convoi) -> Vec<String> {
    let listed = convoi.json(&["servers"]);
    let line =
        |it: &Value| format!("{} {}@{}:{}", text(&it["alias"]), text(&it["user"]), text(&it["host"]), it["port"]);
    items(&listed["servers"]).iter().map(line).collect()
}

#[test]
fn ansible_cfg_and_its_vault_say_how_to_log_in_and_runbooks_see_nothing_vaulted() {
    let lab = &mut Lab::new("[inventory]\nansible = ['work/ansible.cfg']", "");
    let cfg = "[defaults]\ninventory = hosts/\nremote_user = tester ; as usual\nprivate_key_file = ../id\nvault_password_file = open";
    lab.convoi.write("work/ansible.cfg", cfg);
    lab.convoi.write("work/hosts/plain", "[app]\none ansible_host='{{ vault_address }}' greeting=plain");
    lab.convoi
        .write("home/.ssh/config", format!("Host 127.0.0.1\nUserKnownHostsFile {}/known", lab.convoi.top().display()));
    lab.convoi.sh(&format!(
        "printf '#!/bin/sh\\necho sesame' >open; chmod 755 open; mkdir hosts/group_vars hosts/host_vars
        printf 'vault_address: 127.0.0.1\\nansible_port: {}\\nmotto: hidden' >hosts/group_vars/app.yml; echo 'two motto=hidden' >hosts/more
        ansible-vault encrypt hosts/group_vars/app.yml hosts/more </dev/null 2>&1 | cat
        ansible-vault encrypt_string --name ansible_user nobody </dev/null 2>/dev/null | cat >hosts/host_vars/two.yml",
        lab.sshd.port
    ));
    assert!(lab.convoi.read("work/hosts/more").starts_with("$ANSIBLE_VAULT"));
    let port = lab.sshd.port;
    let listed = where_to_log_in(&lab.convoi);
    let listed: Vec<_> =
        listed.into_iter().filter(|line| line.starts_with("one ") || line.starts_with("two ")).collect();
    assert_eq!(listed, [format!("one tester@127.0.0.1:{port}"), "two nobody@two:22".into()]);
    has(&lab.mcp.exec("one", "id -un"), json!({"stdout": "tester\n", "warnings": null}));
    lab.add_runbook("show", "alias: one\nsteps:\n  - name: show\n    env: {V: \"{{ server.vars.greeting }} {{ server.vars.motto | default('unseen') }}\"}\n    run: echo \"$V\" >/tmp/seen");
    assert!(lab.convoi.cli(&["run", "show"]).status.success());
    assert_eq!(lab.sshd.sh("cat /tmp/seen"), "plain unseen");
    fails(&lab.mcp.call("file_read", json!({"source": here("open")})), "denied", &[]);
    lab.convoi.sh("printf '#!/bin/sh\\necho other' >open");
    fails(&lab.mcp.exec("one", "true"), "bad_config", &["app.yml", "password does not open"]);
}

#[test]
fn a_command_gives_servers_and_its_last_good_answer_outlives_it() {
    let convoi = Convoi::new("[inventory]\ncommand = 'sh cloud.sh'\nrefresh = '1s'");
    let answer = |address: &str| {
        let hosts = json!({"one": {"ansible_host": address, "ansible_port": 2222}});
        let groups =
            json!({"app": {"hosts": ["one"], "vars": {"ansible_user": "deploy"}}, "prod": {"children": ["app"]}});
        convoi.write("answer", with(groups, json!({"_meta": {"hostvars": hosts}})).to_string());
    };
    convoi.write("cloud.sh", "cat answer");
    answer("192.0.2.1");
    assert_eq!(where_to_log_in(&convoi), ["one deploy@192.0.2.1:2222"]);
    has(&convoi.json(&["servers", "list", "prod"]), json!({"servers": [{"groups": ["app", "prod"]}]}));
    answer("192.0.2.2");
    until("it is asked again", || where_to_log_in(&convoi) == ["one deploy@192.0.2.2:2222"]);
    convoi.write("broken.yml", "all: [");
    convoi.write("cloud.sh", "ansible-inventory -i broken.yml --list");
    convoi.kill();
    let mut mcp = convoi.mcp();
    until("it warns", || mcp.call("server_list", json!({}))["warnings"].to_string().contains("broken.yml"));
    assert_eq!(where_to_log_in(&convoi), ["one deploy@192.0.2.2:2222"]);
}

/// Hosts in nested groups, with connection variables at every level at which Ansible has them.
fn generate(convoi: &Convoi, folder: &str, random: &mut fastrand::Rng) {
    let variables = |random: &mut fastrand::Rng, between: &str, separator: &str| {
        let number = random.u16(1..250);
        let all = [
            format!("ansible_user{between}u{number}"),
            format!("ansible_port{between}{number}"),
            format!("ansible_host{between}192.0.2.{number}"),
        ];
        all.into_iter().filter(|_| random.u8(0..3) == 0).collect::<Vec<_>>().join(separator)
    };
    let mut ini = format!("[all:vars]\nansible_user=root\n{}\n", variables(random, "=", "\n"));
    let mut yaml = String::new();
    for group in 0..6 {
        let name = format!("{folder}g{group}");
        let hosts = format!("{folder}h[{}:{}]", random.u8(0..5), random.u8(5..10));
        let child = format!("{folder}g{}", random.u8(group + 1..=6));
        if random.bool() {
            ini += &format!(
                "[{name}]\n{hosts} {}\n[{name}:vars]\n{}\n",
                variables(random, "=", " "),
                variables(random, "=", "\n")
            );
            ini += &format!("[{child}]\n[{name}:children]\n{child}\n");
        } else {
            let [own, shared] = [(); 2].map(|()| variables(random, ": ", ", "));
            yaml += &format!(
                "{name}: {{hosts: {{'{hosts}': {{{own}}}}}, vars: {{{shared}}}, children: {{{child}: {{}}}}}}\n"
            );
        }
        convoi.write(&format!("{folder}/group_vars/{name}.yml"), format!("{{{}}}", variables(random, ": ", ", ")));
        convoi.write(
            &format!("{folder}/host_vars/{folder}h{group}/a.yml"),
            format!("{{{}}}", variables(random, ": ", ", ")),
        );
    }
    convoi.write(&format!("{folder}/hosts"), ini);
    convoi.write(&format!("{folder}/sub/more.yml"), yaml + "empty: {}");
}

#[test]
fn generated_inventories_give_the_hosts_groups_and_logins_that_ansible_finds() {
    for seed in 0..6 {
        let convoi = Convoi::new("[inventory]\nansible = ['inventory']");
        generate(&convoi, "inventory", &mut fastrand::Rng::with_seed(seed));
        let listing = convoi.sh("ansible-inventory -i ../inventory --list </dev/null 2>/dev/null | tee ../listing");
        let listing: Value = serde_json::from_str(&listing).unwrap();
        let line = |(name, it): (&String, &Value)| {
            let port = it.get("ansible_port").unwrap_or(&json!(22)).to_string().replace('"', "");
            format!("{name} {}@{}:{port}", text(&it["ansible_user"]), it["ansible_host"].as_str().unwrap_or(name))
        };
        let expected: Vec<_> = listing["_meta"]["hostvars"].as_object().unwrap().iter().map(line).collect();
        assert_eq!(where_to_log_in(&convoi), expected, "seed {seed}");
        let groups = column(&convoi.json(&["servers"])["servers"], "groups");
        convoi.write("config.toml", "[inventory]\ncommand = 'cat listing'");
        assert_eq!(
            (where_to_log_in(&convoi), column(&convoi.json(&["servers"])["servers"], "groups")),
            (expected, groups)
        );
    }
}
