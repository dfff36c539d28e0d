// Output in its colours. The daemon has read the escape sequences, and gives only text and styles.

import { h } from "./dom.js";

/** The first of xterm's colours are named in the style sheet; then come a cube of 6 × 6 × 6, and greys. */
const NAMED_COLOURS = 16;
const FIRST_GREY = 232;
// eslint-disable-next-line no-control-regex
const COLOUR_SEQUENCE = /\x1b\[[0-9;]*[mK]/g;

/** @param {string} text */
export const withoutColours = (text) => text.replace(COLOUR_SEQUENCE, "");

/** @param {number | number[] | undefined} colour */
function css(colour) {
  if (colour === undefined) return "";
  if (Array.isArray(colour)) return `rgb(${colour.join(" ")})`;
  if (colour < NAMED_COLOURS) return `var(--terminal-${colour})`;
  if (colour >= FIRST_GREY) return css(Array(3).fill(8 + 10 * (colour - FIRST_GREY)));
  const levels = [36, 6, 1].map((step) => Math.floor((colour - NAMED_COLOURS) / step) % 6);
  return css(levels.map((level) => level && 55 + 40 * level));
}

/** @param {Data} span */
function styled({ text, foreground, background, styles }) {
  const element = h(["span", "styled", ...styles].join("."), {}, text);
  const colours = [css(foreground), css(background)];
  if (styles.includes("inverse")) colours.reverse();
  [element.style.color, element.style.backgroundColor] = colours;
  return element;
}

/** @param {Data[]} spans */
export const terminalText = (spans) => spans.filter(({ text }) => text).map(styled);
