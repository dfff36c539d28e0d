// The daemons that share the queue, on the overview of a cluster.

import { button, isConfirmed, mayAct } from "./actions.js";
import { act, read } from "./daemon.js";
import { h } from "./dom.js";
import { section, table, time } from "./parts.js";
import { number, say } from "./words.js";

const TONES = { alive: "completed", draining: "awaiting_approval", down: "failed" };

/** @param {Data} node */
function state({ alive, draining, same_rules: hasSameRules }) {
  const whileAlive = draining ? "draining" : "alive";
  const name = alive ? whileAlive : "down";
  return [h(`span.badge.${TONES[name]}`, {}, say(`node-${name}`)), !hasSameRules && h("small.remark", {}, say("node-other_rules"))];
}

/** @param {Data} node */
function control({ name, alive, draining }) {
  if (!alive && !draining) return null;
  const action = draining ? "resume" : "drain";
  const change = async () =>
    (draining || isConfirmed(say("drain_question", { name }))) && act("operator/node_change", { action, name });
  const toggle = button(action, "plain", change, name);
  // One button under two labels, so that it keeps the focus.
  toggle.dataset.key = "toggle";
  return toggle;
}

export async function nodes() {
  const listing = await read("operator/nodes");
  if (!listing.nodes.length) return null;
  const columns = {
    node: ({ name, this_node: isOwn }) => [name, isOwn && h("small.remark", {}, say("node-own"))],
    status: state,
    version: ({ version }) => version,
    "status-running": ({ running }) => number(running),
    last_seen: ({ last_seen: at }) => time(at),
    ...(mayAct() && { actions: control }),
  };
  return section("nodes", table(listing.nodes, ({ name }) => name, columns));
}
