package capnweb_test

import (
	"cmp"
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/gateway/capnweb"
	"github.com/itx/itx/gateway/door/doortest"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wire/duplex"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/rpc"
	"github.com/itx/itx/internal/wire/value"
)

// registry knows the ref "shop". Its handle has "apply", which calls its first argument, and "refuse", which has the
// adapter make one value of its argument, calls "f" of that, and fails. Any other call gets its path and arguments.
type registry struct {
	registryv1.UnimplementedRegistryServiceServer
}

func (registry) Session(stream registryv1.RegistryService_SessionServer) error {
	var peer *duplex.Peer
	var adapter atomic.Value
	peer = duplex.NewPeer(stream.Context(), func(ctx context.Context, call *registryv1.Call) (value.Value, error) {
		switch args, _ := value.Value(call.GetArgs()).Items(); {
		case call.GetRef() == "shop":
			return value.Handle{Context: "prj_shop"}.Value(), nil
		case call.GetRef() != "prj_shop":
			return "", errs.NotFound.Errorf("no such context")
		case call.GetPath()[0] == "apply":
			function, _ := args[0].Live()
			return peer.Call(ctx, &registryv1.Call{LiveId: function.ID, Args: "[2]"})
		case call.GetPath()[0] == "refuse":
			one, err := peer.Call(ctx, &registryv1.Call{LiveId: adapter.Load().(string), Args: call.GetArgs()})
			if err == nil {
				function, _ := one.Live()
				_, err = peer.Call(ctx, &registryv1.Call{LiveId: function.ID, Path: []string{"f"}, Args: "[]"})
			}
			return "", cmp.Or[error](err, errs.Conflict.Errorf("refused"))
		}
		return value.Of(strings.Join(call.GetPath(), ".") + call.GetArgs()), nil
	})
	go func() {
		for frame, err := stream.Recv(); err == nil; frame, err = stream.Recv() {
			if id := frame.GetAdapter(); id != "" {
				adapter.Store(id)
			}
			peer.Receive(frame)
		}
	}()
	if err := stream.Send(new(registryv1.SessionResponse)); err != nil {
		return err
	}
	return peer.Pump(func(b *duplex.Batch) error {
		return stream.Send(&registryv1.SessionResponse{Calls: b.Calls, Results: b.Results})
	})
}

func open(t *testing.T) (handler http.Handler, drain func()) {
	env, drain := doortest.Env(t, rpc.Service{Desc: &registryv1.RegistryService_ServiceDesc, Impl: registry{}})
	return doortest.Mount("/{ref}", capnweb.New(env, doortest.NoSessions{})), drain
}

func TestABatchIsAnsweredLineByLine(t *testing.T) {
	handler, _ := open(t)
	w := doortest.Do(handler, "POST /shop", `["push",["pipeline",0,["a","b"],[1]]]`+"\r\n\n"+`["push",["pipeline",0,["c"],[["pipeline",1]]]]`+"\n"+`["pull",2]`, doortest.Bearer)
	assert.Equal(t, `["resolve",2,"c[\"a.b[1]\"]"]`, w.Body.String())
	w = doortest.Do(handler, "POST /shop", `["push",["pipeline",0,["apply"],[["export",-1]]]]`+"\n"+`["pull",1]`, doortest.Bearer)
	assert.Contains(t, w.Body.String(), "in an HTTP batch")
}

func TestBadRequests(t *testing.T) {
	handler, _ := open(t)
	for _, c := range []struct{ line, body, header, says string }{
		{"GET /shop", "", doortest.Bearer, "open a WebSocket"},
		{"POST /shop", "", "Authorization: Bearer bad", "UNAUTHENTICATED"},
		{"POST /other", "", doortest.Bearer, "NOT_FOUND"},
		{"POST /shop?callbacks=never", "", doortest.Bearer, "callbacks must be"},
		{"POST /shop", "", "Itx-Depth: -1", "small whole number"},
		{"POST /shop", `["nope"]`, doortest.Bearer, "not Cap'n Web"},
	} {
		w := doortest.Do(handler, c.line, c.body, c.header)
		assert.GreaterOrEqual(t, w.Code, 400, c)
		assert.Contains(t, w.Body.String(), c.says, c)
	}
}

// A peer is the client's end of a socket.
type peer struct {
	*testing.T
	conn *websocket.Conn
}

func dial(t *testing.T, handler http.Handler, protocols ...string) (peer, error) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	conn, _, err := websocket.Dial(t.Context(), server.URL+"/shop", &websocket.DialOptions{Subprotocols: protocols})
	if err == nil {
		conn.SetReadLimit(-1)
		t.Cleanup(func() { _ = conn.CloseNow() })
	}
	return peer{t, conn}, err
}

// exchange sends messages, and returns the next that comes.
func (p peer) exchange(messages ...string) string {
	for _, message := range messages {
		require.NoError(p, p.conn.Write(p.Context(), websocket.MessageText, []byte(message)))
	}
	_, reply, err := p.conn.Read(p.Context())
	require.NoError(p, err)
	return string(reply)
}

func TestASocketCarriesCallsBothWaysUntilTheServerStops(t *testing.T) {
	handler, drain := open(t)
	p, err := dial(t, handler, "itx", "bearer."+doortest.Token)
	require.NoError(t, err)
	assert.Equal(t, `["push",["pipeline",-1,[],[2]]]`, p.exchange(`["push",["pipeline",0,["apply"],[["export",-1]]]]`, `["pull",1]`))
	assert.Equal(t, `["pull",1]`, p.exchange())
	large := `"` + strings.Repeat("x", 200<<10) + `"` // It takes several frames.
	assert.Equal(t, `["release",1,1]`, p.exchange(`["resolve",1,`+large+`]`))
	assert.Equal(t, `["resolve",1,`+large+`]`, p.exchange())
	drain()
	assert.Regexp(t, `^\["abort".*the server is stopping`, p.exchange())
}

func TestTheRegistryCanMakeOneValueOfAnObjectOfFunctions(t *testing.T) {
	const refuse = `["push",["pipeline",0,["refuse"],[{"f":["export",-1]}]]]`
	handler, _ := open(t)
	assert.Contains(t, doortest.Do(handler, "POST /shop", refuse+"\n"+`["pull",1]`, doortest.Bearer).Body.String(), "provide it over a WebSocket")

	p, err := dial(t, handler, "itx", "bearer."+doortest.Token)
	require.NoError(t, err)
	assert.Equal(t, `["push",["pipeline",-1,[],[]]]`, p.exchange(refuse, `["pull",1]`))
	assert.Equal(t, `["pull",1]`, p.exchange())
	assert.Equal(t, `["release",1,1]`, p.exchange(`["resolve",1,0]`))
	assert.Equal(t, `["release",-1,1]`, p.exchange(), "a refusal releases the functions at once")
	assert.Contains(t, p.exchange(), "CONFLICT")
}

func TestOnlyTheSDKIsRefusedInsideItsSocket(t *testing.T) {
	handler, _ := open(t)
	_, err := dial(t, handler, "itx", "bearer.bad")
	require.ErrorContains(t, err, "401")
	p, err := dial(t, handler, "itx.names", "bearer.bad")
	require.NoError(t, err)
	assert.Regexp(t, `^\["abort".*UNAUTHENTICATED`, p.exchange())
}
