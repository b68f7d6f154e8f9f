package live

import (
	"bytes"
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/itx/itx/internal/wire/chunked"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/limits"
	"github.com/itx/itx/internal/wire/value"
)

const (
	chunkBytes = 128 << 10
	// bodyIdle is how long a body waits for a reader that has neither finished nor cancelled it.
	bodyIdle   = 5 * time.Minute
	cancelTime = 5 * time.Second
)

// readWhole reads and closes a body that has at most [limits.WholeBodyBytes] bytes.
func readWhole(r io.ReadCloser) (value.Value, error) {
	defer r.Close() //nolint:errcheck // It is only read.
	data, err := io.ReadAll(io.LimitReader(r, limits.WholeBodyBytes+1))
	if err == nil && len(data) > limits.WholeBodyBytes {
		err = errs.LimitExceeded.Errorf("the body is over %d MiB, the limit for one that cannot stream here", limits.WholeBodyBytes>>20)
	}
	if err != nil {
		return "", err
	}
	return value.OfBody(data), nil
}

// Inline returns v with each streamed body read into it.
func (t *Table) Inline(ctx context.Context, v value.Value) (value.Value, error) {
	return v.RewriteBodies(func(body value.Live) (value.Value, error) { return readWhole(t.reader(ctx, body)) })
}

// Body returns a request's or a response's body as a reader, which works until ctx ends.
func (t *Table) Body(ctx context.Context, body value.Value) (io.ReadCloser, error) {
	if body.Kind() == value.KindLive {
		source, err := body.Live()
		return t.reader(ctx, source), err
	}
	var data []byte
	var err error
	if !body.IsUndefined() && body != value.Null {
		data, err = body.Bytes()
	}
	return io.NopCloser(bytes.NewReader(data)), err
}

func (t *Table) reader(ctx context.Context, source value.Live) io.ReadCloser {
	target := targetOf(source)
	ctx, stop := context.WithCancel(ctx) //nolint:gosec // Close calls it.
	forget := context.AfterFunc(ctx, func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cancelTime)
		defer cancel()
		_, _ = t.Call(ctx, target, []string{"cancel"}, nil) // A body that is gone needs no cancelling.
	})
	return &chunked.Reader{Stop: stop, Next: func() ([]byte, error) {
		chunk, err := t.Call(ctx, target, []string{"read"}, nil)
		if err != nil {
			return nil, err
		}
		if chunk.IsNullish() {
			forget()
			return nil, io.EOF
		}
		return chunk.Bytes()
	}}
}

// stream returns a body that reads r for a session, and closes r when either ends.
func (t *Table) stream(ctx context.Context, session string, r io.ReadCloser) value.Live {
	open, stop := t.within(ctx, session)
	idle := time.AfterFunc(bodyIdle, stop)
	context.AfterFunc(open, func() {
		idle.Stop()
		_ = r.Close() // No one is left to tell.
	})
	var reading sync.Mutex
	var chunk []byte
	var failed error
	return t.Export(open, func(ctx context.Context, path []string, _ []value.Value) (value.Value, error) {
		if len(path) != 1 || path[0] != "read" {
			stop()
			return "", nil
		}
		reading.Lock()
		defer reading.Unlock()
		idle.Stop()
		defer context.AfterFunc(ctx, stop)()
		if failed == nil {
			if chunk == nil {
				chunk = make([]byte, chunkBytes)
			}
			var n int
			if n, failed = io.ReadAtLeast(r, chunk, 1); n > 0 {
				idle.Reset(bodyIdle)
				return value.OfBytes(chunk[:n]), nil
			}
		}
		stop()
		if errors.Is(failed, io.EOF) {
			return value.Null, nil
		}
		return "", failed
	})
}
