// Building and updating the page. Every string becomes a text node or an attribute, never markup.

const SVG = new Set(["svg", "g", "rect", "path", "text", "line", "title"]);
const HANDLERS = ["onclick", "onchange", "oninput", "onsubmit"];
/** The reader sets the first, and the content policy lets only a script's own properties set the second. */
const UNCOPIED_ATTRIBUTES = ["open", "style"];
/** Control characters and changes of direction. */
const ACTIVE = /[^\P{Cc}\n\t]|[\u202a-\u202e\u2066-\u2069]/gu;
/** Those too, and whatever shows as nothing or passes for a plain space. */
const DECEPTIVE = /[^\P{Cc}\n\t]|[^\P{Z} ]|[\p{Cf}\p{Default_Ignorable_Code_Point}\u2800]/gu;

/** @param {string} character */
const escape = (character) => `\\u{${character.codePointAt(0).toString(16)}}`;

/** @param {unknown} value */
const isShown = (value) => value !== undefined && value !== null && value !== false;

/**
 * For a command or a request, no part of which may hide from whoever reads or approves it.
 * @param {string} text
 */
export const exact = (text) => text.replace(DECEPTIVE, escape);

/**
 * @param {string} tag May end in classes, as in "p.note".
 * @param {Record<string, any>} attributes With handlers under "on…", and `key` to tell it from its siblings.
 * @param {Content[]} children
 * @returns {HTMLElement | SVGElement}
 */
export function h(tag, attributes = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const isDrawn = SVG.has(name) || classes.includes("node");
  const element = isDrawn ? document.createElementNS("http://www.w3.org/2000/svg", name) : document.createElement(name);
  if (classes.length) element.setAttribute("class", classes.join(" "));
  for (const [attribute, value] of Object.entries(attributes)) {
    if (HANDLERS.includes(attribute)) element[attribute] = value;
    else if (isShown(value)) element.setAttribute(attribute === "key" ? "data-key" : attribute, value);
  }
  append(element, children);
  return element;
}

/**
 * @param {Element} parent
 * @param {Content} content
 */
function append(parent, content) {
  if (Array.isArray(content)) content.forEach((child) => append(parent, child));
  else if (content instanceof Node) parent.append(content);
  else if (isShown(content) && content !== "") parent.append(String(content).replaceAll("\r\n", "\n").replace(ACTIVE, escape));
}

/**
 * Siblings with the same identity are paired in their order.
 * @param {Node} node
 */
function identity(node) {
  if (!(node instanceof Element)) return node.nodeName;
  const key = node.getAttribute("data-key") ?? node.getAttribute("id") ?? node.getAttribute("href") ?? node.classList[0];
  return `${node.nodeName} ${key}`;
}

/** @param {Node} node */
const holdsReader = (node) => node.contains(document.activeElement) || node.contains(getSelection()?.anchorNode ?? null);

/**
 * @param {Element} old
 * @param {Element} fresh
 */
function morphChildren(old, fresh) {
  /** @type {Map<string, ChildNode[]>} */
  const unused = new Map();
  for (const child of [...old.childNodes].reverse()) {
    const key = identity(child);
    if (!unused.has(key)) unused.set(key, []);
    unused.get(key).push(child);
  }
  const wanted = [...fresh.childNodes].map((child) => {
    const kept = unused.get(identity(child))?.pop();
    if (kept) morph(kept, child);
    return kept ?? child;
  });
  for (const child of [...unused.values()].flat()) child.remove();

  let next = old.firstChild;
  for (const child of wanted) {
    // A node that is moved loses its focus and selection, so its siblings move around it.
    if (child === next || holdsReader(child)) next = child.nextSibling;
    else old.insertBefore(child, next);
  }
}

/**
 * Makes `old` like `fresh`. Each item keeps its nodes, and with them its focus, selection, typing and scrolling.
 * @param {any} old
 * @param {any} fresh
 */
export function morph(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (!fresh.data.startsWith(old.data)) old.data = fresh.data;
    else if (fresh.length > old.length) old.appendData(fresh.data.slice(old.length));
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (value === old.getAttribute(name) || UNCOPIED_ATTRIBUTES.includes(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  if (old.style.cssText !== fresh.style.cssText) old.style.cssText = fresh.style.cssText;
  for (const handler of HANDLERS) old[handler] = fresh[handler];
  morphChildren(old, fresh);
}

/** Asks for the page to be drawn again, when something other than the daemon has changed it. */
export const redraw = () => dispatchEvent(new Event("stale"));
