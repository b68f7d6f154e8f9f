package value_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

func TestCheckNamesTheFault(t *testing.T) {
	for bad, words := range map[value.Value]string{
		``: "empty", `{"a":`: "ends early", `{} {}`: "more text", `[1,]`: "at byte", "\"\xff\"": "UTF-8", `NaN`: "at byte 0",
	} {
		require.ErrorContains(t, bad.Check(), words, bad)
		assert.True(t, errs.Is(bad.Check(), errs.BadRequest))
	}
}

func TestCheckDepthCountsNestingOnly(t *testing.T) {
	require.NoError(t, value.Value(`[{"a":[]},[[]],"[[[[["]`).CheckDepth(3))
	assert.True(t, errs.Is(value.Value(`[{"a":[[]]}]`).CheckDepth(3), errs.LimitExceeded))
}

func TestArraysKeepTheirItemsByteForByte(t *testing.T) {
	items := []value.Value{`9007199254740993`, `{"b": 1.0, "a": "\u00e9\ud83d", "b": 2}`, `null`}
	split, err := value.Array(items...).Items()
	require.NoError(t, err)
	assert.Equal(t, items, split)

	split, err = value.Array("").Items()
	require.NoError(t, err)
	assert.True(t, split[0].IsUndefined())
	_, err = value.Value(`{}`).Items()
	assert.ErrorContains(t, err, "expected an array")
}

func TestDecodeNamesTheField(t *testing.T) {
	var into struct {
		Inner struct {
			N int `json:"n"`
		} `json:"inner"`
	}
	require.EqualError(t, value.Value(`{"inner":{"n":"1"}}`).Decode(&into), `field "inner.n" must be a whole number`)
	require.EqualError(t, value.Value(`{"inner":{"m":1}}`).Decode(&into), `unknown field "inner.m"`)
	into.Inner.N = 7
	require.NoError(t, value.Value(`{"$itx":"undefined"}`).Decode(&into))
	assert.Equal(t, 7, into.Inner.N)
}

func TestReadingAKindNamesTheFault(t *testing.T) {
	_, err := value.Handle{Context: "c"}.Value().Live()
	require.EqualError(t, err, "expected a live value")
	_, err = value.Value(`{"$itx":"response","status":"ok"}`).Response()
	assert.EqualError(t, err, `in a response value: field "status" must be a whole number`)
}

func TestPlainNamesTheFault(t *testing.T) {
	for v, words := range map[value.Value]string{
		`[{"$itx":"live","id":"a.b"}]`:                                              "function",
		`{"$itx":"bigint","value":"1.5"}`:                                           "whole number",
		`{"$itx":"object","entries":[[1,2]]}`:                                       "must be strings",
		`[{"$itx":"undefined"}`:                                                     "ends early",
		value.Value(strings.Repeat(`{"$itx":`, 65) + "1" + strings.Repeat("}", 65)): "nested",
	} {
		_, err := v.Plain()
		assert.ErrorContains(t, err, words)
	}
}

func TestRewriteLiveFindsFunctionsAndBodiesAndNoData(t *testing.T) {
	live := func(id string) value.Value { return value.Live{ID: id}.Value() }
	document := func(function, body string) value.Value {
		return value.Array(
			`{"f": `+live(function)+`, "n": 1.0}`,
			`{"$itx":"object","entries":[["$itx",`+live(function)+`]]}`,
			value.Response{Status: 200, Body: live(body)}.Value(),
			value.Escape(live("data")),
		)
	}
	rename := func(l value.Live) (value.Value, error) { return live(l.ID + "'"), nil }
	all, err := document("f", "b").RewriteLive(rename)
	require.NoError(t, err)
	assert.Equal(t, document("f'", "b'"), all)
	bodies, err := document("f", "b").RewriteBodies(rename)
	require.NoError(t, err)
	assert.Equal(t, document("f", "b'"), bodies)
}

func FuzzEscapedJSONIsInertAndComesBack(f *testing.F) {
	for _, seed := range []string{
		`{"$itx":"live","id":"a.b"}`, `[{"a":{"\u0024itx":"live","id":"a.b"}}]`, `{"$itx":"json","value":{"$itx":"undefined"}}`,
		`{"$itx":"undefined"}`, `["$itx", {"a": "$itx"}, 9007199254740993]`, `{"$itx":1,"$itx":"bigint"}`,
		strings.Repeat(`{"$itx":`, 63) + "1" + strings.Repeat("}", 63),
		strings.Repeat(`{"$itx":`, 100) + "1" + strings.Repeat("}", 100),
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		plain := value.Value(strings.TrimSpace(text))
		if plain.Check() != nil || plain.CheckDepth(500) != nil {
			return
		}
		escaped, err := value.Escape(plain).RewriteLive(func(l value.Live) (value.Value, error) {
			return "", errs.Internal.Errorf("data was taken for the live value %q", l.ID)
		})
		require.NoError(t, err)
		back, err := escaped.Plain()
		require.NoError(t, err)
		assert.Equal(t, plain, back)
	})
}
