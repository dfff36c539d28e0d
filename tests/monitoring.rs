//! Facts about a server.

use crate::support::*;

#[test]
fn a_program_that_is_missing_failing_or_refused_is_never_an_empty_list() {
    let Lab { mcp, convoi, sshd, .. } = &mut Lab::default();
    let services = mcp.call("get_services_status", json!({"alias": "web"}));
    has(&services, json!({"systemd": null, "docker": null, "pm2": null}));
    assert_eq!(
        column(&column(&services["unavailable"], "error"), "code"),
        json!(["program_missing", "program_missing", "program_missing"])
    );
    fails(&mcp.call("get_fail2ban_status", json!({"alias": "web"})), "program_missing", &["fail2ban-client"]);
    sshd.add_recorded_programs();
    sshd.sh("rm /home/tester/.pm2/pm2.pid; printf '#!/bin/sh\\necho no bus >&2; exit 1' >/usr/local/bin/systemctl");
    convoi.add_config("[policy]\ndeny = ['docker']");
    let unavailable = mcp.call("get_services_status", json!({"alias": "web"}))["unavailable"].clone();
    fails(&unavailable[0], "program_failed", &["no bus"]);
    fails(&unavailable[1], "denied", &["docker"]);
    fails(&unavailable[2], "program_stopped", &["pm2"]);
    convoi.add_config(&format!("[servers.gone]\nhost = '127.0.0.1'\nport = {}", free_port()));
    fails(&mcp.call("get_services_status", json!({"alias": "gone"})), "unreachable", &[]);
}

#[test]
fn names_reach_their_program_as_one_word_even_on_a_read_only_server() {
    let lab = &mut Lab::default();
    lab.sshd.add_recorded_programs();
    for name in ODD_NAMES {
        let logs =
            lab.mcp.call("get_docker_logs", json!({"alias": "web", "container": name, "since": name, "lines": 5}));
        has(&logs, json!({"output": format!("logs\n--tail=5\n--since={name}\n--\n{name}\n"), "line_count": 5}));
        lab.mcp.call("get_fail2ban_status", json!({"alias": "web", "jail": name}));
        assert_eq!(lab.sshd.sh("cat /tmp/jail"), format!("root {name}"));
        fails(&lab.mcp.call("get_pm2_logs", json!({"alias": "web", "app": name})), "unknown_name", &[name]);
    }
    lab.add_server("frozen", lab.sshd.port, "tester", "readonly = true");
    let stock = lab.mcp.call("server_inventory", json!({"alias": "frozen"}));
    has(
        &stock,
        json!({"unavailable": [], "pm2": [{"name": "api"}, {"status": "stopped"}], "resources": {"disk": {"mount": "/"}}}),
    );
    assert!(
        stock["resources"]["memory"]["total"].as_u64() > Some(1 << 20)
            && stock["resources"]["load_average"][2].is_f64()
    );
    fails(&lab.mcp.call("get_fail2ban_status", json!({"alias": "frozen"})), "denied", &["read-only"]);
}

#[test]
fn a_site_is_traced_to_the_process_behind_it() {
    let Lab { mcp, sshd, .. } = &mut Lab::default();
    let (site, dead) = (sshd.serve_http(), free_port());
    sshd.sh(&format!(
        r#"cat >/etc/nginx/conf.d/shop.conf <<'END'
        upstream pool {{ server 127.0.0.1:{dead} weight=2; server 192.0.2.1:80; }}
        server {{ listen 127.0.0.1:{}; server_name shop.test "www.shop.test"; # server_name old;
            location / {{ add_header X "a;{{b"; set $a ${{host}}x; proxy_pass http://127.0.0.1:{site}/v1; }}
            location ~ ^/api {{ proxy_pass http://pool; }} }}
END"#,
        free_port()
    ));
    let overview = mcp.call("infra_overview", json!({"alias": "web", "sudo": true}));
    has(
        &overview["nginx"][0],
        json!({
            "names": ["shop.test", "www.shop.test"],
            "backends": [
                {"location": "/", "local_port": site, "listening": true},
                {"location": "~ ^/api", "local_port": dead, "listening": false},
                {"address": "192.0.2.1:80", "listening": null},
            ],
        }),
    );
    sshd.sh(&format!("su tester -c 'busybox httpd -p 127.0.0.1:{dead}'"));
    let listeners = mcp.call("infra_overview", json!({"alias": "web"}))["listeners"].clone();
    has(
        items(&listeners).iter().find(|listener| listener["port"] == dead).unwrap(),
        json!({"process": "busybox", "address": "127.0.0.1"}),
    );
    has(&mcp.call("infra_overview", json!({"alias": "web", "sudo": "tester"}))["servers"], json!([{"alias": "web"}]));
}

#[test]
fn an_api_gets_its_credentials_and_no_command_line_listing_or_audit_does() {
    let Lab { mcp, convoi, sshd, .. } = &mut Lab::default();
    let url = format!("http://127.0.0.1:{}/", sshd.serve_http());
    sshd.sh(r#"printf '#!/bin/sh\nps -eo args >>/tmp/seen; env >>/tmp/seen; exec /usr/bin/curl "$@"' >/usr/local/bin/curl; chmod 755 /usr/local/bin/curl"#);
    let api = json!({
        "alias": "shop", "url": url.replace("//", "//a:sesame@"), "health_check_endpoint": "/private?key=sesame", "auth_method": "both", "auth_header_name": "X-Key",
        "auth_scheme": "", "api_key": "k\"$(x) sesame", "htpasswd_user": "it's", "htpasswd_pass": "a\\b sesame",
    });
    let check = |mcp: &mut Mcp, api| {
        has(&mcp.call("api_add", api), json!({"error": null}));
        mcp.call("api_check", json!({"alias": "shop", "server_alias": "web"}))
    };
    has(
        &check(mcp, with(api.clone(), json!({"auth_method": "api_key"}))),
        json!({"status": "DOWN", "http_code": 401, "error": {"code": "http_status"}}),
    );
    has(&check(mcp, with(api.clone(), json!({"health_check_method": "POST"}))), json!({"http_code": 405}));
    has(&check(mcp, api.clone()), json!({"status": "UP", "http_code": 200, "error": null}));
    assert!(sshd.sh("tail -n 1 /tmp/access").contains("k\\x22$(x) sesame"));
    let shown =
        [sshd.sh("cat /tmp/seen"), convoi.read("data/audit.jsonl"), mcp.call("api_list", json!({})).to_string()];
    for (shown, part) in shown.iter().zip(["curl --disable", "api_add", "shop"]) {
        assert!(shown.contains(part) && !shown.contains("sesame"), "{shown}");
    }
    let down =
        mcp.call("check_api_health", json!({"alias": "web", "url": format!("http://127.0.0.1:{}", free_port())}));
    has(&down, json!({"status": "DOWN", "http_code": null, "error": {"code": "program_failed"}}));
    mentions(&down["error"]["hint"], &["Check the address"]);
    fails(
        &mcp.call("check_api_health", json!({"alias": "web", "url": "file:///etc/passwd"})),
        "bad_argument",
        &["url"],
    );
    fails(&mcp.call("api_add", with(api, json!({"api_key": "a\nurl = b"}))), "bad_argument", &["api_key"]);
}

#[test]
fn included_files_busybox_disks_and_containers_are_all_read() {
    let Lab { mcp, sshd, .. } = &mut Lab::default();
    sshd.add_recorded_programs();
    sshd.sh(r#"cd /etc/nginx; rm sites-enabled/*; echo 'proxy_pass http://127.0.0.1:3000;' >snippets/app.conf
        for name in a b; do echo "server { server_name $name; location /app { include snippets/app.conf; } }" >conf.d/$name.conf; done
        printf '#!/bin/sh\necho "$*" >/tmp/asked; cat /srv/recorded/docker-ps' >/usr/local/bin/docker
        printf '#!/bin/sh\nbusybox df "$@" | sed "s|^tmpfs\\(.*/small\\)|tank/db\\1|"; busybox df "$@" >/dev/null' >/usr/local/bin/df
        chmod 755 /usr/local/bin/df"#);
    let overview = mcp.call("infra_overview", json!({"alias": "web", "sudo": true}));
    let backends = json!([{"location": "/app", "address": "127.0.0.1:3000"}]);
    has(&overview["nginx"], json!([{"names": ["a"], "backends": backends}, {"names": ["b"], "backends": backends}]));
    let asked = sshd.sh("cat /tmp/asked");
    assert!(asked.contains(".Ports") && !asked.contains("{{json .}}") && !asked.contains("Size"), "{asked}");
    mentions(&mcp.call("get_system_resources", json!({"alias": "web"}))["disks"], &["tank/db", "/small"]);
}
