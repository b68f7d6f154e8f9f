// Package usage counts the calls of capabilities, denied ones included: in the process's metrics, in each project's history,
// and for a project that asks, as one event a call.
package usage

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/cluster/writebehind"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/dispatch"
	"github.com/itx/itx/services/registry/tree"
)

// Path is that of the stream which has a project's usage.
const Path = "/itx/usage"

const (
	capabilityCalled = tree.HostEvents + "capability-called"
	// saveAfter is how long a call is counted only in memory, where a crash would lose it.
	saveAfter   = 10 * time.Second
	saveTimeout = 15 * time.Second
)

// denial is what a denied call adds. It adds no time, which would skew the mean.
var denial = totals{calls: 1, errors: 1, denied: 1}

// A Recorder counts the calls that one replica makes.
type Recorder struct {
	tree    *tree.Tree
	log     *slog.Logger
	metrics *metrics
	unsaved *writebehind.Counter[string, unsaved] // by project
}

// New returns a recorder whose background writes end with ctx.
func New(ctx context.Context, contexts *tree.Tree, registerer prometheus.Registerer, log *slog.Logger) (*Recorder, error) {
	r := &Recorder{tree: contexts, log: log, metrics: newMetrics()}
	r.unsaved = writebehind.New(ctx, writebehind.Config[string, unsaved]{
		Delay: saveAfter, Timeout: saveTimeout, Save: r.save,
		Failed: func(err error) { log.Warn("some calls were left out of the projects' usage", "error", err) },
	})
	return r, registerer.Register(r.metrics.seconds)
}

// Flush stores the counts that are only in memory.
func (r *Recorder) Flush(ctx context.Context) { r.unsaved.Flush(ctx) }

// Answered counts a call that reached a capability. A `get` that only returns a handle is not counted, since the
// call on that handle is.
func (r *Recorder) Answered(ctx context.Context, c *dispatch.Call, m dispatch.Match, took time.Duration, result value.Value, err error) {
	one := totals{calls: 1, micros: took.Microseconds()}
	switch {
	case errs.Is(err, errs.Forbidden):
		one = denial
	case err != nil:
		one.errors = 1
	case c.Path[len(c.Path)-1] == "get" && result.Kind() == value.KindHandle:
		return
	}
	key := seriesKey{name: c.Path[0]}
	if m.Length == 0 {
		key.name = dispatch.Parent
	}
	r.count(ctx, c, m, key, one, took, err)
}

// Denied counts a call that a gate, a narrowing or an approver kept from its capability.
func (r *Recorder) Denied(ctx context.Context, c *dispatch.Call, m dispatch.Match, err error) {
	m.Length = max(m.Length, 1) // Nothing need answer the path.
	r.count(ctx, c, m, seriesKey{name: c.Path[0]}, denial, 0, err)
}

// count waits for the store only if the project has asked for an event for each call.
func (r *Recorder) count(ctx context.Context, c *dispatch.Call, m dispatch.Match, key seriesKey, one totals, took time.Duration, err error) {
	caller := auth.From(ctx)
	if c.Grant.GetConsole() && caller.GetExecutionId() == "" {
		return // The console's own call. Those of a script in its REPL count.
	}
	if err != nil {
		key.code = errs.From(err).Code
	}
	r.metrics.observe(key, m.Default != nil, took)
	project, now := tree.NodeOf(c.Origin).Project(), time.Now()
	// A call that an alias passes on is counted under the alias's name.
	if caller.GetAuthor() == nil || len(caller.GetHops()) == 0 {
		r.unsaved.Update(project.ID(), func(u unsaved) unsaved {
			if u.counts == nil {
				u.counts = counts{}
			}
			u.counts.addBounded(now, key.name, one)
			return unsaved{project, u.counts}
		})
	}
	if project.Settings().GetUsageEvents() {
		r.journal(ctx, project.ID(), &registryv1.CapabilityCalled{
			Name: cmp.Or(dispatch.Dotted(c.Path[:m.Length]), dispatch.Parent), Method: dispatch.Dotted(c.Path[m.Length:]), Code: string(key.code), DurationUs: took.Microseconds(),
		})
	}
}

func (r *Recorder) journal(ctx context.Context, project string, called *registryv1.CapabilityCalled) {
	commit := tree.Commit(ctx, capabilityCalled, called)
	commit.Namespace, commit.Path = project, Path
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), saveTimeout)
	defer cancel()
	if _, err := r.tree.Journal.Commit(ctx, commit); err != nil {
		r.log.Warn("could not journal a usage event", "project", project, "error", err)
	}
}
