// The frame of every page, and drawing it again whenever the daemon tells of a change.

import { batch } from "./batch.js";
import { Refusal, follow, takeKey } from "./daemon.js";
import { h, morph } from "./dom.js";
import { job } from "./job.js";
import { jobs, transfers } from "./jobs.js";
import { overview } from "./overview.js";
import { link, problem, tab } from "./parts.js";
import { audit, rooms, schedules } from "./records.js";
import { servers } from "./servers.js";
import { duration, language, loadWords, relative, role, say, who } from "./words.js";

const PAGES = { "": overview, jobs, transfers, servers, schedules, rooms, audit };
const DETAILS = { jobs: job, batches: batch };
const LANGUAGES = ["en", "fr"];
const CLOCK_PAUSE = 1000;

let stream = new AbortController();
let [isDrawing, isStale, hasMoved] = [false, false, false];
/** Why the page is no longer live, and why the last action failed. */
let [loss, refusal] = [null, null];

const explained = (error) => (error instanceof Refusal ? error : { message: say("lost"), hint: say("lost_hint") });

function route() {
  const { pathname, searchParams } = new URL(location.hash.slice(1) || "/", location.origin);
  const [page, subject = ""] = pathname.slice(1).split("/");
  return { page, subject: decodeURIComponent(subject), query: Object.fromEntries(searchParams) };
}

function header(page) {
  const switchLanguage = async () => {
    localStorage.language = LANGUAGES[(LANGUAGES.indexOf(language) + 1) % LANGUAGES.length];
    await loadWords().finally(draw);
  };
  const switchTheme = () => {
    const isDark = (localStorage.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light")) === "dark";
    document.documentElement.className = localStorage.theme = isDark ? "light" : "dark";
  };
  const skip = () => document.querySelector("main").focus();
  return h("header", {},
    h("button.skip", { onclick: skip }, say("skip")),
    h("a.brand", { href: link("") }, h("img", { src: "icon.svg", alt: "", width: 24, height: 24 }), "Convoi"),
    h("nav.tabs", {}, Object.keys(PAGES).map((name) => tab(say(name || "overview"), link(name), name === (page === "batches" ? "jobs" : page)))),
    h("div.actions", {},
      h(loss ? "span.key.failed" : "span.key.completed", { role: "status" }, say(loss ? "offline" : "live")),
      who.startsWith("token:") && h("small", { id: "visitor" }, who, " · ", say(`role-${role}`)),
      h("button.plain", { id: "language", onclick: switchLanguage }, say("other_language")),
      h("button.plain", { id: "theme", onclick: switchTheme, "aria-label": say("theme"), title: say("theme") }, "◐")));
}

async function content({ page, subject, query }) {
  const show = (subject && DETAILS[page]) || (Object.hasOwn(PAGES, page) && PAGES[page]);
  return show ? show(subject, query) : h("p.empty", {}, say("no_page"));
}

/** One drawing at a time: changes that come meanwhile make one more. */
async function draw() {
  isStale = true;
  if (isDrawing) return;
  for (isDrawing = true; isStale; ) {
    isStale = false;
    const [address, place] = [location.hash, route()];
    const shown = loss ? problem(loss) : await content(place).catch((error) => problem(explained(error)));
    if (address !== location.hash) continue;
    const before = document.querySelector(".following");
    const staysAtEnd = !before || before.scrollHeight - before.scrollTop - before.clientHeight < 40;
    const main = h("main", { id: `${place.page}/${place.subject}`, tabindex: -1 }, h("div", {}, problem(refusal)), shown);
    morph(document.body, h("body", {}, header(place.page), main));
    document.title = [document.querySelector("h1")?.textContent, "Convoi"].filter(Boolean).join(" · ");
    if (staysAtEnd) document.querySelector(".following")?.scrollTo(0, Number.MAX_SAFE_INTEGER);
    if (hasMoved && document.activeElement === document.body) document.querySelector("main").focus({ preventScroll: true });
    hasMoved = false;
  }
  isDrawing = false;
}

/** A hidden tab gives its stream up, since a browser allows one site only a few. */
async function watch() {
  stream.abort();
  if (document.hidden) return;
  const [{ signal }, { page, subject }] = [(stream = new AbortController()), route()];
  const changed = () => {
    loss = null;
    draw();
  };
  const watched = page === "jobs" && /^[0-9a-f-]{36}$/.test(subject) && subject;
  const cause = await follow(watched, signal, changed).catch((error) => error);
  if (signal.aborted) return;
  loss = explained(cause);
  draw();
}

/** Times age by this machine's clock, with no request. */
function tick() {
  const write = (element, text) => element.textContent === text || (element.textContent = text);
  document.querySelectorAll("time").forEach((it) => write(it, relative(it.dateTime)));
  document.querySelectorAll("[data-since]").forEach((it) => write(it, duration(Date.now() - Date.parse(it.getAttribute("data-since")))));
}

takeKey();
document.documentElement.className = localStorage.theme ?? "";
addEventListener("hashchange", ({ oldURL, newURL }) => {
  if (oldURL.split("?")[0] !== newURL.split("?")[0]) scrollTo(0, 0);
  [refusal, hasMoved] = [null, true];
  watch();
});
addEventListener("stale", draw);
addEventListener("refused", (/** @type {CustomEvent} */ { detail }) => {
  refusal = explained(detail);
  draw();
});
document.addEventListener("visibilitychange", watch);
setInterval(tick, CLOCK_PAUSE);
loadWords().then(watch, (error) => document.body.append(h("main", {}, problem(error))));
