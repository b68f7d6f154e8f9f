package client

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
)

type calculator struct {
	sync.Mutex
	Field func() string
}

func (*calculator) Add(a, b int) int { return a + b }
func (*calculator) Join(_ context.Context, with string, parts ...string) (string, error) {
	return strings.Join(parts, with), nil
}
func (*calculator) Nothing()       {}
func (*calculator) Fail() error    { return errors.New("it broke") }
func (*calculator) Missing() error { return fmt.Errorf("order 7: %w", NotFound.Errorf("gone")) }
func (*calculator) Panic()         { panic("boom") }
func (*calculator) Channel() any   { return make(chan int) }

func TestCallsReachMethodsAndMembers(t *testing.T) {
	c := offline(t)
	live, err := c.Export(map[string]any{
		"math": &calculator{Field: func() string { return "private" }},
		"raw":  func(_ context.Context, call Invocation) (any, error) { return []any{call.Path, call.Args}, nil },
	})
	require.NoError(t, err)
	for _, test := range []struct {
		name, args, want string
		code             Code
	}{
		{"math.add", `[1, 2]`, `3`, ""},
		{"math.Add", `[1]`, `1`, ""},
		{"math.add", `[1, 2, "extra"]`, `3`, ""},
		{"math.join", `["-", "a", "b"]`, `"a-b"`, ""},
		{"math.join", `[]`, `""`, ""},
		{"math.nothing", `[]`, ``, ""},
		{"raw.a.b", `[{"$itx":"undefined"}]`, `[["a","b"],[{"$itx":"undefined"}]]`, ""},
		{"math.add", `[1, "2"]`, `args[1]: expected a whole number`, BadRequest},
		{"math.fail", `[]`, `it broke`, CapabilityError},
		{"math.missing", `[]`, `order 7: gone`, NotFound},
		{"math.panic", `[]`, `panicked: boom`, CapabilityError},
		{"math.channel", `[]`, `the provider's result`, BadRequest},
		{"math", `[]`, `not a function; it has Add, Channel`, NotFound},
		{"math.add.call", `[]`, `no member "call"`, NotFound},
		{"math.field", `[]`, `no member "field"`, NotFound},
		{"math.unlock", `[]`, `no member "unlock"`, NotFound},
	} {
		result, err := c.serve(t.Context(), &registryv1.Call{LiveId: live.id, Path: strings.Split(test.name, "."), Args: test.args})
		if assert.Equal(t, test.code, CodeOf(err), "%s: %v", test.name, err); err == nil {
			assert.Equal(t, test.want, string(result), test.name)
		} else {
			assert.ErrorContains(t, err, test.want)
		}
	}
	live.Release()
	_, err = c.serve(t.Context(), &registryv1.Call{LiveId: live.id})
	assert.Equal(t, NotFound, CodeOf(err))
}

func TestWhatHasNothingToCallIsRefused(t *testing.T) {
	for _, target := range []any{nil, 7, struct{}{}, (*calculator)(nil), (func())(nil), map[string]any{"n": 1}} {
		_, err := offline(t).Export(target)
		assert.Equal(t, BadRequest, CodeOf(err), "%T", target)
	}
}

func TestAddresses(t *testing.T) {
	for address, want := range map[string]string{
		"127.0.0.1:7411": "127.0.0.1:7411", "[::1]:7411": "[::1]:7411", "http://127.0.0.1:7410/": "127.0.0.1:7410",
		"https://itx.example.com": "itx.example.com:443", "": "", "localhost": "", "ftp://host": "", "https://host/itx": "",
	} {
		var d dialConfig
		target, err := d.target(address)
		assert.Equal(t, want, target)
		assert.Equal(t, want == "", err != nil, address)
		assert.Equal(t, want == "itx.example.com:443", d.tls != nil, address)
	}
}
