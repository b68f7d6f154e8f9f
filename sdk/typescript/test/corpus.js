// Runs the corpus of value cases through the SDK's codec and the console's, with a real server between.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { describe, test } from "node:test";
import { fileURLToPath } from "node:url";
import { isDeepStrictEqual } from "node:util";
import { runInThisContext } from "node:vm";
import { build } from "esbuild";
import { connectItx } from "itx";
import { env } from "./helpers.js";

const inRepository = (path) => fileURLToPath(new URL(`../../../${path}`, import.meta.url));
const corpus = JSON.parse(readFileSync(inRepository("internal/wire/value/testdata/corpus.json"), "utf8"));

/** The cases that JavaScript can spell. */
const spelt = corpus.filter((c) => c.js);
const evaluate = (c) => runInThisContext(`(${c.js})`);

/** Returns a value in a form that deepEqual can compare. */
async function comparable(value) {
  if (value instanceof Date) return { date: value.getTime() };
  if (value instanceof Uint8Array) return { bytes: [...value] };
  if (value instanceof Error) return [value.name, value.message, value.code, value.details];
  if (!(value instanceof Request || value instanceof Response)) return value;
  const { method, url, status, statusText } = value;
  return [method, url, status, statusText, [...value.headers], await value.arrayBuffer()];
}

async function post(path, body) {
  const response = await fetch(env.url + path, {
    method: "POST",
    headers: { authorization: `Bearer ${env.token}` },
    body,
  });
  const text = await response.text();
  assert.ok(response.ok, text);
  return text;
}

/** Provides a capability in a new context, and returns that context's id. */
async function provide(t, capability) {
  const itx = connectItx();
  t.after(() => itx[Symbol.asyncDispose]());
  const child = await itx.extend();
  await child.provideCapability({ name: "corpus", capability });
  return child.describe().context;
}

describe("the corpus of values", () => {
  test("goes both ways through the SDK", async (t) => {
    let received, reply;
    const context = await provide(t, (value) => {
      received = value;
      return [reply];
    });
    const invoke = (args) => post(`/v1/contexts/${context}:invoke`, `{"path":["corpus"],"args":${args}}`);
    for (const c of spelt) {
      await t.test(c.name, async () => {
        reply = evaluate(c);
        const answer = await invoke(`[${c.wire}]`);
        assert.deepEqual(await comparable(received), await comparable(evaluate(c)), "as the SDK read it");
        reply = undefined;
        await invoke(/^{"result":(.*)}$/s.exec(answer)[1]);
        assert.deepEqual(await comparable(received), await comparable(evaluate(c)), "as the SDK wrote it");
      });
    }
  });

  // The console follows only states that are plain JSON. A batch has the protocol's own limit on depth.
  test("is read by the console, if it is JSON", async (t) => {
    const entryPoints = [inRepository("gateway/console/src/api/capnweb.ts")];
    const { outputFiles } = await build({ entryPoints, bundle: true, format: "esm", write: false });
    const { decode } = await import(`data:text/javascript,${encodeURIComponent(outputFiles[0].text)}`);
    const cases = spelt.filter(
      (c) => !c.traits?.includes("deep") && isDeepStrictEqual(JSON.parse(c.plain), evaluate(c)),
    );
    assert.ok(cases.length > 20);
    const context = await provide(t, (i) => evaluate(cases[i]));
    for (const [i, c] of cases.entries()) {
      const answer = await post(`/api/itx/${context}`, `["push",["pipeline",0,["corpus"],[${i}]]]\n["pull",1]`);
      assert.deepEqual(decode(JSON.parse(answer)[2]), evaluate(c), c.name);
    }
  });
});
