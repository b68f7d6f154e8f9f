package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/itx/itx/internal/wire/capnweb"
	"github.com/itx/itx/internal/wire/errs"
)

// A doorSocket is a WebSocket to the Cap'n Web door, on which a test writes the protocol itself. It answers pings only
// while it is being read.
type doorSocket struct {
	t    *testing.T
	conn *websocket.Conn
}

func (c Caller) doorURL() string { return c.Gateway.URL() + "/api/itx/" + c.Ref }

func (c Caller) openDoor(t *testing.T, messages ...string) doorSocket {
	conn, _, err := websocket.Dial(bounded(t), c.doorURL(), &websocket.DialOptions{HTTPHeader: http.Header{"Authorization": {"Bearer " + c.Token}}})
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.CloseNow() })
	for _, message := range messages {
		require.NoError(t, conn.Write(bounded(t), websocket.MessageText, []byte(message)))
	}
	return doorSocket{t, conn}
}

// await returns the next message of a type.
func (s doorSocket) await(kind string) gjson.Result {
	s.t.Helper()
	for ctx := bounded(s.t); ; {
		_, text, err := s.conn.Read(ctx)
		require.NoError(s.t, err)
		if message := gjson.ParseBytes(text); message.Get("0").String() == kind {
			return message
		}
	}
}

func TestCapnwebSilentProviderIsNoticed(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		provide := `["push",["pipeline",0,["provideCapability"],[{"name":"NAME","capability":{"f":["export",-1]}}]]]`
		silent := p.openDoor(t, strings.Replace(provide, "NAME", "silent", 1), `["pull",1]`)
		idle := p.openDoor(t, strings.Replace(provide, "NAME", "idle", 1), `["pull",1]`)
		idle.await("resolve")
		idle.conn.CloseRead(t.Context())
		silent.await("resolve")

		p.Invoke(t, []string{"silent", "f"}).Fails(t, errs.Unavailable)
		eventually(t, func(c *assert.CollectT) {
			entries := p.Get(t, "/v1/contexts/"+p.Ref).OK(c)
			assert.JSONEq(c, `[["idle","silent"],[true,false]]`, entries.Get(`[capabilities.#(kind=="live")#.name,capabilities.#(kind=="live")#.connected]`).Raw)
		})
	})
}

func TestCapnwebBadMessagesEndOnlyTheirSession(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		for _, c := range []struct {
			message string
			code    errs.Code
			word    string
		}{
			{"hello", errs.BadRequest, "malformed JSON"},
			{`["push",["pipeline",7,["describe"],[]]]`, errs.BadRequest, "id 7"},
			{`["push",` + strings.Repeat(`{"a":`, 600) + "1" + strings.Repeat("}", 600) + "]", errs.LimitExceeded, "nested"},
			{`["push","` + strings.Repeat("x", capnweb.MaxMessageBytes-8) + `"]`, errs.LimitExceeded, "32 MiB"},
		} {
			abort := p.openDoor(t, c.message).await("abort")
			assert.Equal(t, string(c.code), abort.Get("1.4.code").String())
			assert.Contains(t, abort.Get("1.2").String(), c.word)
		}
		described := p.openDoor(t, `["push",["pipeline",0,["describe"],[]]]`, `["pull",1]`).await("resolve")
		assert.Equal(t, p.ID, described.Get("2.context").String())

		p.Get(t, "/api/itx/"+p.Ref).Fails(t, errs.BadRequest, "WebSocket")
		p.As("").Post(t, "/api/itx/"+p.Ref, "").Fails(t, errs.Unauthenticated)
		p.Post(t, "/api/itx/"+p.Ref, `{"path":[]}`).Fails(t, errs.BadRequest, "not Cap'n Web")
	})
}
