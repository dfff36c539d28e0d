// Headless Chromium, signed in to the dashboard of the daemon that the environment names.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";

import puppeteer from "puppeteer-core";

export const convoi = (...words) => execFileSync(process.argv[2], words, { encoding: "utf8", stdio: "pipe" }).trim();
export const call = (tool, fields) => JSON.parse(convoi("call", tool, JSON.stringify(fields)));

export async function withBrowser(use) {
  // No name resolves, so nothing but loopback can be reached.
  const args = ["--no-sandbox", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];
  const browser = await puppeteer.launch({ executablePath: process.env.CHROMIUM, args, pipe: true, timeout: 90000 });
  try {
    const [page, url, faults, requests] = [await browser.newPage(), convoi("dashboard"), [], []];
    const { origin } = new URL(url);
    page.setDefaultTimeout(90000);
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("console", (message) => message.type() === "error" && !message.text().includes("net::") && faults.push(message.text()));
    page.on("request", (request) => requests.push(request.url()));
    const shows = (text, selector = "main") =>
      page.waitForFunction((text, selector) => document.querySelector(selector)?.innerText.includes(text), {}, text, selector)
        .catch(async () => assert.fail(`no ${text} in ${await page.evaluate(() => document.body.innerText)} ${faults}`));
    const visit = async (path) => {
      await page.evaluate((path) => (location.hash = `#/${path}`), path);
      const [section, subject = ""] = path.split("?")[0].split("/");
      await page.waitForSelector(`main[id="${section}/${subject}"]`);
    };
    await page.goto(url);
    await page.waitForSelector("main h1");
    await use({ browser, page, url, origin, shows, visit });
    assert.deepEqual([faults, requests.filter((it) => !it.startsWith(origin) && !it.startsWith("data:"))], [[], []]);
  } finally {
    await browser.close();
  }
}
