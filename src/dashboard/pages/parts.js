// What several pages are made of.

import { call } from "./daemon.js";
import { h } from "./dom.js";
import { date, duration, number, percent, relative, role, say, size } from "./words.js";

export const UNFINISHED = ["pending", "awaiting_approval", "running"];
/** So that colour is not the only sign. */
export const SIGNS = { completed: "✓", failed: "✕", crashed: "!", running: "▸", awaiting_approval: "?", pending: "·", cancelled: "–", skipped: "–" };

export function link(path, query = {}) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value || value === 0)).toString();
  return `#/${path}${given && `?${given}`}`;
}

export const badge = (status) => h(`span.badge.${status}`, {}, say(`status-${status}`));
export const time = (at) => at && h("time", { datetime: at, title: date(at) }, relative(at));
export const shortId = (id, page = "jobs") => id && h("a.id", { href: link(`${page}/${id}`) }, id.slice(0, 8));
export const section = (key, ...content) => h("section", {}, h("h2", {}, say(key)), content);
/** The hint of an exit code is for an agent: a person has the output right below. */
export const problem = (error) =>
  error && h("div.problem", { role: "alert" }, h("strong", {}, error.message), error.code !== "exit_status" && h("p", {}, error.hint));
export const lasted = ({ started_at: since, completed_at: end, duration_ms: length }) =>
  since && h("span", { "data-since": !end && since }, duration(length));
export const warnings = (result) => [result.reminder, ...(result.warnings ?? [])].map((it) => it && h("p.warning", {}, it));
export const tab = (text, href, isCurrent) => h("a.tab", { href, "aria-current": isCurrent && "page" }, text);

/** `columns` maps the key of each heading to its cell. On a phone each row becomes a card, labelled by `data-label`. */
export function table(rows, empty, columns) {
  if (!rows.length) return h("p.empty", {}, say(empty));
  const cells = (row) => Object.entries(columns).map(([key, cell]) => h(`td.of-${key}`, { "data-label": say(key) }, cell(row)));
  const headings = Object.keys(columns).map((key) => h("th", { scope: "col" }, say(key)));
  return h("table", {}, h("thead", {}, h("tr", {}, headings)), h("tbody", {}, rows.map((row) => h("tr", {}, cells(row)))));
}

export function pager(page, query, next) {
  const first = query.cursor && tab(say("first_page"), link(page, { ...query, cursor: null }));
  return h("nav.tabs", {}, first, next && tab(say("next_page"), link(page, { ...query, cursor: next })));
}

export function facts(pairs) {
  const known = Object.entries(pairs).filter(([, value]) => value || value === 0);
  return h("dl", {}, known.map(([key, value]) => h("div", {}, h("dt", {}, say(key)), h("dd", {}, value))));
}

export function counts({ batch_id: batch, counts: byStatus }) {
  const key = ([status, count]) => h(`a.key.${status}`, { href: link("jobs", { batch_id: batch, status }) }, say(`status-${status}`), " ", number(count));
  return h("div.keys", {}, Object.entries(byStatus).map(key));
}

export function progress({ bytes, total_bytes: total, bytes_per_second: rate, eta_seconds: left }) {
  const figures = [percent(bytes / (total || 1)), `${size(bytes)} / ${size(total)}`, `${size(rate)}/s`, left && duration(left * 1000)];
  const bar = h("progress", { value: bytes, max: total || 1, "aria-label": say("progress") });
  return h("div.progress", {}, bar, h("small", {}, figures.filter(Boolean).join(" · ")));
}

export function jobTable(jobs, empty) {
  const remark = (job) => job.error?.message ?? job.prompt ?? job.reminder ?? (job.type === "transfer" && job.message);
  return table(jobs, empty, {
    id: (job) => shortId(job.id),
    status: (job) => badge(job.status),
    server: (job) => job.alias,
    work: (job) => [
      h("code.clipped", {}, job.cmd ?? job.paths),
      job.progress ? progress(job.progress) : remark(job) && h("small.clipped", {}, remark(job)),
      job.matches && h("pre.output", {}, job.matches.join("\n"), job.matches_truncated && "\n…"),

    ],
    who: (job) => job.who,
    batch: (job) => shortId(job.batch_id, "batches"),

    created: (job) => time(job.created_at),
    duration: lasted,
  });
}

/** A button stays disabled while its call is under way, so that a double click acts once. */
function button(key, style, question, act) {
  const onclick = async ({ currentTarget: target }) => {
    if (target.isActing || (question && !confirm(say(question)))) return;
    target.isActing = true;
    await act().catch((error) => dispatchEvent(new CustomEvent("refused", { detail: error })));
    target.isActing = false;
  };
  return h(`button.${style}`, { id: key, type: "button", onclick }, say(key));
}

/** For a job or a batch. */
export function actions({ id, batch_id: batch, name, status, type, retried_as: retriedAs, runbook, run_id: run }) {
  if (role !== "operator") return null;

  const retry = async () => {
    const started = await call("task_retry", { id: id ?? batch, wait: 0 });
    location.hash = link(started.id ? `jobs/${started.id}` : `batches/${started.batch_id}`);
  };
  const needsItsBatch = run || type === "runbook" || (id && batch && (name || status === "skipped"));
  const mayRetry = !UNFINISHED.includes(status) && status !== "completed" && type !== "approval" && !needsItsBatch && !retriedAs;
  const cancel = (more) => () => call("task_cancel", { id: id ?? batch, wait: 0, ...more });
  return h("div.actions", {},
    UNFINISHED.includes(status) && button("cancel", "danger", "cancel_question", cancel()),
    UNFINISHED.includes(status) && runbook && button("cancel_and_undo", "danger", "cancel_and_undo_question", cancel({ undo: true })),
    mayRetry && button("retry", "plain", status === "crashed" ? "retry_crashed_question" : "retry_question", retry));
}

/** The seal makes the decision hold only for the request that is shown. Who may not decide gets none. */
export function approval(id, asked) {
  if (!asked?.request) return null;
  const heading = (key) => [h("h2", {}, say(key)), h("p", {}, asked.reason), h("pre", {}, asked.request)];
  const expiry = h("small", {}, say("expires"), " ", time(asked.expires_at));
  if (!asked.seal) return h("section.approval", {}, heading("approval_by_another"), expiry);

  const decide = (approve) => () => {
    const reason = /** @type {HTMLInputElement} */ (document.getElementById("reason")).value || null;
    return call("operator/decide", { id, approve, reason, seal: asked.seal });
  };
  return h("section.approval", { id: asked.seal },
    heading("approval"),
    h("div.actions", {},
      button("approve", "primary", null, decide(true)), button("deny", "danger", null, decide(false)),
      h("input", { id: "reason", placeholder: say("deny_reason"), "aria-label": say("deny_reason") })),
    expiry);
}
