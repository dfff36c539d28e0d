// All that a job was asked to do, of which its summary has only the start.

import { Refusal, read, readOnce } from "./daemon.js";
import { exact, h } from "./dom.js";
import { command, fields } from "./parts.js";

/**
 * @param {Data} job
 * @returns {Promise<Content>}
 */
export async function request({ id, status, run_id: run, cmd, paths }) {
  // A runbook's step gets its values only as it starts.
  const mayChange = run && status === "pending";
  const asked = await (mayChange ? read : readOnce)("operator/job_request", { id }).catch((error) => {
    if (error instanceof Refusal) return { fields: [] };
    throw error;
  });
  if (!asked.fields.length) return command(cmd ?? paths);
  const isLone = asked.fields.filter(({ argument }) => argument === "cmd").length === 1;
  const lone = isLone && asked.fields.find(({ argument }) => argument === "cmd");
  const others = asked.fields.filter((field) => field !== lone);
  return h("div.request", {},
    lone && command(lone.value),
    fields(others.map(({ argument, value }) => [argument, h("pre.value", { tabindex: 0 }, exact(value))])));
}
