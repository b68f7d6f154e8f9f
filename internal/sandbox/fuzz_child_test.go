package sandbox_test

import (
	"context"
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/sandbox"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

func FuzzAChildTakesAnyValueAndGivesDataBack(f *testing.F) {
	for _, seed := range []string{
		`[1.5, "\u0000é😀", {"__proto__": {"a": null}, "toJSON": 1, "then": 2}]`, `{"a": {"\u0024itx": "live", "id": "a.b"}}`, `{"$itx": null}`,
		`[{"$itx":"bigint","value":"x"}]`, `{"$itx":"bytes","base64":"*"}`, `{"$itx":"object","entries":[["$itx",{"$itx":"date","value":7}]]}`,
		`{"$itx":"response","status":0,"headers":1}`, `{"$itx":"handle","path":7}`, `{"$itx":"error","name":{}}`, strings.Repeat("[", 100) + strings.Repeat("]", 100),
	} {
		f.Add(seed)
	}
	pool := newPool(f, sandbox.Limits{})
	f.Fuzz(func(t *testing.T, text string) {
		var want any
		if v := value.Value(text); v.Check() != nil || v.CheckDepth(100) != nil || json.Unmarshal([]byte(text), &want) != nil {
			return
		}
		through := func(v value.Value) (value.Value, error) {
			outcome, err := pool.NewRun(script(`async (itx) => [await itx.give()]`), func(context.Context, sandbox.Call) (value.Value, error) { return v, nil }).Wait(t.Context())
			return outcome.Result, err
		}
		if _, err := through(value.Value(text)); err != nil {
			require.Equal(t, errs.CapabilityError, errs.From(err).Code, "only the script may fail: %v", err)
		}

		back, err := through(value.Escape(value.Value(text)))
		require.NoError(t, err)
		if back, err = back.Plain(); errs.Is(err, errs.LimitExceeded) {
			return // Escapes nest less deep than data.
		}
		require.NoError(t, err)
		var got any
		require.NoError(t, json.Unmarshal([]byte(back), &got))
		require.Equal(t, []any{want}, got)
	})
}

func FuzzJSONIsParsedAsTheEngineWould(f *testing.F) {
	for _, seed := range []string{
		`[0, -0, -1, 1.0, 2147483648, -2147483649, 9007199254740993, 1e400, -1E-400, 0.1e+1, 123456789012345678901234567890]`,
		`"\u00e9\u0000\uD83D\uDE00\ud800\u20ac\/\b\f\n\r\t\"\\é€😀"`, `{"a":1,"a":{"b":2},"":3,"__proto__":4,"2":5,"1":6,"\u0061":7}`,
		"[" + strings.Repeat(`{"a":{"b":1},"a":{"b":[2]}},{"\u0062":3},`, 50) + "{}]", strings.Repeat("[", 600) + strings.Repeat("]", 600), " \t\r\n[ ] ",
		``, `[1,]`, `[,1]`, `[1 2]`, `{"a":1,}`, `{"a"}`, `{a:1}`, `01`, `-`, `1.`, `.5`, `1e`, `+1`, `tru`, `nulll`, "1\x00", "\ufeff1", "\f1",
		`"a`, `"\`, `"\x"`, `"\u12"`, `"\u+123"`, `"\u1_23"`, "\"\n\"", `[[[`,
	} {
		f.Add(seed)
	}
	pool := newPool(f, sandbox.Limits{})
	f.Fuzz(func(t *testing.T, text string) {
		// The engine parses what is not a string itself.
		s := script(`() => [vars.text, { toString: () => vars.text }].map((text) => {
			try {
				const data = JSON.parse(text);
				return vars.text.length > 1100 && vars.text.startsWith("[[") || JSON.stringify(data, (_, v) => typeof v === "number" ? [1 / v, v].join() : v);
			} catch (error) {
				return String(error);
			}
		})`)
		s.Vars = value.Of(map[string]string{"text": strings.ToValidUTF8(text, "")})
		both, err := newWorld(pool, s).succeed(t).Result.Items()
		require.NoError(t, err)
		require.Equal(t, both[1], both[0])
	})
}
