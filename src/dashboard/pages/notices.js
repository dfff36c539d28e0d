// Where notices go, and what became of the latest.

import { link } from "./address.js";
import { read } from "./daemon.js";
import { h } from "./dom.js";
import { clockTime, empty, idLink, problem, section, tab, table, time, warnings } from "./parts.js";
import { number, say } from "./words.js";

/** Of each destination. */
const FIRST_NOTICES = 25;
const TONES = { pending: "pending", delivered: "completed", rejected: "failed", dropped: "failed" };

/** @param {Data[]} destinations */
function destinationTable(destinations) {
  return table(destinations, ({ name }) => name, {
    destination: ({ name }) => name,
    outcome: ({ message, error, pending }) => [message, pending > 0 && problem(error)],
    next_try: ({ retry_at: at, pending }) => pending > 0 && time(at),
  });
}

/** @param {Data[]} deliveries */
function deliveryTable(deliveries) {
  return table(deliveries, ({ destination, id }) => `${destination} ${id}`, {
    when: ({ at }) => clockTime(at),
    destination: ({ destination }) => destination,
    notice: ({ title, error, status }) => [title, status !== "delivered" && error && h("small.remark", {}, error.message)],
    id: ({ subject_id: id }) => idLink(id),
    status: ({ status }) => h(`span.badge.${TONES[status]}`, {}, say(`delivery-${status}`)),
    attempts: ({ attempts }) => number(attempts),
  });
}

/** @type {Page} */
export async function notices(_, query) {
  const limit = Number(query.limit) || FIRST_NOTICES;
  const listing = await read("operator/notices", { limit });
  const { destinations, deliveries } = listing;
  const isFull = (/** @type {Data} */ { name }) => deliveries.filter(({ destination }) => destination === name).length === limit;
  if (!destinations.length) return [h("h1", {}, say("notices")), empty("no_destinations")];
  return [
    h("h1", {}, say("notices")),
    destinationTable(destinations),
    section("deliveries", deliveries.length ? deliveryTable(deliveries) : empty("no_notices")),
    warnings(listing),
    destinations.some(isFull) && h("p.tabs", {}, tab(say("more"), link("notices", { limit: 4 * limit }))),
  ];
}
