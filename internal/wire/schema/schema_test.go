package schema

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/wire/value"
)

func read(t *testing.T, text value.Value) (table Table, id ID) {
	root, err := Parse(text)
	require.NoError(t, err)
	id = table.Read(root)
	return table, id
}

const tree = `{
	"type": "object", "required": ["name"], "additionalProperties": false, "$defs": {"loop": {"anyOf": [{"$ref": "#/$defs/loop"}, {"$ref": "#/$defs/loop"}]}},
	"properties": {
		"name": {"type": "string", "pattern": "^[a-z]+$", "description": "What it is called. More."}, "size": {"enum": ["s", 1]}, "loop": {"$ref": "#/$defs/loop"},
		"age": {"oneOf": [{"type": "integer", "minimum": 0}, {"type": "null"}]}, "children": {"type": "array", "items": {"$ref": "#"}}
	}
}`

func TestCheck(t *testing.T) {
	table, id := read(t, tree)
	for argument, want := range map[value.Value]string{
		`{"name": "a", "size": 1.0, "age": null, "loop": 1, "x": {"$itx": "undefined"}}`: "",
		`{"name": "a", "age": {"$itx": "bigint", "value": "9007199254740993"}}`:          "",
		`{}`:                           "name is required",
		`{"name": "A"}`:                "name must match ^[a-z]+$",
		`{"name": "a", "size": "1"}`:   `size must be one of "s",1`,
		`{"name": "a", "age": 1.5}`:    "age must be an integer or null, and is a number",
		`{"name": "a", "age": -1}`:     "age must be at least 0",
		`{"children": [{"nme": "a"}]}`: "children[0].nme is unknown; there may be name, size, loop, age, children",
		`{"name": "a", "name": "b"}`:   "duplicate",
		`{"name": {"$itx": "handle"}}`: "only data",
	} {
		d, err := Argument(argument)
		if err == nil {
			err = table.Check(id, d)
		}
		if want == "" {
			assert.NoError(t, err)
		} else {
			assert.ErrorContains(t, err, want)
		}
	}
}

func TestSignature(t *testing.T) {
	table, id := read(t, tree)
	assert.Equal(t, `(args: { /** What it is called. More. */ name: string; size?: "s" | 1; loop?: any; age?: number | null; children?: any[] }): Promise<void>`, table.Signature(id, "void"))
}

func TestPatternsAreMatchedUnlessThatIsTooCostly(t *testing.T) {
	check := func(pattern string, texts ...string) error {
		table, id := read(t, value.Of(map[string]any{"items": map[string]string{"pattern": pattern}}))
		d, err := Argument(value.Of(texts))
		require.NoError(t, err)
		return table.Check(id, d)
	}
	assert.ErrorContains(t, check(`^[a-z]{1,20}-[0-9]+$`, append(slices.Repeat([]string{"a-1"}, 10_000), "A")...), "[10000] must match")
	// It is short, and has thousands of states.
	costly := strings.Repeat("a{0,1000}", 10) + "b"
	assert.ErrorContains(t, check(costly, "a"), "must match")
	assert.NoError(t, check(costly, strings.Repeat("a", 100_000)))
}

func TestReferencesLeadThroughObjectsAndArrays(t *testing.T) {
	table, id := read(t, `{"$defs": {"a/b": [true, {"type": "string"}]}, "properties": {"a": {"$ref": "#/$defs/a~1b/1"}, "b": {"$ref": "#/$defs/none/1"}}}`)
	assert.Equal(t, "{ a?: string; b?: any }", table.Result(id))
}

func TestLengthsAreBounded(t *testing.T) {
	table, id := read(t, `{"minLength": 2, "maxLength": 3, "minItems": 1, "maxItems": 2}`)
	for argument, want := range map[value.Value]string{
		`"é"`: "at least 2 characters", `"ééé"`: "", `"abcd"`: "at most 3 characters",
		`[]`: "at least 1 items", `[1, 2]`: "", `[1, 2, 3]`: "at most 2 items",
	} {
		d, err := Argument(argument)
		require.NoError(t, err)
		if want == "" {
			assert.NoError(t, table.Check(id, d))
		} else {
			assert.EqualError(t, table.Check(id, d), "the argument must have "+want)
		}
	}
}
