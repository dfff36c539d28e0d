// What is wrong now, and why: the overview, work on a server that has gone, and the servers' health.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:net";

import { convoi, withBrowser } from "../browser.js";
import { addConfig, addServer, detach, ended, freePorts, pathOf, sshPort, start, status, tunnel, until, write } from "./lab.js";

const [tunnelPort, closedPort, otherKeyPort] = freePorts;

addConfig("[queue]\nkill_after = '1h'");
addServer("flaky", { port: tunnelPort });

async function seesWorkStall({ shows, visit, click, texts }) {
  const link = await tunnel(tunnelPort, sshPort);
  write("work/large", Buffer.alloc(20 << 20));
  const [copy, command] = [detach("cp", "--limit-rate", "50KiB", "large", "flaky:"), start("flaky", "echo begun; sleep 999")];
  await visit(`jobs/${copy}`);
  await shows(" left", ".progress");
  await until("the command runs", () => status(command).stdout);
  await link.drop();
  await shows("Out of reach", "h1");
  assert.doesNotMatch((await texts("main"))[0], /\/s|left/);

  await visit(`jobs/${command}`);
  await shows("Out of reach", "h1");
  await click("#cancel");
  await click("#abandon");
  await shows("Outcome unknown", "h1");

  const stubborn = start("web", "trap '' TERM; echo begun; until [ -e /tmp/end ]; do sleep 0.1; done");
  await visit(`jobs/${stubborn}`);
  await shows("begun", ".output");
  await click("#cancel");
  await shows("Stopping", "h1");
  convoi("exec", "web", "--", "touch /tmp/end");
  await ended(stubborn);
  return command;
}

/** @param {string} crashed */
async function findsTrouble({ shows, counts, visit, click, texts }, crashed) {
  const FAILURES = "#section-latest_failures";
  await visit("");
  await shows(crashed.slice(0, 8), FAILURES);
  const long = start("web", "until [ -e /tmp/fail ]; do sleep 0.1; done; exit 9");
  for (let count = 0; count < 9; count++) await ended(start("far", "exit 1"));
  convoi("exec", "web", "--", "touch /tmp/fail");
  await shows(long.slice(0, 8), `${FAILURES} tbody tr:first-child`);

  const [lone, batch] = [start("web", "wipe-demo one"), start("group:nodes", "wipe-demo all")];
  await counts("#section-status-awaiting_approval tbody tr", 2);
  assert.deepEqual(await texts("#section-status-awaiting_approval .of-id"), [batch, lone].map((id) => id.slice(0, 8)));
  start("web", "true", "--run-at", "2999-01-01");
  await shows("Waiting for its time", "#section-status-pending");
  await click(`${FAILURES} a.tab`, "All failures");
  await shows("Jobs", "h1");
  await counts("tbody tr", 10);
}

async function readsHealth({ page, shows, holds, visit, texts }) {
  const mute = createServer().listen(0, "127.0.0.1").unref();
  await once(mute, "listening");
  await tunnel(otherKeyPort, sshPort);
  const knownHosts = readFileSync(pathOf("home/.ssh/known_hosts"));
  write("home/.ssh/known_hosts", `${knownHosts}[127.0.0.1]:${otherKeyPort} ${readFileSync(pathOf("id.pub"))}`);
  addServer("x-changed", { port: otherKeyPort });
  addServer("x-down", { port: closedPort });
  addServer("x-fine");
  addServer("x-hung", { port: mute.address().port });
  addServer("x-refusing", { user: "stranger" });
  addServer("x-ruled", { user: "node0", more: "[policy.servers.x-ruled]\nask_tools = ['*']" });

  await page.evaluate(() => {
    const look = () => (window.sawOthersFirst ||= Boolean(document.querySelector('[data-key="x-hung"] .pending') && document.querySelector("td .problem")));
    new MutationObserver(look).observe(document.body, { childList: true, subtree: true });
  });
  await visit("servers?alias=x-*");
  const row = (alias) => `tr[data-key="x-${alias}"]`;
  // The others are shown while the one that hangs is still being measured.
  await holds(() => window.sawOthersFirst);
  await shows("Measured", "#measured");
  for (const [alias, state, cause] of [
    ["changed", "Host key changed", "convoi servers trust"],
    ["down", "Out of reach", "refused"],
    ["hung", "Out of reach", ""],
    ["refusing", "Cannot log in", "stranger"],
  ]) {
    await shows(state, `${row(alias)} .badge`);
    await shows(cause, `${row(alias)} .problem:has(p)`);
  }
  assert.deepEqual((await texts("tbody .of-server")).slice(4).sort(), ["x-fine", "x-ruled"]);
  // Rules about tools are for agents, and do not blind a person.
  await shows("%", `${row("ruled")} .of-memory`);
}

await withBrowser(async (person) => {
  await findsTrouble(person, await seesWorkStall(person));
  await readsHealth(person);
});
