// Package stored runs stored code: stateless workers, and stateful objects whose SQLite pages are records in
// the store. It keeps instances warm, on the replica that holds their project.
package stored

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/sandbox"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
	"github.com/itx/itx/services/registry/live"
)

const (
	// The instances that are loaded at once, and those of one project.
	maxInstances        = 4096
	maxProjectInstances = 1024
	// idleTime is how long an instance stays with no call.
	idleTime = 2 * time.Minute
)

// Code is an address where it was provided.
type Code struct {
	// ID is that of the provision.
	ID        string
	Address   *registryv1.Address
	Path      []string
	Home      *itxv1.Scope
	Installer *itxv1.Grant
	// Tenure is this replica's hold on the project.
	Tenure *shard.Tenure
}

func (c *Code) stateful() bool { return c.Address.GetType() == Object }

// Config is what a [Runtime] needs.
type Config struct {
	Sandbox  *sandbox.Pool
	Journal  processor.Journal
	Sessions *live.Table
	Sources  capability.Sources
	// Serve answers an instance's call. The envelope has the origin that the instance is kept for.
	Serve func(ctx context.Context, code *Code, owner *itxv1.Envelope, call live.Call) (value.Value, error)
	// CheckToken fails if something that a grant came through has ended.
	CheckToken func(ctx context.Context, grant *itxv1.Grant, project string) error
	Log        *slog.Logger
}

// A Runtime has the instances of one replica. Its methods are safe for concurrent use.
type Runtime struct {
	config Config
	ctx    context.Context

	mu        sync.Mutex
	current   map[key]*instance
	all       map[*instance]struct{} // with those that are retired
	byProject map[string]int
	sweeper   *time.Timer
}

// A key identifies an instance. A worker has an instance for each origin, and for each context that it serves
// through an alias. A stateful object has one for its context and path, whatever its code.
type key struct {
	mount, origin, served string
	epoch                 int64
}

func objectKey(tenure *shard.Tenure, home *itxv1.Scope, path []string) key {
	return key{mount: "\n" + strings.Join(path, "\n"), origin: home.GetContext(), epoch: tenure.Epoch}
}

// New returns a runtime whose instances end with ctx.
func New(ctx context.Context, config Config) *Runtime {
	return &Runtime{config: config, ctx: ctx, current: map[key]*instance{}, all: map[*instance]struct{}{}, byProject: map[string]int{}}
}

// ErrMoved says that a call was not delivered, because the project has gone to another replica.
var ErrMoved = errors.New("the project has moved")

// Call calls code, and loads it if it is not warm. ctx's envelope has the call's origin.
func (r *Runtime) Call(ctx context.Context, code *Code, path []string, args []value.Value) (value.Value, error) {
	return r.call(ctx, code, sandbox.Main, path, args)
}

func (r *Runtime) call(ctx context.Context, code *Code, target string, path []string, args []value.Value) (value.Value, error) {
	if auth.Revocable(code.Installer) {
		if err := r.config.CheckToken(ctx, code.Installer, code.Home.GetProject()); err != nil {
			return "", err
		}
	}
	i, err := r.acquire(ctx, code)
	if err == nil {
		defer i.release()
		err = i.await(ctx)
	}
	if err != nil {
		if code.Tenure.Check() != nil {
			return "", ErrMoved
		}
		return "", err
	}
	result, err := i.invoke(ctx, target, path, args)
	if err == nil && code.stateful() {
		err = code.Tenure.Check() // Another holder may have changed what the object read.
	}
	return result, err
}

// acquire returns the instance for a call, which counts as in use until it is released.
func (r *Runtime) acquire(ctx context.Context, code *Code) (*instance, error) {
	commit, err := r.commitOf(ctx, code)
	if err != nil {
		return nil, err
	}
	k, origin, served := objectKey(code.Tenure, code.Home, code.Path), code.Home, (*itxv1.Scope)(nil)
	if !code.stateful() {
		caller := auth.From(ctx)
		origin, served = caller.GetOrigin(), caller.GetAuthor().GetOrigin()
		k = key{code.ID, origin.GetContext(), served.GetContext(), code.Tenure.Epoch}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	i := r.current[k]
	if i == nil || i.code.ID != code.ID || i.commit != commit || !i.usable() {
		if err := r.makeRoom(code.Home.GetProject()); err != nil {
			return nil, err
		}
		owner := &itxv1.Envelope{Grant: code.Installer, Origin: origin}
		if served != nil {
			owner.Author = &itxv1.Envelope{Origin: served}
		}
		i = r.replace(k, code, commit)
		go i.occupy(func() { i.run(owner) })
	}
	i.busy++
	return i, nil
}

// replace returns a new instance that takes the place of any with its key. The caller holds the mutex.
func (r *Runtime) replace(k key, code *Code, commit string) *instance {
	i := &instance{runtime: r, key: k, code: code, commit: commit, ready: make(chan struct{}), gone: make(chan struct{}), used: time.Now()}
	i.ctx, i.stop = context.WithCancelCause(r.ctx)
	if before := r.current[k]; before != nil {
		before.retire()
		if code.stateful() {
			i.after = before.gone
		}
	}
	r.current[k], r.all[i] = i, struct{}{}
	r.byProject[code.Home.GetProject()]++
	if r.sweeper == nil {
		r.sweeper = time.AfterFunc(idleTime/4, r.sweep)
	}
	return i
}

func (r *Runtime) forget(i *instance) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.current[i.key] == i {
		delete(r.current, i.key)
	}
	delete(r.all, i)
	project := i.code.Home.GetProject()
	r.byProject[project]--
	if r.byProject[project] == 0 {
		delete(r.byProject, project)
	}
}

// makeRoom retires the instance that has been idle longest, if there are too many. The caller holds the mutex.
func (r *Runtime) makeRoom(project string) error {
	projectFull := r.byProject[project] >= maxProjectInstances
	if !projectFull && len(r.all) < maxInstances {
		return nil
	}
	var oldest *instance
	for i := range r.all {
		if i.busy == 0 && !i.retired && (!projectFull || i.code.Home.GetProject() == project) && (oldest == nil || i.used.Before(oldest.used)) {
			oldest = i
		}
	}
	if oldest == nil {
		return errs.LimitExceeded.Errorf("too many instances of stored code are busy; try again when some calls have ended")
	}
	oldest.retire()
	return nil
}

func (r *Runtime) sweep() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := range r.all {
		if i.busy == 0 && time.Since(i.used) > idleTime {
			i.retire()
		}
	}
	r.sweeper = nil
	if len(r.all) > 0 {
		r.sweeper = time.AfterFunc(idleTime/4, r.sweep)
	}
}

// Retire stops the instances of a revoked or replaced provision, once their calls have ended.
func (r *Runtime) Retire(provisionID string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i := range r.all {
		if i.code.ID == provisionID {
			i.retire()
		}
	}
}

// StopWithin stops the instances whose home is at or below a context, and returns when they have gone.
func (r *Runtime) StopWithin(context string) {
	var stopped []*instance
	r.mu.Lock()
	for i := range r.all {
		if slices.Contains(i.code.Home.GetLineage(), context) {
			i.stop(errs.NotFound.Errorf("the code's context was deleted"))
			stopped = append(stopped, i)
		}
	}
	r.mu.Unlock()
	for _, i := range stopped {
		<-i.gone
	}
}

// exclusively runs f while a stateful object has no instance.
func (r *Runtime) exclusively(code *Code, f func() error) (err error) {
	r.mu.Lock()
	i := r.replace(objectKey(code.Tenure, code.Home, code.Path), code, "")
	i.retired = true
	r.mu.Unlock()
	i.occupy(func() { err = f() })
	return err
}
