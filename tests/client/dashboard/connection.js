// The dashboard through `ssh -L`, which drops and stalls; and what outlasts a sign-in.

import assert from "node:assert/strict";

import { convoi, withBrowser } from "../browser.js";
import { addConfig, freePorts, start, tunnel } from "./lab.js";

const [daemonPort, localPort] = freePorts;

addConfig(`[dashboard]\nport = ${daemonPort}`);
const invite = () => convoi("dashboard").replace(`:${daemonPort}/`, `:${localPort}/`);
let link = await tunnel(localPort, daemonPort);

async function losesItsLink({ shows, counts, visit }) {
  start("web", "true before");
  await visit("jobs");
  await link.drop();
  await shows("Reconnecting", "#connection");
  await shows("may be out of date", ".alerts");
  await shows("true before", "tbody");
  start("web", "true meanwhile");
  link = await tunnel(localPort, daemonPort);
  await shows("true meanwhile", "tbody");
  await shows("Live", "#connection");

  link.stall();
  await shows("Reconnecting", "#connection");
  link.resume();
  await shows("Live", "#connection");
  await counts(".alerts .problem", 0);
}

async function followsOddLinks({ page, shows, holds, visit }) {
  await visit("jobs/%");
  await shows("%", ".problem");
  await page.evaluate(() => (location.hash = "#key=abc"));
  await holds(() => location.hash === "#/");
  await visit("jobs");
  await shows("true before", "tbody");
}

async function signsInAgain({ browser, page, url, origin, shows, holds, click }) {
  await click("#theme");
  await click("#language");
  await shows("Tâches", "h1");
  convoi("daemon", "stop");
  await shows("Reconnexion", "#connection");
  // A new daemon knows no earlier sign-in.
  const address = invite();
  await shows("Votre session a pris fin", ".alerts");
  await page.goto(address);
  await shows("Vue d'ensemble", "h1");
  await holds(() => document.documentElement.dataset.theme === "dark");

  const stranger = await (await browser.createBrowserContext()).newPage();
  for (const refused of [url, origin, `${origin}/main.js`]) assert.equal((await stranger.goto(refused)).status(), 401);
  await page.bringToFront();
  await click("#sign_out");
  await shows("Session fermée", "#connection");
  assert.equal((await page.goto(`${origin}/main.js`)).status(), 401);
}

await withBrowser(async (person) => {
  for (const task of [losesItsLink, followsOddLinks, signsInAgain]) await task(person);
}, invite);
