// A headless browser, signed in to the dashboard of the daemon that the environment names.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";

import puppeteer from "puppeteer-core";

const PATIENCE = 90000;
/** The browser's own lines about a link that a test has cut, or a sign-in that it has ended. */
const EXPECTED_COMPLAINTS = /net::|status of 401/;

export const isFirefox = process.env.CONVOI_TEST_BROWSER === "firefox";

/** @param {string[]} words */
export const convoi = (...words) => execFileSync(process.argv[2], words, { encoding: "utf8", stdio: "pipe" }).trim();

/**
 * @param {string} tool
 * @param {object} fields
 */
export const call = (tool, fields) => JSON.parse(convoi("call", tool, JSON.stringify(fields)));

/** In either browser no name resolves, so nothing but loopback can be reached. */
function launch() {
  if (isFirefox) {
    const extraPrefsFirefox = { "network.dns.disabled": true, "network.proxy.type": 0 };
    return puppeteer.launch({ browser: "firefox", executablePath: process.env.FIREFOX, extraPrefsFirefox, timeout: PATIENCE });
  }
  const args = ["--no-sandbox", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];
  return puppeteer.launch({ executablePath: process.env.CHROMIUM, args, pipe: true, timeout: PATIENCE });
}

/**
 * What a test does on a page, each time waiting for what it needs.
 * @param {import("puppeteer-core").Page} page
 * @param {string[]} faults
 */
function controls(page, faults) {
  const holds = (condition, ...values) =>
    page.waitForFunction(condition, { polling: 50 }, ...values).catch(async (cause) => {
      const shown = await page.evaluate(() => `${location.hash}\n${document.body.innerText}`);
      assert.fail(`never ${condition} with ${values}: ${cause}\n${shown}\n${faults}`);
    });
  const shows = (text, selector = "main") =>
    holds((text, selector) => [...document.querySelectorAll(selector)].some((it) => (it.innerText ?? it.textContent).includes(text)), text, selector);
  const counts = (selector, count) => holds((selector, count) => document.querySelectorAll(selector).length === count, selector, count);
  const settled = () => holds(() => document.querySelector("main:not([aria-busy])"));
  const visit = async (path) => {
    // The page marks itself busy while it handles the change, which is before the timer ends.
    await page.evaluate((hash) => location.hash === hash || new Promise((resolve) => {
      addEventListener("hashchange", () => setTimeout(resolve), { once: true });
      location.hash = hash;
    }), `#/${path}`);
    const [section, subject = ""] = path.split("?")[0].split("/");
    await holds((id) => document.querySelector("main:not([aria-busy])")?.id === id, `${section}/${subject}`);
  };
  const click = async (selector, text = "") => {
    const find = (selector, text) => [...document.querySelectorAll(selector)].find((it) => it.textContent.includes(text));
    await (await holds(find, selector, text)).click();
  };
  const texts = (selector) => page.$$eval(selector, (all) => all.map((it) => it.innerText ?? it.textContent));
  return { holds, shows, counts, settled, visit, click, texts };
}

/**
 * @param {(person: any) => Promise<void>} use
 * @param {() => string} invite Gives an address that signs in.
 */
export async function withBrowser(use, invite = () => convoi("dashboard")) {
  const browser = await launch();
  try {
    const [page, url, faults, requests, questions] = [await browser.newPage(), invite(), [], [], []];
    const { origin } = new URL(url);
    page.setDefaultTimeout(PATIENCE);
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("console", (message) => message.type() === "error" && !EXPECTED_COMPLAINTS.test(message.text()) && faults.push(message.text()));
    page.on("request", (request) => requests.push(request.url()));
    page.on("dialog", (dialog) => questions.push(dialog.message()) && dialog.accept());
    await page.setViewport({ width: 1200, height: 800 });
    await page.goto(url);
    await page.waitForSelector("main h1");
    await use({ browser, page, url, origin, questions, ...controls(page, faults) });
    assert.deepEqual([faults, requests.filter((it) => !it.replace(/^blob:/, "").startsWith(origin) && !it.startsWith("data:"))], [[], []]);
  } finally {
    await browser.close();
  }
}
