package agents

import (
	"cmp"
	"context"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/paging"
	"github.com/itx/itx/services/agents/agent"
	"github.com/itx/itx/services/agents/collection"
	"github.com/itx/itx/services/agents/template"
)

// templatesAPI serves the RPCs about templates.
type templatesAPI struct {
	templates *template.Store
	// followers brings the agents of a project up to date with their templates.
	followers func(ctx context.Context, project string) error
	// checkBinding is [ai.Models.CheckBinding].
	checkBinding func(context.Context, *agentsv1.AgentConfig) error
	registry     registryv1.AuthorityServiceClient
}

// editorOf returns the context of a caller that may change templates. Confined code may not, since a member's agents follow them.
func editorOf(ctx context.Context) (*itxv1.Scope, error) {
	if auth.IsConfined(auth.Author(auth.From(ctx)).GetGrant()) {
		return nil, errs.Forbidden.Errorf("only an admin or a member can change a template; confined code can make agents from one")
	}
	return auth.From(ctx).GetOrigin(), nil
}

func (s *templatesAPI) SetTemplate(ctx context.Context, request *agentsv1.SetTemplateRequest) (*agentsv1.SetTemplateResponse, error) {
	at, err := editorOf(ctx)
	if err != nil {
		return nil, err
	}
	config, here := request.GetConfig(), []string{at.GetContext()}
	if config.GetTemplate() != "" {
		return nil, errs.BadRequest.Errorf("a template cannot name another template")
	}
	if narrow := agent.Narrowing(config); narrow != nil {
		_, err = s.registry.Renarrow(ctx, &registryv1.RenarrowRequest{Context: at.GetContext(), Narrow: narrow, Check: true})
	}
	before, missing := s.templates.Find(ctx, at.GetProject(), here, request.GetName())
	if err := cmp.Or(err, missing, s.checkBinding(ctx, config)); err != nil {
		return nil, err
	}
	if err := s.templates.Set(ctx, at, request.GetName(), config, request.ExpectedVersion); err != nil {
		return nil, err
	}
	// An agent takes any other change before it next acts. This one must also reach the code that it has left running.
	if before != nil && !proto.Equal(before.GetConfig().GetAllow(), config.GetAllow()) {
		err = s.followers(ctx, at.GetProject())
	}
	stored, missing := s.templates.Find(ctx, at.GetProject(), here, request.GetName())
	return &agentsv1.SetTemplateResponse{Template: stored}, cmp.Or(err, missing)
}

func (s *templatesAPI) ListTemplates(ctx context.Context, request *agentsv1.ListTemplatesRequest) (*agentsv1.ListTemplatesResponse, error) {
	all, err := s.templates.List(ctx, auth.From(ctx).GetOrigin())
	return &agentsv1.ListTemplatesResponse{Templates: paging.Of(all, (*agentsv1.Template).GetName, request.GetAfter(), request.GetLimit())}, err
}

func (s *templatesAPI) DeleteTemplate(ctx context.Context, request *agentsv1.DeleteTemplateRequest) (*agentsv1.DeleteTemplateResponse, error) {
	at, err := editorOf(ctx)
	if err != nil {
		return nil, err
	}
	if err := s.followers(ctx, at.GetProject()); err != nil { // So that each keeps the last version.
		return nil, err
	}
	deleted, err := s.templates.Delete(ctx, at, request.GetName())
	if err == nil && !deleted {
		err = errs.NotFound.Errorf("this context has no template %.100q", request.GetName())
	}
	return &agentsv1.DeleteTemplateResponse{}, err
}

// followTemplates brings each of a project's agents up to date with its template.
func followTemplates(ctx context.Context, project string, agents *agent.Set, collections *collection.Collections) error {
	paths, err := collections.Paths(ctx, project)
	var all errgroup.Group
	all.SetLimit(16)
	for _, path := range paths {
		all.Go(func() error {
			a, err := agents.Load(ctx, project, path)
			if err != nil {
				return err
			}
			if err := a.FollowTemplate(ctx); errs.IsTransient(err) {
				return err
			}
			return nil // An agent that its template does not suit says so at its next request.
		})
	}
	return cmp.Or(all.Wait(), err)
}
