// Package usage counts the calls that reach capabilities: in the process's metrics, in each project's history,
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
	"github.com/itx/itx/internal/wire/errs"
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

// Observe counts a call. It waits for the store only if the project has asked for an event for each call.
func (r *Recorder) Observe(ctx context.Context, c *dispatch.Call, m dispatch.Match, took time.Duration, err error) {
	key, one := seriesKey{name: c.Path[0]}, totals{calls: 1, micros: took.Microseconds()}
	if m.Length == 0 {
		key.name = dispatch.Parent
	}
	if err != nil {
		key.code, one.errors = errs.From(err).Code, 1
	}
	r.metrics.observe(key, m.Default != nil, took)
	project, now := tree.NodeOf(c.Origin).Project(), time.Now()
	r.unsaved.Update(project.ID(), func(u unsaved) unsaved {
		if u.counts == nil {
			u.counts = counts{}
		}
		u.counts.addBounded(now, key.name, one)
		return unsaved{project, u.counts}
	})
	if !project.Settings().GetUsageEvents() {
		return
	}
	commit := tree.Commit(ctx, capabilityCalled, &registryv1.CapabilityCalled{
		Name: cmp.Or(dispatch.Dotted(c.Path[:m.Length]), dispatch.Parent), Method: dispatch.Dotted(c.Path[m.Length:]), Code: string(key.code), DurationUs: one.micros,
	})
	commit.Namespace, commit.Path = project.ID(), Path
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), saveTimeout)
	defer cancel()
	if _, err := r.tree.Journal.Commit(ctx, commit); err != nil {
		r.log.Warn("could not journal a usage event", "project", project.ID(), "error", err)
	}
}
