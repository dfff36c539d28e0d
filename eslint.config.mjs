import { createRequire } from "node:module";

const require = createRequire(new URL("tests/client/", import.meta.url));
const { browser, node } = require("globals");

export default [
  { ignores: ["target", "**/venv"] },
  require("@eslint/js").configs.recommended,
  { files: ["src/**/*.js"], languageOptions: { globals: browser } },
  { files: ["packaging/**"], languageOptions: { globals: node } },
  { files: ["tests/**", "*.mjs"], languageOptions: { globals: { ...browser, ...node } } },
];
