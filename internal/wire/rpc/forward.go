package rpc

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/peerconn"
)

// forwardedCall marks a call that another replica has admitted, and has sent here because this one holds its shard.
type forwardedCall struct{ grpc.EmptyCallOption }

func isForwarded(options []grpc.CallOption) bool {
	return slices.Contains(options, grpc.CallOption(forwardedCall{}))
}

// route serves a request here if this replica holds its shard, and else at the holder. While the shard
// is between holders it tries again. A request is forwarded once: the second replica serves or refuses it.
func (c *Channel) route(
	ctx context.Context, m *method, request proto.Message, forwarded bool,
	here func() error, there func(context.Context, grpc.ClientConnInterface) error,
) error {
	key, err := m.service.Route(ctx, request)
	if err != nil {
		return err
	}
	if key == "" {
		return here()
	}
	shards := m.service.Shards
	return wait.Retry(ctx, func() (again bool, err error) {
		if _, err = shards.Tenure(key); err == nil {
			err = here()
		} else if peer := shards.Locate(key); peer != nil && !forwarded {
			err = c.forward(ctx, peer, there)
			again = errs.ReasonOf(err) == shard.Moved || mayResend(m, request, err)
		}
		again = again || errors.Is(err, shard.ErrMoved)
		if again {
			shards.Refresh()
		}
		return again && !forwarded, err
	})
}

func (c *Channel) forward(ctx context.Context, peer *shard.Peer, there func(context.Context, grpc.ClientConnInterface) error) error {
	conn, err := c.peers.Conn(peer.Address)
	if err != nil {
		return err
	}
	ctx, release := wait.Either(ctx, peer.Alive)
	defer release()
	err = there(peerconn.WithForwarded(ctx), conn)
	if err != nil && errors.Is(context.Cause(ctx), shard.ErrPeerLost) {
		return shard.ErrPeerLost
	}
	return err
}

// mayResend reports whether a request may be sent again after err: it never left, or its connection
// broke and repeating it does no harm.
func mayResend(m *method, request proto.Message, err error) bool {
	if peerconn.IsUnreachable(err) {
		return true
	}
	if !errs.IsTransport(err) && !errors.Is(err, shard.ErrPeerLost) {
		return false
	}
	if batch, ok := request.(interface {
		GetEvents() []*streamsv1.EventInput
	}); ok && len(batch.GetEvents()) > 0 {
		return Keyed(batch.GetEvents())
	}
	return m.idempotent
}

// Keyed reports whether there are events and each has an idempotency key, so that their commit may be repeated.
func Keyed(events []*streamsv1.EventInput) bool {
	return len(events) > 0 && !slices.ContainsFunc(events, func(e *streamsv1.EventInput) bool { return e.GetIdempotencyKey() == "" })
}

func invokeRemote(ctx context.Context, m *method, request proto.Message, reply any) error {
	err := wait.Retry(ctx, func() (bool, error) {
		err := m.remote.Invoke(ctx, m.name, request, reply)
		return mayResend(m, request, err), err
	})
	if err != nil {
		return errs.From(err)
	}
	return nil
}

func streamRemote(ctx context.Context, m *method, desc *grpc.StreamDesc) (stream grpc.ClientStream, err error) {
	err = wait.Retry(ctx, func() (bool, error) {
		stream, err = m.remote.NewStream(ctx, desc, m.name)
		return peerconn.IsUnreachable(err), err
	})
	return stream, err
}

// routeStream is route for a stream, which can be sent again only until a second message has passed.
func (c *Channel) routeStream(ctx context.Context, m *method, stream *serverEnd, first proto.Message, forwarded bool) error {
	var progressed atomic.Bool
	attempt := func(ctx context.Context, serve func(grpc.ServerStream) error) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		err := serve(&replay{serverEnd: stream.within(ctx), first: first, progressed: &progressed})
		if err != nil && progressed.Load() && (errs.ReasonOf(err) == shard.Moved || peerconn.IsUnreachable(err)) {
			return errs.Unavailable.Errorf("%s", errs.From(err).Message)
		}
		return err
	}
	here := func() error {
		return attempt(ctx, func(s grpc.ServerStream) error { return m.stream.Handler(m.service.Impl, s) })
	}
	return c.route(ctx, m, first, forwarded, here, func(ctx context.Context, peer grpc.ClientConnInterface) error {
		return attempt(ctx, func(s grpc.ServerStream) error { return relay(s.Context(), m, s, peer) })
	})
}

// A replay is a stream whose first message has been read already.
type replay struct {
	*serverEnd
	first      proto.Message
	progressed *atomic.Bool // set once a second message has passed, either way
}

func (r *replay) RecvMsg(into any) error {
	if r.first != nil {
		assign(into, r.first)
		r.first = nil
		return nil
	}
	err := r.serverEnd.RecvMsg(into)
	if err == nil {
		r.progressed.Store(true)
	}
	return err
}

func (r *replay) SendMsg(m any) error {
	r.progressed.Store(true)
	return r.serverEnd.SendMsg(m)
}

// relay copies messages both ways between an incoming stream and a new one on conn, until the new one ends.
func relay(ctx context.Context, m *method, in grpc.ServerStream, conn grpc.ClientConnInterface, options ...grpc.CallOption) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	out, err := conn.NewStream(ctx, m.stream, m.name, options...)
	if err != nil {
		return err
	}
	up := func() {
		for more := true; more; more = m.stream.ClientStreams {
			request := m.input.New().Interface()
			err := in.RecvMsg(request)
			if errors.Is(err, io.EOF) {
				break
			}
			if err != nil {
				cancel(err)
			}
			if err != nil || out.SendMsg(request) != nil {
				return
			}
		}
		_ = out.CloseSend() // RecvMsg reports a broken stream.
	}
	if m.stream.ClientStreams {
		go up()
	} else {
		up()
	}
	for {
		reply := m.output.New().Interface()
		if err := out.RecvMsg(reply); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := in.SendMsg(reply); err != nil {
			return err
		}
	}
}
