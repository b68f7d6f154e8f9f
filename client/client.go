// Package client is the Go SDK of itx.
//
// [Connect] returns a [Client], and [Client.Context] the [Handle] of a context. A handle calls and
// provides capabilities, runs scripts, and opens each [Stream]. All are safe for concurrent use, and
// concurrent calls and appends share frames on one connection.
//
// A client outlasts its connection. While the server is away, a request that has not been sent waits for
// up to 12 seconds. When it is back, provisions are made again and tails go on where they were. Appends and
// reads are repeated safely. A call is never sent twice: one that was in flight fails with [Unavailable].
package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"net"
	"net/url"
	"strings"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/dial"
	"github.com/itx/itx/internal/wire/duplex"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/tail"
)

// A Client is one token's connection to itx.
type Client struct {
	ctx   context.Context // ends with Close
	end   context.CancelCauseFunc
	conn  grpc.ClientConnInterface
	owned *grpc.ClientConn

	// untilClose is conn as the client's own requests use it.
	untilClose grpc.ClientConnInterface

	registry registryv1.RegistryServiceClient
	streams  streamsv1.StreamsServiceClient
	egress   egressv1.EgressServiceClient

	calls    link[*duplex.Client]
	appends  link[*appendSession]
	keys     keySource
	exports  exports
	encoders sync.Pool
	bases    sync.Map // caches the base path of each context, by ref
}

// An Option changes how [Connect] dials.
type Option func(*dialConfig)

type dialConfig struct {
	tls     *tls.Config
	options []grpc.DialOption
}

// WithTLS dials with TLS, configured as given. An https URL needs it only for roots or certificates of its own.
func WithTLS(config *tls.Config) Option { return func(d *dialConfig) { d.tls = config } }

// WithDialOptions adds options of gRPC, such as interceptors.
func WithDialOptions(options ...grpc.DialOption) Option {
	return func(d *dialConfig) { d.options = append(d.options, options...) }
}

// Connect dials a gateway at a URL, such as "https://itx.example.com", or at an address, such as
// "127.0.0.1:7411", which is plaintext. It fails at once if no itx is there or the token is refused.
// ctx bounds only the dialing.
func Connect(ctx context.Context, address, token string, options ...Option) (*Client, error) {
	var d dialConfig
	for _, option := range options {
		option(&d)
	}
	target, err := d.target(address)
	if err != nil {
		return nil, err
	}
	conn, err := grpc.NewClient(target, append(dial.Options(d.tls), d.options...)...)
	if err != nil {
		return nil, BadRequest.Errorf("the address %q cannot be dialed: %v", address, err)
	}
	dialed := tokenConn{conn, "Bearer " + strings.TrimSpace(token)}
	c := New(dialed)
	c.owned = conn
	_, err = registryv1.NewRegistryServiceClient(conn).ListProjects(dialed.authorize(ctx), &registryv1.ListProjectsRequest{Limit: 1})
	if err != nil && CodeOf(err) != Forbidden {
		_ = c.Close() // The connection's error is the one to report.
		if errs.IsTransport(err) {
			err = Unavailable.Errorf("%s; check that `itx serve` runs there, and that any proxy passes HTTP/2", errs.From(err).Message)
		}
		return nil, errs.From(err).Prefixf("connecting to itx at %s", address)
	}
	return c, nil
}

func (d *dialConfig) target(address string) (string, error) {
	if _, _, err := net.SplitHostPort(address); err == nil && !strings.Contains(address, "/") {
		return address, nil
	}
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" || strings.Trim(u.Path, "/") != "" {
		return "", BadRequest.Errorf(`%q is not the address of a gateway; write it as "127.0.0.1:7411" or "https://itx.example.com"`, address)
	}
	port := "80"
	if u.Scheme == "https" {
		port, d.tls = "443", cmp.Or(d.tls, &tls.Config{MinVersion: tls.VersionTLS12})
	}
	return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port)), nil
}

// New returns a client on a connection that adds the token to its calls. Closing the client leaves the
// connection open.
func New(conn grpc.ClientConnInterface) *Client {
	c := &Client{conn: conn}
	c.ctx, c.end = context.WithCancelCause(context.Background())
	c.untilClose = closingConn{conn, c.ctx}
	c.registry = registryv1.NewRegistryServiceClient(c.untilClose)
	c.streams = streamsv1.NewStreamsServiceClient(tail.Resuming(c.untilClose))
	c.egress = egressv1.NewEgressServiceClient(c.untilClose)
	c.keys.prefix = "sdk-" + rand.Text()[:16] + "-"
	c.encoders.New = func() any { return newEncoder(c) }
	c.calls.init(c.ctx, func() (*duplex.Client, error) { return duplex.Dial(c.ctx, conn, c.serve, c.exports.released) })
	c.appends.init(c.ctx, func() (*appendSession, error) { return openAppendSession(c.ctx, c.streams) })
	return c
}

// Conn returns the client's connection, for the generated clients of RPCs that this package does not wrap.
func (c *Client) Conn() grpc.ClientConnInterface { return c.conn }

// ErrClosed is the error of what is in flight when its client closes, and of what begins afterwards.
var ErrClosed error = Unavailable.Errorf("the client is closed")

// Close ends the client's calls and tails. What it still provides stays listed as disconnected, so that
// callers fail and do not reach what it shadowed. Use [Provision.Revoke] first to remove an entry.
func (c *Client) Close() error {
	open := c.ctx.Err() == nil
	c.end(ErrClosed)
	if open && c.owned != nil {
		return c.owned.Close()
	}
	return nil
}

// A closingConn ends unary requests with [ErrClosed] when its client closes.
type closingConn struct {
	grpc.ClientConnInterface
	open context.Context
}

func (c closingConn) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	if c.open.Err() != nil {
		return ErrClosed
	}
	ctx, stop := wait.Either(ctx, c.open)
	defer stop()
	err := c.ClientConnInterface.Invoke(ctx, method, request, reply, options...)
	if err != nil && c.open.Err() != nil {
		return ErrClosed
	}
	return err
}

// A tokenConn adds a token to each request. It retries a request that could not be sent, while the server is away.
type tokenConn struct {
	conn   *grpc.ClientConn
	header string
}

func (t tokenConn) authorize(ctx context.Context) context.Context {
	return metadata.AppendToOutgoingContext(ctx, "authorization", t.header)
}

func (t tokenConn) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	return wait.Retry(ctx, func() (bool, error) {
		var reached peer.Peer
		err := t.conn.Invoke(t.authorize(ctx), method, request, reply, append([]grpc.CallOption{grpc.Peer(&reached)}, options...)...)
		return errs.IsTransport(err) && reached.Addr == nil, err
	})
}

func (t tokenConn) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (stream grpc.ClientStream, err error) {
	err = wait.Retry(ctx, func() (bool, error) {
		stream, err = t.conn.NewStream(t.authorize(ctx), desc, method, options...)
		return errs.IsTransport(err), err
	})
	return stream, err
}
