// A job's output. It is shown through a window, so its size costs nothing.

import { button } from "./actions.js";
import { link } from "./address.js";
import { act, read } from "./daemon.js";
import { exact, h } from "./dom.js";
import { filters, textFilter } from "./filters.js";
import { empty, section, shortened, tab, warnings } from "./parts.js";
import { terminalText } from "./terminal.js";
import { say, size } from "./words.js";

const WINDOW = 32768;
const FOLLOWED_LINES = 2000;
const DOWNLOADED_AT_ONCE = 1 << 20;
/** A reader who is this close to the end, in pixels, is following it. */
const NEAR_THE_END = 40;

const followed = () => /** @type {HTMLElement | null} */ (document.querySelector(".following"));

/** The window that follows the end, if its reader has scrolled back or selected something in it. */
function heldWindow() {
  const element = followed();
  if (!element) return null;
  const selection = getSelection();
  const isSelected = !selection.isCollapsed && element.contains(selection.anchorNode);
  return isSelected || element.scrollHeight - element.scrollTop - element.clientHeight > NEAR_THE_END ? element : null;
}

/** @param {() => void} update */
export function keepingOutputAtEnd(update) {
  const held = heldWindow();
  update();
  const element = followed();
  if (element && element !== held) element.scrollTop = element.scrollHeight;
}

/**
 * The end of the output. While the reader holds the window, its start stays where it is.
 * @param {(part: Data) => Promise<Data>} readPart
 * @param {string} key Of the window.
 */
async function readEnd(readPart, key) {
  const heldStart = () => (heldWindow()?.dataset.key === key ? Number(heldWindow().dataset.offset) : null);
  const end = heldStart() === null && (await readPart({ tail: FOLLOWED_LINES, limit: WINDOW }));
  // They may have taken hold of it meanwhile.
  const offset = heldStart();
  return offset === null ? end : readPart({ offset, limit: 2 * WINDOW });
}

/** @param {{id: string, stream: string, attempt?: string}} source */
async function download(source) {
  const pieces = [];
  let page = await act("task_output", { ...source, encoding: "base64", limit: DOWNLOADED_AT_ONCE });
  // A job that goes on writing must not make it endless.
  const total = page.total_bytes;
  for (;;) {
    pieces.push(new Blob([Uint8Array.from(atob(page.data), (byte) => byte.charCodeAt(0))]));
    if (page.next_offset >= total || !page.data) break;
    const rest = { attempt: page.attempt, offset: page.next_offset };
    page = await act("task_output", { ...source, ...rest, encoding: "base64", limit: DOWNLOADED_AT_ONCE });
  }
  const href = URL.createObjectURL(new Blob(pieces, { type: "application/octet-stream" }));
  /** @type {HTMLElement} */ (h("a", { href, download: `${shortened(source.id)}.${source.stream}.log` })).click();
  addEventListener("hashchange", () => URL.revokeObjectURL(href), { once: true });
}

/** @param {string} text */
const asPattern = (text) => `(?i)${text.replace(/[\\.+*?()|[\]{}^$#&~-]/g, "\\$&")}`;

/**
 * @param {Data} page
 * @param {Data} job
 * @param {Query} query
 */
function moves(page, { id, status }, query) {
  const hasLater = page.next_offset < page.total_bytes;
  if (page.offset === 0 && !hasLater) return null;
  const go = (/** @type {string} */ key, /** @type {number | null} */ offset, isCurrent = false) =>
    tab(say(key), link(`jobs/${id}`, { ...query, offset }), isCurrent);
  return h("nav.tabs", { key: "moves", "aria-label": say("output_part") },
    go("start", 0, page.offset === 0),
    page.offset > 0 && !query.find && go("earlier", Math.max(0, page.offset - WINDOW)),
    hasLater && go("later", page.next_offset),
    !query.find && go(status === "running" ? "follow" : "end", null, query.offset === undefined));
}

/**
 * @param {Data} job
 * @param {Query} query
 */
export async function output(job, query) {
  const usualStream = !job.stdout_bytes && job.stderr_bytes ? "stderr" : "stdout";
  const { stream = usualStream, attempt, raw, find, offset } = query;
  const source = { id: job.id, stream, attempt };
  const path = `jobs/${job.id}`;
  const key = link(path, { ...query, stream });
  const isFollowing = offset === undefined && !find;
  const readPart = (/** @type {Data} */ part) => read(raw ? "task_output" : "operator/terminal", { ...source, ...part });
  const page = await (isFollowing ? readEnd(readPart, key) : readPart({ offset, limit: WINDOW, grep: find && asPattern(find) }));

  const text = raw ? page.data && [exact(page.data)] : terminalText(page.spans);
  const streamTab = (/** @type {string} */ name) => {
    const label = attempt ? name : `${name} · ${size(job[`${name}_bytes`])}`;
    return h("a.tab", { key: name, href: link(path, { stream: name, attempt, raw }), "aria-current": name === stream && "page" }, label);
  };
  const isWhole = page.offset === 0 && page.next_offset >= page.total_bytes;
  const extent = { start: size(page.offset), end: size(page.next_offset), total: size(page.total_bytes) };
  const attributes = { key, tabindex: 0, role: "group", "aria-label": stream, "data-offset": page.offset };
  return section("output",
    h("div.spread", {},
      h("nav.tabs", { "aria-label": say("output") }, streamTab("stdout"), streamTab("stderr")),
      filters(path, { stream, attempt, raw }, textFilter("find", query))),
    text.length ? h(isFollowing ? "pre.output.following" : "pre.output", attributes, text) : empty(find ? "no_lines" : "no_output"),
    h("div.spread", { key: "below" },
      h("div.actions", {},
        moves(page, job, { ...query, stream }),
        !isWhole && h("small", { id: "extent" }, say(find ? "searched_extent" : "extent", extent)),
        attempt && h("small", {}, say("attempt"), " ", attempt)),
      h("div.actions", { key: "tools" },
        (raw || page.has_controls) && tab(say(raw ? "as_terminal" : "as_written"), link(path, { ...query, raw: raw ? null : 1 })),
        page.total_bytes > 0 && button("download", "plain", () => download(source)))),
    (page.dropped_bytes || find) && warnings(page));
}
