package duplex

import (
	"context"
	"errors"
	"io"

	"google.golang.org/grpc"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// maxClientCalls is how many calls a client has in flight before more wait their turn.
const maxClientCalls = 1024

// A Client is the end of a session that dialed.
type Client struct {
	*Peer
	slots chan struct{}
}

type causeKey struct{}

// Dial opens a session, which lasts until ctx ends, and returns once the server has accepted it.
// released is called with the id of each live value whose provision has ended, and must not block.
func Dial(ctx context.Context, conn grpc.ClientConnInterface, handle Handler, released func(liveID string)) (*Client, error) {
	c := &Client{slots: make(chan struct{}, maxClientCalls)}
	c.Peer = NewPeer(ctx, func(ctx context.Context, call *registryv1.Call) (value.Value, error) {
		return handle(context.WithValue(ctx, causeKey{}, cause{c, call.GetId()}), call)
	})
	stream, err := registryv1.NewRegistryServiceClient(conn).Session(c.ctx)
	if err == nil {
		_, err = stream.Recv()
	}
	if err != nil {
		c.Close(err)
		return nil, errs.From(err)
	}
	go func() {
		// If sending fails, receiving has the reason.
		_ = c.Pump(func(b *Batch) error {
			return stream.Send(&registryv1.SessionRequest{Calls: b.Calls, Results: b.Results, Cancels: b.Cancels, Adapter: b.Adapter})
		})
	}()
	go func() {
		for {
			frame, err := stream.Recv()
			if errors.Is(err, io.EOF) {
				err = errs.Unavailable.Errorf("the server ended the session")
			}
			if err != nil {
				c.Close(errs.From(err))
				return
			}
			for _, liveID := range frame.GetReleased() {
				released(liveID)
			}
			c.Receive(frame)
		}
	}()
	return c, nil
}

// SetAdapter names the client's live value that turns an object of live values into one, when a later call provides it.
func (c *Client) SetAdapter(liveID string) {
	c.out.add(len(liveID), func(b *Batch) { b.Adapter = liveID })
}

// A cause is the server's call that a handler is answering.
type cause struct {
	client *Client
	id     uint64
}

// Answering reports whether ctx is that of one of the client's handlers.
func (c *Client) Answering(ctx context.Context) bool {
	within, _ := ctx.Value(causeKey{}).(cause)
	return within.client == c
}

// Call is [Peer.Call], except that it waits for its turn. A call made under a handler's context is nested
// in the call that the handler answers, and never waits.
func (c *Client) Call(ctx context.Context, call *registryv1.Call) (value.Value, error) {
	if c.Answering(ctx) {
		call.Cause = ctx.Value(causeKey{}).(cause).id
	}
	if call.GetCause() == 0 {
		select {
		case c.slots <- struct{}{}:
			defer func() { <-c.slots }()
		case <-ctx.Done():
			return "", context.Cause(ctx)
		}
	}
	if err := c.AwaitRoom(ctx); err != nil {
		return "", err
	}
	return c.Peer.Call(ctx, call)
}
