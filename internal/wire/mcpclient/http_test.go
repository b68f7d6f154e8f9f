package mcpclient_test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/limits"
	"github.com/itx/itx/internal/wire/mcpclient"
)

func TestAStreamOfEventsIsResumedUntilItHasTheResponse(t *testing.T) {
	const response = `data: {"jsonrpc":"2.0","id":1,"result":7}` + "\n\n"
	for name, c := range map[string]struct {
		bodies   []string // the last is repeated
		requests int
		code     errs.Code
	}{
		"at once":           {[]string{": comment\n\ndata:\n\n" + response}, 1, ""},
		"after a break":     {[]string{"id: a\n\ndata: cut", response}, 2, ""},
		"with no id to use": {[]string{"data: {}\n\n"}, 1, errs.Unavailable},
		"with no progress":  {[]string{"id: a\n\n"}, 6, errs.Unavailable},
		"too large":         {[]string{"data: " + strings.Repeat("x", limits.MountReplyBytes)}, 1, errs.LimitExceeded},
	} {
		synctest.Test(t, func(t *testing.T) {
			requests := 0
			transport := mcpclient.HTTP(func(_ context.Context, method string, headers [][2]string, _ []byte) (*http.Response, error) {
				if method == http.MethodGet {
					assert.Contains(t, headers, [2]string{"last-event-id", "a"}, name)
				}
				body := io.NopCloser(strings.NewReader(c.bodies[min(requests, len(c.bodies)-1)]))
				requests++
				return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"text/event-stream"}}, Body: body}, nil
			})
			id, err := jsonrpc.MakeID(1.0)
			require.NoError(t, err)
			result, _, err := transport.Exchange(t.Context(), mcpclient.Request{Request: &jsonrpc.Request{ID: id, Method: "m"}, Session: new(mcpclient.Session)})
			if c.code == "" {
				assert.Equal(t, []any{"7", nil}, []any{string(result), err}, name)
			} else {
				assert.True(t, errs.Is(err, c.code), "%s: %v", name, err)
			}
			assert.Equal(t, c.requests, requests, name)
		})
	}
}
