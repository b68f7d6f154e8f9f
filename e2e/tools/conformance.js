// Runs the MCP conformance suite. It imports fs.globSync for a command that is not used here, and Node.js 20 has none.

import { register } from "node:module";

const module = (/** @type {string} */ source) => `data:text/javascript,${encodeURIComponent(source)}`;
const fs = module('export * from "node:fs"; export const globSync = undefined;');
register(
  module(`export const resolve = (name, context, next) =>
    next(name === "fs" && context.parentURL.includes("/conformance/dist/") ? ${JSON.stringify(fs)} : name, context);`),
);
await import("@modelcontextprotocol/conformance/dist/index.js");
