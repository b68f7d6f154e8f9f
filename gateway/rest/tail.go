package rest

import (
	"context"
	"errors"
	"io"
	"strconv"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wire/errs"
)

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
