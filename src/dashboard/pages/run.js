// A run of a runbook: its servers against its steps.

import { call } from "./daemon.js";
import { h } from "./dom.js";
import { actions, approval, badge, counts, facts, link, pager, problem, section, SIGNS, warnings } from "./parts.js";
import { say } from "./words.js";

const SERVERS_IN_A_PAGE = 100;
/** Servers in these states come first, so that no failure hides on a later page. */
const TELLING = ["crashed", "failed", "awaiting_approval", "running"];

/** A step that has not started has no job to lead to. */
function cell(label, status, id, text) {
  const title = `${label} · ${say(`status-${status}`)}`;
  return h(`${id ? "a" : "span"}.cell.${status}`, { href: id && link(`jobs/${id}`), title, "aria-label": title, role: !id && "img" }, SIGNS[status], text);
}

function stepCells(alias, step) {
  if (!step) return null;
  const label = `${alias} · ${step.name}`;
  return [cell(label, step.status, step.id), step.undo && cell(`${label} · ${say("undo")}`, step.undo, step.undo_id, ` ${say("undo")}`)];
}

function matrix(servers) {
  const names = [...new Set(servers.flatMap(({ steps }) => steps.map(({ name }) => name)))];
  const row = ({ alias, status, steps }) => h("tr", {},
    h("th", { scope: "row" }, alias), h("td", {}, badge(status)),
    names.map((name) => h("td", { "data-label": name }, stepCells(alias, steps.find((step) => step.name === name)))));
  const headings = [say("server"), say("status"), ...names].map((name) => h("th", { scope: "col" }, name));
  const causes = servers.filter(({ error }) => error).map(({ alias, error }) => h("div.card", {}, h("strong", {}, alias), problem(error)));
  return [h("div.matrix", { tabindex: 0 }, h("table", {}, h("thead", {}, h("tr", {}, headings)), h("tbody", {}, servers.map(row)))), causes];
}

export async function run(found, query) {
  const { before, servers, after } = await call("operator/batch_groups", { id: found.batch_id });
  const rank = ({ status }) => (TELLING.includes(status) ? TELLING.indexOf(status) : TELLING.length);
  if (servers.length > SERVERS_IN_A_PAGE) servers.sort((left, right) => rank(left) - rank(right));
  const start = Number(query.cursor ?? 0);
  const end = start + SERVERS_IN_A_PAGE;
  return [
    h("div.spread", {},
      h("h1", {}, say("runbook"), " ", found.runbook, " ", h("code", {}, found.batch_id.slice(0, 8)), " ", badge(found.status)),
      actions(found)),
    !found.approval?.request && h("p", {}, found.message), warnings(found), approval(found.batch_id, found.approval), counts(found),
    facts({ who: found.who }),
    before && section("before_servers", matrix([before])),
    section("servers", matrix(servers.slice(start, end)), pager(`batches/${found.batch_id}`, query, end < servers.length && end)),
    after && section("after_servers", matrix([after])),
  ];
}
