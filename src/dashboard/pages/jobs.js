// Listings of jobs, a page at a time.

import { link } from "./address.js";
import { Refusal, read, readOnce } from "./daemon.js";
import { h } from "./dom.js";
import { choiceFilter, filters, period, textFilter } from "./filters.js";
import { commandStart, empty, idLink, lasted, pager, problem, table, time, warnings } from "./parts.js";
import { TROUBLE_FIRST, badge, explanation, progress, stateOf } from "./status.js";
import { withoutColours } from "./terminal.js";
import { say } from "./words.js";

const JOBS_IN_A_PAGE = 50;
const TEXT_FILTERS = ["alias", "search", "output", "who", "since", "until"];

/**
 * @param {Data} job
 * @param {boolean} [standsForBatch] Its remark is then said to be of its own server.
 */
export function workCell(job, standsForBatch) {
  const remark = explanation(job);
  const place = standsForBatch && job.alias !== "-" && job.status !== "awaiting_approval" && `${job.alias} · `;
  return [
    job.name && h("strong", {}, job.name),
    commandStart(job.cmd ?? job.paths),
    progress(job),
    remark && h("small.remark", {}, place, remark),
    job.matches && h("pre.output", { tabindex: 0 }, withoutColours(job.matches.join("\n")), job.matches_truncated && "\n…"),
  ];
}

/** @param {Data[]} jobs */
function jobTable(jobs) {
  return table(jobs, (job) => job.id, {
    id: (job) => idLink(job.id),
    status: (job) => badge(stateOf(job)),
    server: (job) => job.alias,
    work: (job) => workCell(job),
    who: (job) => job.who,
    batch: (job) => idLink(job.batch_id ?? job.run_id, "batches"),
    created: (job) => time(job.created_at),
    duration: lasted,
  });
}

/**
 * A filter that the daemon refuses leaves the boxes in place, to be corrected.
 * @param {Promise<Data>} answer
 * @returns {Promise<Data>}
 */
export function orRefusal(answer) {
  return answer.catch((error) => {
    if (error instanceof Refusal && error.code !== "unauthorized") return { refusal: error };
    throw error;
  });
}

/** @type {Page} */
export async function jobs(_, query) {
  const { status, alias, batch_id, cursor, search, output, who } = query;
  const asked = { status, alias, batch_id, cursor, search, output, who, ...period(query), limit: JOBS_IN_A_PAGE };
  const page = await orRefusal((output ? readOnce : read)("task_queue", asked));
  const isFiltered = Object.keys(query).length > 0;
  const wholeList = link("jobs", { ...query, batch_id: null, cursor: null, trail: null });
  return [
    h("h1", {}, say("jobs")),
    filters("jobs", { batch_id }, choiceFilter("status", query, TROUBLE_FIRST), TEXT_FILTERS.map((name) => textFilter(name, query))),
    batch_id && h("p", {}, say("of_batch"), " ", idLink(batch_id, "batches"), " · ", h("a", { href: wholeList }, say("of_any_batch"))),
    page.searched && h(page.searched.complete ? "p" : "p.warning", { id: "searched" }, page.searched.message),
    warnings(page),
    problem(page.refusal) ?? (page.jobs.length ? jobTable(page.jobs) : empty(isFiltered ? "no_match" : "no_jobs")),
    pager("jobs", query, page.next_cursor),
  ];
}

/** @type {Page} */
export async function transfers(_, query) {
  const page = await read("operator/transfers", { cursor: query.cursor });
  return [
    h("h1", {}, say("transfers")),
    page.jobs.length ? jobTable(page.jobs) : empty(page.next_cursor || query.cursor ? "no_transfers_here" : "no_transfers"),
    pager("transfers", query, page.next_cursor),
  ];
}
