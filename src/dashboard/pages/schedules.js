// Schedules, with their next and past runs. Times are those of each schedule's own zone.

import { button, isConfirmed, mayAct, open } from "./actions.js";
import { link, pathOf } from "./address.js";
import { act, read } from "./daemon.js";
import { h } from "./dom.js";
import { argumentList, clockTime, command, commandStart, empty, facts, fewNames, idLink, pager, section, someNames, table, warnings } from "./parts.js";
import { badge } from "./status.js";
import { duration, say } from "./words.js";

/** For the runs that started no job. */
const TONES = { overlapped: "awaiting_approval", missed: "awaiting_approval", refused: "failed" };

/** @param {Data} schedule */
function timing({ cron, every, timezone }) {
  return cron ? [h("code", {}, cron), h("small.line", {}, timezone)] : say("every", { time: duration(every * 1000) });
}

/** @param {Data} schedule */
function nextRun({ paused, next_runs: times, timezone, message }) {
  return paused ? h("span.badge.skipped", {}, say("paused")) : (clockTime(times[0], timezone) ?? message);
}

/** @param {Data} schedule */
const serverNames = ({ aliases = [], total }) => someNames(aliases, total);

/** @param {Data} run */
function runBadge({ status, outcome }) {
  return status ? badge(status) : h(`span.badge.${TONES[outcome] ?? "skipped"}`, {}, say(`run-${outcome}`));
}

/** @param {Data} schedule */
function controls(schedule) {
  const { name, paused, work } = schedule;
  if (!mayAct()) return null;
  const runNow = async () =>
    isConfirmed(say("run_now_question", { name }), work, serverNames(schedule)) && open(await act("operator/schedule_run", { name }));
  const toggle = button(paused ? "resume" : "pause", "plain", () => act("schedule_set", { name, paused: !paused }), name);
  // One button under two labels, so that it keeps the focus.
  toggle.dataset.key = "toggle";
  return h("div.actions", {}, toggle, button("run_now", "plain", runNow, name));
}

/** @type {Page} */
export async function schedules(_, query) {
  const page = await read("schedule_list", { cursor: query.cursor });
  const lastRun = (/** @type {Data} */ { runs: [run], timezone }) =>
    run && [run.status ? h("a", { href: link(`jobs/${run.id}`) }, runBadge(run)) : runBadge(run), " ", clockTime(run.due_at, timezone)];
  const columns = {
    name: ({ name }) => h("a", { href: link(pathOf("schedules", name)) }, name),
    timing,
    command: (schedule) => [commandStart(schedule.work), h("small.line", {}, fewNames(schedule.aliases ?? [], schedule.total)), warnings(schedule)],
    next_run: nextRun,
    last_run: lastRun,
    ...(mayAct() && { actions: controls }),
  };
  return [
    h("h1", {}, say("schedules")),
    page.schedules.length ? table(page.schedules, ({ name }) => name, columns) : empty("no_schedules"),
    pager("schedules", query, page.next_cursor),
  ];
}

/** @type {Page} */
export async function schedule(name) {
  const [found] = (await read("schedule_list", { name })).schedules;
  const runColumns = {
    due: (run) => clockTime(run.due_at, found.timezone),
    status: runBadge,
    id: (run) => run.status && idLink(run.id),
    outcome: (run) => run.message,
  };
  return [
    h("div.spread", {}, h("h1", {}, say("schedule"), " ", name), controls(found)),
    warnings(found),
    found.arguments ? argumentList({ tool: found.tool, ...found.arguments }) : command(found.work),
    facts({ servers: serverNames(found), timing: timing(found), next_run: nextRun(found), time_limit: found.timeout_message, who: found.who }),
    found.next_runs.length > 1 && section("next_runs", h("ol", {}, found.next_runs.map((at) => h("li", { key: at }, clockTime(at, found.timezone))))),
    section("last_runs",
      found.runs.length ? table(found.runs, (run) => run.id ?? run.due_at, runColumns) : empty("no_runs"),
      h("p.tabs", {}, h("a.tab", { href: link("jobs", { search: name }) }, say("its_jobs")))),
  ];
}
