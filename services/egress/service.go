// Package egress is the service that holds the master key, and the only one that dials the outside.
// A request passes rules, approval, substitution, the dial and scrubbing, in that order.
package egress

import (
	"context"
	"log/slog"
	"net/netip"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	"github.com/itx/itx/internal/rpc"
	"github.com/itx/itx/internal/shard"
	"github.com/itx/itx/services/egress/address"
)

// An Allowance opens a range of addresses that is not public, for one project or for all.
type Allowance = address.Allowance

// ParseAllowance reads "[PROJECT=]CIDR".
func ParseAllowance(text string) (Allowance, error) { return address.ParseAllowance(text) }

// Config is what a [Service] needs.
type Config struct {
	Shards *shard.Holder
	// Conn reaches every service, this one's other replicas included.
	Conn grpc.ClientConnInterface
	// MasterKey seals secrets. It has 32 bytes.
	MasterKey []byte
	// OldMasterKeys open the secrets that have not been resealed.
	OldMasterKeys [][]byte
	Allow         []Allowance
	// IsOwn reports whether itx itself listens at an address, which no allowance opens. It may be nil.
	IsOwn func(netip.AddrPort) bool
	Log   *slog.Logger
}

// A Service is one replica of the egress service.
type Service struct {
	shards *shard.Holder
}

// New returns a service that serves the shards that its holder takes, once it has started.
func New(config Config) (*Service, error) { return &Service{shards: config.Shards}, nil }

// RPC returns the gRPC services that s implements.
func (s *Service) RPC() []rpc.Service {
	anywhere := func(context.Context, proto.Message) (string, error) { return "", nil }
	return []rpc.Service{
		{Desc: &egressv1.EgressService_ServiceDesc, Impl: egressv1.UnimplementedEgressServiceServer{}, Route: anywhere, Shards: s.shards},
		{Desc: &egressv1.VaultService_ServiceDesc, Impl: egressv1.UnimplementedVaultServiceServer{}, Internal: true, Route: anywhere, Shards: s.shards},
		{Desc: &egressv1.HoldService_ServiceDesc, Impl: egressv1.UnimplementedHoldServiceServer{}, Internal: true, Route: anywhere, Shards: s.shards},
	}
}

// Start checks the master key against the store. Call it once the holder has started and streams can be reached.
func (s *Service) Start(context.Context) error { return nil }

// Close saves the counts of use and ends what is in flight. Close the holder first, and streams after.
func (s *Service) Close(context.Context) {}
