// Package runs runs scripts in the sandbox, and keeps the trace of each: its audit trail, and how it outlives its process.
//
// A run is asked for in [Runner.submit]. It gets a VM there, or from the queue. Each of its calls is synced before
// run.serve makes it. When its VM ends, run.finish stores it as settled, as waiting, or as left to another VM, which
// Runner.resume gives it. Package trace reads a trace, ledger stores it, and waker ends waits.
package runs

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base32"
	"log/slog"
	"slices"
	"strings"
	"time"

	oteltrace "go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/fair"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/sandbox"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
	"github.com/itx/itx/services/registry/live"
	"github.com/itx/itx/services/registry/runs/ledger"
	"github.com/itx/itx/services/registry/runs/trace"
	"github.com/itx/itx/services/registry/runs/waker"
	"github.com/itx/itx/services/registry/tree"
)

// Config is what a [Runner] needs.
type Config struct {
	Tree     *tree.Tree
	Sandbox  *sandbox.Pool
	Sessions *live.Table
	// Conn reaches every service.
	Conn grpc.ClientConnInterface
	// Serve answers a script's call.
	Serve func(ctx context.Context, owner *itxv1.Envelope, call live.Call) (value.Value, error)
	// CheckToken returns FORBIDDEN if anything that a grant came through has ended.
	CheckToken func(ctx context.Context, grant *itxv1.Grant, project string) error
	Options
	Log *slog.Logger
}

// Options are the parts of a [Config] that the registry is given.
type Options struct {
	// Effects says what making a call again would do at a step. Without it, nothing is repeated.
	Effects func(capability.Step) capability.Effect
	// Untraced reports whether a confined caller's call outside any script needs no trace. It may be nil.
	Untraced func(path []string) bool
	// Sole says that no other replica shares the store.
	Sole bool
	// RestAfter is how long a run that only waits stays in memory: 2 seconds by default.
	RestAfter time.Duration
	// Tracer, if set, gets a span for each run and each call.
	Tracer oteltrace.Tracer
}

// A Runner runs the scripts of the projects that one replica holds.
type Runner struct {
	// Active has the scripts that have a VM here.
	Active *Active

	config   Config
	ledger   ledger.Ledger
	queue    *queue
	waker    *waker.Waker
	keys     *keys
	restore  restore
	locks    locks
	watchers watchers

	self   registryv1.RunsServiceClient
	egress egressv1.EgressServiceClient
	holds  egressv1.HoldServiceClient
	agents agentsv1.InletServiceClient
}

// New returns a runner. Call [Active.Drain] to end its scripts.
func New(config Config) *Runner {
	config.RestAfter = cmp.Or(config.RestAfter, 2*time.Second)
	if config.Effects == nil {
		config.Effects = func(capability.Step) capability.Effect { return capability.Unsafe }
	}
	conn := config.Conn
	r := &Runner{
		Active: newActive(), config: config, ledger: ledger.Ledger{Journal: config.Tree.Journal}, keys: newKeys(egressv1.NewVaultServiceClient(conn)),
		self: registryv1.NewRunsServiceClient(conn), egress: egressv1.NewEgressServiceClient(conn), holds: egressv1.NewHoldServiceClient(conn),
		agents: agentsv1.NewInletServiceClient(conn),
	}
	r.restore.ledger = r.ledger
	r.queue = &queue{active: r.Active, take: r.take, lines: map[fair.Share]*line{}}
	r.Active.freed = func() { r.queue.change(func() {}) }
	r.waker = waker.New(waker.Config{
		Streams: streamsv1.NewStreamsServiceClient(conn), Egress: r.egress,
		Settled: func(ctx context.Context, project, id string) (bool, error) {
			record, err := r.ledger.Record(ctx, project, id)
			return record == nil && r.Active.get(project, id) == nil || ledger.Settled(record.GetState()), err
		},
		Wake: func(tenure *shard.Tenure, share fair.Share, id string) {
			r.queue.push(&ticket{tenure: tenure, share: share, id: id, since: time.Now()})
		},
	})
	return r
}

// The kinds of run.
const (
	scriptKind = "script"
	callKind   = "call"
)

// A submission is a request to run a script, by the caller in its context.
type submission struct {
	*registryv1.RunRequest
	// id is set if the asker names the run, and may ask again.
	id string
	// attached says that the asker has no other way to get the run's outcome than to wait for it.
	attached bool
	// byAgent says that the run is an agent's tool call, and detached that the agent goes on if it waits.
	byAgent, detached bool
}

// idOf returns the id of the run that has a key. Grants of different widths cannot take each other's keys.
func idOf(n *tree.Node, grant *itxv1.Grant, key string) string {
	if key == "" {
		return ""
	}
	hash := sha256.Sum256([]byte(n.ID() + "\x00" + grant.GetRoot().GetContext() + "\x00" + key))
	return "run_" + strings.ToLower(base32.StdEncoding.EncodeToString(hash[:15]))
}

// submit starts or queues a run, unless it has been asked for before. It returns the run if it gave it a VM. That
// run is in the store only once it has made a call, has ended or has been synced.
func (r *Runner) submit(ctx context.Context, n *tree.Node, s submission) (id string, _ *run, err error) {
	if id = s.id; id == "" {
		id = ident.New("run_")
	} else {
		defer r.locks.lock(id)()
		if known, err := r.exists(ctx, n, id); err != nil || known {
			return id, nil, err
		}
	}
	first, err := requestCommit(ctx, n, id, s.RunRequest, s.id != "")
	if err != nil {
		return "", nil, err
	}
	record, err := r.newRecord(ctx, n, id, scriptKind, s.GetFilename())
	if err != nil {
		return "", nil, err
	}
	caller := record.GetCaller()
	if s.GetEnqueued() {
		caller = &itxv1.Envelope{Grant: auth.Installed(caller.GetGrant(), n.Scope().GetProject()), Trail: caller.GetTrail()}
	}
	caller.ExecutionId, caller.Runs, caller.CallKey = id, append(slices.Clip(caller.GetRuns()), id), ""
	caller.AgentRun, caller.AgentWaits = s.byAgent, s.byAgent || caller.GetAgentWaits()
	record.Caller, record.Valueless, record.Detached = caller, caller.GetGrant().GetOwner(), s.detached
	begin := &registryv1.TraceBegin{Code: s.GetCode(), Vars: string(varsOf(s.RunRequest)), Filename: s.GetFilename(), TimeoutMs: s.GetTimeoutMs()}
	if s.GetEnqueued() {
		return id, nil, r.enqueue(n, record, begin, first)
	}
	run, err := r.start(ctx, n, record, begin, first, s.attached)
	return id, run, err
}

func (r *Runner) exists(ctx context.Context, n *tree.Node, id string) (bool, error) {
	if r.Active.get(n.Scope().GetProject(), id) != nil {
		return true, nil
	}
	record, err := r.ledger.Record(ctx, n.Scope().GetProject(), id)
	return record != nil, err
}

// newRecord returns the record of a run of the caller in ctx.
func (r *Runner) newRecord(ctx context.Context, n *tree.Node, id, kind, name string) (*registryv1.RunRecord, error) {
	restoredAt, err := r.restore.restoredAt(ctx)
	caller := auth.At(auth.From(ctx), nil)
	tokenID := caller.GetGrant().GetTokenId()
	for _, basis := range caller.GetGrant().GetBases() {
		tokenID = cmp.Or(tokenID, basis.GetTokenId())
	}
	return &registryv1.RunRecord{
		Id: id, Lineage: n.Scope().GetLineage(), Base: n.Scope().GetBase(), Caller: caller, TokenId: tokenID, Kind: kind, Name: name,
		State: ledger.Running, CreatedUs: time.Now().UnixMicro(), RestoredAt: restoredAt,
	}, err
}

// addOpening makes a commit the one that stores a new run.
func addOpening(commit *streamsv1.CommitRequest, n *tree.Node, record *registryv1.RunRecord) {
	ledger.Open(commit, record)
	commit.Due = append(commit.Due, workOf(n.Tenure(), record))
	if isDurable(record) && n.Expires() {
		commit.Records = append(commit.Records, &streamsv1.Record{Key: holdOf(record)})
	}
}

// holdOf returns the key of the record that keeps a run's context from expiring.
func holdOf(record *registryv1.RunRecord) string {
	return streampath.Hold(record.GetBase(), record.GetId())
}

func (r *Runner) enqueue(n *tree.Node, record *registryv1.RunRecord, begin *registryv1.TraceBegin, commit *streamsv1.CommitRequest) error {
	if err := r.queue.checkRoom(shareOf(record)); err != nil {
		return err
	}
	record.State = ledger.Queued
	addOpening(commit, n, record)
	ledger.Append(commit, record.GetId(), 0, &registryv1.TraceSegment{Entries: []*registryv1.TraceEntry{trace.OfBegin(begin)}})
	if err := r.write(n.Tenure(), n, record, commit); err != nil {
		return err
	}
	r.queue.add(n.Tenure(), record, true)
	return nil
}

// start gives a new run a VM. The script starts at once, and its first call goes in one commit with first.
func (r *Runner) start(ctx context.Context, n *tree.Node, record *registryv1.RunRecord, begin *registryv1.TraceBegin, first *streamsv1.CommitRequest, attached bool) (*run, error) {
	var key trace.Key
	if isDurable(record) {
		key, _ = r.keys.of(ctx, record) // It fails only for a run that has had a VM.
	}
	if err := r.Active.sit(ctx, shareOf(record)); err != nil {
		return nil, err
	}
	record.Epoch = 1
	addOpening(first, n, record)
	run := r.newRun(ctx, n, record, first, new(ledger.Trace))
	run.fresh, run.attached = true, attached
	if run.durable {
		run.recorder.record(trace.OfBegin(begin))
		run.launchDurable(key, &trace.Script{Begin: begin}, 0)
	} else {
		run.recorder.pin(ownersRun)
		run.launch(&trace.Script{Begin: begin}, nil)
	}
	return run, nil
}

func varsOf(request *registryv1.RunRequest) value.Value {
	if vars := value.Value(request.GetVars()); vars != value.Null {
		return vars
	}
	return ""
}

// revoked returns an error if anything that a durable run's grant came through has ended.
func (r *Runner) revoked(ctx context.Context, record *registryv1.RunRecord) error {
	if grant := record.GetCaller().GetGrant(); isDurable(record) && auth.Revocable(grant) {
		if err := r.config.CheckToken(ctx, grant, ledger.ProjectOf(record)); errs.Is(err, errs.Forbidden) {
			return errs.From(err).Prefixf("the script was stopped")
		}
	}
	return nil
}
