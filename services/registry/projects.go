package registry

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"maps"
	"slices"
	"time"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/paging"
)

const (
	projectWork = "settle-project"
	// startedKey is the key of a record of "global" that says that a project was once made.
	startedKey = "started"
)

func slugKey(slug string) string { return "project/" + slug }

func adminGrant() *itxv1.Grant { return &itxv1.Grant{Kind: auth.Admin, Owner: true} }

// projectBySlug returns a project's id, or "". Away from the holder of "global", it may be a second old.
func (s *Service) projectBySlug(ctx context.Context, slug string) (id string, err error) {
	global, err := s.find(ctx, ident.Global, ident.Global)
	if err == nil {
		global.fold.View(func(state *registryv1.ContextState) { id = state.GetProjects()[slug].GetId() })
	}
	if !errors.Is(err, shard.ErrMoved) {
		return id, err
	}
	id, err = s.slugs.Get(slug, func() (string, error) {
		var project registryv1.Project
		if ident.CheckSlug(slug) != nil {
			return "", errNoContext
		}
		found, err := s.journal.ReadRecord(ctx, ident.Global, slugKey(slug), &project)
		if err == nil && !found {
			err = errNoContext
		}
		return project.GetId(), err
	})
	if errors.Is(err, errNoContext) {
		return "", nil
	}
	return id, err
}

func named(projects iter.Seq[*registryv1.Project], idOrSlug string) *registryv1.Project {
	for p := range projects {
		if p.GetId() == idOrSlug || p.GetSlug() == idOrSlug {
			return p
		}
	}
	return nil
}

// ListProjects implements [registryv1.RegistryServiceServer].
func (s *Service) ListProjects(ctx context.Context, request *registryv1.ListProjectsRequest) (*registryv1.ListProjectsResponse, error) {
	global, err := s.find(ctx, ident.Global, ident.Global)
	if err != nil {
		return nil, err
	}
	grant := auth.From(ctx).GetGrant()
	var projects []*registryv1.Project
	global.fold.View(func(state *registryv1.ContextState) {
		for _, p := range state.GetProjects() {
			if auth.InProject(grant, p.GetId()) && !auth.IsConfined(grant) {
				projects = append(projects, p)
			}
		}
	})
	after := cmp.Or(named(slices.Values(projects), request.GetAfter()).GetSlug(), request.GetAfter())
	page := paging.Of(projects, (*registryv1.Project).GetSlug, after, request.GetLimit())
	return &registryv1.ListProjectsResponse{Projects: page}, global.fold.Tenure().Check()
}

// CreateProject implements [registryv1.RegistryServiceServer].
func (s *Service) CreateProject(ctx context.Context, request *registryv1.CreateProjectRequest) (*registryv1.CreateProjectResponse, error) {
	slug := request.GetSlug()
	if err := cmp.Or(auth.RequireAdmin(auth.From(ctx).GetGrant(), "creating a project"), ident.CheckSlug(slug)); err != nil {
		return nil, err
	}
	project := &registryv1.Project{Id: ident.NewProject(), Slug: slug}
	created, err := s.changeProject(ctx, func(state *registryv1.ContextState) (*registryv1.Project, *streamsv1.CommitRequest, error) {
		if state.GetProjects()[slug] != nil {
			return nil, nil, errs.Conflict.Errorf("a project has the slug %q already; use it, or choose another", slug)
		}
		commit := commitOf(ctx, projectCreated, &registryv1.ProjectCreated{Id: project.GetId(), Slug: slug})
		commit.Records = []*streamsv1.Record{processor.Record(slugKey(slug), project), processor.Record(startedKey, project)}
		return project, commit, nil
	})
	return &registryv1.CreateProjectResponse{Project: created}, err
}

// DeleteProject implements [registryv1.RegistryServiceServer].
func (s *Service) DeleteProject(ctx context.Context, request *registryv1.DeleteProjectRequest) (*registryv1.DeleteProjectResponse, error) {
	if err := auth.RequireAdmin(auth.From(ctx).GetGrant(), "deleting a project"); err != nil {
		return nil, err
	}
	_, err := s.changeProject(ctx, func(state *registryv1.ContextState) (*registryv1.Project, *streamsv1.CommitRequest, error) {
		project := named(maps.Values(state.GetProjects()), request.GetId())
		if project == nil {
			return nil, nil, notFound(request.GetId())
		}
		commit := commitOf(ctx, projectDeleted, &registryv1.ProjectDeleted{Id: project.GetId(), Slug: project.GetSlug()})
		commit.DeleteRecords = []string{slugKey(project.GetSlug())}
		return project, commit, nil
	})
	return &registryv1.DeleteProjectResponse{}, err
}

func settlement(tenure *shard.Tenure, at time.Time, project string) *streamsv1.Due {
	return tenure.Due(at, projectWork, ident.Global, project)
}

// changeProject commits what decide makes of "global", and has the project's own shard follow. It returns
// the project if there is one afterwards.
func (s *Service) changeProject(
	ctx context.Context, decide func(*registryv1.ContextState) (*registryv1.Project, *streamsv1.CommitRequest, error),
) (project *registryv1.Project, err error) {
	global, err := s.find(ctx, ident.Global, ident.Global)
	if err != nil {
		return nil, err
	}
	tenure := global.fold.Tenure()
	s.settling.Lock()
	defer s.settling.Unlock()
	err = global.fold.Decide(ctx, func(state *registryv1.ContextState) (commit *streamsv1.CommitRequest, err error) {
		if project, commit, err = decide(state); err == nil {
			commit.Due = []*streamsv1.Due{settlement(tenure, time.Time{}, project.GetId())}
		}
		return commit, err
	})
	if err != nil {
		return nil, err
	}
	settled, err := s.settle(ctx, global, project.GetId())
	if err != nil {
		s.journal.Due.Notify(settlement(tenure, time.Now(), project.GetId()))
		return nil, errs.Unavailable.Errorf("the change to the project %q is journaled, and will take effect shortly: %s", project.GetSlug(), errs.From(err).Message)
	}
	return settled, nil
}

func (s *Service) resumeProject(ctx context.Context, _ *shard.Tenure, work *streamsv1.Due) error {
	s.settling.Lock()
	defer s.settling.Unlock()
	global, err := s.find(ctx, ident.Global, ident.Global)
	if err == nil {
		_, err = s.settle(ctx, global, work.GetSubject())
	}
	return err
}

// settle makes a project agree with "global", and returns it if it is there. The caller holds s.settling.
func (s *Service) settle(ctx context.Context, global *node, id string) (project *registryv1.Project, err error) {
	global.fold.View(func(state *registryv1.ContextState) { project = named(maps.Values(state.GetProjects()), id) })
	request := &registryv1.SettleProjectRequest{Project: cmp.Or(project, &registryv1.Project{Id: id}), Deleted: project == nil}
	if _, err := s.authority.SettleProject(ctx, request); err != nil {
		return nil, err
	}
	tenure := global.fold.Tenure()
	_ = s.reschedule(ctx, tenure, settlement(tenure, time.Time{}, id)) // If it fails, the next holder settles the project again.
	return project, nil
}

// settleProject is settle's work on the project's own shard.
func (s *Service) settleProject(ctx context.Context, request *registryv1.SettleProjectRequest) error {
	id := request.GetProject().GetId()
	n, err := s.find(ctx, id, id)
	switch missing := errors.Is(err, errNoContext); {
	case err != nil && !missing:
		return err
	case missing == request.GetDeleted():
		return nil
	case !missing:
		return s.remove(ctx, n, "deleted")
	}
	tenure, err := s.shards.Tenure(id)
	if err != nil {
		return err
	}
	commit := commitOf(s.ctx, contextCreated, &registryv1.ContextCreated{Id: id, Name: request.GetProject().GetSlug(), Base: "/"})
	commit.Namespace, commit.Path, commit.Events[0].IdempotencyKey = id, journalOf(id), createdKey
	_, err = s.journal.Write(ctx, tenure, commit)
	return err
}
