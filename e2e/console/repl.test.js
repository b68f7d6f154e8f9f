import assert from "node:assert/strict";
import { test } from "node:test";
import {
  ADMIN,
  go,
  HOSTILE,
  looksRight,
  newProject,
  press,
  replOf,
  rest,
  shows,
  signInLink,
  upstream,
  visit,
} from "./browser.js";

test("the REPL completes, runs, logs and remembers", async (t) => {
  const project = await newProject();
  const types = "interface Notes {\n  /** Finds a note. */\n  findNote(query: { text: string }): Promise<string>;\n}";
  await project.run(
    async (itx) =>
      void (await itx.provideCapability({
        name: "my.notes",
        capability: await itx.streams.get("/n"),
        types: vars.types,
      })),
    { types },
  );
  const page = await visit(t, project, "repl");
  const { field, last, enter } = replOf(page);
  const completions = page.getByRole("listbox");

  await field.fill("itx.my.notes.");
  await shows(completions, "findNote(query: { text: string })", "Finds a note.");
  await field.fill("await itx.str");
  await field.press("Tab");
  await field.pressSequentially('.get("/a.b(").app');
  await shows(completions, "Appends all of the events or none");
  await looksRight(page);
  await field.press("Enter");
  await field.pressSequentially('({ type: "hello" })');
  assert.equal(await field.inputValue(), 'await itx.streams.get("/a.b(").append({ type: "hello" })');
  await field.press("Enter");
  await shows(last, "BAD_REQUEST");

  await enter(`console.warn(${JSON.stringify(HOSTILE)}); const n: number = 20\nn + 1 // A comment.`, HOSTILE, "21");
  await enter("_ * 2", "42");
  await enter("{ a: /[;}]/.test(';') }", '"a": true');
  await enter("let s = 0; for (const n of [1, 2])\n  s += n\n;[s, 'done']", "done");
  await enter("if (false)\n  1", "undefined");
  await enter("async (itx) => (await itx.describe()).base", '"/"');
  await enter(`console.log("before"); throw new Error(${JSON.stringify(HOSTILE)})`, "before", HOSTILE);
  await enter(
    'await itx.secrets.set({ path: "/secrets/k", material: "hush", origins: ["https://example.com"] })',
    "/secrets/k",
  );

  await page.reload();
  await field.press("ArrowUp");
  assert.match(await field.inputValue(), /^console.log\("before"\)/);
  assert.doesNotMatch(await page.evaluate(() => JSON.stringify(localStorage)), /hush/);

  // Whoever signs in next, with no sign-out between, finds nothing of this.
  await enter('"private"', "private");
  await field.fill("unsent");
  await go(page, project, "usage");
  await rest(
    ADMIN,
    `/v1/contexts/${project.id}/tokens/${(await project.api("/tokens")).tokens[0].id}`,
    undefined,
    "DELETE",
  );
  await shows(page, "Your session has ended");
  await page.goto(await signInLink((await rest(ADMIN, `/v1/contexts/${project.id}/tokens`, {})).token));
  await page.getByRole("link", { name: "REPL", exact: true }).click();
  await shows(page, "Try something");
  await field.press("ArrowUp");
  assert.equal(await field.inputValue(), "");
  assert.doesNotMatch(await page.evaluate(() => JSON.stringify([localStorage, sessionStorage])), /private|before/);
});

test("the REPL keeps its context and its values' types, and Stop withdraws a held call", async (t) => {
  const project = await newProject();
  const url = await upstream(t, (request, response) =>
    response.end(request.url === "/image" ? Buffer.from([255, 216, 0]) : '{"total": 19.90, "city": "Zürich"}'),
  );
  const { id } = (await project.api(":narrow", { name: "acme", allow: [["fetch"], ["streams"]] })).context;
  await project.api("/rules", { rules: [{ key: "writes", match: { methods: ["POST"] }, verdict: "hold" }] });
  const page = await visit(t, project, "repl");
  const { field, last, enter } = replOf(page);
  const picker = page.getByLabel("Context", { exact: true });
  const comeBack = async () => {
    await page.getByRole("link", { name: "Usage" }).click();
    await page.getByRole("heading", { name: "Usage" }).waitFor();
    await page.getByRole("link", { name: "REPL", exact: true }).click();
  };

  await picker.selectOption({ label: "acme" });
  await field.fill("await itx.repos.list()");
  await comeBack();
  await field.press("Enter");
  await shows(last, "NOT_FOUND");

  await enter(`await fetch("${url}")`, "Response(", '"total": 19.90', "Zürich");
  await enter("[_.status, (await _.json()).city]", '[ 200, "Zürich" ]');
  await enter(`await fetch("${url}/image")`, 'Bytes("ff d8 00")');
  await enter(
    '({ at: new Date(0), n: 7n, big: 2n ** 64n, bytes: Uint8Array.of(1), no: [undefined, NaN], e: new Error("x"), own: { $itx: "date" }, log: await itx.streams.get("log") })',
    'Date("1970-01-01T00:00:00.000Z")',
    "7n",
    "18446744073709551616",
  );
  await enter(
    '[_.at.getTime(), typeof _.n, typeof _.big, _.bytes.byteLength, _.no.map(String), _.e.message, _.own.$itx, (await _.log.append({ type: "t" }))[0].type].join()',
    '"0,bigint,bigint,1,undefined,NaN,x,date,t"',
  );

  await enter(`await fetch("${url}/refunds", { method: "POST" })`, "Running…");
  await shows(last, "is waiting for approval");
  await press(last, "Stop");
  await shows(last, "Stopped.", "/refunds was withdrawn", "in acme");
  assert.deepEqual(
    (await project.api("/approvals")).approvals.map(({ state }) => state),
    ["withdrawn"],
  );
  await looksRight(page);

  // A context that has gone is not replaced by the project.
  await project.api(`/contexts/${id}`, undefined, "DELETE");
  await comeBack();
  await enter("1 + 1", "NOT_FOUND");
  await picker.selectOption({ label: project.slug });
  await comeBack();
  await enter("Array.isArray(await itx.repos.list())", "true");
});
