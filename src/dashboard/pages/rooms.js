// Rooms, and what has been said and has happened in one.

import { link, pathOf } from "./address.js";
import { read } from "./daemon.js";
import { h } from "./dom.js";
import { empty, idLink, tab, table, time } from "./parts.js";
import { badge } from "./status.js";
import { number, say } from "./words.js";

/** @type {Page} */
export async function rooms() {
  const listing = await read("operator/rooms");
  const columns = {
    room: ({ room_id: name }) => h("a", { href: link(pathOf("rooms", name)) }, name),
    status: ({ status }) => say(`door-${status}`),
    members: ({ members }) => number(members),
    messages: ({ messages }) => number(messages),
    active: ({ active_at: at }) => time(at),
  };
  return [h("h1", {}, say("rooms")), listing.rooms.length ? table(listing.rooms, (row) => row.room_id, columns) : empty("no_rooms")];
}

/** @param {Data} message */
function post({ message_id: key, sender, message, timestamp, status, subject_id: subject, is_batch: isBatch }) {
  return h(status ? `li.card.event.${status}` : "li.card", { key },
    h("div.spread", {},
      h("span", {}, h("strong", {}, sender), " ", status && badge(status, isBatch ? "batch" : "job"), " ", idLink(subject)),
      h("small", {}, time(timestamp))),
    h("p.message", {}, message));
}

/** @type {Page} */
export async function room(name, { cursor }) {
  const page = await read("operator/room_read", { room_id: name, cursor });
  const go = (/** @type {string} */ key, /** @type {string} */ to) => tab(say(key), link(pathOf("rooms", name), { cursor: to }));
  return [
    h("h1", {}, say("room"), " ", h("code", {}, name)),
    page.messages.length ? h("ol.posts", {}, page.messages.reverse().map(post)) : empty("no_messages"),
    h("nav.tabs", { id: "pager", "aria-label": say("paging") },
      cursor && go("latest", null),
      page.has_later && go("later", page.cursor),
      page.earlier_cursor ? go("earlier", page.earlier_cursor) : h("small", {}, say("nothing_earlier"))),
  ];
}
