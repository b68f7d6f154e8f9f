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
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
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
		approvalsList(a), show, decideCommand(a, "approve", "approved"), decideCommand(a, "reject", "rejected"), approvalsWithdraw(a), approvalsWatch(a),
		approvalsPermit(a), approvalsPermissions(a), approvalsForget(a), approvalsResume(a), approvalsNotify(a), approvalsNotifiers(a), approvalsUnnotify(a))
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
	cmd.Flags().StringVar(&state, "state", "pending", "only those in this `state`: pending, approved, rejected, expired, withdrawn or all")
	return cmd
}

// whoIs returns the agent or the person of a source, or else its kind of grant and its token.
func whoIs(source *streamsv1.Source) string {
	return cmp.Or(source.GetAgent(), source.GetPerson(), strings.TrimSpace(source.GetKind()+" "+source.GetTokenId()))
}

func asker(approval *egressv1.Approval) string {
	who := whoIs(approval.GetRequestedBy())
	if name := approval.GetContextName(); name != "" && name != who {
		return who + " in " + name
	}
	return who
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
	if by := approval.GetRequestedBy(); by.GetAgent() != "" || by.GetPerson() != "" {
		field("token", by.GetTokenId())
	}
	field("context", approval.GetContext())
	field("script", approval.GetRequestedBy().GetExecutionId())
	field("held by", cmp.Or(approval.GetRule(), strings.Join(approval.GetGates(), ",")))
	field("why", strings.Join(approval.GetReasons(), " "))
	field("needs", approval.GetApprovers())
	field("link", approval.GetUrl())
	if approval.GetPaused() {
		field("paused", "by a restore; see `itx approvals resume`")
	}
	field("expires", approval.GetExpiresAt())
	field("decider", whoIs(approval.GetDecision().GetBy()))
	field("reason", approval.GetDecision().GetReason())
	if approval.GetOutcome() != nil {
		field("outcome", string(apijson.Marshal(approval.GetOutcome())))
	}
	return a.io.Print(text.String())
}

// printDecided reports a decision. It fails if an earlier one, or expiry, left the approval in another state.
func printDecided(a *app, approval *egressv1.Approval, state string) error {
	var by string
	if who := whoIs(approval.GetDecision().GetBy()); who != "" {
		by = " by " + who
	}
	if approval.GetState() != state {
		return client.Conflict.Errorf("%s had been %s already%s, and stays so", approval.GetId(), approval.GetState(), by)
	}
	if approval.GetAlreadyDecided() {
		return a.io.PrintDone(approval, "%s had been %s already%s", approval.GetId(), state, by)
	}
	return a.io.PrintDone(approval, "%s %s: %s", state, approval.GetId(), stdio.Cell(callSummary(approval.GetCall())))
}

func decideCommand(a *app, verdict, state string) *cobra.Command {
	request := &egressv1.DecideApprovalRequest{Verdict: verdict}
	cmd := a.client(verdict+" ID", strings.ToUpper(verdict[:1])+verdict[1:]+" a held call", func(ctx context.Context, s session, args []string) error {
		request.Ref, request.Id = s.here.Ref(), args[0]
		reply, err := s.egress.DecideApproval(ctx, request)
		if err == nil {
			err = printDecided(a, reply.GetApproval(), state)
		}
		if err != nil || !request.GetRemember() || a.io.JSON {
			return err
		}
		if id := reply.GetApproval().GetDecision().GetPermissionId(); id != "" {
			a.io.Note("calls like it will not be held; `itx approvals forget %s` undoes that", id)
		} else {
			a.io.Note("nothing was remembered: a gate or a rule holds such calls, and no permission overrides one")
		}
		return nil
	})
	cmd.Flags().StringVar(&request.Reason, "reason", "", "`text` that is kept with the decision")
	if verdict == "approve" {
		cmd.Flags().BoolVar(&request.Remember, "remember", false, "permit calls like it from now on")
		cmd.Flags().StringVar(&request.Scope, "scope", "", "`whom` to permit them: context or project; by default the agent's channel or template, or else the context")
	}
	return cmd
}

func approvalsWithdraw(a *app) *cobra.Command {
	return a.client("withdraw ID", "Take back a held call", func(ctx context.Context, s session, args []string) error {
		reply, err := s.egress.WithdrawApproval(ctx, &egressv1.WithdrawApprovalRequest{Ref: s.here.Ref(), Id: args[0]})
		if err != nil {
			return err
		}
		return printDecided(a, reply.GetApproval(), "withdrawn")
	})
}

func approvalsResume(a *app) *cobra.Command {
	return a.client("resume [ID]", "Make the approved calls that a restore has paused", func(ctx context.Context, s session, args []string) error {
		reply, err := s.egress.ResumeApprovals(ctx, &egressv1.ResumeApprovalsRequest{Ref: s.here.Ref(), Id: strings.Join(args, "")})
		return a.finish(err, reply, "approved calls resumed: %d", len(reply.GetResumed()))
	})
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
