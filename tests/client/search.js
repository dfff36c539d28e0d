// A person who looks for the job that printed a line.

import assert from "node:assert/strict";

import { withBrowser } from "./browser.js";

await withBrowser(async ({ page, shows, visit }) => {
  await visit("jobs");
  await page.type("input[name=output]", "Disk fu+ll");
  await page.keyboard.press("Enter");
  await shows("No job is left to search", "#searched");
  await shows("Disk full on /var", "tbody .output");
  assert.equal((await page.$$("tbody tr")).length, 1);
});
