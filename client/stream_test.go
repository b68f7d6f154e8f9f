package client

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/itx/itx/internal/wire/apijson"
)

// A recorder is a connection that keeps the JSON of each unary request, and gives an empty reply.
type recorder struct {
	grpc.ClientConnInterface
	requests []string
}

func (r *recorder) Invoke(_ context.Context, _ string, request, _ any, _ ...grpc.CallOption) error {
	r.requests = append(r.requests, string(apijson.Marshal(request.(proto.Message))))
	return nil
}

func errorOf[T any](_ T, err error) error { return err }

func TestEachRequestOfAStreamNamesIt(t *testing.T) {
	ctx := t.Context()
	for name, send := range map[string]func(*Stream) error{
		"Subscribe":     func(s *Stream) error { return errorOf(s.Subscribe(ctx, Subscription{Key: "k"})) },
		"Unsubscribe":   func(s *Stream) error { return s.Unsubscribe(ctx, "k") },
		"Subscriptions": func(s *Stream) error { return errorOf(s.Subscriptions(ctx)) },
		"Resume":        func(s *Stream) error { return s.Resume(ctx, "k") },
		"Seek":          func(s *Stream) error { return s.Seek(ctx, "k", 1) },
		"Pull":          func(s *Stream) error { return errorOf(s.Pull(ctx, "k", time.Second)) },
		"Ack":           func(s *Stream) error { return s.Ack(ctx, "k", "receipt") },
		"Schedule":      func(s *Stream) error { return errorOf(s.Schedule(ctx, Schedule{Key: "k", After: time.Second})) },
		"Unschedule":    func(s *Stream) error { return s.Unschedule(ctx, "k") },
		"Schedules":     func(s *Stream) error { return errorOf(s.Schedules(ctx)) },
	} {
		t.Run(name, func(t *testing.T) {
			conn := new(recorder)
			c := New(conn)
			t.Cleanup(func() { assert.NoError(t, c.Close()) })
			require.NoError(t, send(c.Context("shop").Stream("/orders")))
			assert.Equal(t, BadRequest, CodeOf(send(c.Context("shop").Stream("/a//b"))))
			require.Len(t, conn.requests, 1)
			assert.Contains(t, conn.requests[0], `"namespace":"shop","path":"/orders"`)
		})
	}
}

func TestAClosedClientSendsNothing(t *testing.T) {
	ctx, conn := t.Context(), new(recorder)
	c := New(conn)
	require.NoError(t, c.Close())
	h := c.Self()
	for service, err := range map[string]error{
		"registry": errorOf(h.Guards(ctx)),
		"runs":     errorOf(h.Runs().Wait(ctx, "run")),
		"identity": errorOf(h.GetToken(ctx, "token")),
		"streams":  h.Stream("/orders").Delete(ctx),
		"egress":   errorOf(h.Rules(ctx)),
		"accounts": errorOf(h.ConnectAccount(ctx, Account{})),
		"hooks":    h.DeleteHook(ctx, "hook"),
	} {
		assert.ErrorIs(t, err, ErrClosed, service)
	}
	assert.Empty(t, conn.requests)
}

func TestTheTargetOfAnAddress(t *testing.T) {
	for address, want := range map[string]struct {
		target string
		tls    bool
	}{
		"127.0.0.1:7411":           {"127.0.0.1:7411", false},
		"http://example.com":       {"example.com:80", false},
		"https://example.com/":     {"example.com:443", true},
		"https://[::1]:8443":       {"[::1]:8443", true},
		"https://example.com/path": {},
		"ftp://example.com":        {},
		"example.com":              {},
	} {
		var d dialConfig
		target, err := d.target(address)
		assert.Equal(t, []any{want.target, want.tls, want.target == ""}, []any{target, d.tls != nil, err != nil}, address)
	}
}
