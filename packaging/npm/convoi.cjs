#!/usr/bin/env node
// Starts the program from the package of this platform, which npm has chosen among the optional dependencies.

const { spawn } = require("node:child_process");
const { readFileSync } = require("node:fs");
const { constants } = require("node:os");
const { join } = require("node:path");

const isWindows = process.platform === "win32";
const ownPackage = `convoi-${process.platform}-${process.arch}`;

/**
 * @param {Error} cause
 * @returns {never}
 */
function giveUp(cause) {
  const locale = process.env.CONVOI_LANG ?? Intl.DateTimeFormat().resolvedOptions().locale;
  const sentence = readFileSync(join(__dirname, `no-program.${locale.startsWith("fr") ? "fr" : "en"}.txt`), "utf8");
  process.stderr.write(sentence.replace("{ $package }", ownPackage).replace("{ $cause }", () => cause.message.split("\n")[0]));
  process.exit(1);
}

function findProgram() {
  try {
    return require.resolve(`${ownPackage}/convoi${isWindows ? ".exe" : ""}`);
  } catch (cause) {
    return giveUp(/** @type {Error} */ (cause));
  }
}

const program = spawn(findProgram(), process.argv.slice(2), { stdio: "inherit" });
program.on("error", giveUp);
program.on("exit", (code, signal) => process.exit(code ?? 128 + constants.signals[signal ?? "SIGKILL"]));
// A terminal sends Ctrl-C to the program too, and a second one would have it leave without waiting for its cancel.
process.on("SIGINT", () => {});
process.on("SIGTERM", () => program.kill("SIGTERM"));
process.on("SIGHUP", () => program.kill(isWindows ? "SIGTERM" : "SIGHUP"));
