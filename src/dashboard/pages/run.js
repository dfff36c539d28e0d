// A run of a runbook: its servers against its steps.

import { actions, approval } from "./actions.js";
import { link } from "./address.js";
import { read } from "./daemon.js";
import { h } from "./dom.js";
import { auditLink, origin } from "./job.js";
import { clockTime, facts, pager, problem, section, shortened, warnings } from "./parts.js";
import { request } from "./request.js";
import { SIGNS, TROUBLE_FIRST, badge, countsByStatus, stateName, stateOf } from "./status.js";
import { say } from "./words.js";

const SERVERS_IN_A_PAGE = 100;

/**
 * The top of the page of a run, and of any other batch.
 * @param {string} title
 * @param {Data} found
 */
export function batchHeading(title, found) {
  const id = found.batch_id;
  return [
    h("div.spread", {}, h("h1", {}, title, " ", h("code", {}, shortened(id)), " ", badge(stateOf(found), "batch")), actions(found)),
    !found.approval?.request && h("p", { id: "state" }, found.message),
    warnings(found),
    approval(id, found.approval),
    found.runbook ? countsByStatus(found.counts, "server") : countsByStatus(found.counts, "job", id),
    facts({ ...origin(found), ended: clockTime(found.completed_at), audit: auditLink(id) }),
  ];
}

/**
 * A step that has not started has no job to lead to.
 * @param {string} label
 * @param {Status} status
 * @param {string | undefined} id
 * @param {string} [text]
 */
function cell(label, status, id, text) {
  const title = `${label} · ${stateName(status)}`;
  const attributes = { href: id && link(`jobs/${id}`), title, "aria-label": title, role: !id && "img" };
  return h(`${id ? "a" : "span"}.cell.${status}`, attributes, SIGNS[status], text);
}

/**
 * @param {string} alias
 * @param {Data | undefined} step
 */
function stepCells(alias, step) {
  if (!step) return null;
  const label = `${alias} · ${step.name}`;
  return [cell(label, step.status, step.id), step.undo && cell(`${label} · ${say("undo")}`, step.undo, step.undo_id, ` ${say("undo")}`)];
}

/** @param {Data[]} servers */
function matrix(servers) {
  const names = [...new Set(servers.flatMap(({ steps }) => steps.map(({ name }) => name)))];
  const headings = [say("server"), say("status"), ...names].map((name) => h("th", { scope: "col" }, name));
  const rows = servers.map(({ alias, status, steps }) =>
    h("tr", { key: alias },
      h("th", { scope: "row" }, alias),
      h("td", {}, badge(status, "server")),
      names.map((name) => h("td", { "data-label": name }, stepCells(alias, steps.find((step) => step.name === name))))));
  const causes = servers.filter(({ error }) => error).map(({ alias, error }) => h("div.card", { key: alias }, h("strong", {}, alias), problem(error)));
  return [h("div.matrix", { tabindex: 0 }, h("table", {}, h("thead", {}, h("tr", {}, headings)), h("tbody", {}, rows))), causes];
}

/**
 * @param {string} id
 * @param {Data} query
 * @param {Data | undefined} anyJob Each server's job has the run's parameters.
 */
export async function run(id, query, anyJob) {
  const [found, asked] = await Promise.all([read("operator/batch_groups", { id }), anyJob && request({ ...anyJob, cmd: "" })]);
  const { before, servers, after } = found;
  // So that no failure hides on a later page.
  if (servers.length > SERVERS_IN_A_PAGE) {
    servers.sort((left, right) => TROUBLE_FIRST.indexOf(left.status) - TROUBLE_FIRST.indexOf(right.status));
  }
  const start = Number(query.cursor) || 0;
  const end = start + SERVERS_IN_A_PAGE;
  const pages = pager(`batches/${id}`, query, end < servers.length ? end : undefined);
  return [
    batchHeading(`${say("runbook")} ${found.runbook}`, found),
    asked,
    before && section("before_servers", matrix([{ ...before, alias: say("once") }])),
    servers.length > 0 && section("servers", matrix(servers.slice(start, end)), pages),
    after && section("after_servers", matrix([{ ...after, alias: say("once") }])),
  ];
}
