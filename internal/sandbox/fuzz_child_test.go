package sandbox_test

import (
	"context"
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/errs"
	"github.com/itx/itx/internal/sandbox"
	"github.com/itx/itx/internal/value"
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
