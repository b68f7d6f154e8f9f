// Package egress is the service that holds the master key, and the only one that dials the outside.
// A request passes rules, approval, substitution, the dial and scrubbing, in that order.
package egress

import (
	"context"
	"fmt"
	"log/slog"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/due"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/resident"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/rpc"
	"github.com/itx/itx/services/egress/address"
	"github.com/itx/itx/services/egress/outbound"
	"github.com/itx/itx/services/egress/seal"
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
	// LostMasterKeys are the ids of keys to start without. What they sealed must be set again.
	LostMasterKeys []string
	Allow          []Allowance
	// IsOwn reports whether itx itself listens at an address, which no allowance opens. It may be nil.
	IsOwn outbound.IsOwn
	Log   *slog.Logger
}

// How many of each stay in memory with nothing using them.
const (
	idleProjects = 10_000
	idleSecrets  = 20_000
)

// The reasons of the errors that refuse a request, beside those of the packages placeholder and outbound.
const (
	reasonUnknownSecret = "unknown-secret"
	reasonOrigin        = "origin-not-pinned"
	reasonPlace         = "place-not-allowed"
	reasonRefresh       = "refresh-failed"
	reasonRedirect      = "redirect"
	reasonEncoding      = "unknown-encoding"
	reasonDenied        = "denied"
	reasonCannotHold    = "cannot-hold"
)

// A Service is one replica of the egress service.
type Service struct {
	egressv1.UnsafeEgressServiceServer

	shards  *shard.Holder
	log     *slog.Logger
	keys    *seal.Keys
	lost    []string
	network *outbound.Network
	journal processor.Journal
	usage   *usage
	waiters waiters

	projects *resident.Cache[shard.Key, project]
	secrets  *resident.Cache[shard.Key, slot]
	desks    *resident.Cache[shard.Key, desk]

	// life outlasts every caller and tenure. Releases and renewals, which must not be cut short, run under it.
	life     context.Context
	end      context.CancelFunc
	renewals sync.WaitGroup

	vault     egressv1.VaultServiceClient
	holds     egressv1.HoldServiceClient
	registry  registryv1.RegistryServiceClient
	authority registryv1.AuthorityServiceClient
}

// New returns a service that serves the shards that its holder takes, once it has started.
func New(config Config) (*Service, error) {
	keys, err := seal.NewKeys(config.MasterKey, config.OldMasterKeys...)
	if err != nil {
		return nil, err
	}
	journal := streamsv1.NewJournalServiceClient(config.Conn)
	s := &Service{
		shards: config.Shards, log: config.Log, keys: keys, lost: config.LostMasterKeys,
		network:   outbound.NewNetwork(config.Allow, config.IsOwn),
		journal:   processor.Journal{JournalServiceClient: journal, Due: due.NewRunner(journal, config.Log)},
		projects:  resident.NewCache[shard.Key, project](idleProjects),
		secrets:   resident.NewCache[shard.Key, slot](idleSecrets),
		desks:     resident.NewCache[shard.Key, desk](idleProjects),
		vault:     egressv1.NewVaultServiceClient(config.Conn),
		holds:     egressv1.NewHoldServiceClient(config.Conn),
		registry:  registryv1.NewRegistryServiceClient(config.Conn),
		authority: registryv1.NewAuthorityServiceClient(config.Conn),
	}
	s.life, s.end = context.WithCancel(context.Background())
	s.usage = &usage{journal: s.journal, log: s.log, life: s.life}
	s.journal.Due.Handle(expiryWork, 64, s.expire)
	s.journal.Due.Handle(releaseWork, 1024, s.release)
	config.Shards.OnTaken(s.journal.Due.Take)
	return s, nil
}

// RPC returns the gRPC services that s implements.
func (s *Service) RPC() []rpc.Service {
	return []rpc.Service{
		{Desc: &egressv1.EgressService_ServiceDesc, Impl: s, Door: door, Route: route, Shards: s.shards},
		{Desc: &egressv1.VaultService_ServiceDesc, Impl: vault{s: s}, Internal: true, Route: route, Shards: s.shards},
		{Desc: &egressv1.CourierService_ServiceDesc, Impl: courier{s: s}, Internal: true, Route: route, Shards: s.shards},
		{Desc: &egressv1.HoldService_ServiceDesc, Impl: holds{s: s}, Internal: true, Route: route, Shards: s.shards},
	}
}

// Start checks the master key against the store. Call it once the holder has started and streams can be reached.
func (s *Service) Start(ctx context.Context) error { return s.joinKeyring(ctx) }

// Close saves the counts of use and ends what is in flight. Close the holder first, and streams after.
func (s *Service) Close(ctx context.Context) {
	s.usage.save(ctx)
	defer context.AfterFunc(ctx, s.end)()
	s.journal.Due.Wait(ctx)
	s.renewals.Wait()
	s.end()
	s.network.Close()
}

// door returns the call on a capability that does the same as a request.
func door(request proto.Message) (*registryv1.AdmitRequest, error) {
	var path []string
	switch request.(type) {
	case *egressv1.ResealSecretsRequest, *egressv1.SealRequest, *egressv1.UnsealRequest:
		return &registryv1.AdmitRequest{Ref: ident.Global, Path: []string{"secrets", "reseal"}}, nil
	case *egressv1.FetchRequest:
		path = []string{"fetch"}
	case *egressv1.SetSecretRequest:
		path = []string{"secrets", "set"}
	case *egressv1.ListSecretsRequest:
		path = []string{"secrets", "list"}
	case *egressv1.DeleteSecretRequest:
		path = []string{"secrets", "delete"}
	case *egressv1.SetRulesRequest:
		path = []string{"egress", "setRules"}
	case *egressv1.GetRulesRequest:
		path = []string{"egress", "getRules"}
	case *egressv1.ListApprovalsRequest, *egressv1.WatchApprovalsRequest:
		path = []string{"approvals", "list"}
	case *egressv1.GetApprovalRequest:
		path = []string{"approvals", "get"}
	case *egressv1.DecideApprovalRequest:
		path = []string{"approvals", "decide"}
	default:
		return nil, fmt.Errorf("no door for %T", request)
	}
	ref := request.(interface{ GetRef() string }).GetRef()
	if ref == "" {
		return nil, errs.BadRequest.Errorf("ref: value is required")
	}
	return &registryv1.AdmitRequest{Ref: ref, Path: path}, nil
}

// route sends each request to the holder of its project.
func route(ctx context.Context, request proto.Message) (string, error) {
	switch r := request.(type) {
	case *egressv1.ResealSecretsRequest:
		return "", nil
	case *egressv1.HoldRequest:
		return r.GetCaller().GetOrigin().GetProject(), nil
	case interface{ GetNamespace() string }:
		return r.GetNamespace(), nil
	}
	return auth.From(ctx).GetOrigin().GetProject(), nil
}
