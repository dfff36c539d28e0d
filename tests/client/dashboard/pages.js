// Every page, in both languages and themes and at two widths. CONVOI_SCREENSHOTS names a folder for pictures.

import assert from "node:assert/strict";

import axe from "axe-core";

import { call, convoi, isFirefox, withBrowser } from "../browser.js";
import { addConfig, addServer, detach, ended, freePorts, start, step, write } from "./lab.js";

const LONG_NAME = "prod-eu-west-postgresql-replica-for-the-reporting-cluster-01.internal";
const WIDTHS = [1200, 380];
const names = Array.from({ length: 12 }, (_, at) => `prod-eu-west-web-${String(at + 1).padStart(2, "0")}`);

names.forEach((alias, at) => addServer(alias, { user: `node${at}`, more: "groups = ['prod']" }));
addServer(`"${LONG_NAME}"`, { port: freePorts[0], more: "groups = ['databases']" });
addConfig(Array.from({ length: 150 }, (_, at) => `[servers.edge${at}]\nhost = '127.0.0.1'\nport = ${freePorts[0]}`).join("\n"));
addConfig("[notify.mail]\ncommand = 'cat >/dev/null'\n[notify.pager]\ncommand = 'echo no such user >&2; exit 67'");
write("work/release.tar", Buffer.alloc(20 << 20));
write("runbooks/release.yaml", `description: Roll a release out to the web servers
params: {version: {type: string, default: 1.4.2, description: The release to deploy}}
alias: 'prod-eu-west-web-0[6-9]'
concurrency: 1
before: [{name: migrate, alias: web, run: 'true'}]
steps:
  - {name: drain, alias: web, run: 'true', undo: 'true'}
  - {name: switch, run: 'true', undo: 'true'}
  - {name: health, run: 'test $USER != node7 || ls /srv/shop'}
  - {name: enable, alias: web, run: 'true'}`);

const many = start("edge*", "apt-get upgrade", "--run-at", "2999-01-01");
const rollout = await ended(start("group:prod", '[ "$USER" != node7 ] || ls /srv/shop/releases; test $? = 0 && echo restarted'));
const steps = [
  step("build", "web", "echo built"),
  step("migrate the reporting database", "web", "echo migrated", ["build"]),
  step("deploy", "prod-eu-west-web-0[6-8]", 'test "$USER" != node7', ["build"]),
  step("announce", "web", "true", ["build", "migrate the reporting database", "deploy"]),
  step("roll back", "prod-eu-west-web-0[6-8]", "echo restored", ["deploy"], "failure"),
];
const workflow = await ended(call("task_workflow", { steps, wait: 0, notify_room: "deploy" }).batch_id);
const run = await ended(call("runbook_run", { name: "release", wait: 0 }).batch_id);
const failed = await ended(start("web", "du -sh /usr/share/doc /var/missing", "--retries", "1"));
const running = start("web", "TERM=xterm ls -l --color=always /etc | head -n 40; sleep 999");
const waiting = start(LONG_NAME, "wipe-demo --all");
detach("cp", "--limit-rate", "20KiB", "release.tar", "web:releases/");
convoi("schedules", "set", "backup", "--cron", "30 2 1 1 *", "--timezone", "Europe/Paris", "group:prod", "--", "true ./backup.sh");
convoi("schedules", "run", "backup");
convoi("rooms", "send", "--as", "release-agent", "deploy", "One server lacks its releases folder. I have rolled back.");

/** Each page's address, what shows that it is complete, and any button to press first. */
const PAGES = {
  overview: ["", ".plot .failed"],
  jobs: ["jobs?status=failed", "tbody"],
  running: [`jobs/${running}`, ".output"],
  failed: [`jobs/${failed}`, ".problem"],
  approval: [`jobs/${waiting}`, "#approve"],
  rollout: [`batches/${rollout}`, ".cell.failed"],
  many: [`batches/${many}`, "#section-outcomes .card > p"],
  workflow: [`batches/${workflow}`, ".edge.when-failure"],
  run: [`batches/${run}`, 'a.cell.completed[title*="08 · drain · "] + a.cell.completed'],
  transfers: ["transfers", "progress"],
  servers: ["servers?alias=prod*", "#measured time"],
  runbooks: ["runbooks", "tbody"],
  runbook: ["runbooks/release", "#start_run", "#dry_run"],
  schedules: ["schedules", "time"],
  schedule: ["schedules/backup", "tbody"],
  rooms: ["rooms", "tbody"],
  room: ["rooms/deploy", ".posts"],
  notices: ["notices", ".problem"],
  audit: ["audit", ".badge.ask"],
};

/** @param {import("puppeteer-core").Page} page */
async function barriers(page) {
  const { violations } = await page.evaluate(() => window.axe.run({ resultTypes: ["violations"] }));
  return violations.map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`);
}

await withBrowser(async ({ page, visit, holds, click, texts }) => {
  const faults = [];
  if (!isFirefox) await page.evaluate(axe.source);
  // The checker is slow, so it looks at each page once in each language, at one width.
  for (const [language, theme, checkedWidth] of [["en", "light", 1200], ["fr", "dark", 380]]) {
    await holds((language) => document.documentElement.lang === language, language);
    for (const [name, [path, telling, button]] of Object.entries(PAGES)) {
      await visit(path);
      if (button) await click(button);
      await holds((telling) => document.querySelector(telling), telling);
      for (const width of WIDTHS) {
        const label = `${name}-${language}-${theme}-${width}`;
        await page.setViewport({ width, height: 800 });
        const [extent, text] = await page.evaluate(() => [document.documentElement.scrollWidth, document.body.innerText]);
        if (extent > width) faults.push(`${label} is ${extent} wide`);
        assert.doesNotMatch(text, /undefined|NaN|\[object|\{\$/, label);
        if (name === "rollout") assert.deepEqual((await texts(".cell")).map((cell) => cell.slice(2)).sort(), names);
        if (!isFirefox && width === checkedWidth) faults.push(...(await barriers(page)).map((barrier) => `${label} ${barrier}`));
        const folder = process.env.CONVOI_SCREENSHOTS;
        if (folder) await page.screenshot({ path: `${folder}/${label}${isFirefox ? "-firefox" : ""}.png`, fullPage: true });
      }
    }
    await click("#language");
    await click("#theme");
  }
  assert.deepEqual(faults, []);
});
