package tree

import (
	"cmp"
	"context"
	"time"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
)

// HistoryWork is the kind of the due work that erases a project's history by age. It has no subject.
const HistoryWork = "erase-history"

// defaultHistoryDays is how long a new project keeps its history.
const defaultHistoryDays = 90.0

// Settings serves the RPCs that show and change a project's own settings.
type Settings struct {
	Tree *Tree
	// Version is the server's.
	Version string
}

// Configure implements [registryv1.RegistryServiceServer].
func (s Settings) Configure(ctx context.Context, request *registryv1.ConfigureRequest) (*registryv1.ConfigureResponse, error) {
	n, err := s.Tree.EnterAsOwner(ctx, request.GetRef(), "changing a project's settings", "admin", "configure")
	if err != nil {
		return nil, err
	}
	err = n.project.Decide(ctx, func(*registryv1.ContextState) (*streamsv1.CommitRequest, error) {
		commit := EssentialCommit(ctx, settingsConfigured, request.GetSettings())
		if request.GetSettings().GetHistoryDays() > 0 {
			commit.Due = []*streamsv1.Due{n.Tenure().Due(time.Now(), HistoryWork, n.project.ID(), "")}
		}
		return commit, nil
	})
	return &registryv1.ConfigureResponse{Settings: n.Settings()}, err
}

// GetInfo implements [registryv1.RegistryServiceServer].
func (s Settings) GetInfo(ctx context.Context, request *registryv1.GetInfoRequest) (*registryv1.GetInfoResponse, error) {
	n, _, err := s.Tree.Enter(ctx, request.GetRef(), "admin", "info")
	if err != nil {
		return nil, err
	}
	project := &registryv1.Project{Id: n.scope.GetProject(), Slug: n.scope.GetSlug(), CreatedAt: n.project.info.GetCreatedAt()}
	return &registryv1.GetInfoResponse{Project: project, Settings: cmp.Or(n.Settings(), new(registryv1.Settings)), Version: s.Version}, nil
}
