// Package rpc connects the services: in one process with no socket and no marshalling, and across
// processes by gRPC. Every call, from any door, passes the one chain in chain.go.
package rpc

import (
	"context"
	"log/slog"
	"reflect"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wire/admission"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/peerconn"
)

// A Service is the implementation of a gRPC service in this process.
type Service struct {
	Desc *grpc.ServiceDesc
	Impl any
	// Internal says that only other services call it. Its calls need no token and are not validated.
	Internal bool
	// Door, if set, returns the context that a request names and the path of the equivalent capability call. The
	// request must then pass the guards on that path, and the handler finds that context as its envelope's origin.
	Door func(request proto.Message) (*registryv1.AdmitRequest, error)
	// Traced says that a confined token's own call is recorded as the call that Door returns would be.
	Traced bool
	// Route returns the key whose holder must serve a request, or "" if any replica may.
	// A handler that returns shard.ErrMoved must have done nothing: the request is routed again.
	Route  func(ctx context.Context, request proto.Message) (string, error)
	Shards *shard.Holder
}

// Anywhere is the [Service.Route] of a service whose every request any replica may serve.
func Anywhere(context.Context, proto.Message) (string, error) { return "", nil }

// An Observer is called at the start of each call that this process serves, and its done at the end.
type Observer func(ctx context.Context, method string) (_ context.Context, done func(error))

// A Channel is a process's connection to every service, wherever it runs. A message is shared, not
// copied, so neither side may change one that it has sent or received.
type Channel struct {
	// Authenticate returns a token's grant. Set it before the first call.
	Authenticate func(ctx context.Context, token string) (*itxv1.Grant, error)

	authority registryv1.AuthorityServiceClient
	limiter   *admission.Limiter
	peers     *peerconn.Pool
	observe   Observer
	log       *slog.Logger
	methods   map[string]*method
	local     []*grpc.ServiceDesc
}

// NewChannel returns a channel with no services. Add them all before the first call.
func NewChannel(peers *peerconn.Pool, observe Observer, log *slog.Logger) *Channel {
	c := &Channel{peers: peers, observe: observe, log: log, methods: map[string]*method{}, limiter: admission.NewLimiter(0)}
	c.authority = registryv1.NewAuthorityServiceClient(c)
	return c
}

// LimitRate sets how many requests of one project the process takes in a second. Call it before the first call.
func (c *Channel) LimitRate(perSecond int) { c.limiter = admission.NewLimiter(perSecond) }

// A method is one RPC, and where it is served.
type method struct {
	name          string // "/package.Service/Method"
	input, output protoreflect.MessageType
	idempotent    bool
	lasting       bool
	unary         grpc.MethodHandler
	stream        *grpc.StreamDesc

	service *Service                 // set if it runs in this process
	remote  grpc.ClientConnInterface // set otherwise
}

func methodsOf(desc *grpc.ServiceDesc) []*method {
	found, err := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(desc.ServiceName))
	if err != nil {
		panic(err) // The generated package that has desc registers it.
	}
	describe := func(name string) *method {
		d := found.(protoreflect.ServiceDescriptor).Methods().ByName(protoreflect.Name(name))
		options := d.Options().(*descriptorpb.MethodOptions)
		input, _ := protoregistry.GlobalTypes.FindMessageByName(d.Input().FullName())
		output, _ := protoregistry.GlobalTypes.FindMessageByName(d.Output().FullName())
		return &method{
			name: "/" + desc.ServiceName + "/" + name, input: input, output: output,
			idempotent: options.GetIdempotencyLevel() != descriptorpb.MethodOptions_IDEMPOTENCY_UNKNOWN,
			lasting:    proto.GetExtension(options, itxv1.E_Lasting).(bool),
		}
	}
	var methods []*method
	for _, unary := range desc.Methods {
		m := describe(unary.MethodName)
		m.unary = unary.Handler
		methods = append(methods, m)
	}
	for i, stream := range desc.Streams {
		m := describe(stream.StreamName)
		m.stream = &desc.Streams[i]
		methods = append(methods, m)
	}
	return methods
}

// Serve adds services that run in this process.
func (c *Channel) Serve(services ...Service) {
	for _, service := range services {
		c.local = append(c.local, service.Desc)
		for _, m := range methodsOf(service.Desc) {
			m.service = &service
			c.methods[m.name] = m
		}
	}
}

// Reach adds services that run in other processes, at a gRPC target.
func (c *Channel) Reach(target string, descs ...*grpc.ServiceDesc) error {
	conn, err := c.peers.Healthy(target)
	if err != nil {
		return err
	}
	for _, desc := range descs {
		for _, m := range methodsOf(desc) {
			m.remote = conn
			c.methods[m.name] = m
		}
	}
	return nil
}

func (c *Channel) method(name string) (*method, error) {
	if m := c.methods[name]; m != nil {
		return m, nil
	}
	return nil, errs.NotFound.Errorf("there is no method %s", name)
}

// Invoke implements grpc.ClientConnInterface.
func (c *Channel) Invoke(ctx context.Context, name string, request, reply any, options ...grpc.CallOption) error {
	m, err := c.method(name)
	if err != nil {
		return err
	}
	if m.remote != nil {
		return invokeRemote(ctx, m, request.(proto.Message), reply)
	}
	result, err := c.serveUnary(ctx, m, request.(proto.Message), isForwarded(options))
	if err == nil {
		assign(reply, result)
	}
	return err
}

// NewStream implements grpc.ClientConnInterface.
func (c *Channel) NewStream(ctx context.Context, desc *grpc.StreamDesc, name string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	m, err := c.method(name)
	if err != nil {
		return nil, err
	}
	if m.remote != nil {
		return streamRemote(ctx, m, desc)
	}
	return pipe(ctx, func(stream *serverEnd) error { return c.serveStream(stream, m, isForwarded(options)) }), nil
}

// assign overwrites one message with a shallow copy of another.
func assign(to, from any) { reflect.ValueOf(to).Elem().Set(reflect.ValueOf(from).Elem()) }
