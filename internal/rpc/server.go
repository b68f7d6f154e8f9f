package rpc

import (
	"context"
	"crypto/tls"
	"runtime"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"

	"github.com/itx/itx/internal/errs"
	"github.com/itx/itx/internal/wait"
)

// Flow-control windows. Fixed ones spare the pings that would estimate them.
const (
	streamWindow = 4 << 20
	connWindow   = 16 << 20
)

// ErrDraining is what ends a lasting call when its server is stopping.
var ErrDraining error = errs.Unavailable.Errorf("the server is stopping; connect again")

// A port is a gRPC server that hands each call to a connection.
type port struct {
	conn     grpc.ClientConnInterface
	accept   func(context.Context) (context.Context, []grpc.CallOption, error)
	draining context.Context
}

// NewPublicServer returns a server that offers some services of conn to users. Of a call's metadata,
// only the token and the trace pass. Lasting calls end when draining does.
func NewPublicServer(draining context.Context, conn grpc.ClientConnInterface, tls *tls.Config, descs ...*grpc.ServiceDesc) *grpc.Server {
	accept := func(ctx context.Context) (context.Context, []grpc.CallOption, error) {
		md, _ := metadata.FromIncomingContext(ctx)
		return fromUser(ctx, carrier(md)), nil, nil
	}
	return port{conn, accept, draining}.server(tls, MaxMessageBytes, descs)
}

// NewClusterServer returns a server that offers this process's services to the others of its cluster.
func (c *Channel) NewClusterServer(draining context.Context, tls *tls.Config) *grpc.Server {
	return port{c, c.peers.accept, draining}.server(tls, 2*MaxMessageBytes, c.local)
}

func (p port) server(tls *tls.Config, maxMessage int, descs []*grpc.ServiceDesc) *grpc.Server {
	options := []grpc.ServerOption{
		grpc.MaxRecvMsgSize(maxMessage),
		grpc.StaticStreamWindowSize(streamWindow),
		grpc.StaticConnWindowSize(connWindow),
		grpc.NumStreamWorkers(uint32(64 * runtime.GOMAXPROCS(0))), //nolint:gosec // Small.
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: 10 * time.Second, Timeout: 5 * time.Second}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
	}
	if tls != nil {
		options = append(options, grpc.Creds(credentials.NewTLS(tls)))
	}
	server := grpc.NewServer(options...)
	for _, desc := range descs {
		offered := &grpc.ServiceDesc{ServiceName: desc.ServiceName, Metadata: desc.Metadata}
		for _, m := range methodsOf(desc) {
			name := m.name[len(desc.ServiceName)+len("//"):]
			if m.stream == nil {
				offered.Methods = append(offered.Methods, grpc.MethodDesc{MethodName: name, Handler: p.unary(m)})
				continue
			}
			stream := *m.stream
			stream.Handler = p.stream(m)
			offered.Streams = append(offered.Streams, stream)
		}
		server.RegisterService(offered, nil)
	}
	return server
}

func (p port) unary(m *method) grpc.MethodHandler {
	return func(_ any, ctx context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
		ctx, options, err := p.accept(ctx)
		if err != nil {
			return nil, err
		}
		request, reply := m.input.New().Interface(), m.output.New().Interface()
		if err := decode(request); err != nil {
			return nil, err
		}
		return reply, p.conn.Invoke(ctx, m.name, request, reply, options...)
	}
}

func (p port) stream(m *method) grpc.StreamHandler {
	return func(_ any, stream grpc.ServerStream) error {
		ctx, options, err := p.accept(stream.Context())
		if err != nil {
			return err
		}
		if m.lasting {
			var release func()
			ctx, release = wait.Either(ctx, p.draining)
			defer release()
		}
		if err = relay(ctx, m, stream, p.conn, options...); err == nil {
			return nil
		}
		if m.lasting && p.draining.Err() != nil {
			return ErrDraining
		}
		return errs.From(err)
	}
}
