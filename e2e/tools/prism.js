// Checks requests against the documents of @readme/oas-examples, with Prism.
//
// It prints its URL, and exits when its input ends. GET /cases lists a call for each operation, made from its
// schemas. A request under /DOCUMENT/ is answered with what Prism finds wrong with it.

import { readdirSync } from "node:fs";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { text } from "node:stream/consumers";

const require = createRequire(import.meta.url);
const { createInstance, getHttpOperationsFromSpec } = require("@stoplight/prism-http");
const { validateAgainstSchema } = require("@stoplight/prism-http/dist/validator/validators/utils");
const { sample } = require("@stoplight/json-schema-sampler");
const logger = require("pino")({ level: "silent", customLevels: { success: 12 } });

const prism = createInstance(
  { mock: { dynamic: false }, validateRequest: true, validateResponse: false, checkSecurity: false, errors: false },
  { logger },
);

/** @type {Map<string, { spec: object, operations: object[] }>} */
const documents = new Map();
for (const version of ["2.0", "3.0", "3.1"]) {
  const folder = new URL(`node_modules/@readme/oas-examples/${version}/json/`, import.meta.url);
  for (const file of readdirSync(folder).filter((file) => file.endsWith(".json"))) {
    const spec = require(new URL(file, folder).pathname);
    // Prism sees no body in an operation of OpenAPI 2 that does not say what it consumes.
    const operations = await getHttpOperationsFromSpec({ consumes: ["application/json"], ...structuredClone(spec) });
    documents.set(`${version}-${file}`, { spec, operations });
  }
}

/** Strings for the patterns and formats that the sampler ignores. */
const SPARES = ["stable", "a".repeat(24), "a".repeat(32), "a.json", "AAAA", "P1D", "10:00:00Z"];

/** Returns a value that Prism holds a schema to allow, or throws. Members that it faults are left out. */
function allowedBy(schema, operation) {
  const faults = (value) =>
    validateAgainstSchema(value, schema, false, "input", undefined, operation.__bundled__).value ?? [];
  const value = sample(schema, { skipReadOnly: true, quiet: true }, { ...operation, ...schema });
  if (typeof value === "object") for (const { path } of faults(value)) delete value?.[path[0]];
  const allowed = [value, ...SPARES].find((candidate) => faults(candidate).length === 0);
  if (allowed === undefined) throw new RangeError("the sampler cannot satisfy the schema");
  return allowed;
}

/** Returns an argument with every parameter of an operation, or undefined if the sampler can make none. */
function argumentOf(operation) {
  const { request } = operation;
  const make = ({ schema }) => allowedBy(schema ?? { type: "string" }, operation);
  const group = (parameters) => Object.fromEntries((parameters ?? []).map((p) => [p.name, make(p)]));
  const contents = request.body?.contents ?? [];
  const content = contents.find((c) => c.mediaType === "application/json") ?? contents[0];
  try {
    return {
      path: group(request.path),
      query: group(request.query),
      cookies: group(request.cookie),
      headers: { ...group(request.headers), "content-type": content?.mediaType.replace("*/*", "application/json") },
      body: content && make(content),
    };
  } catch (error) {
    if (!(error instanceof RangeError)) throw error;
  }
}

function cases() {
  return [...documents].map(([name, { spec, operations }]) => ({
    name,
    spec,
    calls: operations
      .filter(({ method, path }) => spec.paths?.[path]?.[method] && method !== "trace")
      .map((operation) => ({
        route: `${operation.method.toUpperCase()} ${operation.path}`,
        args: argumentOf(operation),
      })),
  }));
}

async function judge(request) {
  const url = new URL(request.url, "http://localhost");
  const [, name, ...path] = url.pathname.split("/");
  const raw = await text(request);
  const body = raw === "" ? undefined : /json/.test(request.headers["content-type"]) ? JSON.parse(raw) : raw;
  const query = Object.fromEntries(
    [...url.searchParams.keys()].map((key) => {
      const values = url.searchParams.getAll(key);
      return [key, values.length > 1 ? values : values[0]];
    }),
  );
  const input = {
    method: request.method.toLowerCase(),
    url: { path: `/${path.join("/")}`, query },
    headers: request.headers,
    body,
  };
  const { left, right } = await prism.request(input, documents.get(name).operations)();
  // An error of the 400s is about the request. Any other is about the response that Prism could not make up.
  const faults = left ? (left.additional?.validation ?? ([404, 405, 415].includes(left.status) ? [left] : [])) : [];
  const errors = [...faults, ...(right?.validations.input ?? []).filter((fault) => fault.severity === 0)];
  return { errors: errors.map((fault) => fault.message), url: request.url, raw: raw.slice(0, 300) };
}

const http = createServer(async (request, response) => {
  const reply = request.url === "/cases" ? cases() : await judge(request).catch((e) => ({ errors: [String(e)] }));
  response.setHeader("content-type", "application/json").end(JSON.stringify(reply));
});
http.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${http.address().port}`));
process.stdin.on("end", () => process.exit()).resume();
