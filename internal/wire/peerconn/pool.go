// Package peerconn connects the processes of a cluster. A call between them carries the cluster's token, and its
// caller's envelope and trace.
package peerconn

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	_ "google.golang.org/grpc/health" // The client's side of health checks.
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/resolver"

	"github.com/itx/itx/internal/wire/dial"
	"github.com/itx/itx/internal/wire/errs"
)

// ServiceAway is the reason given when a call, or one nested in it, needs a service that has no replica up.
const ServiceAway errs.Reason = "service-away"

// errUnreachable is the error of a call that was never sent.
var errUnreachable error = errs.Unavailable.Errorf("a service that the call needs cannot be reached; try again").Because(ServiceAway)

// IsUnreachable reports whether a call on a connection of a [Pool] failed before it was sent.
func IsUnreachable(err error) bool { return errors.Is(err, errUnreachable) }

// A Pool has this process's connections to the others of its cluster, one for each target.
type Pool struct {
	token string
	tls   *tls.Config

	mu    sync.Mutex
	conns map[string]*peerConn
}

// NewPool returns a pool whose connections authenticate with the cluster's token. Without a TLS
// configuration they are plaintext, as behind a sidecar.
func NewPool(token string, tls *tls.Config) *Pool {
	return &Pool{token: token, tls: tls, conns: map[string]*peerConn{}}
}

// Conn returns the connection to a gRPC target. Its calls carry the envelope of their context.
func (p *Pool) Conn(target string) (grpc.ClientConnInterface, error) { return p.conn(target, target) }

// ReplicaHealth is the name under which a process's gRPC health service says whether it accepts calls
// from peers. It ignores the health of the process's own peers: the services depend on one another, so none
// could become healthy first.
const ReplicaHealth = "itx.replica"

// Healthy is Conn for a target at which any replica will do. It skips those that are draining or
// have lost the store.
func (p *Pool) Healthy(target string) (grpc.ClientConnInterface, error) {
	return p.conn("healthy "+target, target, grpc.WithDefaultServiceConfig(
		`{"loadBalancingConfig": [{"round_robin": {}}], "healthCheckConfig": {"serviceName": "`+ReplicaHealth+`"}}`))
}

func (p *Pool) conn(key, target string, options ...grpc.DialOption) (grpc.ClientConnInterface, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if conn := p.conns[key]; conn != nil {
		return conn, nil
	}
	// An unused connection goes idle, so that one to a replica that is gone costs nothing.
	options = append(options, grpc.WithIdleTimeout(time.Minute), grpc.WithResolvers(listResolver{}))
	conn, err := grpc.NewClient(target, append(dial.Options(p.tls), options...)...)
	if err != nil {
		return nil, fmt.Errorf("the peer %q: %w", target, err)
	}
	p.conns[key] = &peerConn{conn: conn, token: p.token}
	return p.conns[key], nil
}

// Close closes the connections.
func (p *Pool) Close() {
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
	ctx, err := outgoing(ctx, c.token)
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
	ctx, err := outgoing(ctx, c.token)
	if err != nil {
		return nil, err
	}
	stream, err := c.conn.NewStream(ctx, desc, name)
	if errs.IsTransport(err) {
		return nil, errUnreachable
	}
	return stream, err
}

// ListTarget returns a gRPC target that balances calls over several addresses. A single target is returned as it is.
func ListTarget(targets []string) string {
	if len(targets) == 1 {
		return targets[0]
	}
	return listResolver{}.Scheme() + ":///" + strings.Join(targets, ",")
}

// listResolver resolves "list:///HOST:PORT,HOST:PORT".
type listResolver struct{}

func (listResolver) Scheme() string                        { return "list" }
func (listResolver) ResolveNow(resolver.ResolveNowOptions) {}
func (listResolver) Close()                                {}

func (r listResolver) Build(target resolver.Target, conn resolver.ClientConn, _ resolver.BuildOptions) (resolver.Resolver, error) {
	var state resolver.State
	for address := range strings.SplitSeq(target.Endpoint(), ",") {
		state.Endpoints = append(state.Endpoints, resolver.Endpoint{Addresses: []resolver.Address{{Addr: address, ServerName: address}}})
	}
	return r, conn.UpdateState(state)
}
