// A deployment that fails on one server of twelve, and its retry.

import assert from "node:assert/strict";

import { call, convoi, withBrowser } from "../browser.js";
import { ended, status, step } from "./lab.js";

const steps = [
  step("build", "web", "true"),
  step("migrate", "web", "true", ["build"]),
  step("deploy", "group:nodes", 'test "$USER" != node7 || ls /tmp/mended', ["migrate"]),
  step("assets", "web", "true", ["build"]),
  step("announce", "web", "true", ["build", "migrate", "deploy", "assets"]),
];
const id = await ended(call("task_workflow", { steps, wait: 0 }).batch_id);

/** In the page: the points of edges that lie inside a box. */
function crossings() {
  const boxes = [...document.querySelectorAll(".node rect")].map((box) => box.getBBox());
  const isInside = ({ x, y }) => boxes.some((box) => x > box.x + 1 && x < box.x + box.width - 1 && y > box.y && y < box.y + box.height);
  const points = (edge) => Array.from({ length: edge.getTotalLength() }, (_, length) => edge.getPointAtLength(length));
  return [...document.querySelectorAll(".edge")].flatMap(points).filter(isInside).length;
}

await withBrowser(async ({ page, shows, counts, visit, click, texts, questions }) => {
  await visit(`batches/${id}`);
  await shows("1 of 12 failed", ".node.failed");
  await counts(".edge", 7);
  assert.equal(await page.evaluate(crossings), 0);
  await shows("node7", ".cell.failed");
  await shows("/tmp/mended", ".output");

  await click("#language");
  await shows("1 sur 12 a échoué", ".node.failed");
  assert.deepEqual(await texts("h1 .badge"), ["Échoué"]);
  assert.deepEqual(await texts("main .keys .key"), ["1 échouée", "1 sautée", "14 réussies"]);
  await shows("2 tâches sur 16 n'ont pas abouti", "#state");
  await click("#language");
  await shows("1 of 12 failed", ".node.failed");

  convoi("exec", "web", "--", "touch /tmp/mended");
  await click("#retry");
  await shows("Completed", "h1");
  assert.match(questions[0], /deploy, announce\n\n(node7, web|web, node7)$/);
  await click(`.facts a[href$="${id}"]`);
  await shows("Failed", "h1");
  await counts("#retry", 0);
  await click(`.facts a[href$="${status(id).retried_as}"]`);
  await shows("Completed", "h1");
});
