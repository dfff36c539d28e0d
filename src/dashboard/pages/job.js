// One job. Its output is shown through a window, so its size costs nothing.

import { call } from "./daemon.js";
import { h } from "./dom.js";
import { actions, approval, badge, facts, lasted, link, problem, progress, section, shortId, tab, table, time, warnings } from "./parts.js";
import { number, say, size } from "./words.js";

const WINDOW = 32768;

/** Without an offset, the window follows the end. */
async function output({ id, status }, query) {
  const { stream = "stdout", attempt } = query;
  const read = (offset, limit) => call("task_output", { id, stream, attempt, offset, limit });
  const isFollowing = query.offset === undefined;
  const offset = isFollowing ? Math.max(0, (await read(0, 1)).total_bytes - WINDOW) : Number(query.offset);
  const page = await read(offset, isFollowing ? 2 * WINDOW : WINDOW);
  const go = (key, to, isCurrent) => tab(say(key), link(`jobs/${id}`, { stream, attempt, offset: to }), isCurrent);
  const streams = ["stdout", "stderr"].map((name) => tab(name, link(`jobs/${id}`, { stream: name, attempt }), name === stream));
  const moves = page.total_bytes > WINDOW && [
    go("start", 0, offset === 0),
    offset > 0 && go("earlier", Math.max(0, offset - WINDOW)),
    !isFollowing && page.next_offset < page.total_bytes && go("later", page.next_offset),
    go(status === "running" ? "follow" : "end", null, isFollowing),
  ];
  const place = offset > 0 || page.next_offset < page.total_bytes ? `${size(offset)} / ` : "";
  return section("output",
    h("div.spread", {}, h("nav.tabs", {}, streams), h("nav.tabs", {}, moves, h("small", {}, place, size(page.total_bytes)))),
    page.data ? h(isFollowing ? "pre.output.following" : "pre.output", { tabindex: 0 }, page.data) : h("p.empty", {}, say("no_output")),
    page.dropped_bytes && warnings(page));
}

export async function job(id, query) {
  const found = await call("task_status", { id });
  if (!found.id) {
    location.replace(link(`batches/${found.batch_id}`));
    return [];
  }
  // A batch is approved whole, on its own page.
  const request = found.batch_id && found.approval?.request
    ? h("p.warning", {}, h("a", { href: link(`batches/${found.batch_id}`) }, say("approve_batch")))
    : approval(found.id, found.approval);
  // Its sentence would only repeat what the page shows, and grow stale.
  const isPlain = found.status === "awaiting_approval" || (found.status === "running" && !found.out_of_reach_since);
  const hasOutput = found.stdout !== undefined;
  const stream = !found.stdout_bytes && found.stderr_bytes ? "stderr" : "stdout";
  const attempt = (it) => (hasOutput ? h("a", { href: link(`jobs/${id}`, { attempt: it.attempt }) }, it.attempt) : it.attempt);
  return [
    h("div.spread", {}, h("h1", {}, found.name ?? say("job"), " ", h("code", {}, found.id.slice(0, 8)), " ", badge(found.status)), actions(found)),
    found.error ? problem(found.error) : !isPlain && h("p", {}, found.message),
    warnings(found), request,
    h("pre.command", {}, found.cmd ?? found.paths),
    found.progress && progress(found.progress),
    facts({
      server: h("a", { href: link("jobs", { alias: found.alias }) }, found.alias),
      batch: shortId(found.batch_id ?? found.run_id, "batches"),
      retry_of: shortId(found.retry_of),
      retried_as: shortId(found.retried_as),
      who: found.who,
      schedule: found.schedule,
      created: time(found.created_at),
      duration: lasted(found),
      exit_code: found.exit_code ?? found.signal,
      files_copied: number(found.files_copied),
      bytes_copied: found.bytes_copied && size(found.bytes_copied),
      approved_by: found.approval?.approved_by,
      prompt: found.prompt,
    }),
    found.files?.length > 0 && section("picked_up", h("pre.output", { tabindex: 0 }, found.files.join("\n"))),
    found.failed_files?.length > 0 && table(found.failed_files, null, { path: (it) => it.path, cause: (it) => it.error.message }),
    found.results && section("steps", table(found.results, null, {
      step: (it) => it.step,
      status: (it) => badge(it.status),
      work: (it) => h("code.clipped", {}, it.command),
      exit_code: (it) => it.exit_code ?? it.signal,
    })),
    found.steps && section("steps", table(found.steps, null, {
      step: (it) => it.name,
      status: (it) => [badge(it.status), " ", shortId(it.id)],
      undo: (it) => it.undo && [badge(it.undo), " ", shortId(it.undo_id)],
    })),
    found.diff && h("pre.output", { tabindex: 0 }, found.diff),
    hasOutput && (await output(found, { stream, ...query })),
    found.attempts && section("attempts", table(found.attempts, null, {
      attempt,
      started: (it) => time(it.started_at),
      ended: (it) => time(it.completed_at),
      cause: (it) => it.error?.message,
    })),
  ];
}
