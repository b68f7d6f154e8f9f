package cli

import (
	"cmp"
	"context"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/itx/itx/client"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/cli/stdio"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wire/value"
)

func contextsCommand(a *app) *cobra.Command {
	list := a.client("list", "List a context's descendants", func(ctx context.Context, s session, _ []string) error {
		return stdio.PrintAll(a.io, s.here.Contexts(ctx), "NAME\tID\tPARENT\tCREATED", func(c *client.ContextInfo) []any {
			return []any{c.GetName(), c.GetId(), c.GetParent(), c.GetCreatedAt()}
		})
	})
	remove := a.verb("delete CONTEXT", "Remove a descendant, by its id or name, with all its data", "deleted", func(ctx context.Context, s session, args []string) error {
		return s.here.DeleteContext(ctx, args[0])
	})
	return listingGroup("contexts", "Make, list and remove contexts", list, createContextCommand(a), remove)
}

func createContextCommand(a *app) *cobra.Command {
	var child client.Child
	var allow []string
	var narrow bool
	var from *instantiation
	cmd := a.client("create NAME", "Make a child context, and print its id", func(ctx context.Context, s session, args []string) error {
		paths, err := parsePaths(allow)
		if err != nil {
			return err
		}
		var made client.Handle
		switch child.Name = args[0]; {
		case from.given():
			var id string
			id, err = from.create(ctx, a, s, child.Name)
			made = s.Context(id)
		case narrow || len(paths) > 0:
			made, err = s.here.Narrow(ctx, child, paths...)
		default:
			made, err = s.here.Extend(ctx, child)
		}
		if err != nil {
			return err
		}
		return a.io.PrintEither(map[string]string{"id": made.Ref(), "name": child.Name}, made.Ref())
	})
	cmd.Example = "  itx contexts create support --allow shop --allow streams./tickets\n  itx contexts create acme --template customer --secret '~/billing=ACME_KEY'"
	from = templateFlags(cmd)
	cmd.Flags().StringArrayVar(&allow, "allow", nil, "inherit only this `path`, and any others that are given; by default, everything")
	cmd.Flags().BoolVar(&narrow, "narrow", false, "inherit nothing but what --allow lists")
	cmd.Flags().DurationVar(&child.IdleTTL, "idle-ttl", 0, "delete it once it has been idle for this long")
	for _, flag := range []string{"allow", "narrow", "idle-ttl"} {
		cmd.MarkFlagsMutuallyExclusive("template", flag)
	}
	return cmd
}

// find returns the context that a ref or a name stands for. A project's slug comes first, then the token's own
// context, its child, and last any one descendant with the name.
func (s session) find(ctx context.Context, ref string) (client.Handle, error) {
	given, self := s.Context(cmp.Or(ref, ident.Self)), s.Self()
	if kind := ident.Parse(ref).Kind; ref == "" || ref == ident.Global || kind == ident.KindSelf || kind == ident.KindProject || kind == ident.KindChild {
		return given, nil
	}
	// Any other failure is the command's to report, in its own words.
	if _, err := s.registry.ListGuards(ctx, &registryv1.ListGuardsRequest{Ref: ref}); client.CodeOf(err) != client.NotFound {
		return given, nil
	}
	if child, err := self.GetContext(ctx, ref); err == nil {
		return child, nil
	}
	if own, err := s.registry.Describe(ctx, &registryv1.DescribeRequest{Ref: ident.Self, Limit: 1}); err == nil && own.GetName() == ref {
		return self, nil
	}
	var ids []string
	for c, err := range self.Contexts(ctx) {
		if err == nil && c.GetName() == ref {
			ids = append(ids, c.GetId())
		}
	}
	switch len(ids) {
	case 0:
		return given, nil
	case 1:
		return s.Context(ids[0]), nil
	}
	return given, client.BadRequest.Errorf("%d contexts have the name %.80q; give one's id: %.400s", len(ids), ref, strings.Join(ids, ", "))
}

// An instantiation has the flags of `itx contexts create` that name a template.
type instantiation struct {
	template      string
	vars, secrets []string
}

func templateFlags(cmd *cobra.Command) *instantiation {
	in := new(instantiation)
	cmd.Flags().StringVar(&in.template, "template", "", "set it up from this `template` of the project's itx.yaml")
	cmd.Flags().StringArrayVar(&in.vars, "var", nil, "sets one of the template's variables, as `NAME=VALUE`")
	cmd.Flags().StringArrayVar(&in.secrets, "secret", nil, "takes one of the template's secrets from the environment, as `SECRET=VARIABLE`")
	return in
}

func (in *instantiation) given() bool { return in.template != "" || len(in.vars)+len(in.secrets) > 0 }

// create makes the context, and returns its id.
func (in *instantiation) create(ctx context.Context, a *app, s session, name string) (string, error) {
	vars, err := parseAssignments("var", in.vars)
	secrets, other := parseAssignments("secret", in.secrets)
	if err = cmp.Or(err, other); err != nil {
		return "", err
	}
	for secret, variable := range secrets {
		if secrets[secret] = strings.TrimRight(os.Getenv(variable), "\r\n"); secrets[secret] == "" { // It may be the material, so it is not quoted.
			return "", client.BadRequest.Errorf("--secret %.80s=… must name an environment variable that is set", secret)
		}
	}
	reply, err := registryv1.NewSetupServiceClient(s.Conn()).CreateContext(ctx, &registryv1.CreateContextRequest{
		Ref: s.here.Ref(), Name: name, Template: in.template, Vars: string(value.Of(vars)), Secrets: string(value.Of(secrets)),
	})
	printNotes(a, reply.GetNotes())
	return reply.GetContext().GetId(), err
}
