package capability

import (
	"context"
	"slices"

	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// Callbacks is what it takes to call a caller's function after its call has returned.
type Callbacks interface {
	// Linger returns a context that lasts until stop is called or the caller's script or session ends. ok is false
	// if the caller has no session, as over REST.
	Linger(ctx context.Context) (_ context.Context, stop func(), ok bool)
	// Export returns a live value whose calls go to serve, until ctx ends.
	Export(ctx context.Context, serve func(ctx context.Context, path []string, args []value.Value) (value.Value, error)) value.Live
	// CallValue calls a live value that the capability was passed.
	CallValue(ctx context.Context, live value.Live, path []string, args ...value.Value) (value.Value, error)
}

// A Source opens something that yields arguments for a callback, until its context ends.
type Source func(ctx context.Context) (next func() ([]value.Value, error), err error)

// Feed opens a source, and calls a caller's function with all that it yields, one call at a time. It
// returns at once, with the value that disposes of the feed. A call that fails ends it too.
func Feed(ctx context.Context, callbacks Callbacks, callback value.Value, open Source) (value.Value, error) {
	function, err := callback.Live()
	if err != nil {
		return "", errs.BadRequest.Errorf("the last argument must be a function")
	}
	feeding, stop, ok := callbacks.Linger(ctx)
	if !ok {
		return "", errs.BadRequest.Errorf("a callback needs a script or a session; over REST, use server-sent events")
	}
	// Until the source is open, the caller's leaving ends it.
	defer context.AfterFunc(ctx, stop)()
	next, err := open(feeding)
	if err != nil {
		stop()
		return "", err
	}
	go func() {
		defer stop()
		for {
			args, err := next()
			if err == nil {
				_, err = callbacks.CallValue(feeding, function, nil, args...)
			}
			if err != nil {
				return
			}
		}
	}()
	disposer := callbacks.Export(feeding, func(_ context.Context, path []string, _ []value.Value) (value.Value, error) {
		if !slices.Equal(path, []string{"dispose"}) {
			return "", errs.NotFound.Errorf("the only method here is dispose")
		}
		stop()
		return "", nil
	})
	disposer.Disposable = true
	return disposer.Value(), nil
}
