// Runbooks, and starting one. A run starts only from its dry run, with the values and the servers that this showed.

import { button, mayAct, open, perform } from "./actions.js";
import { link, pathOf } from "./address.js";
import { Refusal, act, read } from "./daemon.js";
import { exact, h, redraw } from "./dom.js";
import { command, empty, facts, problem, section, table, warnings } from "./parts.js";
import { say } from "./words.js";

/**
 * The dry run of what the form holds, and the file as it was then.
 * @type {{asked: Data, plan: Data, text: string, key: string} | null}
 */
let rehearsal = null;
/** Counts the changes to the form, so that a dry run of earlier values is not shown. */
let edits = 0;

function forgetRehearsal() {
  edits += 1;
  if (rehearsal) redraw();
  rehearsal = null;
}

addEventListener("hashchange", forgetRehearsal);

/** @type {Page} */
export async function runbooks() {
  const listing = await read("operator/runbooks");
  const columns = {
    name: ({ name }) => h("a", { href: link(pathOf("runbooks", name)) }, name),
    work: ({ description, problems }) => [description, problems.map(problem)],
    servers: ({ alias }) => alias.join(", "),
    steps: ({ steps }) => steps.join(", "),
  };
  return [
    h("h1", {}, say("runbooks")),
    listing.problems.map(problem),
    listing.runbooks.length ? table(listing.runbooks, ({ name }) => name, columns) : empty("no_runbooks"),
  ];
}

/**
 * @param {string} name
 * @param {Data} schema
 */
function parameterBox(name, schema) {
  const attributes = { name: `param-${name}`, required: schema.default === undefined };
  const choices = schema.enum ?? (schema.type === "boolean" && [true, false]);
  if (choices) {
    const options = choices.map((value) => h("option", { value: String(value), selected: value === schema.default }, String(value)));
    return h("select", attributes, attributes.required && h("option", { value: "" }), options);
  }
  const range = schema.type === "integer" && { type: "number", min: schema.minimum, max: schema.maximum };
  return h("input", { ...attributes, ...range, value: schema.default, autocomplete: "off", spellcheck: "false" });
}

/**
 * @param {Data} book
 * @param {FormData} typed
 */
async function rehearse(book, typed) {
  const values = Object.entries(book.params).map(([name, { type }]) => [name, typed.get(`param-${name}`), type]);
  const params = Object.fromEntries(values.filter(([, value, type]) => value !== "" || type === "string"));
  const asked = { name: book.name, params, alias: String(typed.get("alias")).trim() };
  forgetRehearsal();
  const editsBefore = edits;
  const plan = await act("runbook_run", { ...asked, dry_run: true });
  // With it, a start whose answer was lost can be sent again without running twice.
  const key = `dashboard-${crypto.getRandomValues(new Uint32Array(4)).join("-")}`;
  if (edits === editsBefore) rehearsal = { asked, plan, text: book.text, key };
}

async function start() {
  const { asked, plan, text, key } = rehearsal;
  const [book] = (await act("operator/runbooks", { name: asked.name })).runbooks;
  if (book.text !== text) {
    forgetRehearsal();
    throw new Refusal({ message: say("runbook_changed") });
  }
  open(await act("runbook_run", { ...asked, alias: plan.aliases.length ? plan.aliases : undefined, wait: 0, idempotency_key: key }));
}

/** @param {Data} book */
function form(book) {
  const onsubmit = (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    perform("dry_run", () => rehearse(book, new FormData(/** @type {HTMLFormElement} */ (event.target))));
  };
  const parameters = Object.entries(book.params).map(([name, schema]) =>
    h("label", { key: name }, h("code", {}, name), parameterBox(name, schema), h("small", {}, schema.description),
      schema.pattern && h("small", {}, say("must_match"), " ", h("code", {}, schema.pattern))));
  const narrowing = h("input", { name: "alias", placeholder: book.alias.join(", "), autocomplete: "off" });
  return h("form.parameters.card", { onsubmit, oninput: forgetRehearsal },
    parameters,
    h("label", {}, say("servers"), narrowing, h("small", {}, say(book.alias.length ? "narrow_servers" : "example-alias"))),
    h("div", {}, h("button.plain", { id: "dry_run" }, say("dry_run"))));
}

/** @param {Data} step */
function plannedStep(step) {
  const remarks = [step.alias && say("step_on", { alias: step.alias }), step.if && say("step_if", { condition: step.if }), step.skipped && say("status-skipped")];
  return h("li", {},
    h("strong", {}, step.name), " ", h("small", {}, remarks.filter(Boolean).join(" · ")),
    step.work && command(step.work.trimEnd()),
    step.undo && [h("small", {}, say("undo")), command(step.undo.trimEnd())]);
}

/** @param {Data} plan */
function dryRun(plan) {
  /** @type {Map<string, Data[]>} */
  const alike = new Map();
  for (const server of plan.servers ?? []) {
    const key = JSON.stringify(server.steps);
    alike.set(key, [...(alike.get(key) ?? []), server]);
  }
  const cards = [...alike.values()].map((servers) =>
    h("div.card", {}, h("h3", {}, servers.map(({ alias }) => alias).join(", ")), h("ol", {}, servers[0].steps.map(plannedStep))));
  return section("dry_run",
    h("p", { role: "status" }, plan.message),
    warnings(plan),
    problem(plan.error),
    plan.verdict === "ask" && h("p.warning", {}, say("will_ask"), " ", plan.reason),
    cards,
    !plan.error && button("start_run", "primary", start));
}

/** @type {Page} */
export async function runbook(name) {
  const [book] = (await read("operator/runbooks", { name })).runbooks;
  return [
    h("h1", {}, say("runbook"), " ", name),
    h("p", {}, book.description),
    book.problems.map(problem),
    facts({ servers: book.alias.join(", "), steps: book.steps.join(", "), file: book.file }),
    mayAct() && book.steps.length > 0 && form(book),
    rehearsal && dryRun(rehearsal.plan),
    book.text && h("details", {}, h("summary", {}, say("its_text")), h("pre", {}, exact(book.text))),
  ];
}
