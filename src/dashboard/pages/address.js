// A page's address, which holds all that chooses what the page shows.

/**
 * @param {string} path
 * @param {Record<string, string | number | null | undefined>} query
 */
export function link(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value || value === 0);
  const parameters = new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
  return `#/${path}${parameters && `?${parameters}`}`;
}

/**
 * For something that users name, such as a room.
 * @param {string} page
 * @param {string} name
 */
export const pathOf = (page, name) => `${page}/${encodeURIComponent(name)}`;

/** @param {string} text */
function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

/** @returns {Place} */
export function currentPlace() {
  const [path, ...parameters] = location.hash.replace(/^#\/?/, "").split("?");
  const [page, subject = ""] = path.split("/");
  return { page, subject: decoded(subject), query: Object.fromEntries(new URLSearchParams(parameters.join("?"))) };
}
