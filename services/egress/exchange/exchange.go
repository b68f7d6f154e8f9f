// Package exchange has what HTTP requests and mail share on their way out: the project's rules and secrets,
// its limit on open requests, the idle timeout, and errors with no secret in them.
package exchange

import (
	"context"
	"errors"
	"io"
	"net"
	"net/url"
	"sync/atomic"
	"time"

	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/resident"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/text/weburl"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/egress/outbound"
	"github.com/itx/itx/services/egress/rules"
	"github.com/itx/itx/services/egress/scrub"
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

// maxStreamBytes bounds each body that streams, after it is decompressed.
const maxStreamBytes = 4 << 30

// An Exchange is one HTTP request with its redirects and its response, or one SMTP session.
type Exchange struct {
	Project *Project
	Route   *outbound.Route
	// Context ends when the exchange is cancelled, times out or is closed.
	Context context.Context
	Cancel  context.CancelCauseFunc
	// Used has the secrets that were sent, to be scrubbed from all that comes back.
	Used scrub.Set
	// Sent is set once something may have reached a server, after which a retry is not safe.
	Sent bool

	caller  *itxv1.Envelope
	timeout time.Duration
	idle    *time.Timer
}

// Secret returns the secret at a path, if the caller may use it and it is pinned to the origin of a URL.
func (x *Exchange) Secret(path string, to *url.URL) (*secrets.Secret, error) {
	found, err := x.Project.Secrets.Resolve(x.Context, x.caller, path)
	if err != nil {
		return nil, err
	}
	return found, found.CheckOrigin(weburl.Origin(to))
}

// Caller returns whom the exchange is for.
func (x *Exchange) Caller() *itxv1.Envelope { return x.caller }

// Progress restarts the idle timeout.
func (x *Exchange) Progress() {
	if x.Context.Err() == nil {
		x.idle.Reset(x.timeout)
	}
}

// Close ends the exchange. Call it exactly once.
func (x *Exchange) Close() {
	x.Cancel(nil)
	x.idle.Stop()
	x.Project.open.Add(-1)
}

// Failure returns a network error as the caller should see it: scrubbed, and saying what failed.
func (x *Exchange) Failure(err error, what string) error {
	if cause := context.Cause(x.Context); cause != nil {
		err = errs.From(cause)
	}
	if known, ok := errors.AsType[*errs.Error](err); ok {
		return known.Prefixf("%s", what)
	}
	code := errs.Unavailable
	if slow, ok := errors.AsType[net.Error](err); ok && slow.Timeout() {
		code = errs.Timeout
	}
	failed := code.Errorf("%s failed: %.500s", what, x.Used.String(err.Error()))
	if !x.Sent && outbound.NeverConnected(err) {
		return failed.Because(errs.NotSent)
	}
	return failed
}

// Watch returns a body whose reads count as progress, and which fails past the size limit. The error names
// it as the body of owner: "request" or "response".
func (x *Exchange) Watch(body io.Reader, owner string) io.Reader {
	return &watched{x: x, body: body, owner: owner}
}

type watched struct {
	x     *Exchange
	body  io.Reader
	owner string
	read  int64
}

func (w *watched) Read(p []byte) (int, error) {
	n, err := w.body.Read(p)
	w.read += int64(n)
	if w.read > maxStreamBytes {
		n, err = 0, errs.LimitExceeded.Errorf("the %s's body is over the limit of %d GiB", w.owner, maxStreamBytes>>30)
	}
	if err == nil {
		w.x.Progress()
	} else if known, ok := errors.AsType[*errs.Error](err); ok {
		w.x.Cancel(known) // The transport would report only that its connection broke.
	}
	return n, err
}
