package door

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/rpc"
)

const (
	// EventStreamType is the media type of server-sent events.
	EventStreamType = "text/event-stream"
	// heartbeat is how often a comment keeps a quiet stream from being closed by a proxy.
	heartbeat = 10 * time.Second
)

// Events writes server-sent events. The reply begins with its first flush.
type Events struct {
	w       http.ResponseWriter
	pending []byte
	scratch []byte

	mu    sync.Mutex // shared with the heartbeat
	beat  *time.Timer
	ended bool
}

// ServeEvents answers a request with the events that produce writes. An error from before its first flush is
// returned, and nothing has been written. A later one is given to failed, which may add a last event.
func (env Env) ServeEvents(ctx context.Context, w http.ResponseWriter, produce func(context.Context, *Events) error, failed func(*Events, error)) error {
	ctx, release := wait.Either(ctx, env.Draining)
	defer release()
	out := &Events{w: w}
	defer out.end()
	// A client that has stopped reading must not hold up a server that is stopping.
	defer context.AfterFunc(env.Draining, func() {
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(time.Second)) // Without it, closing the server ends the write.
	})()

	err := produce(ctx, out)
	if err != nil && env.Draining.Err() != nil {
		err = rpc.ErrDraining
	}
	switch {
	case err == nil || errors.Is(err, io.EOF):
	case out.beat == nil:
		return err
	default:
		failed(out, err)
	}
	_ = out.Flush() // A client that has gone needs no answer.
	return nil
}

// ID gives the next event an id.
func (e *Events) ID(n int64) {
	e.pending = append(strconv.AppendInt(append(e.pending, "id: "...), n, 10), '\n')
}

// AddMessage adds an event whose data is a message, as JSON.
func (e *Events) AddMessage(name string, m proto.Message) {
	e.scratch = apijson.Codec{}.Append(e.scratch[:0], m)
	e.Add(name, e.scratch)
}

// Add adds an event. JSON has line breaks only between its tokens, where any kind of them means the same.
func (e *Events) Add(name string, json []byte) {
	if name != "" {
		e.pending = append(e.pending, "event: "+name+"\n"...)
	}
	if bytes.IndexByte(json, '\r') >= 0 {
		json = bytes.ReplaceAll(bytes.ReplaceAll(json, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	}
	for line := range bytes.Lines(json) {
		e.pending = append(append(e.pending, "data: "...), line...)
	}
	if len(json) > 0 {
		e.pending = append(e.pending, '\n')
	}
	e.pending = append(e.pending, '\n')
}

// Flush sends the events that have been added.
func (e *Events) Flush() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.beat == nil {
		e.w.Header().Set("Content-Type", EventStreamType)
		e.w.Header().Set("Cache-Control", "no-store")
		e.w.Header().Set("X-Accel-Buffering", "no")
		e.beat = time.AfterFunc(heartbeat, e.sendHeartbeat)
		e.pending = append([]byte(": open\n\n"), e.pending...)
	}
	err := e.write(e.pending)
	// A long replay must not leave its buffers with a tail that then sits idle.
	e.pending = e.pending[:0]
	if cap(e.pending) > 64<<10 {
		e.pending, e.scratch = nil, nil
	}
	return err
}

func (e *Events) write(text []byte) error {
	if _, err := e.w.Write(text); err != nil {
		return err
	}
	return http.NewResponseController(e.w).Flush()
}

func (e *Events) sendHeartbeat() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.ended && e.write([]byte(": heartbeat\n\n")) == nil {
		e.beat.Reset(heartbeat)
	}
}

func (e *Events) end() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.ended = true
	if e.beat != nil {
		e.beat.Stop()
	}
}
