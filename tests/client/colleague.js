// A viewer or an approver at the dashboard of a daemon elsewhere.

import assert from "node:assert/strict";

import { withBrowser } from "./browser.js";

const [id, role] = process.argv.slice(3);

await withBrowser(async ({ page, shows, visit }) => {
  await shows(`token:${role}`, "header");
  await visit(`jobs/${id}`);
  await shows("cmd: wipe-demo", ".approval");
  await shows("agent:tests");
  assert.equal(await page.$("#cancel"), null);
  if (role === "viewer") return assert.equal(await page.$("#approve"), null);
  await page.locator("#approve").click();
  await shows("Completed", "h1");
});
