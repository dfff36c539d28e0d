// A cluster of the nodes a and b, seen from a, where b runs the job that is given.

import assert from "node:assert/strict";

import { withBrowser } from "../browser.js";

await withBrowser(async ({ shows, visit, click, texts, questions }) => {
  await visit(`jobs/${process.argv[3]}`);
  await shows("Node", "main");
  await visit("");
  await shows("Alive", "td.of-status");
  assert.deepEqual(await texts("td.of-status-running"), ["0", "1"]);
  await click("#drain-b");
  await shows("Draining", "main");
  assert.match(questions[0], /\bb\b/);
  await click("#resume-b");
  await shows("Drain", "#drain-b");
});
