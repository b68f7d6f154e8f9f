package rpc

import (
	"context"
	"crypto/tls"
	"path"
	"runtime"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"

	"github.com/itx/itx/internal/cluster/fair"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/admission"
	"github.com/itx/itx/internal/wire/dial"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/limits"
	"github.com/itx/itx/internal/wire/peerconn"
)

// requestWindow is the flow-control window of a call: what it may send before the server reads it.
// A larger message opens the window as it is read.
const requestWindow = 1 << 20

// ErrDraining is what ends a lasting call when its server is stopping.
var ErrDraining error = errs.Unavailable.Errorf("the server is stopping; connect again")

// A port is a gRPC server that hands each call to a connection.
type port struct {
	draining context.Context
	// users is where the calls of users go, and public is what they may call.
	users   grpc.ClientConnInterface
	public  []*grpc.ServiceDesc
	grantOf admission.GrantLookup
	shares  *admission.Shares
	// cluster, if set, serves the calls that carry the cluster's token.
	cluster *Channel
}

// NewPublicServer returns a server that offers some services of conn to users. Of a call's metadata,
// only the token and the trace pass. Lasting calls end when draining does.
func NewPublicServer(draining context.Context, conn grpc.ClientConnInterface, tls *tls.Config, descs ...*grpc.ServiceDesc) *grpc.Server {
	return port{draining: draining, users: conn, public: descs}.server(tls, limits.MessageBytes, descs)
}

// NewClusterServer returns a server that offers this process's services to the others of its cluster.
func (c *Channel) NewClusterServer(draining context.Context, tls *tls.Config) *grpc.Server {
	return c.NewSharedServer(draining, nil, tls)
}

// NewSharedServer returns a server that is a cluster server to calls with the cluster's token, and a
// public one to all others.
func (c *Channel) NewSharedServer(draining context.Context, conn grpc.ClientConnInterface, tls *tls.Config, descs ...*grpc.ServiceDesc) *grpc.Server {
	all := slices.Clone(descs)
	for _, desc := range c.local {
		if !slices.Contains(all, desc) {
			all = append(all, desc)
		}
	}
	return port{draining: draining, users: conn, public: descs, cluster: c}.server(tls, 2*limits.MessageBytes, all)
}

// An accepted is a call that a port has let in, and where it goes.
type accepted struct {
	conn    grpc.ClientConnInterface
	options []grpc.CallOption
	user    bool
	share   fair.Share // that a user's call counts against
}

func (p port) accept(ctx context.Context, public bool) (context.Context, accepted, error) {
	md, _ := metadata.FromIncomingContext(ctx)
	if public && (p.cluster == nil || !peerconn.FromPeer(md)) {
		return peerconn.AcceptUser(ctx, md), accepted{conn: p.users, user: true}, nil
	}
	ctx, forwarded, err := p.cluster.peers.Accept(ctx, md)
	call := accepted{conn: p.cluster}
	if forwarded {
		call.options = []grpc.CallOption{forwardedCall{}}
	}
	return ctx, call, err
}

// admit is accept, and also checks a user's token, so that no request is read for a caller who has no valid one.
func (p port) admit(ctx context.Context, public bool) (context.Context, accepted, error) {
	ctx, call, err := p.accept(ctx, public)
	if err == nil && call.user {
		grant, refusal := p.grantOf(ctx)
		call.share = admission.ShareOf(grant)
		if errs.Is(refusal, errs.Unauthenticated) {
			err = errs.From(refusal)
		}
	}
	return ctx, call, err
}

// checkPeer guards the services that are added to the server later, such as health. They need no token,
// but a peer with the wrong cluster token must see this replica as unhealthy.
func (p port) checkPeer(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	if _, _, err := p.accept(ctx, true); err != nil {
		return nil, err
	}
	return handle(ctx, request)
}

func (p port) server(tls *tls.Config, maxMessage int, descs []*grpc.ServiceDesc) *grpc.Server {
	p.grantOf, p.shares = admission.NewGrantLookup(p.users), admission.NewShares()
	options := []grpc.ServerOption{
		grpc.MaxRecvMsgSize(maxMessage),
		grpc.ForceServerCodecV2(admission.Codec()),
		grpc.UnaryInterceptor(p.checkPeer),
		grpc.StaticStreamWindowSize(requestWindow),
		grpc.StaticConnWindowSize(dial.ConnWindow),
		grpc.NumStreamWorkers(uint32(64 * runtime.GOMAXPROCS(0))), //nolint:gosec // Small.
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: 5 * time.Second, Timeout: 7 * time.Second}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
	}
	if tls != nil {
		options = append(options, grpc.Creds(credentials.NewTLS(tls)))
	}
	server := grpc.NewServer(options...)
	for _, desc := range descs {
		offered := &grpc.ServiceDesc{ServiceName: desc.ServiceName, Metadata: desc.Metadata}
		public := slices.Contains(p.public, desc)
		for _, m := range methodsOf(desc) {
			if m.stream == nil {
				offered.Methods = append(offered.Methods, grpc.MethodDesc{MethodName: path.Base(m.name), Handler: p.unary(m, public)})
				continue
			}
			stream := *m.stream
			stream.Handler = p.stream(m, public)
			offered.Streams = append(offered.Streams, stream)
		}
		server.RegisterService(offered, nil)
	}
	return server
}

func (p port) unary(m *method, public bool) grpc.MethodHandler {
	return func(_ any, ctx context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
		ctx, call, err := p.admit(ctx, public)
		if err != nil {
			return nil, err
		}
		request, reply := m.input.New().Interface(), m.output.New().Interface()
		done := func() {}
		if call.user {
			done, err = p.shares.Receive(ctx, call.share, request, decode)
		} else {
			err = decode(request)
		}
		if err != nil {
			return nil, err
		}
		defer done()
		invoke := func() error { return call.conn.Invoke(ctx, m.name, request, reply, call.options...) }
		if !call.user {
			return reply, invoke()
		}
		written, err := p.shares.Call(ctx, func() fair.Share { return call.share }, m.idempotent, reply, invoke)
		if written != nil {
			return admission.ReservedReply{Message: reply, Release: written}, nil
		}
		return reply, err
	}
}

func (p port) stream(m *method, public bool) grpc.StreamHandler {
	return func(_ any, stream grpc.ServerStream) error {
		ctx, call, err := p.admit(stream.Context(), public)
		if err != nil {
			return err
		}
		if m.lasting {
			var release func()
			ctx, release = wait.Either(ctx, p.draining)
			defer release()
		}
		if err = relay(ctx, m, stream, call.conn, call.options...); err == nil {
			return nil
		}
		if m.lasting && p.draining.Err() != nil {
			return ErrDraining
		}
		return errs.From(err)
	}
}
