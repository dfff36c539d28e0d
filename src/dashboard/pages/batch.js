// A batch: a rollout as a grid of its servers, and a workflow as a graph of its steps.

import { call } from "./daemon.js";
import { h } from "./dom.js";
import { actions, approval, badge, counts, facts, link, problem, section, SIGNS, warnings } from "./parts.js";
import { run } from "./run.js";
import { number, say } from "./words.js";

const [WIDTH, HEIGHT, GAP_ACROSS, GAP_DOWN, NAME_LENGTH] = [190, 56, 56, 18, 21];
/** Past this, a cell is too small for its server's name. */
const NAMED_CELLS = 120;
/** A step shows the first of these that one of its jobs has. */
const TELLING = ["failed", "crashed", "running", "awaiting_approval", "pending", "cancelled", "skipped", "completed"];

function grid(jobs) {
  const cell = ({ id, alias, status }) => {
    const label = `${alias} · ${say(`status-${status}`)}`;
    return h(`a.cell.${status}`, { href: link(`jobs/${id}`), title: label, "aria-label": label },
      SIGNS[status], jobs.length <= NAMED_CELLS && ` ${alias}`);
  };
  return h(jobs.length <= NAMED_CELLS ? "div.grid" : "div.grid.dense", {}, jobs.map(cell));
}

/** Each step stands one column past the last of those that it waits for. */
function graph(batch, stages, chosen) {
  const [columns, places] = [[], []];
  for (const { after } of stages) {
    const column = Math.max(-1, ...after.map((at) => places[at].column)) + 1;
    columns[column] = (columns[column] ?? 0) + 1;
    places.push({ column, x: 2 + column * (WIDTH + GAP_ACROSS), y: 2 + (columns[column] - 1) * (HEIGHT + GAP_DOWN) });
  }
  const edges = stages.map(({ after, when }, to) => after.map((from) => {
    const [left, right, y1, y2] = [places[from].x + WIDTH, places[to].x, places[from].y + HEIGHT / 2, places[to].y + HEIGHT / 2];
    const bend = right - GAP_ACROSS / 2;
    return h(`path.edge.when-${when}`, { d: `M${left} ${y1}H${right - GAP_ACROSS}C${bend} ${y1} ${bend} ${y2} ${right} ${y2}m-7 -4l7 4l-7 4` });
  }));
  const node = ({ name, jobs, when }, at) => {
    const [{ x, y }, status] = [places[at], TELLING.find((it) => jobs.some((job) => job.status === it))];
    const done = jobs.filter((job) => job.status === "completed").length;
    const state = [say(`status-${status}`), when === "success" ? `${done}/${jobs.length}` : say(`when-${when}`)].join(" · ");
    return h(`a.node.${status}`, { href: link(`batches/${batch}`, { step: at }), "aria-current": at === chosen && "step" },
      h("title", {}, name), h("rect", { x, y, width: WIDTH, height: HEIGHT, rx: 8 }),
      h("text.name", { x: x + 12, y: y + 23 }, SIGNS[status], " ", name.length > NAME_LENGTH ? `${name.slice(0, NAME_LENGTH - 1)}…` : name),
      h("text", { x: x + 12, y: y + 43 }, state));
  };
  const [width, height] = [columns.length * (WIDTH + GAP_ACROSS) - GAP_ACROSS, Math.max(...columns) * (HEIGHT + GAP_DOWN) - GAP_DOWN];
  return h("div.card.graph", {}, h("svg", { width: width + 4, height: height + 4 }, edges, stages.map(node)));
}

function outcome(group) {
  const names = group.aliases.join(", ") + (group.count > group.aliases.length ? `, … (${number(group.count)})` : "");
  return h("div.card", {},
    h("p", {}, badge(group.status), " ", group.name && h("strong", {}, group.name, " "), names),
    problem(group.error), group.message && h("p", {}, group.message), [group.diff, group.stdout, group.stderr].map((it) => (it ? h("pre.output", {}, it) : null)));
}

export async function batch(id, query) {
  const found = await call("task_status", { id });
  if (found.runbook) return run(found, query);
  const { stages } = await call("operator/stages", { id });
  const troubled = stages.findIndex(({ jobs }) => jobs.some(({ status }) => TELLING.slice(0, 3).includes(status)));
  const chosen = stages[query.step] ? Number(query.step) : Math.max(0, troubled);
  const [stage, isWorkflow] = [stages[chosen], Boolean(stages[0]?.name)];
  return [
    h("div.spread", {},
      h("h1", {}, say(isWorkflow ? "workflow" : "rollout"), " ", h("code", {}, found.batch_id.slice(0, 8)), " ", badge(found.status)),
      actions(found)),
    !found.approval?.request && h("p", {}, found.message), warnings(found), approval(found.batch_id, found.approval), counts(found),
    facts({ who: found.who }),
    isWorkflow && graph(found.batch_id, stages, chosen),
    stage && h("section", {}, h("h2", {}, stage.name ?? say("servers")), h("pre.command", {}, stage.work), grid(stage.jobs)),
    section("outcomes", found.groups.map(outcome)),
  ];
}
