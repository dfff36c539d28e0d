//! The Node server, mcp-sftp-orchestrator.

use super::*;

const SERVER: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/tests/client/node_modules/@fkom13/mcp-sftp-orchestrator/server.js");

/// Each server is an alias and its account.
pub fn start(lab: &Lab, servers: impl Iterator<Item = (String, String)>) -> Mcp {
    let key = lab.convoi.path("id");
    let server =
        |(alias, user)| (alias, json!({"host": "127.0.0.1", "port": lab.sshd.port, "user": user, "keyPath": key}));
    lab.convoi.sh("rm -rf ../node");
    lab.convoi.write("node/servers.json", servers.map(server).collect::<Value>().to_string());
    open(&lab.convoi)
}

pub fn open(convoi: &Convoi) -> Mcp {
    let mut node = convoi.program("node");
    node.arg(SERVER).env("MCP_DATA_DIR", convoi.path("node"));
    Mcp::open(node)
}

/// All the text of its answer.
pub fn call(node: &mut Mcp, tool: &str, arguments: Value) -> String {
    let reply = node.request("tools/call", json!({"name": tool, "arguments": arguments}));
    items(&reply["result"]["content"]).iter().map(|block| text(&block["text"])).collect()
}
