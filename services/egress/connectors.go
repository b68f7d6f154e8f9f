package egress

import (
	"context"
	"slices"

	"github.com/itx/itx/internal/wire/rpc"
	"github.com/itx/itx/services/egress/accounts"
	"github.com/itx/itx/services/egress/hooks"
	"github.com/itx/itx/services/egress/secrets"
)

// connectors returns the services by which outsiders reach the vault: people who connect accounts, and senders of webhooks.
func (s *Service) connectors() []rpc.Service {
	project := func(ctx context.Context, id string) (*secrets.Project, error) {
		p, err := s.projects.Get(ctx, id)
		if err != nil {
			return nil, err
		}
		return p.Secrets, nil
	}
	shards, conn := s.config.Shards, s.config.Conn
	return slices.Concat(
		accounts.Services(accounts.Config{Shards: shards, Conn: conn, Store: s.secrets, Project: project, Network: s.network}),
		hooks.Services(hooks.Config{Shards: shards, Conn: conn, Store: s.secrets, Project: project}),
	)
}
