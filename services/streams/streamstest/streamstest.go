// Package streamstest runs the streams service by itself on Pebble, for its own tests and for those of
// the packages that keep their state in it. It works inside a testing/synctest bubble.
package streamstest

import (
	"context"
	"log/slog"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/budget"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/cluster/store"
	"github.com/itx/itx/internal/cluster/store/pebble"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wire/peerconn"
	"github.com/itx/itx/internal/wire/rpc"
	"github.com/itx/itx/internal/wire/tail"
	"github.com/itx/itx/services/streams"
)

// A Node is the streams service, beside a registry that admits every call to the namespace that it names.
type Node struct {
	streamsv1.StreamsServiceClient
	Journal streamsv1.JournalServiceClient
	// Conn is what the clients call.
	Conn   grpc.ClientConnInterface
	Store  *Store
	Shards *shard.Holder
	// Quota, Owners and Deliveries configure the service from the next Restart.
	Deliveries *budget.Pool
	Quota      int64
	Owners     []streams.Owner
	// Pending is what egress lists as the pending approvals.
	Pending []*egressv1.Approval
	// SigningSecrets counts those that egress has made and not deleted.
	SigningSecrets atomic.Int64

	t       testing.TB
	service *streams.Service
	invoke  atomic.Pointer[func(context.Context, *registryv1.InvokeRequest) error]
}

var quiet = slog.New(slog.DiscardHandler)

// Start starts a node that stops when the test ends.
func Start(t testing.TB) *Node {
	t.Helper()
	db, err := pebble.Open(t.TempDir(), quiet)
	require.NoError(t, err)
	n := &Node{t: t, Store: &Store{Store: db}}
	n.start()
	t.Cleanup(func() {
		n.stop()
		require.NoError(t, db.Close())
	})
	return n
}

func (n *Node) start() {
	channel := rpc.NewChannel(peerconn.NewPool("", nil), func(ctx context.Context, _ string) (context.Context, func(error)) {
		return ctx, func(error) {}
	}, quiet)
	conn := tail.Resuming(channel)
	n.StreamsServiceClient, n.Journal = streamsv1.NewStreamsServiceClient(conn), streamsv1.NewJournalServiceClient(conn)
	n.Conn, n.Shards = conn, n.Holder("streams")
	var err error
	n.service, err = streams.New(streams.Config{
		Store: n.Store, Shards: n.Shards, Conn: conn, Lanes: 2, Quota: n.Quota, Owners: n.Owners, Fetch: "fetch", Log: quiet,
		Deliveries: n.Deliveries, UseOf: func(path string) streams.Use { return streams.Use{Kind: "a stream", Name: path, Command: "trim NAME"} },
	})
	require.NoError(n.t, err)
	channel.Serve(n.service.RPC()...)
	channel.Serve(
		rpc.Service{Desc: &registryv1.AuthorityService_ServiceDesc, Impl: authority{}, Internal: true, Route: rpc.Anywhere},
		rpc.Service{Desc: &registryv1.RegistryService_ServiceDesc, Impl: registry{node: n}, Route: rpc.Anywhere},
		rpc.Service{Desc: &egressv1.EgressService_ServiceDesc, Impl: egress{node: n}, Route: rpc.Anywhere},
		rpc.Service{Desc: &egressv1.VaultService_ServiceDesc, Impl: vault{node: n}, Internal: true, Route: rpc.Anywhere},
	)
	require.NoError(n.t, n.Shards.Start(context.Background()))
}

func (n *Node) stop() {
	require.NoError(n.t, n.Shards.Close(context.Background()))
	n.service.Close(context.Background())
}

// Restart replaces the service, and the node's clients, by ones that have only the store to go by.
func (n *Node) Restart() {
	n.stop()
	n.start()
}

// Holder returns a new replica's holder of a service's shards, for the test to start and close.
func (n *Node) Holder(service string) *shard.Holder {
	return shard.NewHolder(service, store.Replica{ID: ident.New("")}, n.Store, shard.SoleTTL, quiet)
}

// OnInvoke sets what answers the calls to capabilities.
func (n *Node) OnInvoke(f func(context.Context, *registryv1.InvokeRequest) error) { n.invoke.Store(&f) }

type authority struct {
	registryv1.UnimplementedAuthorityServiceServer
}

func (authority) Admit(_ context.Context, request *registryv1.AdmitRequest) (*registryv1.AdmitResponse, error) {
	ref := request.GetRef()
	return &registryv1.AdmitResponse{Origin: &itxv1.Scope{Project: ref, Context: ref, Base: "/", Lineage: []string{ref}}, Unguarded: true}, nil
}

type registry struct {
	registryv1.UnimplementedRegistryServiceServer
	node *Node
}

func (r registry) Invoke(ctx context.Context, request *registryv1.InvokeRequest) (*registryv1.InvokeResponse, error) {
	return &registryv1.InvokeResponse{}, (*r.node.invoke.Load())(ctx, request)
}

type egress struct {
	egressv1.UnimplementedEgressServiceServer
	node *Node
}

func (e egress) ListApprovals(context.Context, *egressv1.ListApprovalsRequest) (*egressv1.ListApprovalsResponse, error) {
	return &egressv1.ListApprovalsResponse{Approvals: e.node.Pending}, nil
}

type vault struct {
	egressv1.UnimplementedVaultServiceServer
	node *Node
}

func (v vault) CreateSigningSecret(context.Context, *egressv1.CreateSigningSecretRequest) (*egressv1.CreateSigningSecretResponse, error) {
	v.node.SigningSecrets.Add(1)
	return &egressv1.CreateSigningSecretResponse{Path: "/secrets/signing", Material: "material"}, nil
}

func (v vault) DeleteSigningSecret(context.Context, *egressv1.DeleteSigningSecretRequest) (*egressv1.DeleteSigningSecretResponse, error) {
	v.node.SigningSecrets.Add(-1)
	return &egressv1.DeleteSigningSecretResponse{}, nil
}

// A Store counts its use, and lets a test stand between the service and a commit.
type Store struct {
	store.Store
	Commits, Reads atomic.Int64
	around         atomic.Pointer[func(commit func() error) error]
}

// AroundNextCommit has the next commit made by f, which may delay it, drop it or hide its outcome.
func (s *Store) AroundNextCommit(f func(commit func() error) error) { s.around.Store(&f) }

// Commit implements [store.Store].
func (s *Store) Commit(ctx context.Context, batch *store.Batch) error {
	s.Commits.Add(1)
	if around := s.around.Swap(nil); around != nil {
		return (*around)(func() error { return s.Store.Commit(ctx, batch) })
	}
	return s.Store.Commit(ctx, batch)
}

// Get implements [store.Store].
func (s *Store) Get(ctx context.Context, keys [][]byte) ([][]byte, error) {
	s.Reads.Add(1)
	return s.Store.Get(ctx, keys)
}

// Scan implements [store.Store].
func (s *Store) Scan(ctx context.Context, r store.Range, visit func(key, value []byte) bool) error {
	s.Reads.Add(1)
	return s.Store.Scan(ctx, r, visit)
}
