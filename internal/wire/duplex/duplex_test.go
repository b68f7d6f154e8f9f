package duplex_test

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/duplex"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/rpc"
	"github.com/itx/itx/internal/wire/value"
)

// A server has one session. Each frame that it sends takes a millisecond.
type server struct {
	registryv1.UnimplementedRegistryServiceServer
	*duplex.Peer
	frames atomic.Int32
}

func (s *server) Session(stream grpc.BidiStreamingServer[registryv1.SessionRequest, registryv1.SessionResponse]) error {
	go func() {
		for {
			frame, err := stream.Recv()
			if err != nil {
				s.Close(err)
				return
			}
			s.Receive(frame)
		}
	}()
	if err := stream.Send(new(registryv1.SessionResponse)); err != nil {
		return err
	}
	return s.Pump(func(b *duplex.Batch) error {
		s.frames.Add(1)
		time.Sleep(time.Millisecond)
		return stream.Send(&registryv1.SessionResponse{Calls: b.Calls, Results: b.Results, Cancels: b.Cancels, Released: b.Released})
	})
}

func connect(t *testing.T, atServer, atClient duplex.Handler) (*server, *duplex.Client) {
	t.Helper()
	s := &server{Peer: duplex.NewPeer(t.Context(), atServer)}
	channel := rpc.NewChannel(nil, func(ctx context.Context, _ string) (context.Context, func(error)) { return ctx, func(error) {} }, slog.New(slog.DiscardHandler))
	channel.Serve(rpc.Service{Desc: &registryv1.RegistryService_ServiceDesc, Impl: s, Internal: true})
	client, err := duplex.Dial(t.Context(), channel, atClient, func(string) {})
	require.NoError(t, err)
	t.Cleanup(func() { time.Sleep(time.Second) }) // The last frame goes.
	return s, client
}

func echo(_ context.Context, call *registryv1.Call) (value.Value, error) {
	return value.Value(call.GetArgs()), nil
}

func hang(ctx context.Context, _ *registryv1.Call) (value.Value, error) {
	<-ctx.Done()
	return "", context.Cause(ctx)
}

func TestConcurrentCallsShareFramesAndGetTheirOwnResults(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, client := connect(t, echo, echo)
		var callers sync.WaitGroup
		for i := range 500 {
			for _, call := range []duplex.Handler{client.Call, s.Call} {
				callers.Go(func() {
					result, err := call(t.Context(), &registryv1.Call{Args: strconv.Itoa(i)})
					assert.Equal(t, []any{value.Of(i), nil}, []any{result, err})
				})
			}
		}
		callers.Wait()
		assert.LessOrEqual(t, s.frames.Load(), int32(2))
	})
}

func TestErrorsCrossWithoutInternalText(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		failures := []error{errs.Conflict.Errorf("taken").With("offset", 3), errors.New("private"), &errs.Error{Code: "MADE_UP", Message: "a\xffb"}}
		_, client := connect(t, func(_ context.Context, call *registryv1.Call) (value.Value, error) {
			return "", failures[call.GetId()-1]
		}, nil)
		for _, want := range []error{failures[0], errs.From(failures[1]), errs.CapabilityError.Errorf("a\uFFFDb")} {
			_, err := client.Call(t.Context(), new(registryv1.Call))
			assert.Equal(t, want, err)
			assert.False(t, client.Ended(err))
		}
	})
}

func TestDeadlinesAndCancellationReachTheHandler(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		deadlines := make(chan time.Time, 1)
		_, client := connect(t, func(ctx context.Context, call *registryv1.Call) (value.Value, error) {
			deadline, _ := ctx.Deadline()
			defer func() { deadlines <- deadline }()
			return hang(ctx, call)
		}, nil)
		began := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		time.AfterFunc(time.Second, cancel)
		_, err := client.Call(ctx, new(registryv1.Call))
		require.ErrorIs(t, err, context.Canceled)
		assert.Equal(t, time.Hour, (<-deadlines).Sub(began))
		assert.Equal(t, time.Second, time.Since(began))
	})
}

func TestCallsInFlightFailWithTheirSession(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, client := connect(t, hang, nil)
		time.AfterFunc(time.Second, func() { s.Close(errs.Unavailable.Errorf("stopping")) })
		_, err := client.Call(t.Context(), new(registryv1.Call))
		require.EqualError(t, err, "stopping")
		synctest.Wait()
		_, err = client.Call(t.Context(), new(registryv1.Call))
		assert.True(t, client.Ended(err))
	})
}

func TestAClientWaitsItsTurnButANestedCallDoesNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s *server
		var client *duplex.Client
		var arrived atomic.Int32
		type mark struct{}
		s, client = connect(t, func(ctx context.Context, call *registryv1.Call) (value.Value, error) {
			if cause := s.Cause(call.GetCause()); cause != nil {
				return value.Of(cause.Value(mark{})), nil
			}
			arrived.Add(1)
			return "", wait.For(ctx, time.Hour)
		}, func(ctx context.Context, _ *registryv1.Call) (value.Value, error) {
			return client.Call(ctx, new(registryv1.Call))
		})
		var callers sync.WaitGroup
		for range 1100 {
			callers.Go(func() {
				_, err := client.Call(t.Context(), new(registryv1.Call))
				assert.NoError(t, err)
			})
		}
		synctest.Wait()
		result, err := s.Call(context.WithValue(t.Context(), mark{}, "outer"), new(registryv1.Call))
		require.NoError(t, err)
		assert.Equal(t, []any{value.Of("outer"), int32(1024)}, []any{result, arrived.Load()})
		callers.Wait()
	})
}

func TestAnEndThatStopsReadingCostsBoundedMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		peer, args := duplex.NewPeer(t.Context(), nil), strings.Repeat("x", 1<<20)
		refusals := make(chan error, 100)
		for range cap(refusals) {
			go func() {
				_, err := peer.Call(t.Context(), &registryv1.Call{Args: args})
				refusals <- err
			}()
			synctest.Wait()
		}
		assert.Len(t, refusals, 100-64)
		assert.True(t, errs.Is(<-refusals, errs.LimitExceeded))
	})
}

func TestARepeatedIDEndsTheSession(t *testing.T) {
	peer := duplex.NewPeer(t.Context(), hang)
	peer.Receive(&registryv1.SessionRequest{Calls: []*registryv1.Call{{Id: 1}}, Results: []*registryv1.Result{{Id: 9}}, Cancels: []uint64{9}})
	require.NoError(t, peer.Context().Err(), "a late result or cancellation is no fault")
	peer.Receive(&registryv1.SessionRequest{Calls: []*registryv1.Call{{Id: 1}}})
	assert.True(t, errs.Is(context.Cause(peer.Context()), errs.BadRequest))
}

func TestFinishAnswersWhatWasAsked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		peer := duplex.NewPeer(t.Context(), func(ctx context.Context, _ *registryv1.Call) (value.Value, error) {
			return "1", wait.For(ctx, time.Minute)
		})
		var answered atomic.Int32
		go peer.Pump(func(b *duplex.Batch) error { //nolint:errcheck // It ends with the test.
			for range b.Results {
				answered.Add(1)
			}
			return nil
		})
		peer.Receive(&registryv1.SessionRequest{Calls: []*registryv1.Call{{Id: 1}, {Id: 2}}})
		gone := errors.New("gone")
		peer.Finish(gone)
		assert.EqualValues(t, 2, answered.Load())
		_, err := peer.Call(t.Context(), new(registryv1.Call))
		assert.Equal(t, gone, err)
	})
}
