// The boxes that narrow a list. The address holds their values, so that Back and a copied link give the same list.

import { link } from "./address.js";
import { dropReads } from "./daemon.js";
import { h, redraw } from "./dom.js";
import { say } from "./words.js";

const LOCAL_TIME = /^(\d{4}-\d\d-\d\d)(?:[ T](\d\d:\d\d(?::\d\d)?))?$/;

/** The address that a form has just led to. */
let submitted = "";

/** After a change of address that came from elsewhere, the boxes drop what was typed and show what the address holds. */
export function resetFilters() {
  const forms = /** @type {NodeListOf<HTMLFormElement>} */ (document.querySelectorAll("form.filters"));
  if (submitted !== location.hash) forms.forEach((form) => form.reset());
  submitted = "";
}

/**
 * @param {string} name
 * @param {Query} query
 */
export function textFilter(name, query) {
  const box = h("input", { name, type: "search", value: query[name] ?? "", placeholder: say(`example-${name}`) });
  return h("label", { key: name }, say(`filter-${name}`), box);
}

/**
 * @param {string} name
 * @param {Query} query
 * @param {string[]} choices Each has the sentence `NAME-CHOICE`.
 */
export function choiceFilter(name, query, choices) {
  const option = (/** @type {string} */ value) => h("option", { value, selected: value === query[name] }, say(`${name}-${value}`));
  const onchange = (/** @type {Event} */ event) => /** @type {HTMLSelectElement} */ (event.target).form.requestSubmit();
  const list = h("select", { name, onchange }, h("option", { value: "" }, say("any")), choices.map(option));
  return h("label", { key: name }, say(name), list);
}

/**
 * @param {string} path
 * @param {Query} kept The part of the address that the boxes leave as it is.
 * @param {Content[]} boxes
 */
export function filters(path, kept, ...boxes) {
  const onsubmit = (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    const typed = /** @type {Query} */ (Object.fromEntries(new FormData(/** @type {HTMLFormElement} */ (event.target))));
    const address = link(path, { ...kept, ...typed });
    if (address !== location.hash) {
      location.hash = submitted = address;
      return;
    }
    // The same search again, for what has come since.
    dropReads();
    redraw();
  };
  return h("form.filters", { role: "search", onsubmit }, boxes, h("button.plain", { id: "search" }, say("search")));
}

/**
 * @param {string | undefined} typed
 * @param {string} timeOfDay For a date alone.
 */
function moment(typed, timeOfDay) {
  const [, day, time = timeOfDay] = typed?.trim().match(LOCAL_TIME) ?? [];
  return (day && new Date(`${day}T${time}`).toJSON()) ?? typed;
}

/**
 * Dates are of the browser's zone, like those on the page, and not of the daemon's.
 * @param {Query} query
 */
export const period = ({ since, until }) => ({ since: moment(since, "00:00"), until: moment(until, "23:59:59.999") });
