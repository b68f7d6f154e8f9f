// Package dial has the gRPC options of a connection to itx. The Go SDK imports it, so it imports nothing of the server's.
package dial

import (
	"crypto/tls"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"

	"github.com/itx/itx/internal/wire/limits"
)

// Flow-control windows. They are fixed, which saves the pings that gRPC would send to estimate them.
const (
	streamWindow = 4 << 20
	// ConnWindow is the window of a connection, at both ends.
	ConnWindow = 16 << 20
)

// Options suit a connection to any port of itx. Without a TLS configuration it is plaintext.
func Options(tls *tls.Config) []grpc.DialOption {
	transport := insecure.NewCredentials()
	if tls != nil {
		transport = credentials.NewTLS(tls)
	}
	return []grpc.DialOption{
		grpc.WithTransportCredentials(transport),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(2 * limits.MessageBytes)),
		grpc.WithDefaultServiceConfig(`{"loadBalancingConfig": [{"round_robin": {}}]}`),
		grpc.WithDisableServiceConfig(),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 3 * time.Second}),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second},
			MinConnectTimeout: 3 * time.Second,
		}),
		grpc.WithStaticStreamWindowSize(streamWindow),
		grpc.WithStaticConnWindowSize(ConnWindow),
	}
}
