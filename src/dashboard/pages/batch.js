// A batch: a rollout as a grid of its servers, and a workflow as a graph of its steps.

import { link } from "./address.js";
import { read, readOnce } from "./daemon.js";
import { h } from "./dom.js";
import { graph, standing } from "./graph.js";
import { problem, section, someNames, warnings } from "./parts.js";
import { request } from "./request.js";
import { batchHeading, run } from "./run.js";
import { SIGNS, stateName, stateOf, badge } from "./status.js";
import { terminalText } from "./terminal.js";
import { say } from "./words.js";

/** Past this, only the servers that need a look are named, and the others are small squares. */
const NAMED_CELLS = 120;
const QUIET = ["completed", "pending", "skipped", "cancelled"];
const OUTCOME_LINES = 30;
const OUTCOME_BYTES = 4096;

/** @param {Data[]} jobs */
function grid(jobs) {
  const cells = jobs.map((job) => {
    const state = stateOf(job);
    const label = `${job.alias} · ${stateName(state)}`;
    const isNamed = jobs.length <= NAMED_CELLS || !QUIET.includes(state);
    return h(`a.cell.${state}`, { href: link(`jobs/${job.id}`), title: label, "aria-label": label }, SIGNS[state], isNamed && ` ${job.alias}`);
  });
  return h("div.grid", {}, cells);
}

/**
 * The end of one stream of a job that has ended, which never changes.
 * @param {string} id
 * @param {string} stream
 */
async function lastLines(id, stream) {
  const page = await readOnce("operator/terminal", { id, stream, tail: OUTCOME_LINES, limit: OUTCOME_BYTES });
  return h("pre.output", { key: stream, tabindex: 0 }, page.offset > 0 && "…\n", terminalText(page.spans));
}

/**
 * Servers whose outcome is the same.
 * @param {Data} group
 * @param {Data[]} stages
 * @param {string} batch
 */
async function outcome(group, stages, batch) {
  const { name, aliases, count, status } = group;
  const job = stages.find((stage) => stage.name === name)?.jobs.find(({ alias }) => alias === aliases[0]);
  const streams = ["stdout", "stderr"].filter((stream) => job && group[stream]);
  const isPlain = (/** @type {string} */ stream) => !group.truncated && !/[^\P{Cc}\n\t]/u.test(group[stream]);
  const outputs = await Promise.all(
    streams.map((stream) => (isPlain(stream) ? h("pre.output", { key: stream, tabindex: 0 }, group[stream]) : lastLines(job.id, stream))),
  );
  // A workflow's graph already shows what its steps wait for.
  const waiting = status === "pending" && job && !name && (await read("task_status", { id: job.id }));
  const more = count > 1
    ? h("a", { href: link("jobs", { batch_id: batch, status, search: name }) }, say("its_jobs"))
    : job && h("a", { href: link(`jobs/${job.id}`) }, say("its_job"));
  return h("div.card", { key: job?.id },
    h("div.spread", {}, h("p", {}, badge(status, count > 1 ? "jobs" : "job"), " ", name && h("strong", {}, name, " "), someNames(aliases, count)), more),
    problem(group.error),
    group.message && h("p", {}, group.message),
    waiting && h("p", {}, waiting.message),
    warnings(group),
    group.diff && h("pre.output", { tabindex: 0 }, group.diff),
    outputs);
}

/** @type {Page} */
export async function batch(id, query) {
  const [found, { stages }] = await Promise.all([read("task_status", { id }), read("operator/stages", { id })]);
  if (found.runbook) return run(found.batch_id, query, stages[0]?.jobs[0]);
  const isWorkflow = Boolean(stages[0]?.name);
  const troubled = stages.findIndex((stage) => !QUIET.includes(standing(stage).status));
  const chosen = Number(query.step) in stages ? Number(query.step) : Math.max(0, troubled);
  const stage = stages[chosen];
  const [layout, work, outcomes] = await Promise.all([
    isWorkflow && readOnce("operator/graph", { id }),
    stage && request({ id: stage.jobs[0].id, cmd: stage.work }),
    Promise.all(found.groups.map((group) => outcome(group, stages, found.batch_id))),
  ]);
  return [
    batchHeading(say(isWorkflow ? "workflow" : "rollout"), found),
    isWorkflow && graph(found.batch_id, stages, layout, chosen),
    stage && h("section", { key: chosen }, h("h2", {}, stage.name ?? say("servers")), work, grid(stage.jobs)),
    section("outcomes", outcomes),
  ];
}
