package registry

import (
	"cmp"
	"context"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wire/auth"
)

// Configure implements [registryv1.RegistryServiceServer].
func (s *Service) Configure(ctx context.Context, request *registryv1.ConfigureRequest) (*registryv1.ConfigureResponse, error) {
	n, grant, err := s.enter(ctx, request.GetRef(), "admin", "configure")
	if err != nil {
		return nil, err
	}
	if err := auth.RequireOwner(grant, "changing a project's settings"); err != nil {
		return nil, err
	}
	err = n.project.decide(ctx, func(*registryv1.ContextState) (*streamsv1.CommitRequest, error) {
		return commitOf(ctx, settingsConfigured, request.GetSettings()), nil
	})
	return &registryv1.ConfigureResponse{Settings: n.settings()}, err
}

// GetInfo implements [registryv1.RegistryServiceServer].
func (s *Service) GetInfo(ctx context.Context, request *registryv1.GetInfoRequest) (*registryv1.GetInfoResponse, error) {
	n, _, err := s.enter(ctx, request.GetRef(), "admin", "info")
	if err != nil {
		return nil, err
	}
	project := &registryv1.Project{Id: n.scope.GetProject(), Slug: n.scope.GetSlug(), CreatedAt: n.project.info.GetCreatedAt()}
	return &registryv1.GetInfoResponse{Project: project, Settings: cmp.Or(n.settings(), new(registryv1.Settings)), Version: s.version}, nil
}

// settings returns those of the context's project, or nil if it has none.
func (n *node) settings() (settings *registryv1.Settings) {
	n.project.fold.View(func(state *registryv1.ContextState) { settings = state.GetSettings() })
	return settings
}
