// Runs the pages' tests in one browser: all of them, or the files that ITX_TEST_PAGES names, such as "agents,repl".

import { readdirSync } from "node:fs";

/** These need a deployment of their own, and the Go test that starts it runs them. */
const APART = ["accounts", "people", "tls"];

const all = readdirSync(import.meta.dirname).flatMap((file) => file.match(/.+(?=\.test\.js$)/) ?? []);
const names = process.env.ITX_TEST_PAGES?.split(",") ?? all.filter((name) => !APART.includes(name));
await Promise.all(names.map((name) => import(`./${name}.test.js`)));
