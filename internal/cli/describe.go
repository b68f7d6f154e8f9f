package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/itx/itx/client"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/cli/stdio"
	"github.com/itx/itx/internal/wire/apijson"
)

func describeCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:   "describe [REF]",
		Short: "Show a context's capabilities and guards",
		Args:  cobra.MaximumNArgs(1),
		RunE: a.oneShot(func(ctx context.Context, s session, args []string) error {
			if len(args) == 1 {
				s.here = s.Context(args[0])
			}
			description, err := s.here.Describe(ctx)
			if err != nil {
				return err
			}
			if a.io.JSON {
				return a.io.PrintJSON(apijson.Marshal(description))
			}
			return printDescription(a, description)
		}),
	}
}

func printDescription(a *app, d *client.Description) error {
	if err := a.io.Print(fmt.Sprintf("context  %s\nname     %s\nbase     %s\n", d.GetContext(), stdio.Cell(d.GetName()), stdio.Cell(d.GetBase()))); err != nil {
		return err
	}
	err := stdio.PrintList(a.io, d.GetCapabilities(), "CAPABILITY\tKIND\tFROM\tINSTRUCTIONS", func(e *client.Entry) []any {
		kind := e.GetKind()
		if e.Connected != nil && !e.GetConnected() {
			kind += " (disconnected)"
		}
		return []any{e.GetName(), kind, cmp.Or(e.GetFrom(), "own"), stdio.FirstWords(e.GetInstructions())}
	})
	if err != nil || len(d.GetGuards()) == 0 {
		return err
	}
	if err := a.io.Print(""); err != nil {
		return err
	}
	return stdio.PrintList(a.io, d.GetGuards(), "GUARD\tKIND\tFROM\tPATHS\tCONDITION", func(g *registryv1.Guard) []any {
		var paths []string
		if len(g.GetPath()) > 0 {
			paths = append(paths, strings.Join(g.GetPath(), "."))
		}
		for _, allowed := range g.GetAllow() {
			paths = append(paths, strings.Join(allowed.GetItems(), "."))
		}
		return []any{g.GetId(), strings.TrimSpace(g.GetKind() + " " + g.GetVerdict()), cmp.Or(g.GetFrom(), "own"), paths, g.GetCondition()}
	})
}
