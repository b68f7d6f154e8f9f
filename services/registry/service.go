// Package registry is the service that keeps contexts and grants, dispatches calls and runs scripts.
package registry

import (
	"context"
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"

	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/routing"
	"github.com/itx/itx/internal/rpc"
	"github.com/itx/itx/internal/sandbox"
	"github.com/itx/itx/internal/shard"
	"github.com/itx/itx/services/registry/capability"
)

// Config is what a [Service] needs.
type Config struct {
	Shards *shard.Holder
	// Conn reaches every service, this one's other replicas included.
	Conn  grpc.ClientConnInterface
	Peers *rpc.Peers
	// Sessions says which replica has each live session, and Address is this one's, as it says it.
	Sessions routing.Table
	Address  string
	Sandbox  *sandbox.Pool
	// Capabilities returns the first-party capabilities.
	Capabilities func(grpc.ClientConnInterface, capability.Host) capability.Set
	AdminToken   string
	Version      string
	Metrics      prometheus.Registerer
	Log          *slog.Logger
}

// A Service is one replica of the registry.
type Service struct{}

// New returns a service that serves the shards that its holder takes.
func New(Config) (*Service, error) { return &Service{}, nil }

// RPC returns the gRPC services that s implements.
func (s *Service) RPC() []rpc.Service { return nil }

// Authenticate returns the grant that a token carries.
func (s *Service) Authenticate(context.Context, string) (*itxv1.Grant, error) { return nil, nil }

// Start makes the default project, at the first start. Call it once the holder has started and streams can be reached.
func (s *Service) Start(context.Context) error { return nil }

// Drain waits for the scripts that are running, until ctx ends, and interrupts the rest. Call it before the holder drains.
func (s *Service) Drain(context.Context) {}

// Close ends what is in flight. Close the holder first, and streams after.
func (s *Service) Close(context.Context) {}
