package mcpconfig

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEachClientsFileIsRead(t *testing.T) {
	t.Setenv("TEA", "green")
	for text, want := range map[string]Server{
		`{"mcpServers": {"a": {"command": "x", "args": ["${TEA}", 1], "env": {"N": 2}},},} // Claude`:     {Argv: []string{"x", "green", "1"}, Env: []string{"N=2"}},
		`{"servers": {"a": {"command": "x", "cwd": "${workspaceFolder}"}}}`:                               {Argv: []string{"x"}, Dir: "/home/app"},
		`{"context_servers": {"a": {"command": {"path": "x", "args": ["y"]}}}}`:                           {Argv: []string{"x", "y"}},
		`{"projects": {"/p": {"mcpServers": {"a": {"serverUrl": "u", "headers": {"K": "${env:TEA}"}}}}}}`: {URL: "u", Headers: map[string]string{"k": "green"}},
	} {
		servers, err := Parse(text, "/home/app/.vscode/mcp.json")
		require.NoError(t, err, text)
		want.Name = "a"
		assert.Equal(t, []Server{want}, servers, text)
	}
}

func TestAnEntryThatCannotBeTakenSaysWhy(t *testing.T) {
	for entry, want := range map[string]string{
		`{"command": "x", "args": "y"}`:                     "its args has the wrong type",
		`{"url": "u", "headers": {"k": "${input:key}"}}`:    "${input:key}",
		`{"command": "x", "env": {"K": "${NO_SUCH_NAME}"}}`: "NO_SUCH_NAME",
		`{"command": "x", "env": {"K": "${ITX_TOKEN}"}}`:    "itx's own variables",
		`{"command": "/bin/itx", "args": ["mcp"]}`:          "itx itself",
		`{}`: "neither",
		`7`:  "not an object",
	} {
		servers, err := Parse(`{"mcpServers": {"a": `+entry+`}}`, "mcp.json")
		require.NoError(t, err)
		assert.ErrorContains(t, servers[0].Problem, want)
	}
}

func TestKeysLeaveTheURLAndTheHeaders(t *testing.T) {
	s := Server{URL: "https://a.test/s/0123456789abcdefghijk/mcp?region=eu&token=t", Headers: map[string]string{"authorization": "Bearer b", "x-team": "tea", "accept": "*/*"}}
	address, headers, err := s.WithoutKeys(func(origin string, key Key) (string, error) {
		assert.Equal(t, "https://a.test", origin)
		return key.Place + "-" + key.Name, nil
	})
	require.NoError(t, err)
	assert.Equal(t, "https://a.test/s/path-path/mcp?region=eu&token=query-token", address)
	assert.Equal(t, map[string]string{"authorization": "Bearer headers-authorization", "x-team": "tea"}, headers)
}
