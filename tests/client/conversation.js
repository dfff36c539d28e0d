// One conversation through the official TypeScript client, which checks each result against its output schema.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import process from "node:process";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const client = new Client({ name: "conversation", version: "1" });
const args = ["mcp", "--toolsets", "all"];
await client.connect(new StdioClientTransport({ command: process.argv[2], args, env: process.env }));
const call = (name, args, options) => client.callTool({ name, arguments: args }, undefined, options);
const result = async (name, args) => (await call(name, args)).structuredContent;

assert.match(client.getInstructions(), /wait_for_task/);
assert.ok((await client.listTools()).tools.some((tool) => tool.name === "task_exec"));
assert.equal((await result("server_list", { alias: "web" })).servers[0].user, "tester");

const notes = [];
const slow = await call("task_exec", { alias: "web", cmd: "sleep 2; echo late" }, { onprogress: (note) => notes.push(note) });
assert.equal(slow.structuredContent.stdout, "late\n");
assert.ok(notes.length >= 2 && notes[1].progress > notes[0].progress);

const failed = await call("task_exec", { alias: "web", cmd: "echo broken >&2; exit 3" });
assert.equal(failed.isError, true);
assert.deepEqual(JSON.parse(failed.content[0].text), failed.structuredContent);
const { id } = failed.structuredContent;
assert.equal((await result("wait_for_task", { task_id: id })).exit_code, 3);
assert.equal((await result("task_output", { id, stream: "stderr" })).data, "broken\n");
assert.equal((await result("task_queue", { status: "failed" })).jobs[0].error.code, "exit_status");

writeFileSync("note", "hello");
const upload = { alias: "web", direction: "upload", local: "note", remote: "note" };
assert.equal((await result("task_transfer", { ...upload, dryRun: true })).plans[0].files_to_copy, 1);
assert.equal((await result("task_transfer", upload)).bytes_copied, 5);
assert.equal((await result("task_exec_sequence", { alias: "web", commands: ["cat note"] })).results[0].stdout, "hello");
assert.equal((await result("task_exec", { alias: ["web"], cmd: "true" })).counts.completed, 1);
assert.equal((await result("fleet_status", { alias: "web" })).servers[0].reachable, true);
assert.equal((await result("help", { tool: "task_exec" })).arguments[0].name, "alias");

const refused = await call("task_status", { id: "0000" });
assert.equal(JSON.parse(refused.content[0].text).error.code, "unknown_id");
await client.close();
