package live_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/live"
)

// A frameStream is the server's end of a session whose frames a test writes and reads.
type frameStream struct {
	grpc.ServerStream
	ctx context.Context
	in  chan *registryv1.SessionRequest
	out chan *registryv1.SessionResponse
}

func (s frameStream) Context() context.Context { return s.ctx }

func (s frameStream) Send(frame *registryv1.SessionResponse) error {
	s.out <- frame
	return nil
}

func (s frameStream) Recv() (*registryv1.SessionRequest, error) {
	select {
	case frame := <-s.in:
		return frame, nil
	case <-s.ctx.Done():
		return nil, s.ctx.Err()
	}
}

func TestAnAdapterReplacesWhatIsProvidedAndAFailureReleasesThat(t *testing.T) {
	_, table, _ := newCluster(t)
	s := frameStream{ctx: t.Context(), in: make(chan *registryv1.SessionRequest), out: make(chan *registryv1.SessionResponse, 8)}
	dispatched := make(chan value.Value, 1)
	go table.Accept(s, func(_ context.Context, call live.Call) (value.Value, error) { //nolint:errcheck // It ends with the test.
		dispatched <- call.Args[0]
		return "", errs.Unavailable.Errorf("the mounted server is down")
	})
	<-s.out
	const object = `{"f":{"$itx":"live","id":"f"}}`
	provide := func(id uint64, adapter, capability string) *registryv1.SessionResponse {
		s.in <- &registryv1.SessionRequest{Adapter: adapter, Calls: []*registryv1.Call{
			{Id: id, Ref: "shop", Path: []string{"other", "provideCapability"}, Args: `[{"capability":` + capability + `}]`},
		}}
		return <-s.out
	}
	assert.Len(t, provide(1, "", object).GetResults(), 1, "there is no adapter yet")
	assert.Contains(t, <-dispatched, `"f":`)
	assert.Len(t, provide(2, "adapter", `{"type":"dynamic-worker","f":{"$itx":"live","id":"f"}}`).GetResults(), 1, "an address is not adapted")
	assert.Contains(t, <-dispatched, `"f":`)

	calls := provide(3, "", object).GetCalls()
	require.Len(t, calls, 1)
	assert.Equal(t, "adapter", calls[0].GetLiveId())
	assert.JSONEq(t, "["+object+"]", calls[0].GetArgs())
	s.in <- &registryv1.SessionRequest{Results: []*registryv1.Result{{Id: calls[0].GetId(), Value: `{"$itx":"live","id":"one"}`}}}
	assert.Regexp(t, `^\{"capability":\{"\$itx":"live","id":"[^"]+\.one"`, string(<-dispatched))
	assert.Equal(t, []string{"one"}, (<-s.out).GetReleased())
}
