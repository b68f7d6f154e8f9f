package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	"github.com/itx/itx/internal/cli/stdio"
)

func approvalsPermit(a *app) *cobra.Command {
	var path string
	request := new(egressv1.PermitRequest)
	cmd := a.client("permit", "Let confined code reach a host, or call a mounted operation, without asking", func(ctx context.Context, s session, _ []string) (err error) {
		if request.Ref = s.here.Ref(); path != "" {
			if request.Path, err = parsePath(path); err != nil {
				return err
			}
		}
		reply, err := s.egress.Permit(ctx, request)
		made := reply.GetPermission()
		return a.finish(err, made, "%s permits %s for %s", made.GetId(), permitted(made), permittedTo(made))
	})
	flags := cmd.Flags()
	flags.StringVar(&request.Host, "host", "", "a `host`, such as api.example.com, *.example.com or localhost:8080")
	flags.StringSliceVar(&request.Methods, "method", nil, "the `methods` that it covers beside GET and HEAD, or * for all")
	flags.StringVar(&path, "path", "", "the `path` of a mount or of one of its operations, such as shop.refund")
	flags.StringVar(&request.Channel, "channel", "", "only for the agents of the channel with this `name`")
	flags.StringVar(&request.Template, "template", "", "only for the agents of the template with this `name`")
	cmd.MarkFlagsOneRequired("host", "path")
	return cmd
}

func approvalsPermissions(a *app) *cobra.Command {
	return a.client("permissions", "List what confined code may do without asking", func(ctx context.Context, s session, _ []string) error {
		reply, err := s.egress.ListPermissions(ctx, &egressv1.ListPermissionsRequest{Ref: s.here.Ref()})
		if err != nil {
			return err
		}
		return stdio.PrintList(a.io, reply.GetPermissions(), "ID\tPERMITS\tFOR\tBY\tCREATED", func(p *egressv1.Permission) []any {
			return []any{p.GetId(), permitted(p), permittedTo(p), whoIs(p.GetCreatedBy()), p.GetCreatedAt()}
		})
	})
}

func approvalsForget(a *app) *cobra.Command {
	return a.verb("forget ID", "Revoke a permission", "forgot", func(ctx context.Context, s session, args []string) error {
		_, err := s.egress.ForgetPermission(ctx, &egressv1.ForgetPermissionRequest{Ref: s.here.Ref(), Id: args[0]})
		return err
	})
}

func permitted(p *egressv1.Permission) string {
	return strings.TrimSpace(strings.Join(p.GetMethods(), ",") + " " + p.GetHost() + strings.Join(p.GetPath(), "."))
}

func permittedTo(p *egressv1.Permission) string {
	switch {
	case p.GetChannel() != "":
		return "the channel " + p.GetChannel()
	case p.GetTemplate() != "":
		return "the template " + p.GetTemplate()
	}
	return p.GetContext()
}
