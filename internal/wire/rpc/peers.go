package rpc

import (
	"context"
	"crypto/subtle"
	"crypto/tls"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"time"

	"go.opentelemetry.io/otel/propagation"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	_ "google.golang.org/grpc/health" // The client's side of health checks.
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/protobuf/proto"

	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
)

// The metadata of a call between processes.
const (
	clusterTokenKey = "itx-cluster-token"
	envelopeKey     = "itx-envelope-bin"
	forwardedKey    = "itx-forwarded"
)

// ServiceAway is the reason of the error of a call that needed, at any depth, a service with no replica up.
const ServiceAway errs.Reason = "service-away"

// errUnreachable is the error of a call that was never sent.
var errUnreachable error = errs.Unavailable.Errorf("a service that the call needs cannot be reached; try again").Because(ServiceAway)

// IsUnreachable reports whether a call on a connection of [Peers] failed before it was sent.
func IsUnreachable(err error) bool { return errors.Is(err, errUnreachable) }

// Peers has this process's connections to the others of its cluster.
type Peers struct {
	token string
	tls   *tls.Config

	mu    sync.Mutex
	conns map[string]*peerConn
}

// NewPeers returns connections that prove themselves with the cluster's token. Without a TLS
// configuration they are plaintext, as behind a sidecar.
func NewPeers(token string, tls *tls.Config) *Peers {
	return &Peers{token: token, tls: tls, conns: map[string]*peerConn{}}
}

// DialOptions suit a connection to any port of itx. Without a TLS configuration it is plaintext.
func DialOptions(tls *tls.Config) []grpc.DialOption {
	transport := insecure.NewCredentials()
	if tls != nil {
		transport = credentials.NewTLS(tls)
	}
	return []grpc.DialOption{
		grpc.WithTransportCredentials(transport),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(2 * MaxMessageBytes)),
		grpc.WithDefaultServiceConfig(`{"loadBalancingConfig": [{"round_robin": {}}]}`),
		grpc.WithDisableServiceConfig(),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 3 * time.Second}),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second},
			MinConnectTimeout: 3 * time.Second,
		}),
		grpc.WithStaticStreamWindowSize(streamWindow),
		grpc.WithStaticConnWindowSize(connWindow),
	}
}

// Conn returns the connection to a gRPC target. Its calls carry the envelope of their context.
func (p *Peers) Conn(target string) (grpc.ClientConnInterface, error) { return p.conn(target, target) }

// ReplicaHealth is the name under which a process's gRPC health service says whether it wants the calls
// of peers. It leaves out the health of its own peers, since the services need one another.
const ReplicaHealth = "itx.replica"

// Healthy is Conn for a target at which any replica will do. It passes over those that are draining or
// have lost the store.
func (p *Peers) Healthy(target string) (grpc.ClientConnInterface, error) {
	return p.conn("healthy "+target, target, grpc.WithDefaultServiceConfig(
		`{"loadBalancingConfig": [{"round_robin": {}}], "healthCheckConfig": {"serviceName": "`+ReplicaHealth+`"}}`))
}

func (p *Peers) conn(key, target string, options ...grpc.DialOption) (grpc.ClientConnInterface, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if conn := p.conns[key]; conn != nil {
		return conn, nil
	}
	// An unused connection goes idle, so that one to a replica that is gone costs nothing.
	options = append(options, grpc.WithIdleTimeout(time.Minute), grpc.WithResolvers(listResolver{}))
	conn, err := grpc.NewClient(target, append(DialOptions(p.tls), options...)...)
	if err != nil {
		return nil, fmt.Errorf("the peer %q: %w", target, err)
	}
	p.conns[key] = &peerConn{conn: conn, token: p.token}
	return p.conns[key], nil
}

// Close closes the connections.
func (p *Peers) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.conns {
		_ = c.conn.Close() // It fails only if it is closed already.
	}
}

type peerConn struct {
	conn  *grpc.ClientConn
	token string
}

func (c *peerConn) Invoke(ctx context.Context, name string, request, reply any, _ ...grpc.CallOption) error {
	ctx, err := c.prepare(ctx)
	if err != nil {
		return err
	}
	var reached peer.Peer
	if err = c.conn.Invoke(ctx, name, request, reply, grpc.Peer(&reached)); errs.IsTransport(err) && reached.Addr == nil {
		return errUnreachable
	}
	return err
}

func (c *peerConn) NewStream(ctx context.Context, desc *grpc.StreamDesc, name string, _ ...grpc.CallOption) (grpc.ClientStream, error) {
	ctx, err := c.prepare(ctx)
	if err != nil {
		return nil, err
	}
	stream, err := c.conn.NewStream(ctx, desc, name)
	if errs.IsTransport(err) {
		return nil, errUnreachable
	}
	return stream, err
}

type forwardedMark struct{}

func withForwarded(ctx context.Context) context.Context {
	return context.WithValue(ctx, forwardedMark{}, true)
}

// prepare puts what a call carries into its metadata.
func (c *peerConn) prepare(ctx context.Context) (context.Context, error) {
	md := metadata.MD{clusterTokenKey: {c.token}}
	if envelope := auth.From(ctx); envelope != nil {
		encoded, err := proto.Marshal(envelope)
		if err != nil {
			return nil, err
		}
		md.Set(envelopeKey, string(encoded))
	} else if token := bearer(ctx); token != "" {
		md.Set(authorizationKey, "Bearer "+token)
		if depth := depthOf(ctx); depth > 0 {
			md.Set(depthKey, strconv.Itoa(int(depth)))
		}
	}
	if ctx.Value(forwardedMark{}) != nil {
		md.Set(forwardedKey, "1")
	}
	propagation.TraceContext{}.Inject(ctx, carrier(md))
	return metadata.NewOutgoingContext(ctx, md), nil
}

// accept is the other end of prepare. It refuses a caller without the cluster's token.
func (p *Peers) accept(ctx context.Context) (context.Context, []grpc.CallOption, error) {
	md, _ := metadata.FromIncomingContext(ctx)
	in := carrier(md)
	if p.token == "" || subtle.ConstantTimeCompare([]byte(in.Get(clusterTokenKey)), []byte(p.token)) != 1 {
		return nil, nil, errs.Unauthenticated.Errorf("this port is for itx's own services, which must share one ITX_CLUSTER_TOKEN; clients use a gateway")
	}
	ctx = fromUser(ctx, in)
	if len(md[depthKey]) > 0 {
		depth, _ := strconv.ParseUint(in.Get(depthKey), 10, 16) // prepare wrote it.
		ctx = WithDepth(ctx, uint16(depth))
	}
	if len(md[envelopeKey]) > 0 {
		envelope := new(itxv1.Envelope)
		if err := proto.Unmarshal([]byte(in.Get(envelopeKey)), envelope); err != nil {
			return nil, nil, errs.BadRequest.Errorf("the call's envelope is malformed")
		}
		ctx = auth.With(ctx, envelope)
	}
	if in.Get(forwardedKey) != "" {
		return ctx, []grpc.CallOption{forwardedCall{}}, nil
	}
	return ctx, nil, nil
}

// fromUser takes from a call's metadata all that a user may send: a token and a trace.
func fromUser(ctx context.Context, in carrier) context.Context {
	return WithAuthorization(propagation.TraceContext{}.Extract(ctx, in), in.Get(authorizationKey))
}

// A carrier is metadata as OpenTelemetry reads and writes it.
type carrier metadata.MD

func (c carrier) Get(key string) string {
	if len(c[key]) == 0 {
		return ""
	}
	return c[key][0]
}

func (c carrier) Set(key, value string) { c[key] = []string{value} }
func (carrier) Keys() []string          { return nil }
