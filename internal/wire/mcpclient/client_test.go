package mcpclient

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/wire/value"
)

// A server is a transport whose sessions are numbered, and that answers all else by a function.
type server struct {
	sessions int
	answer   func(Request) value.Value
}

func (s *server) Exchange(_ context.Context, request Request) (value.Value, string, error) {
	if request.Method != "initialize" {
		return s.answer(request), "", nil
	}
	s.sessions++
	return `{"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}}`, fmt.Sprint(s.sessions), nil
}

func clientOf(answer func(Request) value.Value) Client {
	return Client{Transport: &server{answer: answer}, Session: new(atomic.Pointer[Session])}
}

func TestCallsThatBeginAtOnceShareASession(t *testing.T) {
	var c Client
	var used []string
	c = clientOf(func(request Request) value.Value {
		if request.Method == "ping" {
			used = append(used, request.Session.ID)
		} else if request.Session.ID == "1" { // Another call overtakes the first, which has yet to say that it has begun.
			_, err := c.request(t.Context(), "ping", map[string]any{})
			require.NoError(t, err)
		}
		return "{}"
	})
	_, err := c.request(t.Context(), "ping", map[string]any{})
	require.NoError(t, err)
	assert.Equal(t, []string{"2", "2"}, used)
}

func TestAResultIsAlwaysUTF8(t *testing.T) {
	c := clientOf(func(Request) value.Value {
		return "{\"tools\": [{\"name\": \"a\"}], \"structuredContent\": [\"caf\xe9\"]}"
	})
	offer, err := c.Discover(t.Context())
	require.NoError(t, err)
	result, err := c.Call(t.Context(), offer, []string{"a"}, nil)
	require.NoError(t, err)
	assert.Equal(t, value.Value("[\"caf\uFFFD\"]"), result)
}

func TestTooManyToolsAreRefused(t *testing.T) {
	tools := value.Value(`{"tools": [` + strings.Repeat(`{"name": "a"},`, maxTools) + `{"name": "a"}]}`)
	_, err := clientOf(func(Request) value.Value { return tools }).Discover(t.Context())
	assert.ErrorContains(t, err, "the limit is 49990")
}
