package mcpserver

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/wire/schema"
	"github.com/itx/itx/internal/wire/value"
)

func TestDetachTakesOnlyTheArgumentsOfAToolCall(t *testing.T) {
	ctx, rest := Detach(t.Context(), []byte(`{"params": {"arguments" : { "code": "}" } , "name": "a"}, "method": "tools/call"}`))
	assert.JSONEq(t, `{"params": {"arguments": {}, "name": "a"}, "method": "tools/call"}`, string(rest))
	assert.Equal(t, value.Value(`{ "code": "}" }`), ctx.Value(detached{}))

	for _, message := range []string{
		`{"method": "tools/call", "params": {"name": "a"}}`, `{"method": "prompts/get", "params": {"arguments": {"a": "b"}}}`,
		`[{"method": "tools/call", "params": {"arguments": {"a": 1}}}]`, `{"method": "tools/call", "params": {"arguments": {"a": 1}}`, "",
	} {
		ctx, rest := Detach(t.Context(), []byte(message))
		assert.Equal(t, message, string(rest))
		assert.Nil(t, ctx.Value(detached{}))
	}
}

func TestArgumentsKeepTheTextOfVars(t *testing.T) {
	root, err := schema.Parse(`{"type": "object", "properties": {"vars": {"type": "object"}, "waitMs": {"type": "integer"}}}`)
	require.NoError(t, err)
	var table schema.Table
	id := table.Read(root)

	args, err := readArguments(table, id, `{"vars": {"n": [9007199254740993, "\u00e9"]}, "waitMs": 8.0, "code": "a\nb"}`)
	require.NoError(t, err)
	assert.Equal(t, arguments{Code: "a\nb", Vars: `{"n": [9007199254740993, "\u00e9"]}`, WaitMs: 8}, args)
	_, err = readArguments(table, id, `{"vars": []}`)
	assert.ErrorContains(t, err, "vars must be an object")
}
