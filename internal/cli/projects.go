package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/itx/itx/client"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/cli/stdio"
)

func projectsCommand(a *app) *cobra.Command {
	list := a.client("list", "List the token's projects", func(ctx context.Context, s session, _ []string) error {
		return stdio.PrintAll(a.io, s.Projects(ctx), "SLUG\tID\tCREATED", func(p *client.Project) []any {
			return []any{p.GetSlug(), p.GetId(), p.GetCreatedAt()}
		})
	})
	create := a.client("create SLUG", "Make a project, and print its id", func(ctx context.Context, s session, args []string) error {
		reply, err := s.registry.CreateProject(ctx, &registryv1.CreateProjectRequest{Slug: args[0]})
		return a.finish(err, reply.GetProject(), "%s", reply.GetProject().GetId())
	})
	remove := a.verb("delete PROJECT", "Remove a project, by its id or slug, with all its data", "deleted", func(ctx context.Context, s session, args []string) error {
		return s.DeleteProject(ctx, args[0])
	})
	return group("projects", "Make, list and remove projects", list, create, remove)
}
