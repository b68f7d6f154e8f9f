// Package exchange has what HTTP requests and mail share on their way out: the project's rules and secrets,
// its limit on open requests, the idle timeout, and errors with no secret in them.
package exchange

import (
	"context"
	"sync/atomic"
	"time"

	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/resident"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/egress/outbound"
	"github.com/itx/itx/services/egress/rules"
	"github.com/itx/itx/services/egress/secrets"
)

const (
	// idleProjects is how many projects stay in memory with nothing using them.
	idleProjects = 10_000
	// maxOpen is how many exchanges one project may have open.
	maxOpen = 4096
)

// A Project is what every request of one project needs, for one tenure.
type Project struct {
	Tenure  *shard.Tenure
	Rules   *rules.Project
	Secrets *secrets.Project
	open    atomic.Int64
}

// Projects loads the projects that this replica holds, and keeps them in memory.
type Projects struct {
	shards  *shard.Holder
	journal processor.Journal
	secrets *secrets.Store
	network *outbound.Network
	loaded  *resident.Cache[shard.Key, Project]
}

// NewProjects returns an empty cache of projects, whose exchanges go out over network.
func NewProjects(shards *shard.Holder, journal processor.Journal, vault *secrets.Store, network *outbound.Network) *Projects {
	return &Projects{shards, journal, vault, network, resident.NewCache[shard.Key, Project](idleProjects)}
}

// Get returns a project, or [shard.ErrMoved] if another replica holds it.
func (ps *Projects) Get(ctx context.Context, id string) (*Project, error) {
	tenure, err := ps.shards.Tenure(id)
	if err != nil {
		return nil, err
	}
	return ps.loaded.Get(ctx, shard.Key{Name: id, Epoch: tenure.Epoch}, func() (*Project, error) {
		stored, err := rules.Load(ctx, ps.journal, tenure, id)
		return &Project{Tenure: tenure, Rules: stored, Secrets: ps.secrets.Project(id, tenure)}, err
	})
}

// Begin opens an exchange in the caller's project. It is cancelled when it makes no progress for timeout.
// The caller must close it.
func (ps *Projects) Begin(ctx context.Context, caller *itxv1.Envelope, timeout time.Duration) (*Exchange, error) {
	origin := caller.GetOrigin()
	p, err := ps.Get(ctx, origin.GetProject())
	if err != nil {
		return nil, err
	}
	if p.open.Add(1) > maxOpen {
		p.open.Add(-1)
		return nil, errs.LimitExceeded.Errorf("the project has %d requests open, which is the limit; read or cancel their responses", maxOpen)
	}
	x := &Exchange{Project: p, Route: ps.network.Route(origin.GetProject(), origin.GetSlug()), caller: caller, timeout: timeout}
	x.Context, x.Cancel = context.WithCancelCause(ctx)
	x.idle = time.AfterFunc(timeout, func() { x.Cancel(errs.Timeout.Errorf("the request made no progress for %v", timeout)) })
	return x, nil
}
