// Listings of jobs, a page at a time.

import { call } from "./daemon.js";
import { h } from "./dom.js";
import { UNFINISHED, jobTable, link, pager, problem, warnings } from "./parts.js";
import { language, say } from "./words.js";

const STATUSES = [...UNFINISHED, "completed", "failed", "crashed", "cancelled", "skipped"];
const TEXT_FILTERS = ["search", "output", "who", "since", "until"];

/** A search of output is costly, so it is not run again each time that the queue changes. */
let lastSearch = null;


function filters(query) {
  const apply = (event) => {
    event.preventDefault();
    lastSearch = null;

    location.hash = link("jobs", { batch_id: query.batch_id, ...Object.fromEntries(new FormData(event.currentTarget)) });
  };
  const option = (status) => h("option", { value: status, selected: status === query.status }, say(`status-${status}`));
  const field = (name) => h("label", {}, say(`filter-${name}`), h("input", { name, value: query[name], placeholder: say(`example-${name}`) }));
  return h("form.actions", { onsubmit: apply, onchange: apply },
    h("label", {}, say("status"), h("select", { name: "status" }, h("option", { value: "" }, say("any")), STATUSES.map(option))),
    h("label", {}, say("server"), h("input", { name: "alias", value: query.alias, placeholder: say("server_filter") })),
    TEXT_FILTERS.map(field));
}

function list({ status, alias, batch_id, cursor, search, output, who, since, until }) {
  const asked = { status, alias, batch_id, cursor, search, output, who, since, until, limit: 50 };
  const key = JSON.stringify([asked, language]);
  if (lastSearch?.key === key) return lastSearch.page;
  const page = call("task_queue", asked).catch((refusal) => ({ refusal }));
  lastSearch = output ? { key, page } : null;
  return page;
}

export async function jobs(_, query) {
  const page = await list(query);
  const empty = query.status || query.alias || page.searched ? "no_match" : "no_jobs";
  const listing = page.refusal ? problem(page.refusal) : jobTable(page.jobs, empty);
  const reach = page.searched && h(page.searched.complete ? "p" : "p.warning", { id: "searched" }, page.searched.message);
  return [h("h1", {}, say("jobs")), filters(query), reach, warnings(page), listing, pager("jobs", query, page.next_cursor)];
}

export async function transfers() {
  return [h("h1", {}, say("transfers")), jobTable((await call("operator/transfers")).jobs, "no_transfers")];
}
