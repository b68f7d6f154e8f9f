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

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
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

// tail answers a read that asks for server-sent events. The id of each is its offset.
func (a *api) tail(ctx context.Context, x *exchange, read *streamsv1.ReadRequest) error {
	request := &streamsv1.TailRequest{Namespace: read.GetNamespace(), Path: read.GetPath()}
	if err := x.fillFromQuery(ctx, request); err != nil {
		return err
	}
	// A browser that connects again repeats its URL, so the header overrules that.
	if last := x.r.Header.Get("Last-Event-ID"); last != "" {
		offset, err := strconv.ParseInt(last, 10, 64)
		if err != nil || offset < 0 {
			return errs.BadRequest.Errorf("the header Last-Event-ID must be an offset, not %.40q", last)
		}
		request.AfterOffset, request.FromNow = offset, false
	}
	return a.serveEvents(ctx, x.w, func(ctx context.Context, out *eventWriter) error {
		tail, err := streamsv1.NewStreamsServiceClient(a.Conn).Tail(ctx, request)
		for first := true; err == nil; first = false {
			var news *streamsv1.TailResponse
			if news, err = tail.Recv(); err != nil {
				break
			}
			if first && request.GetFromNow() {
				// An id with no data is no event, but it tells the client where "now" was.
				out.id(news.GetCursor() - int64(len(news.GetEvents())))
				out.pending = append(out.pending, '\n')
			}
			for _, event := range news.GetEvents() {
				out.id(event.GetOffset())
				out.addMessage("", event)
			}
			for _, signal := range news.GetSignals() {
				out.addMessage("signal", signal)
			}
			err = out.flush()
		}
		return err
	})
}

// watch answers any other call that has a stream of replies, with an event for each.
func (a *api) watch(ctx context.Context, desc *grpc.StreamDesc, method string, request proto.Message) error {
	x := exchangeOf(ctx)
	if err := x.fillFromQuery(ctx, request); err != nil {
		return err
	}
	replies, err := replyType(method)
	if err != nil {
		return err
	}
	return a.serveEvents(ctx, x.w, func(ctx context.Context, out *eventWriter) error {
		stream, err := a.Conn.NewStream(ctx, desc, method)
		if err != nil {
			return err
		}
		// After io.EOF, it is RecvMsg that has the call's error.
		if err := stream.SendMsg(request); err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		for err = stream.CloseSend(); err == nil; {
			reply := replies.New().Interface()
			if err = stream.RecvMsg(reply); err == nil {
				out.addMessage("", reply)
				err = out.flush()
			}
		}
		return err
	})
}

func replyType(method string) (protoreflect.MessageType, error) {
	found, err := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(strings.ReplaceAll(method[1:], "/", ".")))
	if err != nil {
		return nil, err
	}
	return protoregistry.GlobalTypes.FindMessageByName(found.(protoreflect.MethodDescriptor).Output().FullName())
}
