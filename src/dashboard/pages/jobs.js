// Listings of jobs, a page at a time.

import { call } from "./daemon.js";
import { h } from "./dom.js";
import { UNFINISHED, jobTable, link, pager, problem } from "./parts.js";
import { say } from "./words.js";

const STATUSES = [...UNFINISHED, "completed", "failed", "crashed", "cancelled", "skipped"];

function filters(query) {
  const apply = (event) => {
    event.preventDefault();
    location.hash = link("jobs", { batch_id: query.batch_id, ...Object.fromEntries(new FormData(event.currentTarget)) });
  };
  const option = (status) => h("option", { value: status, selected: status === query.status }, say(`status-${status}`));
  return h("form.actions", { onsubmit: apply, onchange: apply },
    h("label", {}, say("status"), h("select", { name: "status" }, h("option", { value: "" }, say("any")), STATUSES.map(option))),
    h("label", {}, say("server"), h("input", { name: "alias", value: query.alias, placeholder: say("server_filter") })));
}

export async function jobs(_, query) {
  const { status, alias, batch_id, cursor } = query;
  const page = await call("task_queue", { status, alias, batch_id, cursor, limit: 50 }).catch((refusal) => ({ refusal }));
  const listing = page.refusal ? problem(page.refusal) : jobTable(page.jobs, status || alias ? "no_match" : "no_jobs");
  return [h("h1", {}, say("jobs")), filters(query), listing, pager("jobs", query, page.next_cursor)];
}

export async function transfers() {
  return [h("h1", {}, say("transfers")), jobTable((await call("operator/transfers")).jobs, "no_transfers")];
}
