//! Tunnels. The container shares this machine's loopback, so the relay's count shows what went through SSH.

use crate::support::*;

fn fetch(convoi: &Convoi, port: u16, more: &str) -> String {
    convoi.sh(&format!("curl -s --max-time 20 --noproxy '' {more} http://127.0.0.1:{port}/big | sha256sum"))
}

fn status(mcp: &mut Mcp) -> Value {
    column(&mcp.call("tunnel_list", json!({}))["tunnels"], "status")
}

#[test]
fn each_kind_carries_bytes_and_comes_back_after_a_cut_and_a_restart() {
    let ports @ [local, remote, socks, between] = [(); 4].map(|()| free_port());
    let Lab { mcp, convoi, relay, sshd } = &mut Lab::new(&format!("[tunnels]\nports = {ports:?}"), "");
    let site = sshd.serve_http();
    let expected = sshd.sh("head -c 3000000 /dev/urandom >/srv/www/big; sha256sum </srv/www/big");
    for (name, kind, port, source) in [
        ("a", "local", local, None),
        ("b", "remote", remote, None),
        ("c", "socks", socks, None),
        ("d", "local", between, Some("web")),
    ] {
        let asked = json!({"name": name, "type": kind, "listen_port": port, "via": "far", "target": format!("127.0.0.1:{site}"), "source": source});
        has(&mcp.call("tunnel_create", asked), json!({"status": "active"}));
    }
    let carry_all = || {
        let (before, proxy) = (relay.carried(), format!("--socks5-hostname 127.0.0.1:{socks}"));
        [(local, ""), (remote, ""), (between, ""), (site, &proxy)]
            .into_iter()
            .for_each(|(port, more)| assert_eq!(fetch(convoi, port, more), expected));
        assert!(relay.carried() > before + 12_000_000);
    };
    carry_all();
    assert_eq!(
        sshd.sh(&format!("ss -Hltn 'sport = {local} or sport = {remote}' | awk '{{ print $4 }}' | cut -d: -f1 | uniq")),
        "127.0.0.1"
    );
    relay.go_down();
    until("all are down", || status(mcp) == json!(["down", "down", "down", "down"]));
    fails(&mcp.call("tunnel_list", json!({}))["tunnels"][0], "unreachable", &[]);
    relay.come_up();
    for restarts in [false, true] {
        restarts.then(|| convoi.kill());
        until("all are back", || status(mcp) == json!(["active", "active", "active", "active"]));
        carry_all();
    }
    ["a", "b", "c", "d"].into_iter().for_each(|name| _ = mcp.call("tunnel_close", json!({"name": name})));
    until("their ports are closed", || {
        ports.iter().all(|port| std::net::TcpStream::connect(("127.0.0.1", *port)).is_err())
    });
}

#[test]
fn only_the_operator_opens_a_port_and_failures_have_their_cause() {
    let Lab { mcp, convoi, sshd, .. } = &mut Lab::default();
    let (port, nowhere) = (free_port(), free_port());
    let asked = json!({"name": "t", "type": "local", "listen_port": port, "via": "web", "target": format!("127.0.0.1:{nowhere}")});
    fails(&mcp.call("tunnel_create", asked.clone()), "denied", &[&port.to_string()]);
    mcp.begin("tunnel_allowlist_add", json!({"port": port}));
    convoi.approve_next();
    has(&mcp.finish(), json!({"allowlist": [port]}));
    fails(&mcp.call("tunnel_create", with(asked.clone(), json!({"target": "$(x)"}))), "bad_argument", &["$(x)"]);
    has(&mcp.call("tunnel_create", asked.clone()), json!({"status": "active"}));
    fails(&mcp.call("tunnel_create", asked.clone()), "exists", &[]);
    for kind in ["local", "remote"] {
        fails(
            &mcp.call("tunnel_create", with(asked.clone(), json!({"name": "u", "type": kind}))),
            "listen_refused",
            &[&port.to_string()],
        );
    }
    fetch(convoi, port, "");
    has(&mcp.call("tunnel_list", json!({})), json!({"tunnels": [{"last_connection_error": {"code": "unreachable"}}]}));
    has(&mcp.call("tunnel_allowlist_remove", json!({"port": port})), json!({"allowlist": []}));
    has(&mcp.call("tunnel_list", json!({})), json!({"tunnels": [{"status": "down", "error": {"code": "denied"}}]}));
    assert_eq!(sshd.sh(&format!("ss -Hltn 'sport = {port}'")), "");
}
