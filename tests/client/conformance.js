// Runs scenarios of MCP's conformance suite, through a relay that adds the token which the suite cannot send.
import { execFile } from "node:child_process";
import { once } from "node:events";
import http from "node:http";
import process from "node:process";
import { URL, fileURLToPath } from "node:url";
import { promisify } from "node:util";

const [url, secret, ...scenarios] = process.argv.slice(2);
const relay = http.createServer((request, response) => {
  const headers = [...request.rawHeaders, "Authorization", `Bearer ${secret}`];
  const onward = http.request(url + request.url, { method: request.method, headers }, (answer) => {
    answer.pipe(response.writeHead(answer.statusCode, answer.rawHeaders));
    response.flushHeaders();
  });
  response.on("close", () => onward.destroy());
  request.pipe(onward.on("error", () => response.destroy()));
});
await once(relay.listen(0, "127.0.0.1"), "listening");

const suite = fileURLToPath(new URL("node_modules/.bin/conformance", import.meta.url));
for (const [scenario, revision] of scenarios.map((text) => text.split("@"))) {
  const target = ["--url", `http://127.0.0.1:${relay.address().port}/mcp`];
  const run = promisify(execFile)(process.execPath, [suite, "server", ...target, "--scenario", scenario, "--spec-version", revision]);
  const { stdout, stderr, code } = await run.catch((failure) => failure);
  const [, passed] = /Passed: (\d+)\/\1, 0 failed/.exec(stdout) ?? [];
  process.stdout.write(!code && passed > 0 ? `${scenario}@${revision}\n` : stdout + stderr);
}
process.exit();
