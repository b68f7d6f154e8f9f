package sandbox_test

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/itx/itx/internal/sandbox"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

func TestSourceForms(t *testing.T) {
	t.Parallel()
	pool := newPool(t, sandbox.Limits{})
	for name, code := range map[string]string{
		"arrow":              `async (itx) => itx.echo(7)`,
		"not async":          `itx => itx.echo(7)`,
		"semicolon":          "async (itx) => { return await itx.echo(7) };\n// end",
		"function":           "// a comment\n/* another */ async function (itx) { return itx.echo(7) };",
		"typed function":     "async function (itx: any): Promise<number> { return itx.echo(7) }",
		"named function":     "async function main(itx) {\n  return itx.echo(7)\n}\n",
		"named with using":   "async function main(itx) { using x = null; const s = `\n}\n`; return 7 }",
		"BOM, shebang, CRLF": "\uFEFF#!/usr/bin/env itx\r\nasync (itx) => {\r\n  return 7\r\n}\r\n",
		"types":              `async (itx) => { const n: number = 7; enum E { A = n } return E.A as number }`,
		"type arguments":     `async (itx) => { const T = 1, f = (x) => x; return f<T>(7) }`,
		"helper, then arrow": "function seven() { return 7 }\ntype T = 1;\nasync (itx) => seven()",
		"import type, arrow": "import type { Itx } from 'itx';\nasync (itx: Itx) => 7",
		"module":             "import type { Itx } from 'itx';\ninterface A { n: number }\nconst a: A = { n: 7 };\nexport default async (itx: Itx) => a.n;",
		"export clause":      "const main = async () => 7; export { main as default }; export const other = 1",
		"top-level await":    "const n = await Promise.resolve(7); export default function () { return n }",
		"export in a string": "async () => `\nexport default 1`.length - 10",
		"using":              `async () => { let n = 0; { using a = { [Symbol.dispose]() { n += 3 } }; await using b = { async [Symbol.asyncDispose]() { n += 4 } } } return n }`,
	} {
		t.Run(name, func(t *testing.T) {
			assert.Equal(t, value.Value("7"), newWorld(pool, script(code)).succeed(t).Result)
		})
	}
}

func TestBadSources(t *testing.T) {
	t.Parallel()
	pool := newPool(t, sandbox.Limits{})
	for name, row := range map[string]struct{ code, want string }{
		"empty":             {" \n", "the script is empty"},
		"syntax":            {"async (itx) => {\n  const é = ;\n}", `SyntaxError: Unexpected ";" (script.ts:2:13)`},
		"syntax, wrapped":   {"async function (itx) {\n  let 1\n}", "(script.ts:2:7)"},
		"regex":             {"async (itx: any) => {\n\n  return /(?<a>.)(?<a>.)/\n}", "(script.ts:3:10)"},
		"syntax, returning": {"const a = await 1\nreturn a +* 2", "(script.ts:2:11)"},
		"no default":        {"export const main = async () => 1", "must be a function"},
		"default object":    {"export default {}", "must be a function"},
		"import":            {"import fs from 'node:fs'; export default () => fs", `"node:fs"`},
		"import prelude":    {"import { host } from 'itx:host.js'; export default () => host", `cannot import "itx:host.js"`},
	} {
		t.Run(name, func(t *testing.T) {
			assert.Contains(t, newWorld(pool, script(row.code)).fail(t, errs.BadRequest).Message, row.want)
		})
	}
}

func TestErrorsHaveTheirPlace(t *testing.T) {
	t.Parallel()
	pool := newPool(t, sandbox.Limits{})
	for name, row := range map[string]struct {
		code string
		kind errs.Code
		want string
	}{
		"JavaScript":  {"async (itx) => {\n\n  throw new Error('boom')\n}", errs.CapabilityError, "Error: boom (script.ts:3:9)"},
		"TypeScript":  {"type A = 1\n\n\nexport default async (itx: A) => {\n      throw new TypeError('boom')\n}", errs.CapabilityError, "TypeError: boom (script.ts:5:13)"},
		"wrapped":     {"async function (itx) { throw new Error('boom') }", errs.CapabilityError, "Error: boom (script.ts:1:30)"},
		"CRLF, emoji": {"async () => {\r\n  '😀'; throw new Error('boom')\r\n}", errs.CapabilityError, "Error: boom (script.ts:2:15)"},
		"subclass":    {"async () => {\n class Bad extends Error { constructor() { super('boom') } }\n throw new Bad()\n}", errs.CapabilityError, "Error: boom (script.ts:3:8)"},
		"member":      {"async () => {\n  const a = null\n  return a.b\n}", errs.CapabilityError, "TypeError: cannot read property 'b' of null (script.ts:3:12)"},
		"top level":   {"\nthrow new Error('boom')\nexport default () => 1", errs.CapabilityError, "Error: boom (script.ts:2:7)"},
		"timer":       {"() => new Promise(() => setTimeout(() => {\n  throw new Error('boom')\n}))", errs.CapabilityError, "Error: boom (script.ts:2:9)"},
		"own code":    {"() => { throw Object.assign(new Error('boom'), { code: 'FORBIDDEN' }) }", errs.CapabilityError, "Error: boom (script.ts:1:29)"},
		"host":        {"async (itx) => {\n  await itx.echo(1)\n  await itx.nope()\n}", errs.NotFound, `no capability "nope" (script.ts:3:13)`},
		"host, typed": {"async (itx: any) => {\n\n\n  await itx.a.get('x')\n    .nope()\n}", errs.NotFound, `no capability "nope" (script.ts:5:6)`},
		"string":      {"() => { throw 'boom' }", errs.CapabilityError, "Uncaught 'boom'"},
		"object":      {"() => { throw { status: 1 } }", errs.CapabilityError, "Uncaught { status: 1 }"},
		"undefined":   {"() => Promise.reject()", errs.CapabilityError, "Uncaught undefined"},
	} {
		t.Run(name, func(t *testing.T) {
			assert.Equal(t, row.want, newWorld(pool, script(row.code)).fail(t, row.kind).Message)
		})
	}
}

func TestErrorDetails(t *testing.T) {
	t.Parallel()
	s := script("interface A {}\nasync function inner(itx: any) {\n  await  itx.nope()\n}\nexport default async function outer(itx: any) {\n" +
		"  using a = null\n  console.log(new Error('logged'))\n  await inner(itx)\n}")
	s.Filename = "tour.ts"
	outcome, err := newWorld(newPool(t, sandbox.Limits{}), s).run.Wait(t.Context())
	assert.JSONEq(t, `{"code": "NOT_FOUND", "message": "no capability \"nope\" (tour.ts:3:14)", "details": {
		"nearest": "echo", "line": 3, "column": 14,
		"stack": "no capability \"nope\"\n    at inner (tour.ts:3:14)\n    at outer (tour.ts:8:9)"}}`, string(errs.From(err).JSON()))
	assert.Equal(t, []sandbox.Log{{Level: "log", Message: "Error: logged\n    at outer (tour.ts:7:15)"}}, outcome.Logs)
}

func TestAnErrorKeepsWhereItWasFirstThrown(t *testing.T) {
	t.Parallel()
	w := newWorld(newPool(t, sandbox.Limits{}), script(`(itx) => itx.fail()`))
	w.more["fail"] = func(context.Context, sandbox.Call) (value.Value, error) {
		return "", errs.NotFound.Errorf("gone").With("line", 7).With("stack", "first").With("other", true)
	}
	assert.JSONEq(t, `{"code": "NOT_FOUND", "message": "gone (script.ts:1:14)", "details": {"line": 7, "stack": "first", "other": true}}`,
		string(w.fail(t, errs.NotFound).JSON()))
}

func TestVars(t *testing.T) {
	t.Parallel()
	pool := newPool(t, sandbox.Limits{})
	assert.Equal(t, value.Value("{}"), newWorld(pool, script("() => vars")).succeed(t).Result)

	s := script("() => vars.a.$itx")
	s.Vars = `{"a": {"$itx": "undefined"}}`
	assert.Equal(t, value.Value(`"undefined"`), newWorld(pool, s).succeed(t).Result)
	for _, s.Vars = range []value.Value{`{"a":`, `[1]`} {
		assert.Contains(t, newWorld(pool, s).fail(t, errs.BadRequest).Message, "vars")
	}
}

func TestEachScriptHasAFreshGlobal(t *testing.T) {
	t.Parallel()
	pool := newPool(t, sandbox.Limits{})
	randoms := map[value.Value]bool{}
	for range 5 {
		outcome := newWorld(pool, script(`() => {
			if (globalThis.mark || [].mark || URL.mark || globalThis.host) throw new Error("not fresh")
			globalThis.mark = Array.prototype.mark = URL.mark = 1
			return Math.random()
		}`)).succeed(t)
		randoms[outcome.Result] = true
	}
	assert.Len(t, randoms, 5)
}

func TestDeeplyNestedSource(t *testing.T) {
	t.Parallel()
	pool := newPool(t, sandbox.Limits{})
	for _, depth := range []int{3000, 400_000} {
		code := "() => " + strings.Repeat("[", depth) + strings.Repeat("]", depth)
		assert.Contains(t, newWorld(pool, script(code)).fail(t, errs.LimitExceeded).Message, "nested too deeply")
	}
	assert.Equal(t, value.Value("1"), newWorld(pool, script("(itx: any) => 1")).succeed(t).Result)
}
