// Sentences from the daemon's catalogues; numbers and times in the browser's own way for that language.

import { fetchWords } from "./daemon.js";

/** @type {[Intl.RelativeTimeFormatUnit, number][]} */
const SPANS = [["day", 86400], ["hour", 3600], ["minute", 60], ["second", 1]];
const SIZES = ["byte", "kilobyte", "megabyte", "gigabyte", "terabyte"];

let words = {};
export let language = "en";
/** The visitor's. */
export let [who, role] = ["", "viewer"];

export async function loadWords() {
  ({ words, language, who, role } = await fetchWords());
  document.documentElement.lang = language;
}

export const say = (key) => words[key] ?? (console.error(key), key);
export const number = (value) => value?.toLocaleString(language, { maximumFractionDigits: 2 });
export const percent = (share) => share.toLocaleString(language, { style: "percent" });
export const clock = (time) => new Date(time).toLocaleTimeString(language, { hour: "numeric", minute: "2-digit" });
export const date = (time) => new Date(time).toLocaleString(language);

export const amount = (value, unit) =>
  value.toLocaleString(language, { style: "unit", unit, unitDisplay: unit === "byte" ? "long" : "short", maximumFractionDigits: 1 });

export function size(bytes) {
  const power = Math.min(Math.floor(Math.log10(bytes || 1) / 3), SIZES.length - 1);
  return amount(bytes / 1000 ** power, SIZES[power]);
}

export function duration(milliseconds) {
  const span = SPANS.find(([, seconds]) => milliseconds >= seconds * 1000);
  return span ? amount(milliseconds / 1000 / span[1], span[0]) : amount(milliseconds, "millisecond");
}

export function relative(time) {
  const distance = (Date.parse(time) - Date.now()) / 1000;
  const [unit, seconds] = SPANS.find(([, seconds]) => Math.abs(distance) >= seconds) ?? SPANS.at(-1);
  const format = new Intl.RelativeTimeFormat(language, { style: "short", numeric: unit === "second" ? "auto" : "always" });
  return format.format(Math.trunc(distance / seconds), unit);
}
