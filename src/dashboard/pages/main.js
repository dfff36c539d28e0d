// The frame of every page, and drawing it again whenever something has changed.

import { currentPlace, link } from "./address.js";
import { button, dismissRefusal, refusalOfAction } from "./actions.js";
import { audit } from "./audit.js";
import { batch } from "./batch.js";
import { connect, connection, lose, watchJob } from "./connection.js";
import { KEY_ITEM, Refusal, Silence, dropReads, signOut, takeKey } from "./daemon.js";
import { h, morph } from "./dom.js";
import { resetFilters } from "./filters.js";
import { job } from "./job.js";
import { jobs, transfers } from "./jobs.js";
import { notices } from "./notices.js";
import { keepingOutputAtEnd } from "./output.js";
import { overview } from "./overview.js";
import { empty, problem, tab, updateTimes } from "./parts.js";
import { applyTheme, prefer, switchTheme } from "./preferences.js";
import { room, rooms } from "./rooms.js";
import { runbook, runbooks } from "./runbooks.js";
import { schedule, schedules } from "./schedules.js";
import { servers } from "./servers.js";
import { date, language, loadWords, say, visitor } from "./words.js";

/** @type {Record<string, Page>} */
const PAGES = { "": overview, jobs, transfers, servers, runbooks, schedules, rooms, notices, audit };
/** @type {Record<string, Page>} */
const DETAILS = { jobs: job, batches: batch, runbooks: runbook, schedules: schedule, rooms: room };
const LANGUAGES = ["en", "fr"];
const CONNECTION_TONES = { live: "completed", reconnecting: "awaiting_approval", signed_out: "failed" };
const CLOCK_PAUSE = 1000;

let isDrawing = false;
let isStale = false;
/** The address whose content is on the screen. */
let shown = { hash: null, place: currentPlace() };
/** Set by a change of address, until that is drawn. `scroll` is where the reader was, if they come back. */
let move = { scroll: undefined };
/** @type {Map<string, number>} */
const scrollByAddress = new Map();

async function switchLanguage() {
  prefer("language", LANGUAGES[(LANGUAGES.indexOf(language) + 1) % LANGUAGES.length]);
  dropReads();
  await loadWords();
}

/** @param {Place} place */
function header({ page }) {
  const current = page === "batches" ? "jobs" : page;
  const tabs = Object.keys(PAGES).map((name) => tab(say(name || "overview"), link(name), name === current));
  const isSignedIn = connection.state !== "signed_out";
  return h("header", {},
    h("button.skip", { onclick: () => document.querySelector("main").focus() }, say("skip")),
    h("a.brand", { key: "brand", href: link("") }, h("img", { src: "icon.svg", alt: "", width: 24, height: 24 }), "Convoi"),
    h("nav.tabs", { "aria-label": say("pages") }, tabs),
    h("div.actions", {},
      h(`span.key.${CONNECTION_TONES[connection.state]}`, { id: "connection", role: "status" }, say(`connection-${connection.state}`)),
      visitor.who.startsWith("token:") && h("small", { id: "visitor" }, visitor.who, " · ", say(`role-${visitor.role}`)),
      isSignedIn && button("language", "plain", switchLanguage),
      h("button.plain", { id: "theme", onclick: switchTheme, "aria-label": say("theme"), title: say("theme") }, "◐"),
      isSignedIn && button("sign_out", "plain", signOut)));
}

function alerts() {
  const { state, lastHeard } = connection;
  const loss = state !== "live" && { message: say(state, { time: date(lastHeard) }), hint: say(`${state}_hint`) };
  const refusal = refusalOfAction();
  return h("div.alerts", { role: "alert" },
    loss && problem(loss),
    refusal && h("div.refusal", {}, problem(refusal), h("button.plain", { id: "dismiss", onclick: dismissRefusal }, say("dismiss"))));
}

/**
 * `null` when the daemon cannot be asked.
 * @param {Place} place
 * @returns {Promise<Content>}
 */
async function content({ page, subject, query }) {
  if (connection.state !== "live") return null;
  const pages = subject ? DETAILS : PAGES;
  try {
    if (Object.hasOwn(pages, page)) return await pages[page](subject, query);
    return [h("h1", {}, say("not_shown")), empty("no_page")];
  } catch (error) {
    const isRefusal = error instanceof Refusal && error.code !== "unauthorized";
    if (!isRefusal && (error instanceof Silence || error instanceof Refusal)) {
      // Otherwise the read was given up on purpose, and another drawing follows.
      if (!isStale) lose(error);
      return null;
    }
    if (!isRefusal) reportError(error);
    return [h("h1", {}, say("not_shown")), problem(error)];
  }
}

/**
 * A new page, or another page of a list, starts at its top.
 * @param {Place} place
 */
function arrive(place) {
  const before = shown.place;
  const isNew = before.page !== place.page || before.subject !== place.subject || before.query.cursor !== place.query.cursor;
  if (move.scroll !== undefined || isNew) scrollTo(0, move.scroll ?? 0);
  if (shown.hash !== null && (isNew || document.activeElement === document.body)) {
    document.querySelector("main").focus({ preventScroll: true });
  }
  resetFilters();
  move = null;
}

async function drawOnce() {
  const { hash } = location;
  const place = currentPlace();
  const fresh = await content(place);
  if (hash !== location.hash || (fresh === null && connection.state === "live")) return;
  // While the link is down, what was last known stays on the screen, under a warning.
  if (fresh === null && connection.state === "reconnecting" && hash === shown.hash) {
    morph(document.querySelector("header"), header(place));
    morph(document.querySelector(".alerts"), alerts());
    return;
  }
  const main = h("main", { id: `${place.page}/${place.subject}`, tabindex: -1 }, fresh);
  keepingOutputAtEnd(() => morph(document.body, h("body", {}, header(place), alerts(), main)));
  document.title = [document.querySelector("h1")?.textContent, "Convoi"].filter(Boolean).join(" · ");
  if (move) arrive(place);
  shown = { hash, place };
}

/** One drawing at a time: changes that come meanwhile make one more. */
async function draw() {
  isStale = true;
  if (isDrawing) return;
  isDrawing = true;
  while (isStale) {
    isStale = false;
    await drawOnce().catch(reportError);
  }
  isDrawing = false;
}

async function changeAddress() {
  await takeKey();
  // An entry of the history has a state only once it has been visited.
  move = { scroll: history.state ? scrollByAddress.get(location.hash) : undefined };
  history.replaceState({}, "");
  const { page, subject } = currentPlace();
  watchJob(page === "jobs" && /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/.test(subject) ? subject : "");
  document.querySelector("main")?.setAttribute("aria-busy", "true");
  dropReads();
  dismissRefusal();
}

async function start() {
  applyTheme();
  await takeKey();
  await loadWords();
  history.scrollRestoration = "manual";
  addEventListener("stale", draw);
  addEventListener("hashchange", changeAddress);
  addEventListener("scroll", () => move || scrollByAddress.set(shown.hash, scrollY), { passive: true });
  // Another tab has signed in or out.
  addEventListener("storage", ({ key }) => key === KEY_ITEM && connect());
  addEventListener("online", connect);
  document.addEventListener("visibilitychange", connect);
  setInterval(updateTimes, CLOCK_PAUSE);
  connect();
  await changeAddress();
}

start().catch((error) => document.body.append(h("main", {}, problem(error))));
