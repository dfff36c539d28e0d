// Servers and their health. Measuring logs in to each, so it happens on arrival and on request, not at each change.

import { call } from "./daemon.js";
import { h } from "./dom.js";
import { link, pager, problem, table, time, warnings } from "./parts.js";
import { amount, language, number, percent, say } from "./words.js";

/** @type {{subject?: string, at?: string, fleet?: any, refusal?: Error}} */
let reading = {};

addEventListener("hashchange", () => (reading = {}));

function measure(aliases) {
  const own = (reading = { subject: language + aliases });
  const settle = (found) => {
    Object.assign(own, found, { at: new Date().toISOString() });
    dispatchEvent(new Event("stale"));
  };
  call("fleet_status", { alias: aliases }).then((fleet) => settle({ fleet }), (refusal) => settle({ refusal }));
  dispatchEvent(new Event("stale"));
}

const gauge = (usage, key) =>
  usage && h("span.gauge", {},
    h("meter", { value: usage.used_percent, max: 100, high: 89, optimum: 0, "aria-label": say(key) }), percent(usage.used_percent / 100));

function state(health) {
  if (!health) return h("span.badge.pending", {}, say(reading.at ? "health-unknown" : "health-measuring"));
  const [style, key] = !health.reachable ? ["failed", "down"] : health.problems || health.error ? ["awaiting_approval", "ailing"] : ["completed", "up"];
  return h(`span.badge.${style}`, {}, say(`health-${key}`));
}

export async function servers(_, query) {
  const listing = await call("server_list", { cursor: query.cursor, limit: 100 });
  const aliases = listing.servers.map((server) => server.alias);
  if (aliases.length && reading.subject !== language + aliases) measure(aliases);
  const rows = listing.servers.map((server) => ({ ...server, health: reading.fleet?.servers.find((it) => it.alias === server.alias) }));
  const again = reading.at && h("div.actions", {},
    h("small", {}, say("measured"), " ", time(reading.at)), h("button.plain", { onclick: () => measure(aliases) }, say("measure")));
  return [
    h("div.spread", {}, h("h1", {}, say("servers")), again),
    warnings(listing), problem(reading.refusal), listing.problems?.map(problem),
    table(rows, "no_servers", {
      server: (it) => h("a", { href: link("jobs", { alias: it.alias }) }, it.alias),
      health: (it) => state(it.health),
      address: (it) => [
        it.host && `${it.user ? `${it.user}@` : ""}${it.host}:${it.port ?? 22}`,
        h("small.clipped", {}, (it.error ?? it.health?.error)?.message ?? it.health?.problems?.join(" ")),
      ],
      groups: (it) => it.groups.join(", "),
      latency: ({ health }) => health?.latency_ms && amount(health.latency_ms, "millisecond"),
      load: ({ health }) => number(health?.load?.[0]),
      memory: ({ health }) => gauge(health?.memory, "memory"),
      disk: ({ health }) => gauge(health?.disk, "disk"),
    }),
    pager("servers", query, listing.next_cursor),
  ];
}
