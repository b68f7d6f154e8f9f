package client

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/itx/itx/internal/wire/chunked"
	"github.com/itx/itx/internal/wire/value"
)

const (
	chunkBytes = 128 << 10
	// bodyIdle is how long a body waits for a reader that has neither finished nor cancelled it.
	bodyIdle = 5 * time.Minute
)

// A servedBody streams the body of one of this program's requests or responses to a remote reader.
type servedBody struct {
	ctx    context.Context // ends when the body is closed
	close  context.CancelFunc
	idle   *time.Timer
	reader io.Reader

	mu  sync.Mutex
	err error
}

// body returns a body that streams from r, and closes r when that is over.
func (e *encoder) body(r io.ReadCloser) value.Value {
	if r == nil || r == http.NoBody {
		return ""
	}
	b := &servedBody{reader: r}
	b.ctx, b.close = context.WithCancel(context.Background())
	b.idle = time.AfterFunc(bodyIdle, b.close)
	live := e.client.exports.add(b, nil)
	context.AfterFunc(b.ctx, func() {
		live.Release()
		b.idle.Stop()
		_ = r.Close() // There is no caller to report it to.
	})
	e.bodies = append(e.bodies, b)
	return value.Live{ID: live.id}.Value()
}

func (b *servedBody) closeWith(ctx context.Context) {
	stop := context.AfterFunc(ctx, b.close)
	context.AfterFunc(b.ctx, func() { stop() })
}

// Call answers "read" with the next chunk, or null at the end, and "cancel" by discarding the rest.
func (b *servedBody) Call(ctx context.Context, call Invocation) (any, error) {
	if len(call.Path) != 1 || call.Path[0] != "read" {
		b.close()
		return Value{}, nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.idle.Stop()
	defer context.AfterFunc(ctx, b.close)()
	if b.err == nil {
		var n int
		chunk := make([]byte, chunkBytes)
		n, b.err = io.ReadAtLeast(b.reader, chunk, 1)
		if n > 0 {
			b.idle.Reset(bodyIdle)
			return Value{text: value.OfBytes(chunk[:n])}, nil
		}
	}
	b.close()
	if errors.Is(b.err, io.EOF) {
		return nil, nil
	}
	return nil, b.err
}

// body returns a reader of the body of a request or a response, and its length if that is known, or -1.
func (v Value) body() (io.ReadCloser, int64, error) {
	if v.IsUndefined() || v.text == value.Null {
		return http.NoBody, 0, nil
	}
	if v.text.Kind() != value.KindLive {
		data, err := v.text.Bytes()
		return io.NopCloser(bytes.NewReader(data)), int64(len(data)), err
	}
	var source Capability
	if err := v.Decode(&source); err != nil {
		return nil, 0, err
	}
	ctx, stop := context.WithCancel(v.client.ctx)
	next := func() ([]byte, error) {
		chunk, err := source.At("read").Call(ctx)
		if err != nil {
			return nil, err
		}
		if chunk.IsUndefined() || chunk.text == value.Null {
			stop()
			return nil, io.EOF
		}
		return chunk.text.Bytes()
	}
	return &chunked.Reader{Next: next, Stop: func() {
		if ctx.Err() == nil {
			stop()
			go source.At("cancel").Call(v.client.ctx) //nolint:errcheck // A body that is gone needs no cancelling.
		}
	}}, -1, nil
}
