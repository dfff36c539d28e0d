// The language and the theme. They are cookies, which outlast a change of the dashboard's port where storage would not.

const YEAR_SECONDS = 365 * 86400;

/** @param {"language" | "theme"} name */
export const preference = (name) => document.cookie.match(new RegExp(`(?:^|; )convoi-${name}=([a-z]+)`))?.[1] ?? "";

/**
 * @param {"language" | "theme"} name
 * @param {string} value
 */
export function prefer(name, value) {
  document.cookie = `convoi-${name}=${value}; path=/; max-age=${YEAR_SECONDS}; samesite=lax`;
}

export function applyTheme() {
  document.documentElement.dataset.theme = preference("theme");
}

export function switchTheme() {
  const theme = preference("theme") || (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  prefer("theme", theme === "dark" ? "light" : "dark");
  applyTheme();
}
