// The first page: what needs a person, what has failed, what is under way, and how jobs have ended.

import { link } from "./address.js";
import { Refusal, read } from "./daemon.js";
import { h } from "./dom.js";
import { workCell } from "./jobs.js";
import { nodes } from "./nodes.js";
import { empty, idLink, section, tab, table, time, warnings } from "./parts.js";
import { badge, share, stateName, stateOf } from "./status.js";
import { clock, number, say } from "./words.js";

const SERIES = ["failed", "other", "completed"];
/** By the minutes in a bar. */
const SCALES = { 1: "last_minutes", 30: "last_day" };
const HEIGHT = 150;
const TOP = 18;
const BARS_IN_A_LABEL = 12;

/** @param {number[]} values */
const sum = (values) => values.reduce((total, value) => total + value, 0);

/**
 * Failures stand on the axis, where their heights can be compared.
 * @param {Data[]} bars
 */
function plot(bars) {
  const most = Math.max(1, ...bars.map((bar) => sum(SERIES.map((name) => bar[name]))));
  const across = (/** @type {number} */ at) => `${(100 * at) / bars.length}%`;
  const columns = bars.map((bar, at) => {
    let y = HEIGHT;
    const pieces = SERIES.filter((name) => bar[name]).map((name) => {
      const height = Math.max(2, ((HEIGHT - TOP) * bar[name]) / most);
      y -= height;
      return h(`rect.${name}`, { x: across(at + 0.1), width: across(0.8), y, height });
    });
    const counts = SERIES.map((name) => say(`count-${name}`, { count: bar[name] }));
    const label = at % BARS_IN_A_LABEL === 0 && h("text", { x: across(at), y: HEIGHT + 16 }, clock(bar.start * 1000));
    return h("g", { key: bar.start }, h("title", {}, [clock(bar.start * 1000), ...counts].join(" · ")), pieces, label);
  });
  return h("svg.plot", { width: "100%", height: HEIGHT + 22, role: "img", "aria-label": say("activity") },
    [TOP, HEIGHT].map((y) => h("line", { x1: 0, x2: "100%", y1: y, y2: y })),
    h("text", { x: 0, y: TOP - 5 }, number(most)),
    columns);
}

/**
 * @param {Data[]} bars
 * @param {string} minutes
 */
function activity(bars, minutes) {
  const keys = SERIES.map((name) => h(`span.key.${name}`, {}, say(`count-${name}`, { count: sum(bars.map((bar) => bar[name])) })));
  const scales = Object.entries(SCALES).map(([scale, name]) => tab(say(name), link("", { minutes: scale }), scale === minutes));
  const legend = h("div.spread", {}, h("div.keys", {}, keys), h("nav.tabs", { "aria-label": say("activity") }, scales));
  return section("activity", h("div.card", {}, legend, plot(bars)));
}

/** @param {Data} row */
function serversCell({ job, batch }) {
  if (!batch) return job.alias;
  if (batch.runbook) return `${say("runbook")} ${batch.runbook}`;
  return [say(batch.is_workflow ? "workflow" : "rollout"), h("small.line", {}, share(batch.counts))];
}

/**
 * @param {Data} list
 * @param {Status[]} statuses
 */
function rowTable({ rows, has_more: hasMore }, statuses) {
  const haveEnded = statuses.includes("failed");
  const rest = statuses.map((status) => tab(say(`all-${status}`), link("jobs", { status })));
  const columns = {
    id: ({ job, batch }) => (batch ? idLink(batch.batch_id, "batches") : idLink(job.id)),
    status: ({ job, batch }) => {
      const retry = (batch ?? job).retried_as;
      return [
        batch && stateOf(job) !== "out_of_reach" ? badge(stateOf(batch), "batch") : badge(stateOf(job)),
        retry && h("small.line", {}, say("retried_as"), " ", idLink(retry)),
      ];
    },
    server: serversCell,
    work: ({ job, batch }) => workCell(job, Boolean(batch)),
    who: ({ job }) => job.who,
    [haveEnded ? "ended" : "created"]: ({ job, batch }) => time(haveEnded ? (batch?.completed_at ?? job.completed_at) : job.created_at),
  };
  return [table(rows, ({ job, batch }) => batch?.batch_id ?? job.id, columns), hasMore && h("p.tabs", {}, rest)];
}

/** A token that is limited to some servers is not told of notices. */
async function failingDestinations() {
  const { destinations } = await read("operator/notices", { limit: 1 }).catch((error) => {
    if (error instanceof Refusal) return { destinations: [] };
    throw error;
  });
  const warning = (/** @type {Data} */ { name }) =>
    h("p.warning", {}, h("a", { href: link("notices") }, say("notices_failing", { name })));
  return destinations.filter(({ pending, error }) => pending && error).map(warning);
}

/** @type {Page} */
export async function overview(_, { minutes = "1" }) {
  const [counts, lists, undelivered, cluster] = await Promise.all([
    read("operator/activity", { minutes }),
    read("operator/overview"),
    failingDestinations(),
    nodes(),
  ]);
  const tile = (/** @type {Status} */ status) =>
    h(`a.tile.${counts[status] ? status : "idle"}`, { href: link("jobs", { status }) }, h("strong", {}, number(counts[status])), stateName(status));
  const unfinished = (/** @type {Status} */ status) =>
    lists[status].rows.length > 0 && section(`status-${status}`, rowTable(lists[status], [status]));
  return [
    h("h1", {}, say("overview")),
    warnings(counts),
    undelivered,
    h("div.tiles", {}, tile("awaiting_approval"), tile("running"), tile("pending")),
    unfinished("awaiting_approval"),
    cluster,
    unfinished("running"),
    section("latest_failures", lists.failed.rows.length ? rowTable(lists.failed, ["failed", "crashed"]) : empty("no_failures")),
    unfinished("pending"),
    activity(counts.bars, minutes),
  ];
}
