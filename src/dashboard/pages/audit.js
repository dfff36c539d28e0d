// The audit: each call with its decision and its endings, or else every record by itself.

import { link } from "./address.js";
import { read, readOnce } from "./daemon.js";
import { h } from "./dom.js";
import { choiceFilter, filters, period, textFilter } from "./filters.js";
import { orRefusal } from "./jobs.js";
import { argumentList, clockTime, commandStart, empty, fewNames, idLink, pager, problem, shortened, tab, table } from "./parts.js";
import { badge, countsByStatus } from "./status.js";
import { date, say } from "./words.js";

const TEXT_FILTERS = ["search", "alias", "who", "id", "since", "until"];
/** Arguments that change what a command does, and so are shown beside it. */
const CIRCUMSTANCES = ["sudo", "cwd"];
/** The calls of these tools have the id of a job or a batch. */
const STARTS_JOBS = /^(task_(exec|transfer|workflow|reboot|retry$)|runbook_run|run_|operator\/schedule_run)/;

/** @param {Data} record */
function idCell({ id, event, tool, later = [] }) {
  const isOfJob = (/** @type {string} */ kind) => ["ended", "approval", "asked"].includes(kind);
  const hasJob = isOfJob(event) || later.some((record) => isOfJob(record.event)) || (event === "call" && STARTS_JOBS.test(tool));
  return hasJob ? idLink(id) : h("span.id", {}, shortened(id));
}

/**
 * Every field, as it is stored.
 * @param {Data} record
 */
function whole({ arguments: given, later, servers, ...rest }) {
  const isBatch = later?.some((record) => record.batch_id);
  return h("details", {},
    h("summary", {}, say("whole_record")),
    argumentList({ ...given }),
    argumentList({ ...(servers && { servers: servers.join(", ") }), ...rest }),
    later?.length > 0 && h("a", { href: link("audit", { id: rest.id, view: "records" }) }, say(isBatch ? "every_ending" : "its_records")));
}

/** @param {Data} record */
function workCell(record) {
  const { tool, event, schedule, arguments: given = {} } = record;
  const asked = given.cmd ?? given.command ?? (Object.keys(given).length > 0 && JSON.stringify(given));
  const circumstances = CIRCUMSTANCES.filter((name) => given[name]).map((name) => `${name}: ${given[name]}`);
  if (schedule) circumstances.push(`${say("schedule")} ${schedule}`);
  return [tool ?? say(`event-${event}`), commandStart(asked && String(asked)), h("small.line", {}, circumstances.join(" · ")), whole(record)];
}

/** @param {Data} record */
function verdictCell(record) {
  const verdicts = [record, ...(record.later ?? [])].filter(({ verdict, event }) => verdict && (event !== "ended" || !record.later));
  return verdicts.map(({ verdict, event, who, reason }) =>
    h("div", {},
      h(`span.badge.${verdict}`, {}, say(event === "approval" ? `decision-${verdict}` : `verdict-${verdict}`)),
      h("small.remark", {}, reason ?? (event === "approval" && who))));
}

/** @param {Data} record */
function outcomeCell(record) {
  const outcomes = [record, ...(record.later ?? [])].filter(({ outcome }) => outcome);
  // A call that has started jobs may have an outcome of its own too, which says nothing of theirs.
  const ofJobs = outcomes.filter(({ event, run_id: run }) => event === "ended" && !run);
  const endings = ofJobs.length ? ofJobs : outcomes;
  if (endings.length > 1) {
    const counts = {};
    for (const { outcome } of endings) counts[outcome] = (counts[outcome] ?? 0) + 1;
    return countsByStatus(counts, "job");
  }
  return endings.map(({ outcome, verdict, reason, code, exit_code: exitCode }) => {
    const cause = verdict ? null : (reason ?? (exitCode ? `${say("exit_code")} ${exitCode}` : code));
    return [badge(outcome), h("small.remark", {}, cause)];
  });
}

/** @param {Data[]} records */
function recordTable(records) {
  return table(records, ({ seq }) => seq, {
    when: ({ at }) => clockTime(at),
    id: idCell,
    who: ({ who }) => who,
    server: ({ servers = [] }) => fewNames(servers),
    call: workCell,
    verdict: verdictCell,
    result: outcomeCell,
  });
}

/** @type {Page} */
export async function audit(_, query) {
  const { cursor, search, alias, who, id, verdict, view } = query;
  const asked = { cursor, search, alias, who, id, verdict, ...period(query) };
  const isFiltered = Object.values(asked).some(Boolean);
  const page = await orRefusal((isFiltered ? readOnce : read)("operator/audit", { ...asked, by_call: !view }));
  const viewTab = (/** @type {string} */ key, /** @type {string | undefined} */ name) =>
    tab(say(key), link("audit", { ...query, view: name, cursor: null, trail: null }), name === view);
  return [
    h("div.spread", {},
      h("h1", {}, say("audit")),
      h("nav.tabs", { "aria-label": say("audit") }, viewTab("calls", undefined), viewTab("every_record", "records"))),
    filters("audit", { view }, TEXT_FILTERS.map((name) => textFilter(name, query)), choiceFilter("verdict", query, ["allow", "ask", "deny"])),
    page.back_to && h("p.warning", { id: "searched" }, say("searched_back_to", { time: date(page.back_to) })),
    problem(page.refusal) ?? (page.records.length ? recordTable(page.records) : empty(isFiltered ? "no_record_matches" : "no_records")),
    pager("audit", query, page.next_cursor),
  ];
}
