// A person at the dashboard.

import assert from "node:assert/strict";

import { call, convoi, withBrowser } from "./browser.js";

const MARKUP = '<script>document.title="ran"</script><img src=x onerror=alert(1)>';
const start = (cmd) => convoi("exec", "--detach", "web", "--", cmd);
const status = (id) => call("task_status", { id });

await withBrowser(async ({ browser, page, url, origin, shows, visit }) => {
  const questions = [];
  page.on("dialog", (dialog) => questions.push(dialog.type()) && dialog.accept());
  assert.equal(page.url(), `${origin}/#/`);
  await visit("jobs");
  await shows("No jobs yet");

  const talking = start(`echo '${MARKUP}'; printf 'a\\033b\\n'; until [ -e /tmp/go ]; do sleep 0.1; done; echo $((6 * 7))nd; sleep 999`);
  await shows(MARKUP);
  await page.locator(`a[href="#/jobs/${talking}"]`).click();
  await shows(`${MARKUP}\na\\u{1b}b`, ".output");
  await shows(MARKUP, ".command");
  assert.equal(await page.$("main script, main img"), null);
  convoi("exec", "web", "--", "touch /tmp/go");
  await shows("42nd", ".output");

  // A page that polled would never fall silent.
  const isSilent = () => page.waitForRequest(() => true, { timeout: 4000 }).then(() => false, () => true);
  for (let tries = 0; !(await isSilent()); tries++) assert.ok(tries < 12, "it polls");

  await page.focus("#cancel");
  await page.keyboard.press("Enter");
  await shows("Cancelled", "h1");
  assert.equal(status(talking).status, "cancelled");
  await page.locator("#retry").click();
  await shows("Retry of");

  const [wanted, unwanted] = [start("wipe-demo yes"), start("wipe-demo no")];
  await visit(`jobs/${wanted}`);
  await shows("cmd: wipe-demo yes", ".approval");
  await page.locator("#approve").click();
  await shows("Completed", "h1");
  await visit(`jobs/${unwanted}`);
  await page.type("#reason", "not ");
  // An update must keep what is being typed.
  await Promise.all([page.waitForResponse((it) => it.url().includes("task_status")), Promise.resolve().then(() => start("true"))]);
  await page.keyboard.type("today");
  await page.locator("#deny").click();
  await shows("not today", ".problem");

  const long = start("seq 500000");
  await visit(`jobs/${long}`);
  await shows("Completed", "h1");
  await shows("\n500000", ".output");
  assert.ok((await page.$eval(".output", (it) => it.textContent.length)) < 70000);
  await page.locator('a[href$="offset=0"]').click();
  await shows("1\n2\n3\n", ".output");

  await visit("jobs");
  await page.select("select", "failed");
  await page.waitForFunction(() => document.querySelectorAll("tbody tr").length === 1);
  await page.locator("#language").click();
  await shows("Échouée", "tbody");
  assert.equal(await page.$eval("html", (it) => it.lang), "fr");
  await visit("jobs/ffffffff");
  await shows("ffffffff", ".problem");

  const stranger = await (await browser.createBrowserContext()).newPage();
  for (const address of [url, origin, `${origin}/main.js`]) assert.equal((await stranger.goto(address)).status(), 401);
  await page.bringToFront();
  convoi("daemon", "stop");
  await shows("Le démon s'est arrêté");
  assert.deepEqual(questions, ["confirm", "confirm"]);
});
