// Runbooks, schedules, rooms and notices.

import assert from "node:assert/strict";

import { call, convoi, withBrowser } from "../browser.js";
import { addConfig, ended, start, until, write } from "./lab.js";

addConfig("[notify.pager]\ncommand = 'echo no such user >&2; exit 67'\n[rooms]\nkeep_messages = 102");
write("runbooks/release.yaml", `params: {version: {type: string, pattern: '^\\d+$'}}
alias: 'node[1-3]'
steps: [{name: note, run: 'echo $USER $PARAM_VERSION >>/tmp/wiped'}]`);

async function startsRunbook({ page, shows, counts, visit, click }) {
  const notes = () => convoi("exec", "web", "--", "cat /tmp/wiped");
  await visit("runbooks");
  await click("tbody a", "release");
  await shows("^\\d+$", "form");
  await page.locator("[name=param-version]").fill("latest");
  await click("#dry_run");
  await shows("version", ".refusal");
  await page.locator("[name=param-version]").fill("7");
  await click("#dry_run");
  await shows("node1, node2, node3", "#section-dry_run");
  await shows("PARAM_VERSION=7", "#section-dry_run");
  // Only what a dry run has shown can be started.
  await page.type("[name=alias]", "node2");
  await counts("#start_run", 0);
  await click("#dry_run");
  await counts("#start_run", 1);
  assert.equal(notes(), "");
  await click("#start_run");
  await shows("Completed", "h1");
  await shows("version=7", ".request");
  assert.equal(notes(), "node2 7");
  const run = page.url().split("/").at(-1);
  const endings = convoi("audit", "--json", "--id", run).split("\n").filter((line) => line.includes(`"run_id":"${run}"`));
  assert.equal(endings.length, 1);
}

async function controlsSchedules({ shows, counts, visit, click, texts, questions }) {
  const schedule = (name) => call("schedule_list", { name }).schedules[0];
  convoi("schedules", "set", "often", "--every", "1s", "web", "--", "true");
  convoi("schedules", "set", "seldom", "--every", "47h", "--timezone", "Asia/Tokyo", "far", "--", "echo by hand");
  await until("five runs", () => schedule("often").runs.length >= 5);
  await visit("schedules");
  await click("#pause-often");
  await shows("Paused", '[data-key="often"]');
  assert.equal(schedule("often").paused, true);
  assert.match((await texts('[data-key="seldom"]'))[0], /far.*\d\d:\d\d:\d\d GMT\+9\s+in 47 hr/s);
  await click("tbody a", "often");
  await counts("#section-last_runs tbody tr", schedule("often").runs.length);

  convoi("schedules", "pause", "seldom");
  await visit("schedules/seldom");
  await click("#resume-seldom");
  await counts("#pause-seldom", 1);
  assert.equal(schedule("seldom").paused, false);
  await click("#run_now-seldom");
  await shows("by hand", ".output");
  assert.match(questions.at(-1), /seldom.*echo by hand.*far/s);
}

async function readsRoomsAndNotices({ shows, counts, visit, click }) {
  const bad = await ended(start("web", "exit 5", "--notify-room", "ops"));
  await ended(start("web", "true", "--notify-room", "ops"));
  await visit("rooms/ops");
  await shows("Completed", ".event.completed");
  await click(".event.failed a");
  await shows(bad.slice(0, 8), "h1");

  await visit("");
  await click("a", "Notices are not reaching pager");
  await shows("no such user", ".problem");
  await shows(bad.slice(0, 8), "#section-deliveries");

  for (let count = 1; count <= 103; count++) convoi("rooms", "send", "ops", `message ${count}`);
  await until("the oldest have expired", () => JSON.parse(convoi("--json", "rooms")).rooms.find((it) => it.room_id === "ops").messages === 102);
  await visit("rooms/ops");
  await shows("message 4", ".posts li:last-child");
  await click("#pager a", "Earlier");
  await shows("message 2", ".posts li:last-child");
  await shows("No earlier message is kept");
  await counts('#pager a[data-key="Earlier"]', 0);
}

await withBrowser(async (person) => {
  for (const task of [startsRunbook, controlsSchedules, readsRoomsAndNotices]) await task(person);
});
