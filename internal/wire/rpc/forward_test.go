package rpc_test

import (
	"context"
	"io"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/cluster/store"
	"github.com/itx/itx/internal/cluster/store/pebble"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/peerconn"
	"github.com/itx/itx/internal/wire/rpc"
)

// A pair is two replicas on loopback. The holder has every shard, and the other forwards to it.
type pair struct {
	other   *rpc.Channel
	address string
	drain   context.CancelFunc
	served  atomic.Int32
	conn    atomic.Pointer[net.Conn] // the last that the holder accepted
	net.Listener
}

func (p *pair) Accept() (net.Conn, error) {
	conn, err := p.Listener.Accept()
	p.conn.Store(&conn)
	return conn, err
}

// newPair gives serve each call that the holder gets, and its number.
func newPair(t *testing.T, serve func(ctx context.Context, p *pair, n int32) error) *pair {
	t.Helper()
	db, err := pebble.Open(t.TempDir(), quiet)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	p := new(pair)
	p.Listener, err = net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	p.address = p.Addr().String()
	replica := func(self store.Replica, serve func(context.Context) error) *rpc.Channel {
		shards, peers := shard.NewHolder("streams", self, db, shard.SoleTTL, quiet), peerconn.NewPool("cluster", nil)
		require.NoError(t, shards.Start(t.Context()))
		t.Cleanup(func() {
			peers.Close()
			require.NoError(t, shards.Close(context.Background()))
		})
		route := func(context.Context, proto.Message) (string, error) { return "key", nil }
		return newChannel(peers, quiet, rpc.Service{Impl: handler{serve: serve}, Route: route, Shards: shards})
	}
	holder := replica(store.Replica{ID: "holder", Address: p.address}, func(ctx context.Context) error { return serve(ctx, p, p.served.Add(1)) })
	p.other = replica(store.Replica{ID: "other", Draining: true}, func(context.Context) error { return errs.Conflict.Errorf("not the holder") })
	var draining context.Context
	draining, p.drain = context.WithCancel(t.Context())
	server := holder.NewClusterServer(draining, nil)
	go server.Serve(p) //nolint:errcheck // It ends with Stop.
	t.Cleanup(server.Stop)
	return p
}

func TestAForwardedCallCarriesItsEnvelopeDeadlineAndError(t *testing.T) {
	p := newPair(t, func(ctx context.Context, _ *pair, _ int32) error {
		_, bounded := ctx.Deadline()
		return errs.NotFound.Errorf("%s at %s", auth.From(ctx).GetGrant().GetKind(), auth.From(ctx).GetOrigin().GetContext()).With("bounded", bounded)
	})
	ctx, cancel := context.WithTimeout(asMember(t), time.Hour)
	defer cancel()
	want := errs.NotFound.Errorf("member at p").With("bounded", true)
	assert.Equal(t, want, read(ctx, p.other, &streamsv1.ReadRequest{Namespace: "p"}))
	messages, err := tailToItsEnd(ctx, p.other, "p")
	assert.Equal(t, []any{1, want}, []any{messages, err})
}

func TestOnlyWhatIsSafeToRepeatIsSentAgain(t *testing.T) {
	appending := func(keys ...string) func(context.Context, grpc.ClientConnInterface) error {
		request := &streamsv1.AppendRequest{Namespace: "p"}
		for _, key := range keys {
			request.Events = append(request.Events, &streamsv1.EventInput{Type: "e", IdempotencyKey: key})
		}
		return func(ctx context.Context, conn grpc.ClientConnInterface) error {
			_, err := streamsv1.NewStreamsServiceClient(conn).Append(ctx, request)
			return err
		}
	}
	reading := func(ctx context.Context, conn grpc.ClientConnInterface) error {
		return read(ctx, conn, &streamsv1.ReadRequest{Namespace: "p"})
	}
	tailing := func(ctx context.Context, conn grpc.ClientConnInterface) error {
		_, err := tailToItsEnd(ctx, conn, "p")
		return err
	}
	broken := func(p *pair) error { return (*p.conn.Load()).Close() }
	moved := func(*pair) error { return shard.ErrMoved }
	for name, c := range map[string]struct {
		call  func(context.Context, grpc.ClientConnInterface) error
		fault func(*pair) error
		again bool
	}{
		"a read whose connection breaks":            {reading, broken, true},
		"a keyed append whose connection breaks":    {appending("a", "b"), broken, true},
		"an unkeyed append whose connection breaks": {appending("a", ""), broken, false},
		"an unkeyed append whose shard has moved":   {appending(""), moved, true},
		"a tail that has begun":                     {tailing, moved, false},
		"a read that the service fails":             {reading, func(*pair) error { return errs.Unavailable.Errorf("offline") }, false},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPair(t, func(_ context.Context, p *pair, n int32) error {
				if n == 1 {
					return c.fault(p)
				}
				return nil
			})
			if err := c.call(asMember(t), p.other); c.again {
				assert.Equal(t, []any{nil, int32(2)}, []any{err, p.served.Load()})
			} else {
				assert.Equal(t, []any{true, int32(1)}, []any{errs.Is(err, errs.Unavailable), p.served.Load()}, err)
			}
		})
	}
}

func TestAClusterPortNeedsTheClustersToken(t *testing.T) {
	p := newPair(t, func(context.Context, *pair, int32) error { return nil })
	for token, accepted := range map[string]bool{"cluster": true, "good": false, "": false} {
		peers := peerconn.NewPool(token, nil)
		defer peers.Close()
		conn, err := peers.Conn(p.address)
		require.NoError(t, err)
		_, err = tailToItsEnd(asMember(t), conn, "p")
		if accepted {
			assert.Equal(t, io.EOF, err)
		} else {
			assert.True(t, errs.Is(err, errs.Unauthenticated), err)
		}
	}
	assert.EqualValues(t, 1, p.served.Load())
}

func TestDrainingEndsOnlyLastingCalls(t *testing.T) {
	p := newPair(t, func(ctx context.Context, p *pair, n int32) error {
		if p.drain(); n == 1 {
			<-ctx.Done()
		}
		return ctx.Err()
	})
	_, err := tailToItsEnd(asMember(t), p.other, "p")
	assert.Equal(t, rpc.ErrDraining, err)
	assert.NoError(t, read(asMember(t), p.other, &streamsv1.ReadRequest{Namespace: "p"}))
}
