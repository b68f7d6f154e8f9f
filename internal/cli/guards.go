package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/itx/itx/client"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/cli/stdio"
)

func guardsCommand(a *app) *cobra.Command {
	list := a.client("list", "List the guards that a context's calls pass, and how much of each limit is used", func(ctx context.Context, s session, _ []string) error {
		guards, err := s.here.Guards(ctx)
		if err != nil {
			return err
		}
		return printGuards(a, guards)
	})
	lift := a.verb("lift GUARD", "Remove a guard, by its id or key", "lifted", func(ctx context.Context, s session, args []string) error {
		_, err := s.here.Invoke(ctx, "guards.lift", args[0])
		return err
	})
	var child string
	reset := a.verb("reset GUARD", "Make a gate forget the calls that it has seen", "reset", func(ctx context.Context, s session, args []string) error {
		return s.here.ResetGuard(ctx, args[0], child)
	})
	reset.Flags().StringVar(&child, "child", "", "only the history of the child with this `name` or id")
	allow := a.client("allow [PATH]...", "Replace the paths that a context inherits", func(ctx context.Context, s session, args []string) error {
		paths, err := parsePaths(args)
		if err == nil {
			err = s.here.SetAllow(ctx, paths...)
		}
		return a.finish(err, nil, "the context inherits %s", cmp.Or(strings.Join(args, ", "), "nothing"))
	})
	allow.Example = "  itx guards allow -c support shop streams./tickets"
	return listingGroup("guards", "List, set and lift gates, and narrow a context", list, gateCommand(a), lift, reset, allow)
}

func parsePaths(texts []string) (paths [][]string, _ error) {
	for _, text := range texts {
		path, err := parsePath(text)
		if err != nil {
			return nil, err
		}
		paths = append(paths, path)
	}
	return paths, nil
}

func gateCommand(a *app) *cobra.Command {
	var gate client.Gate
	var limit client.Limit
	var after []string
	cmd := a.client("gate PATH", "Deny or hold the calls under a path, and print the gate's id", func(ctx context.Context, s session, _ []string) error {
		id, err := s.here.Gate(ctx, gate)
		return a.finish(err, &registryv1.GateResponse{GuardId: id}, "%s", id)
	})
	cmd.Example = `  itx guards gate shop.refund -c support --hold --condition 'args[0].amount > 50' --key large
  itx guards gate shop.refund --deny --max 500 --sum 'args[0].amount' --window 24h --per-child`
	flags := cmd.Flags()
	flags.BoolVar(&gate.Hold, "hold", false, "calls wait for approval")
	deny := flags.Bool("deny", false, "calls are refused")
	flags.StringVar(&gate.Condition, "condition", "", "only the calls of which this `CEL` over args is true")
	flags.StringVar(&gate.Key, "key", "", "a `name` for the gate, which replaces the one that has it")
	flags.DurationVar(&gate.Timeout, "timeout", 0, "how long a held call waits (default 24h)")
	flags.StringArrayVar(&gate.Approvers, "approver", nil, "the `email` or group of someone who may decide; by default, any approver")
	flags.BoolVar(&gate.BeforeProvided, "before-provided", false, "set the gate even if nothing answers the path yet")
	flags.Float64Var(&limit.Max, "max", 0, "only the calls that would take the count or the sum past this `number`")
	flags.StringVar(&limit.Sum, "sum", "", "`CEL` over args for a call's amount; by default, calls are counted")
	flags.DurationVar(&limit.Window, "window", 24*time.Hour, "how far back --max looks")
	flags.StringArrayVar(&after, "after", nil, "only once this `path` has been called")
	flags.BoolVar(&gate.PerChild, "per-child", false, "keep a history for each child of the context")
	cmd.PreRunE = func(_ *cobra.Command, args []string) (err error) {
		switch {
		case gate.Hold == *deny:
			return client.BadRequest.Errorf("give either --hold or --deny")
		case flags.Changed("max"):
			gate.Limit = &limit
		case flags.Changed("sum") || flags.Changed("window"):
			return client.BadRequest.Errorf("--sum and --window are parts of a limit; give --max too")
		}
		if gate.After, err = parsePaths(after); err == nil {
			gate.Path, err = parsePath(args[0])
		}
		return err
	}
	return cmd
}

func printGuards(a *app, guards []*client.Guard) error {
	return stdio.PrintList(a.io, guards, "GUARD\tKEY\tKIND\tFROM\tPATHS\tWHEN", func(g *client.Guard) []any {
		paths := dottedPaths(g.GetAllow())
		if len(g.GetPath()) > 0 {
			paths = []string{strings.Join(g.GetPath(), ".")}
		}
		return []any{g.GetId(), g.GetKey(), strings.TrimSpace(g.GetKind() + " " + g.GetVerdict()), cmp.Or(g.GetFrom(), "own"), paths, whenGateApplies(g)}
	})
}

func dottedPaths(paths []*registryv1.Path) (names []string) {
	for _, path := range paths {
		names = append(names, strings.Join(path.GetItems(), "."))
	}
	return names
}

// whenGateApplies says what a gate depends on, and what it remembers.
func whenGateApplies(g *client.Guard) string {
	var parts []string
	if g.GetCondition() != "" {
		parts = append(parts, g.GetCondition())
	}
	if limit := g.GetLimit(); limit != nil {
		parts = append(parts, fmt.Sprintf("%s past %.15g in %s", cmp.Or(limit.GetSum(), "calls"), limit.GetMax(), time.Duration(limit.GetWindowMs())*time.Millisecond))
	}
	if len(g.GetAfter()) > 0 {
		parts = append(parts, "after "+strings.Join(dottedPaths(g.GetAfter()), " or "))
	}
	if g.GetPer() != "" {
		parts = append(parts, "per "+g.GetPer())
	}
	for _, h := range append([]*registryv1.GateHistory{{Used: g.Used, Triggered: g.Triggered}}, g.GetChildren()...) {
		if h.Used != nil {
			parts = append(parts, strings.TrimSpace(fmt.Sprintf("%s used %.15g", h.GetChild(), h.GetUsed())))
		}
		if h.GetTriggered() {
			parts = append(parts, strings.TrimSpace(h.GetChild()+" triggered"))
		}
	}
	return strings.Join(parts, "; ")
}
