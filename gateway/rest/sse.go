package rest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/rpc"
)

const (
	eventStreamType = "text/event-stream"
	// heartbeat is how often a comment keeps a quiet stream from being closed by a proxy.
	heartbeat = 10 * time.Second
)

func wantsEvents(r *http.Request) bool {
	return slices.ContainsFunc(r.Header["Accept"], func(accept string) bool { return strings.Contains(accept, eventStreamType) })
}

// An eventWriter writes server-sent events. The reply begins with its first flush.
type eventWriter struct {
	w       http.ResponseWriter
	pending []byte
	scratch []byte

	mu    sync.Mutex // shared with the heartbeat
	beat  *time.Timer
	ended bool
}

// serveEvents answers a request with the events that produce writes. An error from before its first
// flush is returned, for a plain reply. A later one is the last event.
func (a *api) serveEvents(ctx context.Context, w http.ResponseWriter, produce func(context.Context, *eventWriter) error) error {
	ctx, release := wait.Either(ctx, a.Draining)
	defer release()
	out := &eventWriter{w: w}
	defer out.end()
	// A client that has stopped reading must not hold up a server that is stopping.
	defer context.AfterFunc(a.Draining, func() {
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(time.Second)) // Without it, closing the server ends the write.
	})()

	err := produce(ctx, out)
	if a.Draining.Err() != nil {
		err = rpc.ErrDraining
	}
	switch {
	case err == nil || errors.Is(err, io.EOF):
	case out.beat == nil:
		return err
	case errs.Is(err, errs.Unavailable):
		// End with no error event, so that the client connects again.
	default:
		out.add("error", errs.From(err).JSON())
	}
	_ = out.flush() // A client that has gone needs no answer.
	return errAnswered
}

// id gives the next event an id.
func (e *eventWriter) id(n int64) {
	e.pending = append(strconv.AppendInt(append(e.pending, "id: "...), n, 10), '\n')
}

func (e *eventWriter) addMessage(name string, m proto.Message) {
	e.scratch = apijson.Codec{}.Append(e.scratch[:0], m)
	e.add(name, e.scratch)
}

// add adds an event. JSON has line breaks only between its tokens, where any kind of them means the same.
func (e *eventWriter) add(name string, json []byte) {
	if name != "" {
		e.pending = append(e.pending, "event: "+name+"\n"...)
	}
	if bytes.IndexByte(json, '\r') >= 0 {
		json = bytes.ReplaceAll(bytes.ReplaceAll(json, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	}
	for line := range bytes.Lines(json) {
		e.pending = append(append(e.pending, "data: "...), line...)
	}
	e.pending = append(e.pending, "\n\n"...)
}

func (e *eventWriter) flush() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.beat == nil {
		e.w.Header().Set("Content-Type", eventStreamType)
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

func (e *eventWriter) write(text []byte) error {
	if _, err := e.w.Write(text); err != nil {
		return err
	}
	return http.NewResponseController(e.w).Flush()
}

func (e *eventWriter) sendHeartbeat() {
	e.mu.Lock()
	defer e.mu.Unlock()
	if !e.ended && e.write([]byte(": heartbeat\n\n")) == nil {
		e.beat.Reset(heartbeat)
	}
}

func (e *eventWriter) end() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.ended = true
	if e.beat != nil {
		e.beat.Stop()
	}
}
