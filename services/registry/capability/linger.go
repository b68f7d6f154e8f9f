package capability

import (
	"context"

	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// A Source opens something that yields arguments for a callback, until its context ends.
type Source func(ctx context.Context) (next func() ([]value.Value, error), err error)

// Feed opens a source, and calls a caller's function with all that it yields, one call at a time. It
// returns at once, with the value that disposes of the feed. A call that fails ends it too.
func Feed(ctx context.Context, host Host, callback value.Value, open Source) (value.Value, error) {
	function, err := callback.Live()
	if err != nil {
		return "", errs.BadRequest.Errorf("the last argument must be a function")
	}
	stopped := make(chan func(), 1)
	work, ok := host.Linger(ctx, func(_ context.Context, path []string) (value.Value, error) {
		if len(path) != 1 || path[0] != "dispose" {
			return "", errs.NotFound.Errorf("the only method here is dispose")
		}
		select {
		case stop := <-stopped:
			stop()
		default:
		}
		return "", nil
	})
	if !ok {
		return "", errs.BadRequest.Errorf("a callback needs a script or a session; over REST, use server-sent events")
	}
	stopped <- work.Stop
	// Until the source is open, the caller's leaving ends it.
	defer context.AfterFunc(ctx, work.Stop)()
	next, err := open(work.Context)
	if err != nil {
		work.Stop()
		return "", err
	}
	go func() {
		defer work.Stop()
		for {
			args, err := next()
			if err == nil {
				_, err = host.CallLive(work.Context, function, nil, args...)
			}
			if err != nil {
				return
			}
		}
	}()
	work.Value.Disposable = true
	return work.Value.Value(), nil
}
