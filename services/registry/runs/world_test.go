package runs_test

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/routing/memory"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/cluster/store"
	"github.com/itx/itx/internal/cluster/store/pebble"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/sandbox"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/peerconn"
	"github.com/itx/itx/internal/wire/rpc"
	"github.com/itx/itx/internal/wire/tail"
	"github.com/itx/itx/services/egress"
	"github.com/itx/itx/services/egress/address"
	"github.com/itx/itx/services/registry"
	"github.com/itx/itx/services/registry/capabilities"
	runscapability "github.com/itx/itx/services/registry/capabilities/runs"
	"github.com/itx/itx/services/registry/runs"
	"github.com/itx/itx/services/registry/runs/ledger"
	"github.com/itx/itx/services/streams"
)

func TestMain(m *testing.M) {
	sandbox.ServeIfChild()
	os.Exit(m.Run())
}

var quiet = slog.New(slog.DiscardHandler)

// A fuse is a store that takes only so many more commits, as that of a process which is then killed.
type fuse struct {
	store.Store
	mu    sync.Mutex
	left  int // or negative for any number
	blown chan struct{}
}

func (f *fuse) Commit(ctx context.Context, batch *store.Batch) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.left == 0 {
		return store.ErrNotCommitted
	}
	err := f.Store.Commit(ctx, batch)
	if f.left--; f.left == 0 {
		close(f.blown)
	}
	return err
}

// after has the store take n more commits, and returns a channel that is closed when it has.
func (f *fuse) after(n int) <-chan struct{} {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.left, f.blown = n, make(chan struct{})
	return f.blown
}

// A world is streams, egress and the registry in one process, with a context `root` in the default project.
type world struct {
	registryv1.RunsServiceClient
	registry registryv1.RegistryServiceClient
	egress   egressv1.EgressServiceClient
	ledger   ledger.Ledger

	t             *testing.T
	store         *fuse
	pool          *sandbox.Pool
	service       *registry.Service
	stop          func()
	project, root string
	// owner and confined are the contexts of the admin's calls, and of those of a token that is confined to root.
	owner, confined context.Context
	tokenID         string
	// masterKeys are those of the next boot. The first is the current one.
	masterKeys [][]byte
}

func newWorld(t *testing.T) *world {
	db, err := pebble.Open(t.TempDir(), quiet)
	require.NoError(t, err)
	w := &world{t: t, store: &fuse{Store: db, left: -1}, pool: sandbox.NewPool(sandbox.Config{Logger: quiet})}
	w.masterKeys = [][]byte{make([]byte, 32)}
	w.boot(func() {})
	t.Cleanup(func() {
		w.stop()
		w.pool.Close()
		require.NoError(t, db.Close())
	})
	as := func(token string) context.Context {
		return auth.With(t.Context(), &itxv1.Envelope{Grant: must(w.service.Authenticate(t.Context(), token))(t)})
	}
	w.owner = as("admin")
	w.project = must(w.registry.GetInfo(w.owner, &registryv1.GetInfoRequest{Ref: ident.DefaultSlug}))(t).GetProject().GetId()
	token := must(w.registry.CreateToken(w.owner, &registryv1.CreateTokenRequest{Ref: w.project, Context: w.project}))(t)
	w.root, w.tokenID, w.confined = token.GetContext(), token.GetId(), as(token.GetToken())
	return w
}

// boot starts the services. inspect is called when only streams has started.
func (w *world) boot(inspect func()) {
	t, ctx := w.t, context.Background()
	peers := peerconn.NewPool("", nil)
	channel := rpc.NewChannel(peers, func(ctx context.Context, _ string) (context.Context, func(error)) { return ctx, func(error) {} }, quiet)
	conn := tail.Resuming(channel)
	w.RunsServiceClient, w.registry, w.egress = registryv1.NewRunsServiceClient(conn), registryv1.NewRegistryServiceClient(conn), egressv1.NewEgressServiceClient(conn)
	w.ledger.Journal = processor.Journal{JournalServiceClient: streamsv1.NewJournalServiceClient(conn)}
	holder := func(service string) *shard.Holder {
		return shard.NewHolder(service, store.Replica{ID: ident.New("")}, w.store, shard.SoleTTL, quiet)
	}
	holders := []*shard.Holder{holder("streams"), holder("egress"), holder("registry")}
	journals := must(streams.New(streams.Config{Store: w.store, Shards: holders[0], Conn: conn, Lanes: 1, Log: quiet}))(t)
	exit := must(egress.New(egress.Config{
		Shards: holders[1], Conn: conn, MasterKey: w.masterKeys[0], OldMasterKeys: w.masterKeys[1:], Log: quiet,
		Allow: []egress.Allowance{must(address.ParseAllowance("127.0.0.0/8"))(t)},
	}))(t)
	w.service = must(registry.New(registry.Config{
		Shards: holders[2], Conn: conn, Peers: peers, Sessions: new(memory.Table), Sandbox: w.pool, AdminToken: "admin",
		Metrics: prometheus.NewRegistry(), Log: quiet, Capabilities: capabilities.All,
		Runs: runs.Options{Effects: runscapability.Effects, Untraced: runscapability.Untraced, Sole: true, RestAfter: 10 * time.Millisecond},
	}))(t)
	channel.Serve(slices.Concat(journals.RPC(), exit.RPC(), w.service.RPC())...)
	require.NoError(t, holders[0].Start(ctx))
	inspect()
	require.NoError(t, errors.Join(holders[1].Start(ctx), holders[2].Start(ctx), w.service.Start(ctx), exit.Start(ctx)))
	service := w.service
	w.stop = func() {
		now, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
		defer cancel()
		require.NoError(t, errors.Join(holders[2].Close(ctx), holders[1].Close(ctx)))
		service.Close(now)
		exit.Close(now)
		require.NoError(t, holders[0].Close(ctx))
		journals.Close(ctx)
	}
}

// crash replaces the services by ones that have only what is in the store by now.
func (w *world) crash(inspect func()) {
	w.store.after(0)
	w.stop()
	w.store = &fuse{Store: w.store.Store, left: -1}
	w.boot(inspect)
}

func must[T any](result T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		require.NoError(t, err)
		return result
	}
}

// run returns the result of a script that must succeed in root.
func (w *world) run(as context.Context, code string) string {
	w.t.Helper()
	return must(w.registry.Run(as, &registryv1.RunRequest{Ref: w.root, Code: code}))(w.t).GetResult()
}

func (w *world) start(code, vars string) string {
	w.t.Helper()
	return must(w.StartRun(w.confined, &registryv1.StartRunRequest{Ref: w.root, Code: code, Vars: vars}))(w.t).GetExecutionId()
}

func (w *world) wait(id string) *registryv1.GetRunResponse {
	w.t.Helper()
	return must(w.WaitRun(w.owner, &registryv1.WaitRunRequest{Ref: w.project, ExecutionId: id, TimeoutMs: 30_000}))(w.t).GetRun()
}

// parked waits until a run has left memory.
func (w *world) parked(id string) {
	w.t.Helper()
	require.Eventually(w.t, func() bool {
		record, _ := w.ledger.Record(w.owner, w.project, id)
		return record.GetState() == ledger.Waiting && len(record.GetWaits()) > 0
	}, 30*time.Second, 2*time.Millisecond)
}

func (w *world) export(id string) *registryv1.TraceFile {
	return must(w.ExportRun(w.owner, &registryv1.ExportRunRequest{Ref: w.project, ExecutionId: id}))(w.t).GetTrace()
}
