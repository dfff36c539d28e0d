// Talking to the daemon.

import { preference } from "./preferences.js";

export const KEY_ITEM = "key_of_sign_in";
const LONGEST_ANSWER = 60_000;

/** The daemon has answered, with its own `code`, `message` and `hint`. */
export class Refusal extends Error {
  /** @param {Problem} problem */
  constructor({ code, message, hint }) {
    super(message);
    this.code = code;
    this.hint = hint;
  }
}

/** No answer came. */
export class Silence extends Error {}

let reads = new AbortController();
/** @type {Map<string, Promise<Data>>} */
const remembered = new Map();

/** @returns {never} */
function silence() {
  throw new Silence();
}

/**
 * @param {string} path
 * @param {{body?: Data, signal?: AbortSignal, key?: string}} options
 */
async function request(path, { body, signal, key = localStorage.getItem(KEY_ITEM) ?? "" } = {}) {
  const headers = { "content-type": "application/json", "convoi-key": key, "convoi-language": preference("language") };
  const options = { method: body ? "POST" : "GET", body: JSON.stringify(body), headers, signal };
  const response = await fetch(`api/${path}`, options).catch(silence);
  if (response.ok) return response;
  // A proxy answers in its own way for a daemon that it cannot reach.
  const { error } = await response.json().catch(silence);
  throw error ? new Refusal(error) : new Silence();
}

/**
 * For a change, or whatever else must go on when the reader leaves the page.
 * @param {string} tool
 * @param {Data} fields
 * @returns {Promise<Data>}
 */
export async function act(tool, fields, signal = AbortSignal.timeout(LONGEST_ANSWER)) {
  const response = await request(`call/${tool}`, { body: fields, signal });
  const { result, error } = await response.json().catch(silence);
  if (error) throw new Refusal(error);
  return result;
}

/**
 * @param {string} tool
 * @param {Data} fields
 */
export const read = (tool, fields = {}) => act(tool, fields, AbortSignal.any([reads.signal, AbortSignal.timeout(LONGEST_ANSWER)]));

/**
 * For what is costly or never changes, and so is not read again at each change of the queue.
 * @param {string} tool
 * @param {Data} fields
 */
export function readOnce(tool, fields) {
  const key = JSON.stringify([tool, fields]);
  if (!remembered.has(key)) {
    const answer = read(tool, fields);
    remembered.set(key, answer);
    answer.catch(() => remembered.get(key) === answer && remembered.delete(key));
  }
  return remembered.get(key);
}

/** Gives up the reads that are under way, and forgets those that were remembered. */
export function dropReads() {
  reads.abort();
  reads = new AbortController();
  remembered.clear();
}

/**
 * The text of a response that goes on, as it comes.
 * @param {string} path
 * @param {{body?: Data, signal: AbortSignal}} options
 */
export async function* stream(path, options) {
  const reader = (await request(path, options)).body.pipeThrough(new TextDecoderStream()).getReader();
  for (;;) {
    const { value, done } = await reader.read().catch(silence);
    if (done) return;
    yield value;
  }
}

/** @param {string} [key] */
export const fetchWords = async (key) => (await request("words", { key })).json();

/** The key comes once, in the address that the sign-in leads to. Any link can hold one, so it is tried first. */
export async function takeKey() {
  if (!location.hash.startsWith("#key=")) return;
  const key = location.hash.slice("#key=".length);
  history.replaceState(null, "", "#/");
  const isRight = await fetchWords(key).then(() => true, () => false);
  if (isRight) localStorage.setItem(KEY_ITEM, key);
}

export async function signOut() {
  await request("sign-out", { body: {} });
  localStorage.removeItem(KEY_ITEM);
}
