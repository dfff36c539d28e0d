// Finding a job, a transfer or a record of the audit, while the lists change.

import assert from "node:assert/strict";

import { convoi, withBrowser } from "../browser.js";
import { detach, ended, start, write } from "./lab.js";

async function keepsFocus({ page, shows, counts, visit }) {
  const first = start("web", "wipe-demo first");
  await visit("jobs");
  await page.focus(`a[href="#/jobs/${first}"]`);
  await page.$eval("tbody code", (code) => getSelection().selectAllChildren(code));
  start("web", "wipe-demo second");
  await counts("tbody tr", 2);
  assert.equal(await page.evaluate(() => String(getSelection()).trim()), "wipe-demo first");
  await page.keyboard.press("Enter");
  await shows("cmd: wipe-demo first", ".approval");
  return first;
}

async function search(page, name, text) {
  await page.type(`input[name=${name}]`, text);
  await page.keyboard.press("Enter");
}

/** @param {string} denied */
async function readsAudit({ page, shows, counts, visit, click, texts }, denied) {
  const cmd = `: ${"y".repeat(600)} needle; exit 4`;
  await ended(start("web", cmd, "--sudo", "--cwd", "/etc"));
  convoi("schedules", "set", "nightly", "--cron", "0 3 1 1 *", "web", "--", "true scheduled");
  convoi("schedules", "run", "nightly");
  // More than a page of records comes between a call and its decision.
  for (let count = 0; count < 5; count++) convoi("cancel", detach("cp", "--run-at", "2999-01-01", "file", "group:nodes:file"));
  convoi("deny", denied, "--reason", "not on a Friday");

  await visit("audit");
  await search(page, "search", "wipe-demo first");
  await counts("tbody tr", 1);
  assert.match((await texts(".of-verdict"))[0], /Asked.*Denied.*not on a Friday/s);
  await shows("Failed", ".of-result");
  await visit("audit?search=needle");
  assert.match((await texts("tbody tr"))[0], /operator:.*web.*sudo: true · cwd: \/etc.*Exit code 4/s);
  await click("summary");
  await shows(cmd, "details");
  await visit("audit?search=scheduled");
  await shows("Schedule nightly", "tbody");
  await visit("audit?alias=node3&verdict=allow");
  await counts("tbody tr", 10);
  await shows("12 cancelled", ".of-result");
  await click("summary");
  await shows("node10, node11", "details");
}

async function pagesAndFilters({ page, shows, counts, holds, visit, click }) {
  for (const list of ["transfers", "jobs?status=cancelled"]) {
    await visit(list);
    await counts("tbody tr", 50);
    await click("#pager a", "Next page");
    await counts("tbody tr", 10);
    await holds(() => scrollY === 0);
    await click("#pager a", "Previous page");
    await counts("tbody tr", 50);
  }
  await shows("→ node11:file", "tbody");

  const boxes = (...values) =>
    holds((values) => String([...new FormData(document.querySelector("form")).values()].filter(Boolean)) === values, String(values));
  await visit("jobs");
  await page.select("select", "failed");
  await counts("tbody tr", 2);
  await search(page, "search", "needle");
  await counts("tbody tr", 1);
  await search(page, "until", "2020-01-01");
  await shows("No job matches");
  assert.match(page.url(), /#\/jobs\?status=failed&search=needle&until=2020-01-01$/);
  await page.evaluate(() => history.go(-2));
  await counts("tbody tr", 2);
  await boxes("failed");
  await page.evaluate(() => history.forward());
  await counts("tbody tr", 1);
  await boxes("failed", "needle");
}

write("work/file", "content");
await withBrowser(async (person) => {
  await readsAudit(person, await keepsFocus(person));
  await pagesAndFilters(person);
});
