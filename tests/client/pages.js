// Every page of the dashboard, in both languages and at both widths. CONVOI_SCREENSHOTS names a folder for pictures.

import assert from "node:assert/strict";

import { call, convoi, withBrowser } from "./browser.js";

const step = (name, alias, cmd, after, when) => ({ name, tool: "task_exec", arguments: { alias, cmd }, after, when });
const detach = (...words) => convoi(words[0], "--detach", ...words.slice(1));
const ended = (id) => call("task_status", { id, wait: 80 }) && id;

const rollout = ended(detach("exec", "group:nodes", "--", '[ "$USER" != node7 ] || ls /srv/shop/releases; test $? = 0 && echo restarted'));
const steps = [
  step("build", "web", "echo built"),
  step("migrate", "web", "echo migrated", ["build"]),
  step("deploy", "node[5-7]", 'test "$USER" != node7', ["build"]),
  step("announce", "web", "true", ["migrate", "deploy"]),
  step("roll back", "node[5-7]", "echo restored", ["deploy"], "failure"),
];
const workflow = ended(call("task_workflow", { steps, wait: 0, notify_room: "deploy" }).batch_id);
const run = ended(call("runbook_run", { name: "release", wait: 0 }).batch_id);
const failed = ended(detach("exec", "--retries", "1", "web", "--", "du -sh /usr/share /var/missing"));
const running = detach("exec", "web", "--", "ls -l /etc | head -n 40; sleep 999");
const waiting = detach("exec", "web", "--", "wipe-demo --all");
detach("cp", "--limit-rate", "100KiB", "release.tar", "web:releases/");
convoi("schedules", "set", "backup", "--cron", "30 2 * * *", "web", "--", "./backup.sh");
convoi("rooms", "send", "--as", "release-agent", "deploy", "node7 lacks its releases folder. I have rolled back.");

const PAGES = {
  overview: ["", ".plot .failed"],
  jobs: ["jobs", "tbody"],
  running: [`jobs/${running}`, ".output"],
  failed: [`jobs/${failed}`, ".problem"],
  approval: [`jobs/${waiting}`, "#approve"],
  rollout: [`batches/${rollout}`, ".cell.failed"],
  workflow: [`batches/${workflow}`, ".edge.when-failure"],
  run: [`batches/${run}`, 'a.cell.completed[title^="node7 · drain · "] + a.cell.completed'],
  transfers: ["transfers", "progress"],
  servers: ["servers", "meter"],
  schedules: ["schedules", "time"],
  rooms: ["rooms", "tbody"],
  room: ["rooms/deploy", ".posts"],
  audit: ["audit", ".badge.ask"],
};

await withBrowser(async ({ page, visit }) => {
  for (const [language, scheme] of [["en", "light"], ["fr", "dark"]]) {
    await page.emulateMediaFeatures([{ name: "prefers-color-scheme", value: scheme }]);
    await page.waitForSelector(`html[lang=${language}]`);
    for (const [name, [path, telling]] of Object.entries(PAGES)) {
      await visit(path);
      await page.waitForSelector(telling);
      for (const width of [1200, 380]) {
        await page.setViewport({ width, height: 800 });
        assert.ok((await page.evaluate(() => document.documentElement.scrollWidth)) <= width, `${name} is wider than ${width}`);
        assert.doesNotMatch(await page.evaluate(() => document.body.innerText), /undefined|NaN|\[object/, name);
        if (process.env.CONVOI_SCREENSHOTS) await page.screenshot({ path: `${process.env.CONVOI_SCREENSHOTS}/${name}-${language}-${width}.png` });
      }
    }
    await page.locator("#language").click();
  }
});
