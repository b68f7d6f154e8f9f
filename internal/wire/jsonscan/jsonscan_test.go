package jsonscan_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/wire/jsonscan"
)

var lenient = []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}

func TestItemsAndMembersKeepTheirText(t *testing.T) {
	assert.Equal(t, []string{`1.0`, `"]\\"`, `[ {"a": "}"} ]`, `null`}, slices.Collect(jsonscan.Items(` [1.0, "]\\",[ {"a": "}"} ] ,null] `)))
	assert.Equal(t, map[string]string{`"a"`: `[1]`, `"\u0062"`: `"\""`}, maps.Collect(jsonscan.Members(`{"a" : [1], "\u0062":"\""}`)))
	assert.Empty(t, slices.Collect(jsonscan.Items(`{"a":1}`)))
	assert.Empty(t, maps.Collect(jsonscan.Members(`["a",1]`)))
}

func TestIsStringSeesThroughEscapes(t *testing.T) {
	for text, want := range map[string]bool{
		`"$itx"`: true, `"\u0024itx"`: true, `"$i\u0074x"`: true, `"\u0024\u0069\u0074\u0078"`: true,
		`"$itx "`: false, `"$it"`: false, `"$\nx"`: false, `[$itx]`: false, `""`: false, ``: false,
	} {
		assert.Equal(t, want, jsonscan.IsString(text, "$itx"), text)
	}
}

func FuzzScannerAgreesWithJSONText(f *testing.F) {
	for _, seed := range []string{` {"a": [1, -2e3, true, null], "b\"\\": {}} `, `"\ud800"`, `[[],[[]]]`, `{"a`, `]]`, `"\`, `:,x`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		whole := (&jsonscan.Scanner{Text: text}).Value()
		s, valid := jsonscan.Scanner{Text: text}, jsontext.Value(text).IsValid(lenient...)
		decoder := jsontext.NewDecoder(strings.NewReader(text), lenient...)
		for kind, start := s.Token(); kind != 0; kind, start = s.Token() {
			require.Greater(t, s.At, start)
			if !valid {
				continue
			}
			token, err := decoder.ReadToken()
			require.NoError(t, err)
			require.Equal(t, token.Kind(), kind)
			if kind == '"' {
				require.Equal(t, token.String(), jsonscan.Unquote(text[start:s.At]))
			}
			require.EqualValues(t, decoder.InputOffset(), s.At)
		}
		if valid {
			assert.Equal(t, strings.TrimSpace(text), whole)
		}
	})
}
