package capability

import (
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// BindSubscribe returns the method `liveState.subscribe`, given the RPC that watches the state. The method calls a
// caller's function with the whole state, at first and after each patch. A watch that loses its replica starts again.
func BindSubscribe[T any, Q Message[T], R any, U interface {
	*R
	GetState() string
	GetPatch() string
}](callbacks Callbacks, watch RPC[Q, grpc.ServerStreamingClient[R]]) Method {
	return func(ctx context.Context, on Target, args []value.Value) (value.Value, error) {
		return Feed(ctx, callbacks, Arg(args, 0), func(ctx context.Context) (func() ([]value.Value, error), error) {
			var updates grpc.ServerStreamingClient[R]
			var state value.Value
			advance := func() error {
				var update U
				err := wait.Retry(ctx, func() (again bool, err error) {
					if updates == nil {
						request, _ := Request[T, Q](on, nil) // Only an argument can be wrong.
						updates, err = watch(ctx, request)
					}
					if err == nil {
						update, err = updates.Recv()
					}
					if err != nil {
						updates = nil
					}
					return errs.Is(err, errs.Unavailable), err
				})
				if err == nil {
					state, err = processor.Update{State: value.Value(update.GetState()), Patch: value.Value(update.GetPatch())}.Apply(state)
				}
				return err
			}
			// The first state is read here, so that a refusal reaches the caller.
			given := false
			return func() (_ []value.Value, err error) {
				if given {
					err = advance()
				}
				given = true
				return []value.Value{value.Escape(state)}, err
			}, advance()
		})
	}
}

// BindWait returns the method `processor.waitUntilProcessed`, given an RPC that waits for its request's `offset`.
func BindWait[T any, Q Message[T], R proto.Message](snapshot RPC[Q, R]) Method {
	waitFor := Bind(snapshot, Nothing, "offset")
	return func(ctx context.Context, on Target, args []value.Value) (value.Value, error) {
		options := struct {
			Offset    int64 `json:"offset"`
			TimeoutMs int32 `json:"timeoutMs"`
		}{TimeoutMs: 30_000}
		if err := Arg(args, 0).Decode(&options); err != nil {
			return "", err
		}
		ctx, cancel := context.WithTimeout(ctx, time.Duration(options.TimeoutMs)*time.Millisecond)
		defer cancel()
		_, err := waitFor(ctx, on, []value.Value{value.Of(options.Offset)})
		if errs.Is(err, errs.Timeout) {
			return "", errs.Timeout.Errorf("the journal did not reach offset %d within %d ms", options.Offset, options.TimeoutMs)
		}
		return "", err
	}
}
