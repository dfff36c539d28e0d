// What several pages are made of.

import { link } from "./address.js";
import { exact, h } from "./dom.js";
import { date, duration, relative, say } from "./words.js";

const SHORT_ID = 8;
const NAMED_SERVERS = 6;
const NAMED_IN_A_CELL = 2;

/** @param {string} key */
export const empty = (key) => h("p.empty", {}, say(key));

/**
 * @param {string} key
 * @param {Content[]} content
 */
export const section = (key, ...content) => h("section", { id: `section-${key}` }, h("h2", {}, say(key)), content);

/** @param {Problem | undefined} error */
export const problem = (error) => error && h("div.problem", {}, h("strong", {}, error.message), error.hint && h("p", {}, error.hint));

/** @param {Data} result */
export function warnings(result) {
  const texts = [result.reminder, ...(result.warnings ?? [])].filter(Boolean);
  return texts.map((text) => h("p.warning", {}, text));
}

/**
 * @param {string} text
 * @param {string} href
 * @param {boolean} [isCurrent]
 */
export const tab = (text, href, isCurrent) => h("a.tab", { key: text, href, "aria-current": isCurrent && "page" }, text);

/** @param {string} id */
export const shortened = (id) => id.slice(0, SHORT_ID);

/**
 * A job's page leads on to a batch's, so an id of either kind may go there.
 * @param {string | undefined} id
 */
export const idLink = (id, page = "jobs") => id && h("a.id", { href: link(`${page}/${id}`) }, shortened(id));

/**
 * The start of a command, in a list that leads to the whole.
 * @param {string | undefined} text
 */
export const commandStart = (text) => text && h("code.clipped", {}, exact(text));

/** @param {string} text */
export const command = (text) => h("pre.command", { tabindex: 0 }, exact(text));

/** @param {string[]} aliases */
export function someNames(aliases, total = aliases.length, most = NAMED_SERVERS) {
  const names = aliases.slice(0, most);
  return total > names.length ? say("and_more", { names: names.join(", "), count: total - names.length }) : names.join(", ");
}

/** @param {string[]} aliases */
export const fewNames = (aliases, total = aliases.length) => someNames(aliases, total, NAMED_IN_A_CELL);

/** @param {string | undefined} at */
export const time = (at) => at && h("time.relative", { datetime: at, title: date(at) }, relative(at));

/**
 * @param {string | undefined} at
 * @param {string} [zone]
 */
export const clockTime = (at, zone) => at && h("span.moment", {}, h("time", { datetime: at }, date(at, zone)), " ", h("small", {}, time(at)));

/** @param {Data} job */
export function lasted({ started_at: start, completed_at: end, duration_ms: length }) {
  return start && h("span", { "data-since": !end && start }, duration(length));
}

/** Times age by this machine's clock, with no request. */
export function updateTimes() {
  const write = (/** @type {Element} */ element, /** @type {string} */ text) => {
    if (element.textContent !== text) element.textContent = text;
  };
  for (const element of document.querySelectorAll("time.relative")) write(element, relative(element.getAttribute("datetime")));
  for (const element of document.querySelectorAll("[data-since]")) {
    write(element, duration(Date.now() - Date.parse(element.getAttribute("data-since"))));
  }
}

/**
 * On a phone each row becomes a card, labelled by `data-label`.
 * @param {Data[]} rows
 * @param {(row: Data) => string | number} keyOf
 * @param {Record<string, (row: Data) => Content>} columns By the key of each heading.
 */
export function table(rows, keyOf, columns) {
  const headings = Object.keys(columns).map((key) => h("th", { scope: "col" }, say(key)));
  const cells = (/** @type {Data} */ row) =>
    Object.entries(columns).map(([key, cell]) => h(`td.of-${key}`, { "data-label": say(key) }, cell(row)));
  return h("table", {},
    h("thead", {}, h("tr", {}, headings)),
    h("tbody", {}, rows.map((row) => h("tr", { key: keyOf(row) }, cells(row)))));
}

/**
 * A cursor only leads forward, so the address keeps those of the pages before, as `trail`.
 * @param {string} path
 * @param {Query} query
 * @param {string | number | undefined} next
 */
export function pager(path, query, next) {
  if (!query.cursor && !next) return null;
  const trail = query.trail?.split("\n") ?? [];
  const go = (/** @type {string} */ key, /** @type {string[]} */ cursors) =>
    tab(say(key), link(path, { ...query, cursor: cursors.at(-1), trail: cursors.slice(0, -1).join("\n") }));
  return h("nav.tabs", { id: "pager", "aria-label": say("paging") },
    query.cursor && [go("first_page", []), go("previous_page", trail)],
    next ? go("next_page", [...trail, query.cursor, String(next)].filter(Boolean)) : null);
}

/** @param {Record<string, Content>} pairs By the key of each label. */
export function facts(pairs) {
  const known = Object.entries(pairs).filter(([, value]) => value || value === 0);
  return h("dl.facts", {}, known.map(([key, value]) => h("div", { key }, h("dt", {}, say(key)), h("dd", {}, value))));
}

/**
 * Arguments under their own names, which are the same in every language.
 * @param {[string, Content][]} pairs
 */
export function fields(pairs) {
  const field = (/** @type {[string, Content]} */ [name, value]) => h("div", {}, h("dt", {}, h("code", {}, exact(name))), h("dd", {}, value));
  return pairs.length > 0 && h("dl.fields", {}, pairs.map(field));
}

/** @param {Data} given */
export function argumentList(given) {
  const text = (/** @type {unknown} */ value) => (typeof value === "string" ? value : JSON.stringify(value, null, 2));
  return fields(Object.entries(given).map(([name, value]) => [name, h("pre.value", {}, exact(text(value)))]));
}
