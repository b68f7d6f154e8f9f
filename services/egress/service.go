// Package egress is the service that holds the master key, and the only one that dials the outside for a
// tenant. This package wires the ones below it together, and serves them over gRPC.
package egress

import (
	"context"
	"fmt"
	"log/slog"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/due"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/rpc"
	"github.com/itx/itx/services/egress/address"
	"github.com/itx/itx/services/egress/approvals"
	"github.com/itx/itx/services/egress/exchange"
	"github.com/itx/itx/services/egress/fetch"
	"github.com/itx/itx/services/egress/outbound"
	"github.com/itx/itx/services/egress/permissions"
	"github.com/itx/itx/services/egress/seal"
	"github.com/itx/itx/services/egress/secrets"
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
	// PublicURL is where browsers and other servers reach the gateway, with no last slash. It may be empty.
	PublicURL string
	// IsOwn reports whether itx itself listens at an address, which no allowance opens. It may be nil.
	IsOwn outbound.IsOwn
	Log   *slog.Logger
}

// A Service is one replica of the egress service.
type Service struct {
	config   Config
	keys     *seal.Keys
	journal  processor.Journal
	network  *outbound.Network
	secrets  *secrets.Store
	projects *exchange.Projects
	fetcher  fetch.Client
	queue    *approvals.Queue
	// abort ends the approved calls and token renewals, which outlast their callers.
	abort context.CancelFunc
}

// New returns a service that serves the shards that its holder takes, once it has started.
func New(config Config) (*Service, error) {
	keys, err := seal.NewKeys(config.MasterKey, config.OldMasterKeys...)
	if err != nil {
		return nil, err
	}
	life, abort := context.WithCancel(context.Background())
	streams := streamsv1.NewJournalServiceClient(config.Conn)
	journal := processor.Journal{JournalServiceClient: streams, Due: due.NewRunner(streams, config.Log)}
	s := &Service{config: config, keys: keys, journal: journal, network: outbound.NewNetwork(config.Allow, config.IsOwn), abort: abort}
	s.secrets = secrets.NewStore(life, journal, keys, egressv1.NewVaultServiceClient(config.Conn), config.Log)
	s.secrets.PublicURL = config.PublicURL
	s.projects = exchange.NewProjects(config.Shards, journal, s.secrets, s.network)
	s.fetcher = fetch.Client{Projects: s.projects, Permissions: permissions.NewStore(config.Shards, journal)}
	s.queue = approvals.NewQueue(life, approvals.Config{
		Shards: config.Shards, Journal: journal, Fetcher: s.fetcher, Permissions: s.fetcher.Permissions, Keys: keys, ConsoleURL: config.PublicURL,
		Authority: registryv1.NewAuthorityServiceClient(config.Conn), Holders: egressv1.NewHoldServiceClient(config.Conn),
	})
	config.Shards.OnTaken(journal.Due.Take)
	return s, nil
}

// RPC returns the gRPC services that s implements.
func (s *Service) RPC() []rpc.Service {
	shards := s.config.Shards
	public := egressServer{projects: s.projects, secrets: s.secrets, queue: s.queue, permissions: s.fetcher.Permissions, registry: registryv1.NewRegistryServiceClient(s.config.Conn)}
	public.authority = registryv1.NewAuthorityServiceClient(s.config.Conn)
	internal := internalServer{journal: s.journal, projects: s.projects, keys: s.keys, fetcher: s.fetcher, queue: s.queue}
	return append(s.connectors(), []rpc.Service{
		{Desc: &egressv1.EgressService_ServiceDesc, Impl: public, Door: door, Route: route, Shards: shards},
		{Desc: &egressv1.VaultService_ServiceDesc, Impl: internal, Internal: true, Route: route, Shards: shards},
		{Desc: &egressv1.CourierService_ServiceDesc, Impl: internal, Internal: true, Route: route, Shards: shards},
		{Desc: &egressv1.HoldService_ServiceDesc, Impl: internal, Internal: true, Route: route, Shards: shards},
	}...)
}

// Start checks the master key against the store. Call it once the holder has started and streams can be reached.
func (s *Service) Start(ctx context.Context) error {
	return s.secrets.JoinKeyring(ctx, s.config.LostMasterKeys)
}

// Drain starts no more approved calls, and waits for those that are out until ctx ends. Call it while the shards
// are still held.
func (s *Service) Drain(ctx context.Context) { s.queue.Drain(ctx) }

// DrainRenewals lets no token renewal begin, and waits for those under way. Call it before the holders close, since a
// renewal that cannot be stored loses a rotated refresh token.
func (s *Service) DrainRenewals(ctx context.Context) { s.secrets.DrainRenewals(ctx) }

// Close waits for approved calls and token renewals, and aborts them when ctx ends. Close the holder first,
// and streams after.
func (s *Service) Close(ctx context.Context) {
	defer context.AfterFunc(ctx, s.abort)()
	s.secrets.SaveUsage(ctx)
	s.journal.Due.Wait(ctx)
	s.DrainRenewals(ctx)
	s.abort()
	s.network.Close()
}

// door returns the capability call that is equivalent to a request, so that the same guards apply to both.
func door(request proto.Message) (*registryv1.AdmitRequest, error) {
	var path []string
	switch request.(type) {
	case *egressv1.ResealSecretsRequest:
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
	case *egressv1.WithdrawApprovalRequest:
		path = []string{"approvals", "withdraw"}
	case *egressv1.ResumeApprovalsRequest:
		path = []string{"approvals", "resume"}
	case *egressv1.PermitRequest:
		path = []string{"approvals", "permit"}
	case *egressv1.ListPermissionsRequest:
		path = []string{"approvals", "permissions"}
	case *egressv1.ForgetPermissionRequest:
		path = []string{"approvals", "forget"}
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
	case *egressv1.RecallRequest:
		return r.GetCaller().GetOrigin().GetProject(), nil
	case interface{ GetNamespace() string }:
		return r.GetNamespace(), nil
	}
	return auth.From(ctx).GetOrigin().GetProject(), nil
}
