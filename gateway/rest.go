package gateway

import (
	"context"
	"errors"
	"net/http"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"go.opentelemetry.io/otel/propagation"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wire/rpc"
)

// rest serves /v1 by grpc-gateway's handlers. It is also the connection that they call, which is where
// it adds what they lack: a strict reading of the query, and server-sent events.
type rest struct {
	Config
	sessions *sessions
	mux      *runtime.ServeMux
}

// An exchange is the request that a call is made for.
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

func newREST(config Config, sessions *sessions) (*rest, error) {
	g := &rest{Config: config, sessions: sessions, mux: runtime.NewServeMux(
		runtime.WithMarshalerOption(runtime.MIMEWildcard, marshaler{}),
		runtime.WithUnescapingMode(runtime.UnescapingModeAllCharacters),
		runtime.WithWriteContentLength(),
		runtime.WithErrorHandler(func(_ context.Context, _ *runtime.ServeMux, _ runtime.Marshaler, w http.ResponseWriter, _ *http.Request, err error) {
			if !errors.Is(err, errAnswered) {
				WriteError(w, err)
			}
		}),
		runtime.WithRoutingErrorHandler(func(_ context.Context, _ *runtime.ServeMux, _ runtime.Marshaler, w http.ResponseWriter, r *http.Request, _ int) {
			noRoute(w, r)
		}),
	)}
	ctx := context.Background()
	return g, errors.Join(
		registryv1.RegisterRegistryServiceHandlerClient(ctx, g.mux, registryv1.NewRegistryServiceClient(g)),
		streamsv1.RegisterStreamsServiceHandlerClient(ctx, g.mux, streamsv1.NewStreamsServiceClient(g)),
		agentsv1.RegisterAgentsServiceHandlerClient(ctx, g.mux, agentsv1.NewAgentsServiceClient(g)),
		egressv1.RegisterEgressServiceHandlerClient(ctx, g.mux, egressv1.NewEgressServiceClient(g)),
	)
}

func (g *rest) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	authorization, err := g.sessions.authorization(w, r, r.Header.Get("Authorization"))
	if err != nil {
		WriteError(w, err)
		return
	}
	ctx := propagation.TraceContext{}.Extract(r.Context(), propagation.HeaderCarrier(r.Header))
	ctx = rpc.WithAuthorization(ctx, authorization)
	content, done, err := g.uploads.readBody(ctx, w, r)
	defer done()
	if err != nil {
		WriteError(w, err)
		return
	}
	// The handlers get no headers and no query, so they can pass none of them on.
	address := *r.URL
	address.RawQuery = ""
	bare := http.Request{Method: r.Method, URL: &address, Body: content}
	x := &exchange{w: w, r: r}
	defer func() {
		if x.written != nil {
			x.written()
		}
	}()
	g.mux.ServeHTTP(w, bare.WithContext(context.WithValue(ctx, exchangeKey{}, x)))
}

// Invoke implements grpc.ClientConnInterface.
func (g *rest) Invoke(ctx context.Context, method string, request, reply any, _ ...grpc.CallOption) error {
	x := exchangeOf(ctx)
	if read, ok := request.(*streamsv1.ReadRequest); ok && wantsEvents(x.r) {
		return g.tail(ctx, x, read)
	}
	if err := x.fillFromQuery(ctx, request.(proto.Message)); err != nil {
		return err
	}
	invoke := func() error { return g.Conn.Invoke(ctx, method, request, reply) }
	if x.r.Method != http.MethodGet {
		return invoke()
	}
	var err error
	x.written, err = g.uploads.shares.Read(ctx, func() string {
		share, _ := g.uploads.bearer(ctx)() // The call has just been authenticated.
		return share
	}, reply.(proto.Message), invoke)
	return err
}

// NewStream implements grpc.ClientConnInterface, for calls with one request and a stream of replies.
func (g *rest) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, _ ...grpc.CallOption) (grpc.ClientStream, error) {
	return served{serve: func(request proto.Message) error { return g.watch(ctx, desc, method, request) }}, nil
}

// served is a stream that is answered in full as its request is sent. That always gives an error, so no
// other method is called.
type served struct {
	grpc.ClientStream
	serve func(proto.Message) error
}

func (s served) SendMsg(request any) error { return s.serve(request.(proto.Message)) }
