// Talking to the daemon.

/** With the daemon's own `message` and `hint`. */
export class Refusal extends Error {
  constructor({ message, hint }) {
    super(message);
    this.hint = hint;
  }
}

async function request(path, options = {}) {
  const headers = {
    "content-type": "application/json",
    "convoi-key": localStorage.key_of_sign_in ?? "",
    "convoi-language": localStorage.language ?? "",
  };
  const response = await fetch(`api/${path}`, { ...options, headers });
  if (!response.ok) throw new Refusal((await response.json()).error);
  return response;
}

/** The key comes once, in the address that the sign-in leads to. */
export function takeKey() {
  if (!location.hash.startsWith("#key=")) return;
  localStorage.key_of_sign_in = location.hash.slice("#key=".length);
  history.replaceState(null, "", "#/");
}

export const fetchWords = async () => (await request("words")).json();

export async function call(tool, fields = {}) {
  const { result, error } = await (await request(`call/${tool}`, { method: "POST", body: JSON.stringify(fields) })).json();
  if (error) throw new Refusal(error);
  return result;
}

/** Calls `changed` at once and after each change, until the stream ends. With a job, its output counts too. */
export async function follow(job, signal, changed) {
  const reader = (await request(`changes${job ? `?job=${job}` : ""}`, { signal })).body.getReader();
  while (!(await reader.read()).done) changed();
}
