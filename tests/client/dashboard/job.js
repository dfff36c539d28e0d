// A person who follows, stops, approves and reads jobs.

import assert from "node:assert/strict";

import { convoi, withBrowser } from "../browser.js";
import { ended, start, status } from "./lab.js";

const MARKUP = '<script>document.title="ran"</script><img src=x onerror=alert(1)>';
/** @param {string} name */
const awaiting = (name) => `until [ -e /tmp/${name} ]; do sleep 0.1; done`;
/** @param {string} name */
const release = (name) => convoi("exec", "web", "--", `touch /tmp/${name}`);

async function followsAndCancels({ page, shows, visit, click, questions }) {
  await visit("jobs");
  await shows("No jobs yet");
  const id = start("web", `echo '${MARKUP}'; ${awaiting("go")}; echo $((6 * 7))nd; sleep 999`);
  await shows(MARKUP);
  await click(`a[href="#/jobs/${id}"]`);
  await shows(MARKUP, ".output");
  await shows(MARKUP, ".command");
  assert.equal(await page.$("main script, main img"), null);
  release("go");
  await shows("42nd", ".output");

  // A page that polled would never fall silent.
  const isSilent = () => page.waitForRequest(() => true, { timeout: 4000 }).then(() => false, () => true);
  for (let tries = 0; !(await isSilent()); tries++) assert.ok(tries < 12, "it polls");

  await page.focus("#cancel");
  await page.keyboard.press("Enter");
  await shows("Cancelled", "h1");
  assert.equal(status(id).status, "cancelled");
  await click("#retry");
  await shows("Retry of");
  assert.deepEqual(questions.map((question) => question.includes(MARKUP) && question.endsWith("web")), [true, true]);
}

async function decides({ page, shows, visit, click }) {
  const [wanted, unwanted] = [start("web", "wipe-demo yes"), start("web", "wipe-demo n\u200bo")];
  await visit(`jobs/${wanted}`);
  await shows("cmd: wipe-demo yes", ".approval");
  await click("#approve");
  await shows("Completed", "h1");
  await visit(`jobs/${unwanted}`);
  await shows("wipe-demo n\\u{200b}o", ".approval");
  await page.type("#reason", "not ");
  // An update must keep what is being typed.
  await Promise.all([page.waitForResponse((it) => it.url().includes("task_status")), Promise.resolve().then(() => start("web", "true"))]);
  await page.keyboard.type("today");
  await click("#deny");
  await shows("not today", ".problem");
  assert.equal(convoi("exec", "web", "--", "cat /tmp/wiped"), "wiped yes");
}

async function readsAllThatRan({ page, shows, visit, click, texts }) {
  const cmd = `: ${"x".repeat(600)}; printf '\\033[31mred\\033[0m\\n\\033]0;title\\007 10%%\\r100%%\\n'; exit 3`;
  await visit(`jobs/${await ended(start("web", cmd, "--cwd", "/etc", "--env", "STAGE=blue", "--sudo"))}`);
  assert.deepEqual(await texts(".command"), [cmd]);
  assert.match((await texts(".request .fields"))[0], /^(?=.*cwd\s+\/etc)(?=.*STAGE=blue)(?=.*sudo)/s);
  assert.deepEqual(await texts(".output"), ["red\n100%\n"]);
  assert.equal(await page.$eval(".output span", (it) => getComputedStyle(it).color), "rgb(255, 138, 133)");
  assert.doesNotMatch((await texts(".problem p"))[0], /_|--/);
  await click("a.tab", "Show the escapes");
  await shows("\\u{1b}[31mred", ".output");
}

async function searchesAndDownloads({ page, shows, visit, click, holds }) {
  await visit(`jobs/${await ended(start("web", "seq 300000"))}`);
  await shows("\n300000", ".output");
  assert.ok((await page.$eval(".output", (it) => it.textContent.length)) < 70000);
  await shows("1.8 MiB", "#extent");
  assert.doesNotMatch(await page.evaluate(() => document.body.innerText), /\d [kM]B/);
  await click("a.tab", "Start");
  await shows("1\n2\n3\n", ".output");
  await page.type("input[name=find]", "123456");
  await page.keyboard.press("Enter");
  await holds(() => document.querySelector(".output")?.textContent === "123456\n");

  // The file is read as it is handed to the browser, which would save it.
  await page.evaluate(() => {
    URL.createObjectURL = (file) => void file.text().then((text) => (window.saved = text));
    HTMLAnchorElement.prototype.click = () => {};
  });
  await click("#download");
  await holds(() => window.saved === Array.from({ length: 300000 }, (_, at) => `${at + 1}\n`).join(""));
}

async function keepsItsPlaceInOutput({ page, shows, visit, holds }) {
  await visit(`jobs/${start("web", `seq 3000; ${awaiting("more")}; seq 3001 4000`)}`);
  await shows("\n3000", ".output");
  const reading = () => page.$eval(".output", (it) => [it.scrollTop, it.textContent.slice(0, 20), String(getSelection())]);
  await page.$eval(".output", (it) => {
    it.scrollTop = 500;
    const text = it.firstChild.firstChild;
    getSelection().setBaseAndExtent(text, 100, text, 120);
  });
  const before = await reading();
  release("more");
  await shows("Completed", "h1");
  await holds(() => document.querySelector(".output").textContent.endsWith("4000\n"));
  assert.deepEqual(await reading(), before);
}

await withBrowser(async (person) => {
  assert.equal(person.page.url(), `${person.origin}/#/`);
  for (const task of [followsAndCancels, decides, readsAllThatRan, searchesAndDownloads, keepsItsPlaceInOutput]) await task(person);
});
