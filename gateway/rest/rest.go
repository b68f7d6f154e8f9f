// Package rest is the door at /v1: the public services as JSON over HTTP, and their streams as server-sent events.
package rest

import (
	"context"
	"errors"
	"io"
	"net/http"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/itx/itx/gateway/door"
	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wire/apijson"
)

// api serves requests by grpc-gateway's generated handlers. It is also the connection that they call, and there it
// adds what they lack: a strict reading of the query, and server-sent events.
type api struct {
	door.Env
	sessions door.Sessions
	mux      *runtime.ServeMux
}

// An exchange is the HTTP request that a generated handler makes its call for.
type exchange struct {
	w http.ResponseWriter
	r *http.Request
	// written, if set, is called once the reply has been written.
	written func()
}

type exchangeKey struct{}

func exchangeOf(ctx context.Context) *exchange { return ctx.Value(exchangeKey{}).(*exchange) }

// errAnswered stops a generated handler whose reply has been written.
var errAnswered = errors.New("the request has been answered")

// New returns the door.
func New(env door.Env, sessions door.Sessions) (http.Handler, error) {
	a := &api{Env: env, sessions: sessions, mux: runtime.NewServeMux(
		runtime.WithMarshalerOption(runtime.MIMEWildcard, marshaler{}),
		runtime.WithUnescapingMode(runtime.UnescapingModeAllCharacters),
		runtime.WithWriteContentLength(),
		runtime.WithErrorHandler(func(_ context.Context, _ *runtime.ServeMux, _ runtime.Marshaler, w http.ResponseWriter, _ *http.Request, err error) {
			if !errors.Is(err, errAnswered) {
				door.WriteError(w, err)
			}
		}),
		runtime.WithRoutingErrorHandler(func(_ context.Context, _ *runtime.ServeMux, _ runtime.Marshaler, w http.ResponseWriter, r *http.Request, _ int) {
			door.NoRoute(w, r)
		}),
	)}
	ctx := context.Background()
	return door.Handler(a.serve), errors.Join(
		registryv1.RegisterRegistryServiceHandlerClient(ctx, a.mux, registryv1.NewRegistryServiceClient(a)),
		registryv1.RegisterIdentityServiceHandlerClient(ctx, a.mux, registryv1.NewIdentityServiceClient(a)),
		registryv1.RegisterRunsServiceHandlerClient(ctx, a.mux, registryv1.NewRunsServiceClient(a)),
		registryv1.RegisterSetupServiceHandlerClient(ctx, a.mux, registryv1.NewSetupServiceClient(a)),
		streamsv1.RegisterStreamsServiceHandlerClient(ctx, a.mux, streamsv1.NewStreamsServiceClient(a)),
		agentsv1.RegisterNotifyServiceHandlerClient(ctx, a.mux, agentsv1.NewNotifyServiceClient(a)),
		agentsv1.RegisterAgentsServiceHandlerClient(ctx, a.mux, agentsv1.NewAgentsServiceClient(a)),
		egressv1.RegisterEgressServiceHandlerClient(ctx, a.mux, egressv1.NewEgressServiceClient(a)),
		egressv1.RegisterAccountServiceHandlerClient(ctx, a.mux, egressv1.NewAccountServiceClient(a)),
		egressv1.RegisterHookServiceHandlerClient(ctx, a.mux, egressv1.NewHookServiceClient(a)),
	)
}

func (a *api) serve(w http.ResponseWriter, r *http.Request) error {
	authorization, err := a.sessions.Authorization(w, r, r.Header.Get("Authorization"))
	if err != nil {
		return err
	}
	ctx := door.CallContext(r, authorization)
	text, done, err := a.Budget.ReadText(ctx, w, r)
	defer done()
	if err != nil {
		return err
	}
	// The handlers get no headers and no query, so they can pass none of them on.
	address := *r.URL
	address.RawQuery = ""
	bare := http.Request{Method: r.Method, URL: &address, Body: &body{http.NoBody, text}}
	x := &exchange{w: w, r: r}
	defer func() {
		if x.written != nil {
			x.written()
		}
	}()
	a.mux.ServeHTTP(w, bare.WithContext(context.WithValue(ctx, exchangeKey{}, x)))
	return nil
}

// Invoke implements grpc.ClientConnInterface.
func (a *api) Invoke(ctx context.Context, method string, request, reply any, _ ...grpc.CallOption) error {
	x := exchangeOf(ctx)
	if read, ok := request.(*streamsv1.ReadRequest); ok && wantsEvents(x.r) {
		return a.tail(ctx, x, read)
	}
	if err := x.fillFromQuery(ctx, request.(proto.Message)); err != nil {
		return err
	}
	invoke := func() error { return a.Conn.Invoke(ctx, method, request, reply) }
	var err error
	x.written, err = a.Budget.Download(ctx, x.r.Method == http.MethodGet, reply.(proto.Message), invoke)
	return err
}

// NewStream implements grpc.ClientConnInterface, for calls with one request and a stream of replies.
func (a *api) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, _ ...grpc.CallOption) (grpc.ClientStream, error) {
	return served{serve: func(request proto.Message) error { return a.watch(ctx, desc, method, request) }}, nil
}

// served is a stream whose SendMsg writes the whole HTTP reply. That always returns an error, so the generated
// handler calls no other method.
type served struct {
	grpc.ClientStream
	serve func(proto.Message) error
}

func (s served) SendMsg(request any) error { return s.serve(request.(proto.Message)) }

// A body hands the text of a request to [marshaler] with no copy. As a reader it is empty.
type body struct {
	io.ReadCloser
	text []byte
}

// marshaler adapts package apijson to grpc-gateway. It has only the methods that the generated handlers call.
type marshaler struct{ runtime.Marshaler }

func (marshaler) ContentType(any) string        { return "application/json" }
func (marshaler) Marshal(m any) ([]byte, error) { return apijson.Marshal(m.(proto.Message)), nil }

// NewDecoder reads an empty body as a message with no field set.
func (marshaler) NewDecoder(r io.Reader) runtime.Decoder {
	return runtime.DecoderFunc(func(m any) error {
		if text := r.(*body).text; len(text) > 0 {
			return apijson.Unmarshal(text, m.(proto.Message))
		}
		return nil
	})
}
