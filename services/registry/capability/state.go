package capability

import (
	"context"
	"time"

	"google.golang.org/grpc"

	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// Follow is `liveState.subscribe`. It calls a caller's function with the whole state, at first and after each
// patch. A watch that loses its replica starts again.
func Follow[T any, U interface {
	*T
	GetState() string
	GetPatch() string
}](ctx context.Context, callbacks Callbacks, callback value.Value, watch func(context.Context) (grpc.ServerStreamingClient[T], error)) (value.Value, error) {
	return Feed(ctx, callbacks, callback, func(ctx context.Context) (func() ([]value.Value, error), error) {
		var updates grpc.ServerStreamingClient[T]
		var state value.Value
		advance := func() error {
			var update U
			err := wait.Retry(ctx, func() (again bool, err error) {
				if updates == nil {
					updates, err = watch(ctx)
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

// WaitUntilProcessed returns the method `processor.waitUntilProcessed`, given a call that waits for an offset.
func WaitUntilProcessed(reach func(ctx context.Context, on Target, offset int64) error) Method {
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
		err := reach(ctx, on, options.Offset)
		if errs.Is(err, errs.Timeout) {
			return "", errs.Timeout.Errorf("the journal did not reach offset %d within %d ms", options.Offset, options.TimeoutMs)
		}
		return "", err
	}
}
