// Many official clients at once over HTTP. Each runs commands that add their own line to a file on the server.
import assert from "node:assert/strict";
import process from "node:process";
import { URL } from "node:url";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const [url, secret, clients, jobs] = process.argv.slice(2);
const requestInit = { headers: { Authorization: `Bearer ${secret}` } };

async function work(_, number) {
  const client = new Client({ name: "crowd", version: "1" });
  await client.connect(new StreamableHTTPClientTransport(new URL("/mcp", url), { requestInit }));
  const call = async (name, args) => (await client.callTool({ name, arguments: args })).structuredContent;
  for (let turn = 0; turn < Number(jobs); turn++) {
    const line = `${number}.${turn}`;
    let job = await call("task_exec", { alias: "web", cmd: `echo ${line} | tee -a /tmp/crowd` });
    for (let waits = 0; waits < 10 && !job.completed_at; waits++) {
      job = await call("task_status", { id: job.id, wait: 40 });
    }
    assert.equal(job.stdout, `${line}\n`);
  }
  await client.close();
}

await Promise.all(Array.from({ length: Number(clients) }, work));
