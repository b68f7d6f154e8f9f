package agent

import (
	"cmp"
	"context"
	"log/slog"
	"sync"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/resident"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/names/agentpath"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/agents/journal"
	"github.com/itx/itx/services/agents/template"
)

// maxIdle is how many agents stay in memory with nothing using them.
const maxIdle = 512

// Config is what a [Set] needs.
type Config struct {
	Shards    *shard.Holder
	Journal   processor.Journal
	Authority registryv1.AuthorityServiceClient
	Templates *template.Store
	// Workers returns a step for each worker that an agent runs while it is awake. Background counts the workers.
	Workers    func(*Agent) []Step
	Background *sync.WaitGroup
	Log        *slog.Logger
}

// A Set has the agents of the projects that this replica holds. For any other it returns [shard.ErrMoved].
type Set struct {
	config *Config
	cache  *resident.Cache[shard.Key, Agent]
}

// NewSet returns a set, and registers its kinds of due work with the journal's runner.
func NewSet(config Config) *Set {
	s := &Set{config: &config, cache: resident.NewCache[shard.Key, Agent](maxIdle)}
	config.Journal.Due.Handle(turnWork, 64, s.takeOver)
	config.Journal.Due.Handle(timerWork, 64, s.fireTimer)
	config.Journal.Due.Handle(unpauseWork, 64, s.unpauseWhenDue)
	return s
}

// Load returns the agent at a path, which may not have been created. It checks no grant.
func (s *Set) Load(ctx context.Context, project, path string) (*Agent, error) {
	tenure, err := s.config.Shards.Tenure(project)
	if err != nil {
		return nil, err
	}
	return s.cache.Get(ctx, shard.Key{Name: project + path, Epoch: tenure.Epoch}, func() (_ *Agent, err error) {
		a := &Agent{Project: project, Path: path, config: s.config}
		a.fold, err = processor.Load(ctx, processor.Processor[*agentsv1.AgentState]{
			Name: "agent", Version: journal.Version, Reduce: journal.Reduce,
			Effect: func(e *streamsv1.Event) { a.committed = append(a.committed, e) },
		}, s.config.Journal, tenure, project, path)
		if err != nil {
			return nil, err
		}
		a.fold.OnResize(func(bytes int) { s.cache.Weigh(shard.Key{Name: project + path, Epoch: tenure.Epoch}, bytes) })
		a.LoadedAt = a.offset()
		a.life, a.end = context.WithCancelCause(context.Background())
		return a, nil
	})
}

// Resolve returns the path of the agent that the caller of ctx means by a name or a path, if its grant reaches it.
func Resolve(ctx context.Context, ref string) (string, error) {
	caller := auth.From(ctx)
	path, err := agentpath.Resolve(ref, caller.GetOrigin().GetBase())
	if err == nil && !auth.ReachesPath(caller.GetGrant(), path) {
		err = errs.NotFound.Errorf("no agent at %q; this grant's agents lie under %q, and a name with no first slash is one there", path, auth.DataRoot(caller.GetGrant()))
	}
	return path, err
}

// Find is [Resolve] and then [Set.Load].
func (s *Set) Find(ctx context.Context, ref string) (*Agent, error) {
	path, err := Resolve(ctx, ref)
	if err != nil {
		return nil, err
	}
	return s.Load(ctx, ProjectOf(ctx), path)
}

// Open is [Set.Find] for an agent that must exist. It is up to date with its template.
func (s *Set) Open(ctx context.Context, ref string) (*Agent, error) {
	a, err := s.Find(ctx, ref)
	if err != nil {
		return nil, err
	}
	if a.Birth() == nil {
		return nil, ErrMissing(a)
	}
	if scope := a.Scope(); len(scope.GetLineage()) > 2 {
		// An agent that lies outside the base of the context that it was made from is not erased with it.
		_, err = s.config.Authority.Admit(ctx, &registryv1.AdmitRequest{Grant: auth.Installed(nil, a.Project), Ref: scope.GetContext()})
		if errs.Is(err, errs.NotFound) {
			err = errs.NotFound.Errorf("the agent %q was made from a context that has been deleted; delete() removes what is left of it", a.Path)
		}
	}
	if err == nil {
		// If the template no longer suits the agent, its next request says so, and it can still be configured.
		if stale := a.FollowTemplate(ctx); errs.IsTransient(stale) {
			err = stale
		}
	}
	return a, err
}

// decideAt is [Agent.Decide] for the agent at a path. It is no error if the agent is deleted meanwhile.
func (s *Set) decideAt(ctx context.Context, project, path string, decide func(*agentsv1.AgentState) *streamsv1.CommitRequest) error {
	a, err := s.Load(ctx, project, path)
	if err != nil {
		return err
	}
	if err := a.Decide(ctx, decide); !errs.Is(err, errs.NotFound) {
		return err
	}
	return nil
}

// ErrMissing returns the error of a call that needs an agent which has not been created.
func ErrMissing(a *Agent) error {
	missing := errs.NotFound.Errorf("no agent at %q; create it first, and agents.list() shows those that there are", a.Path)
	return cmp.Or(a.Tenure().Check(), error(missing))
}

// ProjectOf returns the project of a call that has passed the guards.
func ProjectOf(ctx context.Context) string { return auth.From(ctx).GetOrigin().GetProject() }

// Behind returns the path of the agent whose script or installed code makes a call, or "".
func Behind(caller *itxv1.Envelope) string {
	grant := auth.Author(caller).GetGrant()
	if base := grant.GetRoot().GetBase(); grant.GetTokenId() == "" && agentpath.Is(base) {
		return base
	}
	return ""
}

// AsMember returns ctx for calls that the platform makes in a project, as a member that has passed the guards.
func AsMember(ctx context.Context, project string) context.Context {
	origin := &itxv1.Scope{Project: project, Context: project, Base: "/", Lineage: []string{project}}
	return auth.With(ctx, &itxv1.Envelope{Grant: auth.Installed(nil, project), Origin: origin})
}
