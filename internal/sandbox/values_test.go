package sandbox_test

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/sandbox"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/internal/wire/value/valuetest"
)

func TestEncoding(t *testing.T) {
	t.Parallel()
	pool := newPool(t, sandbox.Limits{})
	for expression, want := range map[string]value.Value{
		`undefined`:                                               ``,
		`{ b: 1, a: undefined, c: [null] }`:                       `{"b":1,"c":[null]}`,
		`[undefined, , NaN, -Infinity]`:                           `[{"$itx":"undefined"},{"$itx":"undefined"},{"$itx":"number","value":"NaN"},{"$itx":"number","value":"-Infinity"}]`,
		`9007199254740993n`:                                       `9007199254740993`,
		`[new Date(0), new Date(NaN)]`:                            `[{"$itx":"date","value":"1970-01-01T00:00:00.000Z"},{"$itx":"date","value":null}]`,
		`new Uint8Array([9, 0, 1]).subarray(1)`:                   value.OfBytes([]byte{0, 1}),
		`new Uint16Array([1]).buffer`:                             value.OfBytes([]byte{1, 0}),
		`new RangeError("x")`:                                     `{"$itx":"error","name":"RangeError","message":"x"}`,
		`itx.nope().catch((e) => e)`:                              `{"$itx":"error","name":"Error","message":"no capability \"nope\"","code":"NOT_FOUND","details":{"nearest":"echo"}}`,
		`{ $itx: "live", n: 1n }`:                                 `{"$itx":"object","entries":[["$itx","live"],["n",{"$itx":"bigint","value":"1"}]]}`,
		`JSON.parse('{"__proto__":{"a":1}}')`:                     `{"__proto__":{"a":1}}`,
		`Object.assign(JSON.parse('{"__proto__":1}'), { n: 1n })`: `{"__proto__":1,"n":{"$itx":"bigint","value":"1"}}`,
		`[{ get a() { return 1; } }, new Proxy({ b: 2 }, {})]`:    `[{"a":1},{"b":2}]`,
		`Object.assign([1], { length: 2 })`:                       `[1,{"$itx":"undefined"}]`,
		`Array(400).fill().reduce((inner) => [inner], 1)`:         value.Value(strings.Repeat("[", 400) + "1" + strings.Repeat("]", 400)),
		`{ toJSON: () => ({ a: 1 }) }`:                            `{"a":1}`,
		`new (class { a = 1; b() {} })()`:                         `{"a":1}`,
		`[new URL("HTTP://a.test"), new URLSearchParams({ a: "b c" }), new Headers({ A: "b" })]`: `["http://a.test/","a=b+c",{"a":"b"}]`,
		`"\0\ud800é😀"`:   `"\u0000\ud800é😀"`,
		`itx.slack.chat`: value.Handle{Context: "ctx", Path: []string{"slack", "chat"}}.Value(),
		`{ a: itx.echo(1), b: [Promise.resolve({ c: itx.echo({ d: 2 }).d })] }`: `{"a":1,"b":[{"c":2}]}`,
		`[new Date(0), { a: ["é".repeat(5000).length, -0], b: undefined }]`:     `[{"$itx":"date","value":"1970-01-01T00:00:00.000Z"},{"a":[5000,-0]}]`,
		`((shared) => [shared, shared, 1n])({})`:                                `[{},{},{"$itx":"bigint","value":"1"}]`,
	} {
		t.Run(expression, func(t *testing.T) {
			assert.Equal(t, want, newWorld(pool, script("(itx) => ("+expression+")")).succeed(t).Result)
		})
	}
}

// generator makes data, which has all that JSON can.
const generator = `
	let state = 7;
	const pick = (list) => list[(state = (state * 48271) % 2147483647) % list.length];
	const some = (make) => Array.from({ length: pick([0, 1, 2, 5]) }, make);
	const text = () => some(() => pick(["a", '"', "\\", "\n", "\0", "\x7f", "é", "\ud7ff", "😀", "\ud800", "\udfff", "x".repeat(600)])).reduce((a, b) => a + b, "");
	const any = (depth) => pick([
		text, () => pick([0, -0, -7, 2 ** 31, 0.1 + 0.2, 1e21, 1e-7, 123456789e12, 5e-324]), () => pick([true, false, null]),
		...(depth === 0 ? [] : [
			() => pick([(a) => a, Object.freeze, (a) => Object.assign(Array(a.length), a), (a) => (a.pop(), a)])(some(() => any(depth - 1))),
			() => {
				const object = pick([{}, Object.create(null)]);
				some(() => (object[pick(["b", "a", "7", "2", text(), Symbol()])] = pick([1, 1, 1, 0]) ? any(depth - 1) : undefined));
				delete object[pick(["a", "7", "none"])];
				return Object.defineProperty(object, "hidden", { value: 1 });
			},
		]),
	])();
	const data = Array.from({ length: 1500 }, () => any(4));`

// The engine's objects are read directly, so this also shows that their layout is the one that is assumed.
func TestPlainDataIsSentAsJSONStringifyWritesIt(t *testing.T) {
	t.Parallel()
	pool := newPool(t, sandbox.Limits{})
	var want string
	require.NoError(t, newWorld(pool, script("() => {"+generator+"return JSON.stringify(data); }")).succeed(t).Result.Decode(&want))
	sent := string(newWorld(pool, script("() => {"+generator+"return data; }")).succeed(t).Result)
	assert.Equal(t, want, strings.ReplaceAll(sent, "-0", "0"), "but for the sign of zero")
}

// A reviver or a replacer takes JSON's functions to the engine's own code, which is the oracle here.
func TestJSONAgreesWithTheEngine(t *testing.T) {
	t.Parallel()
	const same = `const same = (_, v) => v;`
	results{
		"on random data": {generator + same + `
			const json = JSON.stringify(data), spaced = JSON.stringify(data, same, "\t\r ");
			return [json === JSON.stringify(data, same), ...[json, spaced].map((t) => JSON.stringify(JSON.parse(t), same) === json)]`, `[true, true, true]`},
		"objects of one shape are apart": {`
			const all = JSON.parse(JSON.stringify(Array.from({ length: 200 }, (_, i) => ({ a: i, 1: [i] }))));
			all[1].b = 1, delete all[2].a, Object.freeze(all[3]), all[4][1].push(0), all[5].a = all;
			for (let i = 0; i < 30000; i++) { const cycle = {}; cycle.self = cycle }
			return [all[0], all[1], all[2], all[4], all[5].a[199], Object.isFrozen(all[6])]`,
			`[{"a":0,"1":[0]}, {"a":1,"1":[1],"b":1}, {"1":[2]}, {"a":4,"1":[4,0]}, {"a":199,"1":[199]}, false]`},
		"a toJSON for all":    {`Object.prototype.toJSON = () => 1; const text = JSON.stringify([{}]); delete Object.prototype.toJSON; return text`, `"1"`},
		"wider than is usual": {`return JSON.parse("[" + "0,".repeat(2 ** 20) + "7]").at(-1)`, `7`},
	}.check(t)
}

func TestWhatCannotBeSent(t *testing.T) {
	t.Parallel()
	pool := newPool(t, sandbox.Limits{})
	for expression, want := range map[string]string{
		`itx.echo({ a: new Map([[1, 2]]) })`: "TypeError: a Map cannot be sent; send Object.fromEntries(map) instead (script.ts:1:",
		`new Set()`:                          "TypeError: a Set cannot be sent",
		`[/a/]`:                              "TypeError: a RegExp cannot be sent",
		`((a) => itx.echo(a.a = a))({})`:     "TypeError: a value that contains itself",
		`((a) => (a.a = Promise.resolve(a), a))({})`: "TypeError: a value that contains itself",
		`{ f() {} }`:                 "TypeError: a script's result cannot hold a function",
		`itx.raw('{"$itx":"what"}')`: `TypeError: a value has the unknown kind "what"`,
	} {
		t.Run(expression, func(t *testing.T) {
			assert.Contains(t, newWorld(pool, script("(itx) => ("+expression+")")).fail(t, errs.CapabilityError).Message, want)
		})
	}
}

func TestDecoding(t *testing.T) {
	t.Parallel()
	results{
		"kinds": {`
			const v = await itx.echo([undefined, NaN, 2n, new Date(5), new Int8Array([-1]), new TypeError("x"), { $itx: 1, d: new Date(6) }])
			return [v[0] === undefined, Number.isNaN(v[1]), v[2] === 2n, v[3].getTime(), v[4].constructor.name, v[4][0],
				v[5] instanceof TypeError, v[5].message, v[6].$itx, v[6].d.getTime()]`,
			`[true, true, true, 5, "Uint8Array", 255, true, "x", 1, 6]`},
		"json is not interpreted": {`return (await itx.raw('{"$itx":"json","value":[{"$itx":"undefined"}]}'))[0].$itx`, `"undefined"`},
		"an escaped key is a tag": {`return typeof await itx.raw('{"\\u0024itx":"bigint","value":"1"}')`, `"bigint"`},
		"__proto__ is data": {`
			const v = await itx.raw('{"__proto__":{"$itx":"date","value":null},"a":{"$itx":"object","entries":[["__proto__",{"x":1}]]}}')
			return [v instanceof Date, Object.keys(v), v.a.x === undefined, Object.keys(v.a)]`, `[false, ["__proto__", "a"], true, ["__proto__"]]`},
		"nothing is undefined": {`return await itx.raw("") === undefined`, `true`},
		"a host error":         {`try { await itx.nope() } catch (e) { return [e instanceof Error, e.code, e.details] }`, `[true, "NOT_FOUND", {"nearest": "echo"}]`},
		"an own live value":    {`const f = () => {}; return await itx.echo(f) === f`, `true`},
		"another's live value": {`
			const live = await itx.raw('{"$itx":"live","id":"other.1"}')
			return [await live.a.where(), await itx.wire(live)]`, `["other.1:a.where", "[{\"$itx\":\"live\",\"id\":\"other.1\"}]"]`},
	}.check(t)
}

func TestArgumentsArriveOneByOne(t *testing.T) {
	t.Parallel()
	w := newWorld(newPool(t, sandbox.Limits{}), script(`async (itx) => { const f = () => {}; await itx.a.echo("x", undefined, f, f) }`))
	w.succeed(t)
	require.Len(t, w.calls, 1)
	call := w.calls[0]
	assert.Equal(t, "ctx", call.Context)
	assert.Equal(t, []string{"a", "echo"}, call.Path)
	require.Len(t, call.Args, 4)
	assert.Equal(t, []value.Value{`"x"`, `{"$itx":"undefined"}`}, call.Args[:2])
	assert.Regexp(t, `^\{"\$itx":"live","id":"ses\.[0-9a-f]{32}"\}$`, call.Args[2])
}

func TestCorpus(t *testing.T) {
	t.Parallel()
	pool := newPool(t, sandbox.Limits{})
	for _, c := range valuetest.Cases(t, valuetest.LongFraction) {
		t.Run(c.Name, func(t *testing.T) {
			// send returns what the script passes to the host for an expression.
			send := func(expression string) (sent value.Value, err error) {
				_, err = pool.NewRun(script(`async (itx) => { await itx.take((`+expression+`)) }`), func(_ context.Context, call sandbox.Call) (value.Value, error) {
					if call.Path[0] == "take" {
						sent = call.Args[0]
					}
					return c.Wire, nil
				}).Wait(t.Context())
				return sent, err
			}
			again, err := send(`await itx.give()`)
			if c.Invalid != "" {
				require.Error(t, err, "it was sent on as %s", again)
				return
			}
			require.NoError(t, err)
			assert.Equal(t, valuetest.Meaning(t, c.Wire), valuetest.Meaning(t, again), "decoded and encoded again")
			if c.Has(valuetest.Deep) { // The engine's parser cannot nest a literal that deep.
				c.JS = "JSON.parse('" + c.JS + "')"
			}
			if c.JS != "" {
				encoded, err := send(c.JS)
				require.NoError(t, err)
				assert.Equal(t, valuetest.Meaning(t, c.Wire), valuetest.Meaning(t, encoded), "encoded from JavaScript")
			}
		})
	}
}
