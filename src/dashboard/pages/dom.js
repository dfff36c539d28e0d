// Building and updating the page. Every string becomes a text node or an attribute, never markup.

const SVG = new Set(["svg", "g", "rect", "path", "text", "line", "title"]);
// Control characters and changes of direction could hide a part of a command from whoever approves it.
const ACTIVE = /[^\P{Cc}\n\t]|[\u202a-\u202e\u2066-\u2069]/gu;

const escape = (character) => `\\u{${character.codePointAt(0).toString(16)}}`;
const visible = (text) => text.replaceAll("\r\n", "\n").replace(ACTIVE, escape);
const isShown = (value) => value !== undefined && value !== null && value !== false;

/** `tag` may end in classes, as in "p.note". Attributes that start with "on" are handlers. */
export function h(tag, attributes = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const isDrawn = SVG.has(name) || classes.includes("node");
  const element = isDrawn ? document.createElementNS("http://www.w3.org/2000/svg", name) : document.createElement(name);
  if (classes.length) element.setAttribute("class", classes.join(" "));
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) element[key] = value;
    else if (isShown(value)) element.setAttribute(key, value);
  }
  for (const child of children.flat(Infinity).filter(isShown)) {
    element.append(child instanceof Node ? child : visible(String(child)));
  }
  return element;
}

/** Makes `old` like `fresh` and keeps its nodes, so that focus, selection, typing and scrolling outlast an update. */
export function morph(old, fresh) {
  if (old.nodeName !== fresh.nodeName || old.id !== fresh.id) return old.replaceWith(fresh);
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  for (const { name } of [...old.attributes]) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  for (const handler of ["onclick", "onchange", "onsubmit"]) old[handler] = fresh[handler];
  const [before, after] = [[...old.childNodes], [...fresh.childNodes]];
  after.forEach((child, at) => (before[at] ? morph(before[at], child) : old.append(child)));
  before.slice(after.length).forEach((child) => child.remove());
}
