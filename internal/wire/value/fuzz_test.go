package value_test

import (
	"encoding/json"
	"runtime"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/internal/wire/value/valuetest"
)

// addValues seeds a fuzzer with the corpus, and with odd spellings that no encoder writes.
func addValues(f *testing.F) {
	for _, c := range valuetest.Cases(f) {
		f.Add(string(c.Wire))
	}
	for _, seed := range []string{
		`1e400`, "\"\xff\"", `{"$itx":"bigint","value":"-012"}`, `{"$itx":"object","entries":[["a"]]}`,
		`{"$itx":"object","entries":[["$itx", {"$itx":"date"}], ["\u0062", [1.0]], ["c", {"$itx":"live","id":"a.b"}]]}`,
		`{"$itx":1,"$itx":"bigint","value":"1"}`, `{"$itx":"object","entries":[],"$itx":1,"$itx":"json"}`,
	} {
		f.Add(seed)
	}
}

// parsed reads JSON with the standard library, for which, as for JavaScript, the last of two keys counts.
func parsed(t *testing.T, v value.Value) (tree any) {
	decoder := json.NewDecoder(strings.NewReader(string(v)))
	decoder.UseNumber()
	require.NoError(t, decoder.Decode(&tree), v)
	return tree
}

func FuzzCheckAndKindAgreeWithEncodingJSON(f *testing.F) {
	addValues(f)
	f.Fuzz(func(t *testing.T, text string) {
		v := value.Value(text)
		kind, err := v.Kind(), v.Check()
		require.Equal(t, json.Valid([]byte(text)) && utf8.ValidString(text), err == nil, "%v", err)
		if err != nil {
			require.True(t, errs.Is(err, errs.BadRequest))
			return
		}
		tree := parsed(t, v)
		object, _ := tree.(map[string]any)
		want, _ := object["$itx"].(string)
		assert.Equal(t, value.Kind(want), kind)
		assert.False(t, v.IsUndefined() && kind != value.KindUndefined)

		if _, isArray := tree.([]any); isArray {
			items, err := v.Items()
			require.NoError(t, err)
			assert.Equal(t, tree, parsed(t, value.Array(items...)))
		}
	})
}

// plainOf is Plain over a tree. It is given only what Plain took.
func plainOf(tree any) any {
	switch tree := tree.(type) {
	case []any:
		for i, item := range tree {
			tree[i] = plainOf(item)
		}
	case map[string]any:
		if _, tagged := tree["$itx"]; tagged {
			return plainOfTag(tree)
		}
		for key, member := range tree {
			tree[key] = plainOf(member)
		}
	}
	return tree
}

func plainOfTag(tag map[string]any) any {
	switch tag["$itx"] {
	case "undefined", "number":
		return nil
	case "json", "date":
		return tag["value"]
	case "bigint":
		text := tag["value"].(string)
		digits := strings.TrimLeft(text, "+-0")
		if digits == "" {
			return json.Number("0")
		} else if text[0] == '-' {
			digits = "-" + digits
		}
		return json.Number(digits)
	case "object":
		object := map[string]any{}
		entries, _ := tag["entries"].([]any)
		for _, entry := range entries {
			object[entry.([]any)[0].(string)] = plainOf(entry.([]any)[1])
		}
		return object
	}
	return tag
}

func FuzzPlainAndRewriteAgreeWithATreeWalk(f *testing.F) {
	addValues(f)
	f.Fuzz(func(t *testing.T, text string) {
		v := value.Value(text)
		if v.Check() != nil {
			return
		}
		if plain, err := v.Plain(); err != nil {
			require.NotEqual(t, errs.Internal, errs.From(err).Code)
		} else {
			require.NoError(t, plain.Check())
			assert.Equal(t, plainOf(parsed(t, v)), parsed(t, plain))
		}
		if same, err := v.Rewrite(func(_ value.Kind, tag value.Value) (value.Value, error) { return tag, nil }); err == nil {
			assert.Equal(t, v, same)
		}
		if gone, err := v.RewriteLive(func(value.Live) (value.Value, error) { return value.Null, nil }); err == nil {
			require.NoError(t, gone.Check())
			_, err = gone.RewriteLive(func(l value.Live) (value.Value, error) { return "", errs.Internal.Errorf("%q is left", l.ID) })
			require.NoError(t, err)
		}
	})
}

func TestARepeatedTagDoesNotLiftTheLimitOnNesting(t *testing.T) {
	v := value.Value(strings.Repeat(`{"$itx":"object","entries":[["a",`, 100) + `{"$itx":"live","id":"a.b"}` + strings.Repeat(`]],"$itx":1,"$itx":"json"}`, 100))
	same, err := v.RewriteLive(func(value.Live) (value.Value, error) { return "", errs.Internal.Errorf("each level was read") })
	require.NoError(t, err)
	assert.Equal(t, v, same)
}

func TestEscapesWithinEscapesAreNotEachCopied(t *testing.T) {
	const size = 1 << 20
	v := value.Value(strings.Repeat(`{"$itx":"object","entries":[["a",`, 60) + `[{"$itx":"live","id":"a.b"},"` + strings.Repeat("x", size) + `"]` + strings.Repeat(`]]}`, 60))
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before := heap()
	_, err := v.RewriteLive(func(value.Live) (value.Value, error) {
		assert.Less(t, heap()-before, int64(4*size))
		return value.Null, nil
	})
	require.NoError(t, err)
}
