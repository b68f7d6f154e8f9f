package sandbox_test

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/itx/itx/internal/sandbox"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

func TestScriptsAsModelsWriteThem(t *testing.T) {
	t.Parallel()
	pool := newPool(t, sandbox.Limits{})
	for name, code := range map[string]string{
		"await and return":     "const a = await itx.echo(3)\nreturn a + 4",
		"return alone":         "return 7",
		"typed statements":     "const a: number = await itx.echo(7);\nif (a) { return a }",
		"last expression":      "const a = await itx.echo(3)\na + 4 // the sum",
		"await alone":          "await itx.echo(7)",
		"call alone":           "itx.echo(7)",
		"top-level using":      "using a = null\nawait itx.echo(7)",
		"fence":                "\n```typescript\nasync (itx) => `7`.length + 6\n```\nThat is the script.",
		"fenced statements":    "```\r\nreturn await itx.echo(7)\r\n```",
		"fence on one line":    "```itx.echo(7)```",
		"IIFE":                 "(async () => { return await itx.echo(7) })();",
		"no parameter":         "async () => itx.echo(7)",
		"main, called":         "async function main() { return itx.echo(7) }\nawait main()",
		"main, not called":     "async function main() { return helper(`\nx`) }\nfunction helper() { return 7 }",
		"imports, then return": "import type { Itx } from 'itx'\nimport path, {\n  type X, basename as base } from 'node:path';\nreturn +base(path.join('a', '7'))",
		"constant":             "const n = 7;\nconst run = async (itx) => itx.echo(n);",
		"helper, not run":      "function drop(itx) { throw 1 }\n7",
		"a global's own name":  "const fetch = 3, vars = 4; fetch + vars",
	} {
		t.Run(name, func(t *testing.T) {
			assert.Equal(t, value.Value("7"), newWorld(pool, script(code)).succeed(t).Result)
		})
	}
}

func TestErrorsSayWhatWasWrong(t *testing.T) {
	t.Parallel()
	pool := newPool(t, sandbox.Limits{})
	for code, want := range map[string]string{
		"async () => { const a = { b: {} }; a.b.map(x => x) }":          "TypeError: a.b.map is not a function: it is undefined (script.ts:1:40)",
		"const n: number = await itx.echo(5)\nreturn n()":               "TypeError: n is not a function: it is the number 5 (script.ts:2:8)",
		"async () => (await itx.echo({ a: [1] }))\n  .a()":              "TypeError: (await itx.echo({ a: [1] })).a is not a function: it is [ 1 ] (script.ts:2:4)",
		"async function (itx: any) { const f = () => 's'; f()['x']() }": "TypeError: f()['x'] is not a function: it is undefined (script.ts:1:57)",
		"() => [1].map(5)":                   "TypeError: map was given something that is not a function (script.ts:1:11)",
		"```js\nawait 1\nreturn null.a\n```": "TypeError: cannot read property 'a' of null (script.ts:3:8)",
		"new WebSocket('ws://a.test')":       "the sandbox does not support WebSocket; use fetch",
	} {
		assert.Contains(t, newWorld(pool, script(code)).fail(t, errs.CapabilityError).Message, want)
	}
}

func TestIntegersPast2To53KeepTheirDigits(t *testing.T) {
	t.Parallel()
	s := script(`() => {
		console.log(vars.id, { id: vars.id })
		const replace = (_, v) => (typeof v === "bigint" ? "s" + v : v)
		return [vars, { ...vars, at: new Date(0), later: Promise.resolve(-0) }, typeof vars.safe,
			JSON.stringify(vars), JSON.stringify([vars.id], null, 1), JSON.stringify(vars.id, replace), JSON.stringify([1n], (_, v) => v)]
	}`)
	const members = `"id":9007199254740993,"wide":-123456789012345678901234567890,"safe":9007199254740992`
	s.Vars = "{" + members + "}"
	outcome := newWorld(newPool(t, sandbox.Limits{}), s).succeed(t)
	assert.Equal(t, `[{`+members+`},{`+members+`,"at":{"$itx":"date","value":"1970-01-01T00:00:00.000Z"},"later":-0},"number",`+
		strconv.Quote(string(s.Vars))+`,"[\n 9007199254740993\n]","\"s9007199254740993\"","[1]"]`, string(outcome.Result))
	assert.Equal(t, "9007199254740993n { id: 9007199254740993n }", outcome.Logs[0].Message)
}
