// Schedules, rooms and the audit.

import { call } from "./daemon.js";
import { h } from "./dom.js";
import { badge, link, pager, shortId, tab, table, time } from "./parts.js";
import { duration, number, say } from "./words.js";

const ROOM_PAGE = 100;

export async function schedules(_, query) {
  const page = await call("schedule_list", { cursor: query.cursor });
  const run = (it) => h("div", {}, it.status ? h("a", { href: link(`jobs/${it.id}`) }, badge(it.status)) : it.message, " ", time(it.due_at));
  return [
    h("h1", {}, say("schedules")),
    table(page.schedules, "no_schedules", {
      name: (it) => it.name,
      timing: (it) => (it.cron ? [h("code", {}, it.cron), h("small.clipped", {}, it.timezone)] : `${say("every")} ${duration(it.every * 1000)}`),
      work: (it) => [h("code.clipped", {}, it.work), h("small.clipped", {}, it.timeout_message)],
      next_run: (it) => (it.paused ? h("span.badge.skipped", {}, say("paused")) : time(it.next_runs[0])),
      last_runs: (it) => it.runs.map(run),
    }),
    pager("schedules", query, page.next_cursor),
  ];
}

async function room(name, { cursor }) {
  const page = await call("operator/room_read", { room_id: name, cursor });
  const post = (it) => h("li.card", {},
    h("div.spread", {}, h("strong", {}, it.sender), h("small", {}, shortId(it.job?.id ?? it.batch?.batch_id), " ", time(it.timestamp))),
    h("p.message", {}, it.message));
  const go = (key, to) => tab(say(key), link(`rooms/${encodeURIComponent(name)}`, { cursor: to }));
  return [
    h("h1", {}, say("room"), " ", h("code", {}, name)),
    page.messages.length ? h("ol.posts", {}, page.messages.reverse().map(post)) : h("p.empty", {}, say("no_messages")),
    h("nav.tabs", {}, cursor && go("first_page"), page.cursor > ROOM_PAGE && go("earlier", Math.max(0, page.cursor - 2 * ROOM_PAGE))),
  ];
}

export async function rooms(name, query) {
  if (name) return room(name, query);
  return [
    h("h1", {}, say("rooms")),
    table((await call("operator/rooms")).rooms, "no_rooms", {
      room: (it) => h("a", { href: link(`rooms/${encodeURIComponent(it.room_id)}`) }, it.room_id),
      status: (it) => say(`door-${it.status}`),
      members: (it) => number(it.members),
      messages: (it) => number(it.messages),
      active: (it) => time(it.active_at),
    }),
  ];
}

export async function audit(_, query) {
  const page = await call("operator/audit", { cursor: query.cursor });
  const asked = ({ arguments: given }) => given && (given.cmd ?? JSON.stringify(given));
  return [
    h("h1", {}, say("audit")),
    table(page.records, "no_records", {
      when: (it) => time(it.at),
      id: (it) => (["ended", "approval", "asked"].includes(it.event) ? shortId(it.id) : h("span.id", {}, it.id.slice(0, 8))),
      who: (it) => [it.who, it.name].filter(Boolean).join(":"),
      server: (it) => h("span.clipped", {}, it.servers?.join(", ")),
      work: (it) => [it.tool ?? say(`event-${it.event}`), h("code.clipped", {}, asked(it)), h("small.clipped", {}, it.reason ?? it.code)],
      verdict: (it) => it.verdict && h(`span.badge.${it.verdict}`, {}, say(`verdict-${it.verdict}`)),
      outcome: (it) => it.outcome && badge(it.outcome),
    }),
    pager("audit", query, page.next_cursor),
  ];
}
