// The first page: what needs a person, what runs, and how jobs have ended.

import { call } from "./daemon.js";
import { h } from "./dom.js";
import { jobTable, link, section, tab, warnings } from "./parts.js";
import { clock, number, say } from "./words.js";

const SERIES = ["failed", "other", "completed"];
const SCALES = { 1: "last_minutes", 30: "last_day" };
const [HEIGHT, TOP, BARS_IN_A_LABEL] = [150, 18, 12];

const sum = (values) => values.reduce((total, value) => total + value, 0);

/** Failures stand on the axis, where their heights can be compared. */
function plot(bars) {
  const most = Math.max(1, ...bars.map((bar) => sum(SERIES.map((name) => bar[name]))));
  const across = (at) => `${(100 * at) / bars.length}%`;
  const column = (bar, at) => {
    let y = HEIGHT;
    const pieces = SERIES.filter((name) => bar[name]).map((name) => {
      const height = Math.max(2, ((HEIGHT - TOP) * bar[name]) / most);
      return h(`rect.${name}`, { x: across(at + 0.1), width: across(0.8), y: (y -= height), height });
    });
    const counts = SERIES.map((name) => `${say(`series-${name}`)} ${number(bar[name])}`);
    const label = at % BARS_IN_A_LABEL === 0 && h("text", { x: across(at), y: HEIGHT + 16 }, clock(bar.start * 1000));
    return h("g", {}, h("title", {}, [clock(bar.start * 1000), ...counts].join(" · ")), pieces, label);
  };
  return h("svg.plot", { width: "100%", height: HEIGHT + 22, role: "img", "aria-label": say("activity") },
    [TOP, HEIGHT].map((y) => h("line", { x1: 0, x2: "100%", y1: y, y2: y })),
    h("text", { x: 0, y: TOP - 5 }, number(most)), bars.map(column));
}

export async function overview(_, { minutes = "1" }) {
  const list = (status) => call("task_queue", { status, limit: 8 });
  const [activity, waiting, running, failed] = await Promise.all([
    call("operator/activity", { minutes }), list("awaiting_approval"), list("running"), list("failed"),
  ]);
  const tile = (status) =>
    h(`a.tile.${activity[status] ? status : "idle"}`, { href: link("jobs", { status }) },
      h("strong", {}, number(activity[status])), say(`status-${status}`));
  const key = (name) => h(`span.key.${name}`, {}, say(`series-${name}`), " ", number(sum(activity.bars.map((bar) => bar[name]))));
  const scales = Object.entries(SCALES).map(([scale, name]) => tab(say(name), link("", { minutes: scale }), scale === minutes));
  return [
    h("h1", {}, say("overview")), warnings(activity),
    h("div.tiles", {}, ["awaiting_approval", "running", "pending"].map(tile)),
    waiting.jobs.length > 0 && section("status-awaiting_approval", jobTable(waiting.jobs)),
    section("activity", h("div.card", {},
      h("div.spread", {}, h("div.keys", {}, ["completed", "failed", "other"].map(key)), h("nav.tabs", {}, scales)),
      plot(activity.bars))),
    section("status-running", jobTable(running.jobs, "nothing_runs")),
    section("latest_failures", jobTable(failed.jobs, "no_failures")),
  ];
}
