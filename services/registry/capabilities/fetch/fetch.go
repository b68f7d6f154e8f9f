// Package fetch is the default `fetch`, which hands requests to egress.
package fetch

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"

	"google.golang.org/grpc"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wire/chunked"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
)

const chunkBytes = 128 << 10

// Sessions is what fetch needs of its caller's script or session. The methods are those of live.Table.
type Sessions interface {
	Body(ctx context.Context, body value.Value) (io.ReadCloser, error)
	Inline(ctx context.Context, v value.Value) (value.Value, error)
	Stream(ctx context.Context, r io.ReadCloser) (value.Value, error)
	Outlast(ctx context.Context) (_ context.Context, keep, stop func())
	Held(ctx context.Context, approvalID string) (resume func(), err error)
}

type fetch struct {
	egress   egressv1.EgressServiceClient
	vault    egressv1.VaultServiceClient
	holds    egressv1.HoldServiceClient
	sessions Sessions
}

// New returns the capability.
func New(conn grpc.ClientConnInterface, sessions Sessions) capability.Capability {
	return fetch{egressv1.NewEgressServiceClient(conn), egressv1.NewVaultServiceClient(conn), egressv1.NewHoldServiceClient(conn), sessions}
}

// An exchange is one request and its response.
type exchange struct {
	ctx     context.Context
	fail    context.CancelCauseFunc
	receive func() (*egressv1.FetchResponse, error)
	witness capability.Witness // or nil
}

func (f fetch) Call(ctx context.Context, call capability.Call) (value.Value, error) {
	if len(call.Path) > 0 {
		return "", errs.NotFound.Errorf("fetch is a function, and has no member %.100q", call.Path[0])
	}
	request, err := requestOf(call.Args)
	if err != nil {
		return "", err
	}
	lasting, keep, stop := f.sessions.Outlast(ctx)
	e := &exchange{witness: capability.WitnessOf(ctx)}
	e.ctx, e.fail = context.WithCancelCause(lasting)
	head, err := f.send(e, call, request)
	if err != nil {
		stop()
		return "", cmp.Or(context.Cause(ctx), err)
	}
	if head.GetNext() != nil {
		stop()
		return follow(ctx, call, head.GetNext())
	}

	response := value.Response{Status: int(head.GetStatus()), StatusText: head.GetStatusText(), URL: head.GetUrl(), Redirected: head.GetRedirected()}
	for _, header := range head.GetHeaders() {
		response.Headers = append(response.Headers, [2]string{header.GetName(), header.GetValue()})
	}
	if head.GetMore() {
		keep()
		response.Body, err = f.sessions.Stream(ctx, &chunked.Reader{Chunk: head.GetBody(), Next: e.chunk, Stop: stop})
		return response.Value(), err
	}
	stop()
	if len(head.GetBody()) > 0 {
		response.Body = value.OfBody(head.GetBody())
	}
	return response.Value(), nil
}

// send returns the message that has the response's head, or the next request.
func (f fetch) send(e *exchange, call capability.Call, request value.Request) (*egressv1.FetchResponse, error) {
	first := &egressv1.FetchRequest{Ref: capability.Origin(e.ctx).Ref, Method: request.Method, Url: request.URL, Redirect: request.Redirect, More: isStreamed(request)}
	for _, header := range request.Headers {
		if header[0] == capability.LiteralBody {
			first.LiteralBody = true
		} else {
			first.Headers = append(first.Headers, &egressv1.Header{Name: header[0], Value: header[1]})
		}
	}
	var err error
	if first.Body, err = wholeBody(request); err != nil {
		return nil, err
	}
	// A WebSocket's messages cannot be sent again. Its redirect is refused, since no gate would see it.
	if call.Again != nil && cmp.Or(first.GetRedirect(), "follow") == "follow" {
		first.Redirect = "return"
		if hasHeader(request, "upgrade") {
			first.Redirect = "error"
		}
	}
	open := f.egress.Fetch
	if call.Approved {
		open = f.holds.FetchApproved
	}
	stream, err := open(e.ctx)
	if err != nil {
		return nil, err
	}
	e.receive = stream.Recv
	_ = stream.Send(first) // If it fails, Recv returns the reason.
	if first.GetMore() {
		go func() {
			if err := f.upload(e.ctx, stream, request.Body); err != nil {
				e.fail(errs.From(err).Prefixf("reading the request's body"))
			}
		}()
	} else {
		_ = stream.CloseSend() // Likewise.
	}
	head, err := e.next()
	for err == nil && head.GetApprovalId() != "" { // A redirect may be held in its turn.
		head, err = f.awaitApproval(e, head.GetApprovalId())
	}
	return head, err
}

func (f fetch) upload(ctx context.Context, stream egressv1.EgressService_FetchClient, body value.Value) error {
	r, err := f.sessions.Body(ctx, body)
	if err != nil {
		return err
	}
	defer r.Close() //nolint:errcheck // It is only read.
	for buffer := make([]byte, chunkBytes); ; {
		n, err := r.Read(buffer)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		more := err == nil
		if err := stream.Send(&egressv1.FetchRequest{Body: bytes.Clone(buffer[:n]), More: more}); err != nil || !more {
			return stream.CloseSend()
		}
	}
}

func (f fetch) awaitApproval(e *exchange, id string) (*egressv1.FetchResponse, error) {
	resume, err := f.sessions.Held(e.ctx, id)
	if err != nil {
		return nil, err
	}
	defer resume()
	head, err := e.next()
	err = capability.Await(e.ctx, f.holds, id, err, func(again grpc.ServerStreamingClient[egressv1.AwaitResponse]) (err error) {
		e.receive = func() (*egressv1.FetchResponse, error) {
			part, err := again.Recv()
			return part.GetResponse(), err
		}
		head, err = e.next()
		return err
	})
	return head, err
}

// next returns the next message, but for one that only says which requests were sent.
func (e *exchange) next() (*egressv1.FetchResponse, error) {
	for {
		part, err := e.receive()
		if err != nil {
			return nil, cmp.Or(context.Cause(e.ctx), err)
		}
		for _, sent := range part.GetRequests() {
			if e.witness != nil {
				e.witness.Requested(e.ctx, &registryv1.TracedRequest{Method: sent.GetMethod(), Url: sent.GetUrl(), Status: sent.GetStatus(), Secrets: sent.GetSecrets()})
			}
		}
		if len(part.GetRequests()) == 0 || part.GetStatus() != 0 || part.GetApprovalId() != "" || part.GetNext() != nil {
			return part, nil
		}
	}
}

// chunk returns the next part of the response's body.
func (e *exchange) chunk() ([]byte, error) {
	part, err := e.next()
	if err == nil && !part.GetMore() {
		err = io.EOF
	}
	return part.GetBody(), err
}

// requestOf reads the arguments of `fetch`: a Request or a URL, and perhaps the options that change it.
func requestOf(args []value.Value) (request value.Request, err error) {
	if input := capability.Arg(args, 0); input.IsString() {
		err = input.Decode(&request.URL)
	} else if request, err = input.Request(); err != nil {
		return request, errs.BadRequest.Errorf("fetch takes a URL or a Request, and then options")
	}
	var init struct {
		Method   string      `json:"method"`
		Headers  value.Value `json:"headers"`
		Body     value.Value `json:"body"`
		Redirect string      `json:"redirect"`
	}
	if err := cmp.Or(err, capability.Arg(args, 1).Decode(&init)); err != nil {
		return request, errs.From(err).Prefixf("fetch's options")
	}
	if !init.Headers.IsNullish() {
		if request.Headers, err = capability.Headers(init.Headers); err != nil {
			return request, err
		}
	}
	// One spelling, so that a gate's condition sees what is sent.
	request.Method = strings.ToUpper(cmp.Or(init.Method, request.Method, http.MethodGet))
	if request.Redirect = cmp.Or(init.Redirect, request.Redirect); !slices.Contains([]string{"", "follow", "manual", "error"}, request.Redirect) {
		return request, errs.BadRequest.Errorf(`redirect must be "follow", "manual" or "error"`)
	}
	for i, header := range request.Headers {
		request.Headers[i][0] = strings.ToLower(header[0])
	}
	request.Body = cmp.Or(init.Body, request.Body)
	if request.Body.IsNullish() {
		request.Body = ""
	} else if kind := request.Body.Kind(); !request.Body.IsString() && kind != value.KindBytes && kind != value.KindLive {
		return request, errs.BadRequest.Errorf("a request's body must be a string or bytes; send JSON as its text")
	}
	return request, nil
}

func hasHeader(request value.Request, name string) bool {
	return slices.ContainsFunc(request.Headers, func(header [2]string) bool { return header[0] == name })
}

func isStreamed(request value.Request) bool { return request.Body.Kind() == value.KindLive }

// wholeBody returns the body of a request, unless it has none or it streams.
func wholeBody(request value.Request) ([]byte, error) {
	if request.Body == "" || isStreamed(request) {
		return nil, nil
	}
	return request.Body.Bytes()
}
