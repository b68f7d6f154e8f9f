package gateway_test

import (
	"log/slog"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/gateway"
	"github.com/itx/itx/gateway/door/doortest"
	"github.com/itx/itx/internal/names/apphost"
	"github.com/itx/itx/internal/names/ident"
)

func TestEachDoorHasItsRoutes(t *testing.T) {
	env, _ := doortest.Env(t)
	hosts, err := apphost.Parse("http://*.localhost")
	require.NoError(t, err)
	handler, err := gateway.New(gateway.Config{
		Conn: env.Conn, Draining: env.Draining, Apps: hosts, Log: slog.New(slog.DiscardHandler),
		Middleware: func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Middleware", "passed")
				next.ServeHTTP(w, r)
			})
		},
	})
	require.NoError(t, err)
	for line, says := range map[string]string{
		"GET /":                         "not served at the host",
		"POST /console/session":         "not served at the host",
		"GET /itx.d.ts":                 "interface ItxError",
		"GET /openapi.json":             `"openapi"`,
		"GET /api/itx/p":                "speaks Cap'n Web",
		"GET /git/p/r.git/HEAD":         "smart HTTP",
		"GET /v1/streams/p/a/../b?x=1":  "unknown query parameter", // It is not redirected.
		"GET /hooks/p/slack/connection": "no route",
	} {
		w := doortest.Do(handler, line, "")
		assert.Contains(t, w.Body.String(), says, line)
		assert.Equal(t, "passed", w.Header().Get("Middleware"), line)
	}
	w := doortest.Do(handler, "GET "+hosts.Origin(ident.New("prj_"), "shop")+"/itx.d.ts", "", "Upgrade: websocket")
	assert.Contains(t, w.Body.String(), "an app takes no WebSocket")
	assert.Empty(t, w.Header().Get("Middleware"), "an app's host has no other route")
}
