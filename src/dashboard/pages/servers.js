// Servers and their health. Measuring logs in to each, so it happens on arrival and on request, not at each change.

import { link } from "./address.js";
import { Refusal, dropReads, readOnce, stream } from "./daemon.js";
import { h, redraw } from "./dom.js";
import { filters, textFilter } from "./filters.js";
import { orRefusal } from "./jobs.js";
import { empty, pager, problem, table, time, warnings } from "./parts.js";
import { amount, language, number, percent, say } from "./words.js";

const SERVERS_IN_A_PAGE = 1000;
/** By the code of the error. */
const TROUBLES = [
  ["down", /^(unreachable|timeout)$/],
  ["key_changed", /^host_key_changed$/],
  ["key_untrusted", /^(host_key_|known_hosts)/],
  ["no_login", /^(auth_failed|secret_unavailable|certificate_expired|key_|passphrase_)/],
  ["ruled_out", /^denied$/],
  ["misconfigured", /^(bad_config|ssh_config)$/],
];
/** In the order in which servers are listed. */
const TONES = ["failed", "awaiting_approval", "pending", "completed"];

/** One measuring of the servers on the page. */
class Reading {
  /** @type {Map<string, Data>} */
  answers = new Map();
  /** @type {string | undefined} */
  endedAt;
  /** @type {Problem | undefined} */
  failure;
  controller = new AbortController();
  language = language;

  /** @param {string[]} aliases */
  async measure(aliases) {
    let unfinishedLine = "";
    try {
      for await (const text of stream("health", { body: { alias: aliases }, signal: this.controller.signal })) {
        const lines = (unfinishedLine + text).split("\n");
        unfinishedLine = lines.pop();
        for (const health of lines.map((line) => JSON.parse(line))) this.answers.set(health.alias, health);
        redraw();
      }
    } catch (error) {
      this.failure = error instanceof Refusal ? error : { message: say("measuring_cut") };
    }
    this.endedAt = new Date().toISOString();
    redraw();
  }
}

/** @type {Reading | null} */
let reading = null;

function forgetReading() {
  reading?.controller.abort();
  reading = null;
}

addEventListener("hashchange", forgetReading);

function measureAgain() {
  forgetReading();
  dropReads();
  redraw();
}

/**
 * @param {Data | undefined} health
 * @returns {{tone: string, state: string}}
 */
function condition(health) {
  if (!health) return { tone: "pending", state: reading.endedAt ? "unknown" : "measuring" };
  if (!health.reachable) {
    const [state] = TROUBLES.find(([, codes]) => /** @type {RegExp} */ (codes).test(health.error.code)) ?? ["no_connection"];
    return { tone: "failed", state: String(state) };
  }
  return health.problems || health.error ? { tone: "awaiting_approval", state: "ailing" } : { tone: "completed", state: "up" };
}

/**
 * @param {Data | undefined} usage
 * @param {string} key
 */
function gauge(usage, key) {
  if (!usage) return null;
  const meter = h("meter", { value: usage.used_percent, max: 100, high: 89, optimum: 0, "aria-label": say(key) });
  return h("span.gauge", {}, meter, percent(usage.used_percent / 100));
}

/** @param {Data[]} listed */
function serverTable(listed) {
  const rows = listed.map((server) => {
    const health = reading.answers.get(server.alias);
    return { ...server, ...condition(health), health };
  });
  rows.sort((left, right) => TONES.indexOf(left.tone) - TONES.indexOf(right.tone));
  return table(rows, ({ alias }) => alias, {
    server: ({ alias }) => h("a", { href: link("jobs", { alias }) }, alias),
    health: ({ tone, state }) => h(`span.badge.${tone}`, {}, say(`health-${state}`)),
    address: (server) => [
      server.host && `${server.user ? `${server.user}@` : ""}${server.host}:${server.port ?? 22}`,
      problem(server.error ?? server.health?.error),
      warnings({ warnings: [...(server.health?.problems ?? []), ...(server.warnings ?? [])] }),
    ],
    groups: ({ groups }) => groups.join(", "),
    latency: ({ health }) => health?.latency_ms && amount(health.latency_ms, "millisecond"),
    load: ({ health }) => number(health?.load?.[0]),
    memory: ({ health }) => gauge(health?.memory, "memory"),
    disk: ({ health }) => gauge(health?.disk, "disk"),
  });
}

/** @type {Page} */
export async function servers(_, query) {
  const listing = await orRefusal(readOnce("server_list", { alias: query.alias, cursor: query.cursor, limit: SERVERS_IN_A_PAGE }));
  const aliases = listing.servers?.map(({ alias }) => alias) ?? [];
  if (aliases.length && reading?.language !== language) {
    forgetReading();
    reading = new Reading();
    reading.measure(aliases);
  }
  const progress = reading?.endedAt
    ? [say("measured"), " ", time(reading.endedAt)]
    : reading && say("answered", { count: reading.answers.size, total: aliases.length });
  return [
    h("div.spread", {},
      h("h1", {}, say("servers")),
      h("div.actions", {}, h("small", { id: "measured" }, progress), h("button.plain", { id: "measure", onclick: measureAgain }, say("measure")))),
    filters("servers", {}, textFilter("alias", query)),
    warnings(listing),
    [listing.refusal, reading?.failure, ...(listing.problems ?? [])].map(problem),
    aliases.length ? serverTable(listing.servers) : !listing.refusal && empty("no_servers"),
    pager("servers", query, listing.next_cursor),
  ];
}
