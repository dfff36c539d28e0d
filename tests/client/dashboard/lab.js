// What the dashboard's tests set up. They start with the servers `web`, `far` and `node0` to `node11`, on one sshd.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { dirname, join } from "node:path";
import { setTimeout as pause } from "node:timers/promises";

import { call, convoi } from "../browser.js";

const TRIES = 900;

export const [sshPort, ...freePorts] = process.argv.slice(3).map(Number);

/** @param {string} name From the folder of the config file. */
export const pathOf = (name) => join(dirname(process.env.CONVOI_CONFIG), name);

/**
 * @param {string} name
 * @param {string | Buffer} content
 */
export function write(name, content) {
  mkdirSync(dirname(pathOf(name)), { recursive: true });
  writeFileSync(pathOf("draft"), content);
  renameSync(pathOf("draft"), pathOf(name));
}

/** @param {string} more */
export const addConfig = (more) => write("config.toml", `${readFileSync(process.env.CONVOI_CONFIG)}\n${more}\n`);

/** @param {string} alias */
export function addServer(alias, { host = "127.0.0.1", port = sshPort, user = "tester", more = "" } = {}) {
  addConfig(`[servers.${alias}]\nhost = '${host}'\nport = ${port}\nuser = '${user}'\nkey = 'id'\n${more}`);
}

/**
 * @param {string} verb
 * @param {string[]} words
 */
export const detach = (verb, ...words) => convoi(verb, "--detach", ...words);

/**
 * @param {string} alias
 * @param {string} cmd
 * @param {string[]} flags
 */
export const start = (alias, cmd, ...flags) => detach("exec", ...flags, alias, "--", cmd);

/** @param {string} id */
export const status = (id) => call("task_status", { id });

/**
 * @param {string} what
 * @param {() => unknown} holds
 */
export async function until(what, holds) {
  for (let tries = 0; !(await holds()); tries++) {
    assert.ok(tries < TRIES, `never happened: ${what}`);
    await pause(100);
  }
}

/** @param {string} id */
export async function ended(id) {
  await until(`${id} ends`, () => call("task_status", { id, wait: 1 }).completed_at);
  return id;
}

/**
 * A step of a workflow.
 * @param {string} name
 * @param {string} alias
 * @param {string} cmd
 * @param {string[]} [after]
 * @param {string} [when]
 */
export const step = (name, alias, cmd, after, when) => ({ name, tool: "task_exec", arguments: { alias, cmd }, after, when });

/** @param {number} port */
function isListening(port) {
  const socket = connect(port, "127.0.0.1");
  return once(socket, "connect").then(() => true, () => false).finally(() => socket.destroy());
}

/**
 * A real `ssh -L`, through the test's sshd, from one port of loopback to another.
 * @param {number} from
 * @param {number} to
 */
export async function tunnel(from, to) {
  const options = ["StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null", "IdentitiesOnly=yes", "ExitOnForwardFailure=yes"];
  const words = ["-F", "none", "-N", "-i", pathOf("id"), "-p", sshPort, "-L", `127.0.0.1:${from}:127.0.0.1:${to}`];
  const ssh = spawn("ssh", [...words, ...options.map((it) => `-o${it}`), "tester@127.0.0.1"], { stdio: "ignore" });
  ssh.unref();
  process.once("exit", () => ssh.kill("SIGKILL"));
  await until("the tunnel listens", () => isListening(from));
  const drop = async () => {
    ssh.kill("SIGKILL");
    await until("the tunnel has gone", async () => !(await isListening(from)));
  };
  return { drop, stall: () => ssh.kill("SIGSTOP"), resume: () => ssh.kill("SIGCONT") };
}
