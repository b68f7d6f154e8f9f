package registry_test

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/routing/memory"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/cluster/store"
	"github.com/itx/itx/internal/cluster/store/pebble"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/sandbox"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/peerconn"
	"github.com/itx/itx/internal/wire/rpc"
	"github.com/itx/itx/internal/wire/tail"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry"
	"github.com/itx/itx/services/registry/capability"
	"github.com/itx/itx/services/streams"
)

func TestMain(m *testing.M) {
	sandbox.ServeIfChild()
	os.Exit(m.Run())
}

const adminToken = "the admin's token"

var quiet = slog.New(slog.DiscardHandler)

// A fixture is the registry and streams in one process, with the project "default". Its one default, `test`, has
// the methods that a test gives it. With no sandbox, it works inside a synctest bubble.
type fixture struct {
	registryv1.RegistryServiceClient
	authority registryv1.AuthorityServiceClient
	journal   streamsv1.JournalServiceClient
	conn      grpc.ClientConnInterface
	t         *testing.T
	store     store.Store
	sandbox   *sandbox.Pool
	methods   capability.Methods

	service *registry.Service
	parts   registry.Parts
	stop    func()
	project string
}

func start(t *testing.T, pool *sandbox.Pool) *fixture {
	t.Helper()
	db, err := pebble.Open(t.TempDir(), quiet)
	require.NoError(t, err)
	f := &fixture{t: t, store: db, sandbox: pool, methods: capability.Methods{}}
	f.boot()
	t.Cleanup(func() {
		f.stop()
		require.NoError(t, db.Close())
	})
	f.project = must(f.GetInfo(f.as(adminToken), &registryv1.GetInfoRequest{Ref: ident.DefaultSlug}))(t).GetProject().GetId()
	return f
}

func (f *fixture) boot() {
	peers := peerconn.NewPool("", nil)
	channel := rpc.NewChannel(peers, func(ctx context.Context, _ string) (context.Context, func(error)) { return ctx, func(error) {} }, quiet)
	conn := tail.Resuming(channel)
	f.conn = conn
	f.RegistryServiceClient, f.authority, f.journal = registryv1.NewRegistryServiceClient(conn), registryv1.NewAuthorityServiceClient(conn), streamsv1.NewJournalServiceClient(conn)
	holder := func(service string) *shard.Holder {
		return shard.NewHolder(service, store.Replica{ID: ident.New("")}, f.store, shard.SoleTTL, quiet)
	}
	streamShards, registryShards := holder("streams"), holder("registry")
	journals := must(streams.New(streams.Config{Store: f.store, Shards: streamShards, Conn: conn, Lanes: 2, Log: quiet}))(f.t)
	f.service = must(registry.New(registry.Config{
		Shards: registryShards, Conn: conn, Peers: peers, Sessions: new(memory.Table), Sandbox: f.sandbox, AdminToken: adminToken,
		Metrics: prometheus.NewRegistry(), Log: quiet,
		Capabilities: func(parts registry.Parts) capability.Set {
			f.parts = parts
			return capability.Set{Defaults: []capability.Default{{Name: "test", Capability: f.methods}}}
		},
	}))(f.t)
	channel.Serve(slices.Concat(journals.RPC(), f.service.RPC())...)
	ctx := context.Background()
	require.NoError(f.t, errors.Join(streamShards.Start(ctx), registryShards.Start(ctx), f.service.Start(ctx)))
	f.stop = func() {
		require.NoError(f.t, registryShards.Close(ctx))
		f.service.Close(ctx)
		require.NoError(f.t, streamShards.Close(ctx))
		journals.Close(ctx)
	}
}

// restart replaces the services by ones that have only the store to go by.
func (f *fixture) restart() {
	f.stop()
	f.boot()
}

func must[T any](result T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		require.NoError(t, err)
		return result
	}
}

func codeOf[T any](_ T, err error) errs.Code {
	if err == nil {
		return ""
	}
	return errs.From(err).Code
}

// as returns the context of calls that carry a token.
func (f *fixture) as(token string) context.Context {
	f.t.Helper()
	return auth.With(f.t.Context(), &itxv1.Envelope{Grant: must(f.service.Authenticate(f.t.Context(), token))(f.t)})
}

// extend returns the id of a new child.
func (f *fixture) extend(parent string, idle time.Duration) string {
	f.t.Helper()
	return must(f.Extend(f.as(adminToken), &registryv1.ExtendRequest{Ref: parent, IdleTtlMs: idle.Milliseconds()}))(f.t).GetContext().GetId()
}

// token returns a new token of the project: a member's, or if context is not empty, one confined to it.
func (f *fixture) token(context string, ttl time.Duration) *registryv1.CreateTokenResponse {
	f.t.Helper()
	return must(f.CreateToken(f.as(adminToken), &registryv1.CreateTokenRequest{Ref: f.project, Context: context, TtlSeconds: int64(ttl.Seconds())}))(f.t)
}

// exists looks for a context without using it.
func (f *fixture) exists(id string) bool {
	f.t.Helper()
	return must(f.parts.Contexts.Find(f.t.Context(), id))(f.t) != nil
}

func (f *fixture) invoke(ctx context.Context, ref, name string, args ...value.Value) (value.Value, error) {
	reply, err := f.Invoke(ctx, &registryv1.InvokeRequest{Ref: ref, Path: strings.Split(name, "."), Args: string(value.Array(args...))})
	return value.Value(reply.GetResult()), err
}

// pass lets time go by in a bubble, and waits for what that sets off.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}
