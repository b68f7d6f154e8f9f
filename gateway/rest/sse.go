package rest

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/itx/itx/gateway/door"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wire/errs"
)

func wantsEvents(r *http.Request) bool {
	return slices.ContainsFunc(r.Header["Accept"], func(accept string) bool { return strings.Contains(accept, door.EventStreamType) })
}

// serveEvents answers a request with the events that produce writes. An error from before its first
// flush is returned, for a plain reply. A later one is the last event.
func (a *api) serveEvents(ctx context.Context, w http.ResponseWriter, produce func(context.Context, *door.Events) error) error {
	err := a.ServeEvents(ctx, w, produce, func(out *door.Events, err error) {
		if !errs.Is(err, errs.Unavailable) { // With no error event, the client connects again.
			out.Add("error", errs.From(err).JSON())
		}
	})
	return cmp.Or(err, errAnswered)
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
	return a.serveEvents(ctx, x.w, func(ctx context.Context, out *door.Events) error {
		tail, err := streamsv1.NewStreamsServiceClient(a.Conn).Tail(ctx, request)
		for first := true; err == nil; first = false {
			var news *streamsv1.TailResponse
			if news, err = tail.Recv(); err != nil {
				break
			}
			if first && request.GetFromNow() {
				// An id with no data is no event, but it tells the client where "now" was.
				out.ID(news.GetCursor() - int64(len(news.GetEvents())))
				out.Add("", nil)
			}
			for _, event := range news.GetEvents() {
				out.ID(event.GetOffset())
				out.AddMessage("", event)
			}
			for _, signal := range news.GetSignals() {
				out.AddMessage("signal", signal)
			}
			err = out.Flush()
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
	return a.serveEvents(ctx, x.w, func(ctx context.Context, out *door.Events) error {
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
				out.AddMessage("", reply)
				err = out.Flush()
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
