// Sentences from the daemon's catalogues; numbers and times in the browser's own way for that language.

import { fetchWords } from "./daemon.js";

/** @type {[Intl.RelativeTimeFormatUnit, number][]} */
const SPANS = [["day", 86400], ["hour", 3600], ["minute", 60], ["second", 1]];
/** As the daemon's own sentences have them. */
const SIZES = ["bytes", "kibibytes", "mebibytes", "gibibytes", "tebibytes"];

/** @type {Record<string, string>} */
let words = {};
export let language = "en";
export let visitor = { who: "", role: "viewer" };

export async function loadWords() {
  const answer = await fetchWords();
  ({ words, language } = answer);
  visitor = { who: answer.who, role: answer.role };
  document.documentElement.lang = language;
}

/** @param {number | undefined} value */
export const number = (value) => value?.toLocaleString(language, { maximumFractionDigits: 2 });

/** @param {string} key */
export const knows = (key) => Object.hasOwn(words, key);

/**
 * With a `count`, a sentence may have a form for each of the language's plurals, such as `KEY-one` and `KEY-other`.
 * @param {string} key
 * @param {Record<string, string | number>} values
 */
export function say(key, values = {}) {
  const plurals = "count" in values ? [new Intl.PluralRules(language).select(Number(values.count)), "other"] : [];
  const known = [...plurals.map((plural) => `${key}-${plural}`), key].find(knows);
  if (!known) console.error(`no sentence for ${key}`);
  const shown = (/** @type {string | number} */ value) => (typeof value === "number" ? number(value) : value);
  return (words[known] ?? key).replace(/\{\$(\w+)\}/g, (_, name) => shown(values[name]));
}

/** @param {number} share */
export const percent = (share) => share.toLocaleString(language, { style: "percent" });

/** @param {string | number} time */
export const clock = (time) => new Date(time).toLocaleTimeString(language, { hour: "numeric", minute: "2-digit" });

/**
 * @param {string | number} time
 * @param {string} [timeZone] Otherwise the browser's.
 */
export function date(time, timeZone) {
  /** @type {Intl.DateTimeFormatOptions} */
  const parts = { year: "numeric", month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit" };
  try {
    return new Date(time).toLocaleString(language, { ...parts, hourCycle: "h23", timeZone, timeZoneName: "short" });
  } catch {
    // The daemon knows a zone that the browser does not.
    return date(time);
  }
}

/**
 * @param {number} value
 * @param {string} unit
 */
export const amount = (value, unit) => value.toLocaleString(language, { style: "unit", unit, maximumFractionDigits: 1 });

/** @param {number} bytes */
export function size(bytes) {
  const power = Math.min(Math.floor(Math.log2(bytes || 1) / 10), SIZES.length - 1);
  return say(`size-${SIZES[power]}`, { count: Math.floor((10 * bytes) / 1024 ** power) / 10 });
}

/** @param {number} milliseconds */
export function duration(milliseconds) {
  const span = SPANS.find(([, seconds]) => milliseconds >= seconds * 1000);
  return span ? amount(milliseconds / 1000 / span[1], span[0]) : amount(Math.max(0, milliseconds), "millisecond");
}

/**
 * In the largest unit of which there are at least two, so that rounding misleads little.
 * @param {string} time
 */
export function relative(time) {
  const distance = (Date.parse(time) - Date.now()) / 1000;
  const [unit, seconds] = SPANS.find(([, seconds]) => Math.abs(distance) >= 2 * seconds) ?? SPANS.at(-1);
  const format = new Intl.RelativeTimeFormat(language, { style: "short", numeric: unit === "second" ? "auto" : "always" });
  return format.format(Math.round(distance / seconds), unit);
}
