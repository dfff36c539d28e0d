// A node whose database goes away once `open` is written, and comes back once `outage` is.

import { writeFileSync } from "node:fs";

import { withBrowser } from "../browser.js";

await withBrowser(async ({ shows, visit }) => {
  await visit("");
  await shows("Alive", "td.of-status");
  writeFileSync("open", "");
  await shows("postgres://", ".problem");
  writeFileSync("outage", "");
  await shows("Alive", "td.of-status");
});
