package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/itx/itx/client"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/cli/stdio"
	"github.com/itx/itx/internal/names/naming"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/errs"
)

func runsCommand(a *app) *cobra.Command {
	show := a.client("show ID", "Show a run and its calls, as a timeline", func(ctx context.Context, s session, args []string) error {
		run, err := s.here.GetRun(ctx, args[0])
		if err != nil {
			return err
		}
		calls, err := s.here.Runs().Trace(ctx, args[0])
		if err != nil && !errs.Is(err, errs.NotFound) { // A run of an earlier release has no trace.
			return err
		}
		if a.io.JSON {
			list := apijson.Codec{}.AppendField(nil, &registryv1.TraceRunResponse{Calls: calls}, "calls")
			return a.io.PrintJSON(slices.Concat(bytes.TrimSuffix(apijson.Marshal(run), []byte("}")), []byte(`,"calls":`), list, []byte("}")))
		}
		return a.io.Write(stdio.Printable(timeline(run, calls)))
	})
	cancel := a.client("cancel ID", "End a run, and withdraw its calls that wait for approval", func(ctx context.Context, s session, args []string) error {
		run, err := s.here.Runs().Cancel(ctx, args[0])
		if run.GetState() != "cancelled" {
			return a.finish(err, run, "%s had %s already", args[0], run.GetState())
		}
		return a.finish(err, run, "cancelled %s", args[0])
	})
	release := a.client("release [ID]", "Let a run, or all of them, go on after a restore", func(ctx context.Context, s session, args []string) error {
		id := strings.Join(args, "")
		return a.finish(s.here.Runs().Release(ctx, id), nil, "released %s", cmp.Or(id, "the project's runs and approved calls"))
	})
	return group("runs", "List, inspect, cancel and replay runs", runsList(a), show, cancel, runsExport(a), runsReplay(a), release)
}

func runsList(a *app) *cobra.Command {
	var filter client.RunFilter
	var limit int
	cmd := a.client("list", "List runs, newest first", func(ctx context.Context, s session, _ []string) error {
		var runs []*client.RunState
		for run, err := range s.here.Runs().List(ctx, filter) {
			if err != nil {
				return err
			}
			if limit > 0 && len(runs) == limit {
				a.io.Note("these are the newest %d; --limit 0 lists all", limit)
				break
			}
			runs = append(runs, run)
		}
		return stdio.PrintList(a.io, runs, "ID\tSTATE\tSTARTED\tBY\tCONTEXT\tWHAT", func(run *client.RunState) []any {
			return []any{run.GetExecutionId(), stateOf(run), run.GetCreatedAt(), askerOf(run), run.GetContext(), cmp.Or(run.GetName(), run.GetKind())}
		})
	})
	cmd.Example = "  itx runs list --agent /agents/support --since 7d"
	flags := cmd.Flags()
	flags.StringVar(&filter.State, "state", "", "only those in a `state`: queued, running, waiting, succeeded, failed or cancelled")
	flags.StringVar(&filter.TokenID, "token-id", "", "only those of the token with this `id`")
	flags.StringVar(&filter.Agent, "agent", "", "only those of the agent at this `path`")
	flags.StringVar(&filter.Person, "person", "", "only those of the person with this `email`")
	flags.IntVar(&limit, "limit", 1000, "list at most this `number`, or with 0 all")
	flags.Func("since", "only those since a `time`, such as 2027-01-05, 2027-01-05T09:00:00Z, 12h or 7d", func(text string) (err error) {
		filter.Since, err = parseSince(text)
		return err
	})
	flags.Func("until", "only those up to a `time`, written as for --since", func(text string) (err error) {
		filter.Until, err = parseSince(text)
		return err
	})
	return cmd
}

func parseSince(text string) (time.Time, error) {
	if ago, err := parseAge(text); err == nil {
		return time.Now().Add(-ago), nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if at, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			return at, nil
		}
	}
	return time.Time{}, errors.New("write a date such as 2027-01-05, a time such as 2027-01-05T09:00:00Z, or an age such as 12h or 7d")
}

func askerOf(run *client.RunState) string {
	return cmp.Or(run.GetAgent(), run.GetPerson(), run.GetTokenId())
}

func stateOf(run *client.RunState) string {
	if waiting := run.GetWaitingFor(); waiting != nil {
		return run.GetState() + " (" + waiting.GetKind() + ")"
	}
	return run.GetState()
}

// timeline returns a run as a person reads it.
func timeline(run *client.RunState, calls []*client.TracedCall) string {
	var b strings.Builder
	began := run.GetCreatedAt().AsTime()
	line := func(at *timestamppb.Timestamp, format string, args ...any) {
		when := ""
		if at != nil {
			when = "+" + max(at.AsTime().Sub(began), 0).Round(time.Millisecond).String()
		}
		fmt.Fprintf(&b, "%12s  %s\n", when, stdio.Cell(fmt.Sprintf(format, args...)))
	}
	fmt.Fprintf(&b, "%s  %s  started %s in %s", run.GetExecutionId(), stateOf(run), stdio.Cell(run.GetCreatedAt()), run.GetContext())
	if by := askerOf(run); by != "" {
		fmt.Fprintf(&b, " by %s", by)
	}
	b.WriteString("\n")
	for _, call := range calls {
		line(call.GetAt(), "%d. %s(%s)", call.GetNumber(), strings.Join(call.GetPath(), "."), brief(strings.TrimSuffix(strings.TrimPrefix(call.GetArgs(), "["), "]")))
		if met := slices.Concat(call.GetGuards(), call.GetApprovals()); len(met) > 0 {
			line(nil, "   met %s", strings.Join(met, ", "))
		}
		for _, decision := range call.GetDecisions() {
			line(nil, "   %s decided: %s", cmp.Or(decision.GetPerson(), decision.GetTokenId(), "the "+cmp.Or(decision.GetKind(), "platform")), decision.GetVerdict())
		}
		for _, request := range call.GetRequests() {
			text := fmt.Sprintf("   %s %s: %s", request.GetMethod(), request.GetUrl(), cmp.Or(strings.TrimPrefix(strconv.Itoa(int(request.GetStatus())), "0"), "no response"))
			if len(request.GetSecrets()) > 0 {
				text += ", with " + strings.Join(request.GetSecrets(), ", ")
			}
			line(nil, "%s", text)
		}
		line(nil, "   %s", outcomeOf(call))
	}
	for _, log := range run.GetLogs() {
		line(nil, "[%s] %s", log.GetLevel(), brief(log.GetMessage()))
	}
	switch waiting := run.GetWaitingFor(); {
	case run.GetError() != "":
		line(run.GetSettledAt(), "%s: %s", run.GetState(), failureOf(run.GetError()))
	case run.GetSettledAt() != nil:
		line(run.GetSettledAt(), "%s %s", run.GetState(), brief(run.GetResult()))
	case waiting != nil:
		line(nil, "%s", runWaitText(waiting))
	}
	if run.GetSettledAt() == nil && !run.GetResumable() {
		line(nil, "it cannot be resumed: %s", run.GetNotResumable())
	}
	return b.String()
}

func brief(text string) string { return naming.Clip(text, 400) }

func failureOf(text string) string {
	failure := errs.Parse(text)
	return fmt.Sprintf("%s: %s", failure.Code, brief(failure.Message))
}

func outcomeOf(call *client.TracedCall) string {
	took := time.Duration(call.GetDurationMs()) * time.Millisecond
	switch {
	case call.GetOutcome() == "":
		return "no outcome"
	case call.GetError() != "":
		return fmt.Sprintf("failed after %v: %s", took, failureOf(call.GetError()))
	case call.GetResult() == "":
		return fmt.Sprintf("done after %v", took)
	}
	return fmt.Sprintf("returned after %v: %s", took, brief(call.GetResult()))
}

func runWaitText(waiting *registryv1.WaitingFor) string {
	switch {
	case len(waiting.GetApprovalIds()) > 0:
		return strings.TrimSpace("waiting for the approval " + strings.Join(waiting.GetApprovalIds(), ", ") + "  " + strings.Join(waiting.GetApprovalUrls(), " "))
	case waiting.GetKind() == "release":
		return "paused since a backup was restored; `itx runs release` lets it go on"
	case waiting.GetKind() == "sleep":
		return "sleeping until " + stdio.Cell(waiting.GetUntil())
	}
	return fmt.Sprintf("waiting for the %s %s", waiting.GetKind(), waiting.GetOn())
}
