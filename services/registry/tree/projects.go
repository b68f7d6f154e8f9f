package tree

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"sync"
	"time"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/due"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/paging"
)

const (
	projectWork = "settle-project"
	// startedKey is the key of a record in "global" that says that a project was once made.
	startedKey = "started"
)

func slugKey(slug string) string { return "project/" + slug }

// Projects serves the RPCs that list, make and delete projects. The journal of "global" decides which exist. A
// project's own journal is on another shard, and is then settled: made to agree with that decision.
type Projects struct {
	Tree      *Tree
	Retention *Retention
	Authority registryv1.AuthorityServiceClient

	settling sync.Mutex
}

// AnyMade reports whether a project has ever been made. It works on any replica.
func (p *Projects) AnyMade(ctx context.Context) (bool, error) {
	return p.Tree.Journal.ReadRecord(ctx, ident.Global, startedKey, new(registryv1.Project))
}

func findProject(projects iter.Seq[*registryv1.Project], idOrSlug string) *registryv1.Project {
	for p := range projects {
		if p.GetId() == idOrSlug || p.GetSlug() == idOrSlug {
			return p
		}
	}
	return nil
}

// ListProjects implements [registryv1.RegistryServiceServer].
func (p *Projects) ListProjects(ctx context.Context, request *registryv1.ListProjectsRequest) (*registryv1.ListProjectsResponse, error) {
	global, err := p.Tree.Get(ctx, ident.Global)
	if err != nil {
		return nil, err
	}
	grant := auth.From(ctx).GetGrant()
	var projects []*registryv1.Project
	global.Fold.View(func(state *registryv1.ContextState) {
		for _, project := range state.GetProjects() {
			if auth.InProject(grant, project.GetId()) && !auth.IsConfined(grant) {
				projects = append(projects, project)
			}
		}
	})
	after := cmp.Or(findProject(slices.Values(projects), request.GetAfter()).GetSlug(), request.GetAfter())
	page := paging.Of(projects, (*registryv1.Project).GetSlug, after, request.GetLimit())
	return &registryv1.ListProjectsResponse{Projects: page}, global.Tenure().Check()
}

// CreateProject implements [registryv1.RegistryServiceServer].
func (p *Projects) CreateProject(ctx context.Context, request *registryv1.CreateProjectRequest) (*registryv1.CreateProjectResponse, error) {
	slug := request.GetSlug()
	if err := cmp.Or(auth.RequireAdmin(auth.From(ctx).GetGrant(), "creating a project"), ident.CheckSlug(slug)); err != nil {
		return nil, err
	}
	project := &registryv1.Project{Id: ident.NewProject(), Slug: slug}
	created, err := p.change(ctx, func(state *registryv1.ContextState) (*registryv1.Project, *streamsv1.CommitRequest, error) {
		if state.GetProjects()[slug] != nil {
			return nil, nil, errs.Conflict.Errorf("a project has the slug %q already; use it, or choose another", slug)
		}
		commit := Commit(ctx, projectCreated, &registryv1.ProjectCreated{Id: project.GetId(), Slug: slug})
		commit.Records = []*streamsv1.Record{processor.Record(slugKey(slug), project), processor.Record(startedKey, project)}
		return project, commit, nil
	})
	return &registryv1.CreateProjectResponse{Project: created}, err
}

// DeleteProject implements [registryv1.RegistryServiceServer].
func (p *Projects) DeleteProject(ctx context.Context, request *registryv1.DeleteProjectRequest) (*registryv1.DeleteProjectResponse, error) {
	if err := auth.RequireAdmin(auth.From(ctx).GetGrant(), "deleting a project"); err != nil {
		return nil, err
	}
	_, err := p.change(ctx, func(state *registryv1.ContextState) (*registryv1.Project, *streamsv1.CommitRequest, error) {
		project := findProject(maps.Values(state.GetProjects()), request.GetId())
		if project == nil {
			return nil, nil, NotFound(request.GetId())
		}
		commit := EssentialCommit(ctx, projectDeleted, &registryv1.ProjectDeleted{Id: project.GetId(), Slug: project.GetSlug()})
		commit.DeleteRecords = []string{slugKey(project.GetSlug())}
		return project, commit, nil
	})
	return &registryv1.DeleteProjectResponse{}, err
}

func settlement(tenure *shard.Tenure, at time.Time, project string) *streamsv1.Due {
	return tenure.Due(at, projectWork, ident.Global, project)
}

// change commits what decide makes of "global", and settles the project. It returns the project if it then exists.
func (p *Projects) change(
	ctx context.Context, decide func(*registryv1.ContextState) (*registryv1.Project, *streamsv1.CommitRequest, error),
) (project *registryv1.Project, err error) {
	global, err := p.Tree.Get(ctx, ident.Global)
	if err != nil {
		return nil, err
	}
	p.settling.Lock()
	defer p.settling.Unlock()
	err = global.Decide(ctx, func(state *registryv1.ContextState) (commit *streamsv1.CommitRequest, err error) {
		if project, commit, err = decide(state); err == nil {
			commit.Due = []*streamsv1.Due{settlement(global.Tenure(), time.Time{}, project.GetId())}
		}
		return commit, err
	})
	if err != nil {
		return nil, err
	}
	settled, err := p.settle(ctx, global, project.GetId())
	if err != nil {
		p.Tree.Journal.Due.Notify(settlement(global.Tenure(), time.Now(), project.GetId()))
		return nil, errs.Unavailable.Errorf("the change to the project %q is journaled, and will take effect shortly: %s", project.GetSlug(), errs.From(err).Message)
	}
	return settled, nil
}

// Handle has a runner settle the projects whose change was cut short.
func (p *Projects) Handle(runner *due.Runner) {
	runner.Handle(projectWork, 1, func(ctx context.Context, _ *shard.Tenure, work *streamsv1.Due) error {
		p.settling.Lock()
		defer p.settling.Unlock()
		global, err := p.Tree.Get(ctx, ident.Global)
		if err == nil {
			_, err = p.settle(ctx, global, work.GetSubject())
		}
		return err
	})
}

// settle makes a project agree with "global", and returns it if it exists. The caller holds p.settling.
func (p *Projects) settle(ctx context.Context, global *Node, id string) (project *registryv1.Project, err error) {
	global.Fold.View(func(state *registryv1.ContextState) { project = findProject(maps.Values(state.GetProjects()), id) })
	request := &registryv1.SettleProjectRequest{Project: cmp.Or(project, &registryv1.Project{Id: id}), Deleted: project == nil}
	if _, err := p.Authority.SettleProject(ctx, request); err != nil {
		return nil, err
	}
	_ = p.Tree.Finish(ctx, global.Tenure(), settlement(global.Tenure(), time.Time{}, id)) // If it fails, the next holder settles the project again.
	return project, nil
}

// SettleProject implements [registryv1.AuthorityServiceServer], on the project's own shard.
func (p *Projects) SettleProject(ctx context.Context, request *registryv1.SettleProjectRequest) (*registryv1.SettleProjectResponse, error) {
	id, reply := request.GetProject().GetId(), new(registryv1.SettleProjectResponse)
	n, err := p.Tree.Find(ctx, id)
	switch {
	case err != nil || (n == nil) == request.GetDeleted():
		return reply, err
	case n != nil:
		return reply, p.Retention.delete(ctx, n, "deleted", true)
	}
	tenure, err := p.Tree.Shards.Tenure(id)
	if err == nil {
		settings := &registryv1.Settings{HistoryDays: new(defaultHistoryDays)}
		commit := firstCommit(p.Tree.ctx, id, &registryv1.ContextCreated{Id: id, Name: request.GetProject().GetSlug(), Base: "/", Settings: settings})
		commit.Due = []*streamsv1.Due{tenure.Due(time.Now().AddDate(0, 0, defaultHistoryDays), HistoryWork, id, "")}
		_, err = p.Tree.Journal.Write(ctx, tenure, commit)
	}
	return reply, err
}
