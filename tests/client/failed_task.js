// Runs a failing command as a task through the official TypeScript client, and prints what its user would get.
import process from "node:process";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { createTaskSessionFromClient, resultFromTaskOutcome } from "@modelcontextprotocol/ext-tasks/client";

const [command, cmd] = process.argv.slice(2);
const clientInfo = { name: "failed-task", version: "1" };
const clientCapabilities = { extensions: { "io.modelcontextprotocol/tasks": {} } };
const client = new Client(clientInfo, { capabilities: clientCapabilities, versionNegotiation: { mode: "auto" } });
const transport = new StdioClientTransport({ command, args: ["mcp"], env: process.env });
await client.connect(transport);

// The client's own codec rejects task results, so the extension asks its host for a way round it.
const awaited = new Map();
const passOn = transport.onmessage;
transport.onmessage = (message, extra) => (awaited.get(message.id) ?? passOn)(message, extra);
let wasTask = false;
const rawDispatch = (request) =>
  new Promise((resolve) => {
    const id = `raw-${awaited.size}`;
    awaited.set(id, ({ result, error }) => {
      wasTask ||= result?.resultType === "task";
      resolve(error ? { kind: "error", error } : { kind: "result", result });
    });
    transport.send({ ...request, jsonrpc: "2.0", id });
  });

const v2RequestFraming = { protocolVersion: "2026-07-28", clientInfo, clientCapabilities };
const session = createTaskSessionFromClient(client, { endpointId: "convoi", rawDispatch, v2RequestFraming });
const execution = await session.callTool("task_exec", { alias: "web", cmd, wait: 0 });
const result = resultFromTaskOutcome((await execution.settle()).outcome);
process.stdout.write(JSON.stringify({ ...result, wasTask }));
await session.close();
await client.close();
