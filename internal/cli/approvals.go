package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/itx/itx/client"
	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	"github.com/itx/itx/internal/cli/stdio"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

func approvalsCommand(a *app) *cobra.Command {
	show := a.client("show ID", "Show exactly what an approval releases", func(ctx context.Context, s session, args []string) error {
		reply, err := s.egress.GetApproval(ctx, &egressv1.GetApprovalRequest{Ref: s.here.Ref(), Id: args[0]})
		if err != nil {
			return err
		}
		return printApproval(a, reply.GetApproval())
	})
	return group("approvals", "See and decide the calls that wait for a person",
		approvalsList(a), show, decideCommand(a, "approve", "approved"), decideCommand(a, "reject", "rejected"), approvalsWatch(a))
}

func approvalsList(a *app) *cobra.Command {
	var state string
	cmd := a.client("list", "List approvals, oldest first", func(ctx context.Context, s session, _ []string) error {
		if state == "all" {
			state = ""
		}
		page := func(after string) ([]*egressv1.Approval, error) {
			reply, err := s.egress.ListApprovals(ctx, &egressv1.ListApprovalsRequest{Ref: s.here.Ref(), State: state, After: after})
			return reply.GetApprovals(), err
		}
		return printPages(a, (*egressv1.Approval).GetId, page, "ID\tSTATE\tASKED BY\tEXPIRES\tCALL", func(approval *egressv1.Approval) []any {
			return []any{approval.GetId(), approval.GetState(), asker(approval), approval.GetExpiresAt(), callSummary(approval.GetCall())}
		})
	})
	cmd.Flags().StringVar(&state, "state", "pending", "only those in this `state`: pending, approved, rejected, expired or all")
	return cmd
}

func asker(approval *egressv1.Approval) string {
	by := approval.GetRequestedBy()
	return strings.TrimSpace(by.GetKind() + " " + by.GetTokenId())
}

func callLine(call *egressv1.Call) string {
	if call.GetUrl() != "" {
		return call.GetMethod() + " " + call.GetUrl()
	}
	return strings.Join(call.GetPath(), ".") + " " + call.GetArgs()
}

// callSummary returns the start of a call. Of a gated fetch, that is the method and the URL, and not their JSON.
func callSummary(call *egressv1.Call) string {
	if args, _ := value.Value(call.GetArgs()).Items(); len(args) == 1 { // Other arguments are shown as they are.
		if request, err := args[0].Request(); err == nil {
			return stdio.FirstWords(strings.Join(call.GetPath(), ".") + " " + request.Method + " " + request.URL)
		}
	}
	return stdio.FirstWords(callLine(call))
}

// printApproval prints all that an approval would release, with nothing cut.
func printApproval(a *app, approval *egressv1.Approval) error {
	if a.io.JSON {
		return a.io.PrintLine(apijson.Marshal(approval))
	}
	var text strings.Builder
	field := func(name string, content any) {
		if shown := stdio.Cell(content); shown != "-" {
			fmt.Fprintf(&text, "  %-9s%s\n", name, shown)
		}
	}
	call := approval.GetCall()
	fmt.Fprintf(&text, "%s %s\n", approval.GetId(), approval.GetState())
	field("call", callLine(call))
	for _, header := range call.GetHeaders() {
		field("header", header.GetName()+": "+header.GetValue())
	}
	field("body", call.GetBody())
	if call.BodyBase64 != nil {
		field("body", fmt.Sprintf("%q", call.GetBodyBase64()))
	}
	field("secrets", call.GetSecrets())
	field("asked by", asker(approval))
	field("context", approval.GetContext())
	field("script", approval.GetRequestedBy().GetExecutionId())
	field("held by", cmp.Or(approval.GetRule(), strings.Join(approval.GetGates(), ",")))
	field("expires", approval.GetExpiresAt())
	field("reason", approval.GetDecision().GetReason())
	if approval.GetOutcome() != nil {
		field("outcome", string(apijson.Marshal(approval.GetOutcome())))
	}
	return a.io.Print(text.String())
}

// decideCommand fails if an earlier decision, or expiry, left the approval in another state.
func decideCommand(a *app, verdict, state string) *cobra.Command {
	var reason string
	cmd := a.client(verdict+" ID", strings.ToUpper(verdict[:1])+verdict[1:]+" a held call", func(ctx context.Context, s session, args []string) error {
		reply, err := s.egress.DecideApproval(ctx, &egressv1.DecideApprovalRequest{Ref: s.here.Ref(), Id: args[0], Verdict: verdict, Reason: reason})
		if err != nil {
			return err
		}
		approval := reply.GetApproval()
		if approval.GetState() != state {
			return client.Conflict.Errorf("%s had been %s already, and stays so", approval.GetId(), approval.GetState())
		}
		return a.io.PrintDone(approval, "%s %s: %s", state, approval.GetId(), stdio.Cell(callSummary(approval.GetCall())))
	})
	cmd.Flags().StringVar(&reason, "reason", "", "`text` that is kept with the decision")
	return cmd
}

func approvalsWatch(a *app) *cobra.Command {
	cmd := command("watch", "Show the pending approvals, and then each as it is requested, decided or settled")
	cmd.RunE = a.untilInterrupted(func(ctx context.Context, s session, _ []string) error {
		for {
			err := watchApprovals(ctx, a, s)
			if !errs.Is(err, errs.Unavailable) || wait.For(ctx, time.Second) != nil {
				return err
			}
			a.io.Note("connecting again; the pending approvals will be shown anew")
		}
	})
	return cmd
}

func watchApprovals(ctx context.Context, a *app, s session) error {
	watch, err := s.egress.WatchApprovals(ctx, &egressv1.WatchApprovalsRequest{Ref: s.here.Ref()})
	for err == nil {
		var news *egressv1.WatchApprovalsResponse
		news, err = watch.Recv()
		if news.GetApproval() != nil {
			err = printApproval(a, news.GetApproval())
		} else if err == nil && !a.io.JSON {
			a.io.Note("watching for approvals")
		}
	}
	return err
}
