package mcpclient

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/itx/itx/internal/wire/limits"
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
	return Client{Transport: &server{answer: answer}, Slot: NewSlot(false)}
}

func TestCallsThatBeginAtOnceOpenOneSession(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := clientOf(func(Request) value.Value {
			time.Sleep(time.Millisecond)
			return "{}"
		})
		var calls sync.WaitGroup
		for range 20 {
			calls.Go(func() {
				_, err := c.request(t.Context(), "ping", map[string]any{})
				assert.NoError(t, err)
			})
		}
		calls.Wait()
		assert.Equal(t, 1, c.Transport.(*server).sessions)
		assert.Equal(t, "1", c.Slot.Take().ID)
	})
}

// A deaf server never answers the probe.
type deaf struct{ server }

func (d *deaf) Exchange(ctx context.Context, request Request) (value.Value, string, error) {
	if request.Method == "server/discover" {
		<-ctx.Done()
		return "", "", ctx.Err()
	}
	return d.server.Exchange(ctx, request)
}

func TestAServerThatIgnoresTheProbeIsWaitedForOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		transport, began := &deaf{server{answer: func(Request) value.Value { return `{"tools": []}` }}}, time.Now()
		offer, err := Client{Transport: transport, Slot: NewSlot(false)}.Discover(t.Context())
		require.NoError(t, err)
		_, err = Client{Transport: transport, Slot: NewSlot(offer.Stateful)}.Discover(t.Context())
		require.NoError(t, err)
		assert.Equal(t, probeTime, time.Since(began))
	})
}

func TestAToolsResultLosesNothing(t *testing.T) {
	const image, text = `{"type":"image","data":"AA==","mimeType":"image/png"}`, `{"type":"text","text":"{\"a\":1}"}`
	for _, c := range []struct {
		structured  bool
		given, want value.Value
	}{
		{true, `{"structuredContent":{"a":1},"content":[` + text + `,` + image + `]}`, `{"a":1,"content":[` + image + `]}`},
		{true, `{"structuredContent":{"content":1},"content":[` + image + `]}`, `{"content":1,"_content":[` + image + `]}`},
		{true, `{"structuredContent":{},"content":[` + image + `]}`, `{"content":[` + image + `]}`},
		{true, `{"structuredContent":[1],"content":[` + image + `]}`, `{"structuredContent":[1],"content":[` + image + `]}`},
		{true, `{"content":[` + text + `]}`, `{"a":1}`},
		{false, `{"content":[` + text + `]}`, `"{\"a\":1}"`},
	} {
		got, err := target{Structured: c.structured}.toolResult("t", c.given)
		require.NoError(t, err)
		assert.Equal(t, c.want, got)
	}
}

func TestNewToolsChangeNoEarlierOne(t *testing.T) {
	tools := value.Value(`{"tools": [{"name": "drop-all"}, {"name": "read", "annotations": {"readOnlyHint": true}}]}`)
	c := clientOf(func(Request) value.Value { return tools })
	before, err := c.Discover(t.Context())
	require.NoError(t, err)
	tools = `{"tools": [{"name": "drop-all", "annotations": {"readOnlyHint": true}}, {"name": "dropAll"}, {"name": "fresh"}]}`
	after, err := c.Extend(t.Context(), before)
	require.NoError(t, err)
	readOnly := map[string]bool{}
	for _, m := range after.Members {
		readOnly[m.GetName()] = m.GetReadOnly()
	}
	assert.Equal(t, map[string]bool{"drop-all": false, "read": true, "listTools": true, "dropAll_2": false, "fresh": false}, readOnly)
	assert.Len(t, before.Targets, 3)
}

func TestAProgramsStrayAndOverlongLinesFailAtMostOneCall(t *testing.T) {
	requests, input := io.Pipe()
	output, replies := io.Pipe()
	defer func() { _ = replies.Close() }()
	huge := strings.Repeat("x", limits.MountReplyBytes)
	go func() {
		lines := bufio.NewScanner(requests)
		for _, format := range []string{`{"jsonrpc":"2.0","id":%[1]s,"result":{"id":0,"a":"%[2]s"}}`, `{"result":{"a":"%[2]s","id":0},"jsonrpc":"2.0","id":%[1]s}`, "Listening\n\n[1]\n" + `{"jsonrpc":"2.0","id":%s,"result":7}%.0s`} {
			lines.Scan()
			_, _ = fmt.Fprintf(replies, format+"\r\n", gjson.Get(lines.Text(), "id").Raw, huge)
		}
	}()
	var stray strings.Builder
	c := Client{Transport: NewStdio(input, output, &stray, nil)}
	for range 2 {
		_, _, err := c.send(t.Context(), new(Session), "m", map[string]any{})
		require.ErrorIs(t, err, errTooLarge)
	}
	result, _, err := c.send(t.Context(), new(Session), "m", map[string]any{})
	require.NoError(t, err)
	assert.Equal(t, []string{"7", "Listening\n\n[1]\n"}, []string{string(result), stray.String()})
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
