// For the benchmark: the median milliseconds from asking for each page to seeing it.

import { withBrowser } from "./browser.js";

await withBrowser(async ({ page, visit }) => {
  for (const [name, path] of Object.entries({ overview: "", jobs: "jobs", transfers: "transfers", output: `jobs/${process.argv[3]}` })) {
    const times = [];
    for (let round = 0; round < 11; round++) {
      await visit("rooms");
      const start = performance.now();
      await visit(path);
      times.push(performance.now() - start);
    }
    await page.waitForSelector("main h1");
    console.log(name, times.sort((left, right) => left - right)[5]);
  }
});
