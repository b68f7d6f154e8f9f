package scripts

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/types/known/wrapperspb"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/agents/agent"
	"github.com/itx/itx/services/agents/journal"
)

const (
	approvalSettled = processor.TypePrefix + "approval/settled"
	// clockSkew is how far the clocks of two services may differ.
	clockSkew = time.Minute
)

func isOpen(approval *egressv1.Approval) bool {
	return approval.GetState() == "pending" || approval.GetState() == "approved" && approval.GetOutcome() == nil
}

// reportApprovals adds to a script's result what became of its calls that needed approval. For each approval that
// is still open, it adds a record to the commit, by which [Runner.ApprovalsSettled] later finds the agent.
func (r *Runner) reportApprovals(ctx context.Context, a *agent.Agent, state *agentsv1.AgentState, result *agentsv1.ScriptSettled, commit *streamsv1.CommitRequest) error {
	asked, err := r.approvalsOf(ctx, a, state.GetCalls()[0].GetExecutionId(), state.GetCalledAt().AsTime())
	if err != nil {
		return err
	}
	for _, approval := range asked {
		switch id := approval.GetId(); {
		case isOpen(approval):
			result.Awaits = append(result.Awaits, id)
			result.Output += fmt.Sprintf("\n\nA call that it made still waits for the approval %s. Do not make it again: you will be told its outcome.", id)
			commit.Records = append(commit.Records, processor.Record(journal.AwaitKey(id), wrapperspb.String(a.Path)))
		case result.GetState() == journal.Interrupted && len(result.GetOutput()) < 4*maxShown:
			told, err := r.outcome(ctx, a, approval)
			if err != nil {
				return err
			}
			result.Output += "\n\n" + told
		}
	}
	if len(result.GetAwaits()) > 0 {
		_, err = r.Journal.Write(ctx, a.Tenure(), &streamsv1.CommitRequest{
			Namespace: a.Project, Path: streampath.Approvals, Subscription: agent.Subscription("waiting-agents", -1, approvalSettled),
		})
	}
	return err
}

// approvalsOf returns the approvals that a run asked for. The run began no earlier than since.
func (r *Runner) approvalsOf(ctx context.Context, a *agent.Agent, run string, since time.Time) (asked []*egressv1.Approval, _ error) {
	// Approvals' ids sort by time, so the listing can start near the run's beginning.
	for after := fmt.Sprintf("apr_%014x", since.Add(-clockSkew).UnixMicro()); ; {
		page, err := r.Egress.ListApprovals(agent.AsMember(ctx, a.Project), &egressv1.ListApprovalsRequest{Ref: a.Project, After: after})
		if err != nil || len(page.GetApprovals()) == 0 {
			return asked, err
		}
		for _, approval := range page.GetApprovals() {
			after = approval.GetId()
			by := approval.GetRequestedBy().GetExecutionId()
			// Stored code that the script called makes its calls from the agent's context, and under no run's id.
			if by == run || by == "" && approval.GetContext() == a.Scope().GetContext() && !approval.GetCreatedAt().AsTime().Before(since) {
				asked = append(asked, approval)
			}
		}
	}
}

// outcome says what came of a settled approval, with no more than the agent's own grant may see.
func (r *Runner) outcome(ctx context.Context, a *agent.Agent, approval *egressv1.Approval) (string, error) {
	id, scope := approval.GetId(), a.Scope()
	switch approval.GetState() {
	case "rejected":
		return fmt.Sprintf("The approval %s was rejected, and its call was not made: %s", id, cmp.Or(approval.GetDecision().GetReason(), "no reason was given")), nil
	case "withdrawn":
		return fmt.Sprintf("The approval %s was withdrawn, and its call was not made.", id), nil
	case "expired":
		return fmt.Sprintf("The approval %s expired, and its call was not made.", id), nil
	}
	seen, err := r.Egress.GetApproval(auth.With(ctx, auth.At(auth.From(a.As(ctx)), scope)), &egressv1.GetApprovalRequest{Ref: scope.GetContext(), Id: id})
	if errs.IsTransient(err) {
		return "", err
	}
	call, outcome := seen.GetApproval().GetCall(), seen.GetApproval().GetOutcome()
	told := fmt.Sprintf("The approval %s was approved", id)
	if what := strings.TrimSpace(call.GetMethod() + " " + call.GetUrl() + strings.Join(call.GetPath(), ".")); what != "" {
		told += " (" + journal.Clip(what, 512) + ")"
	}
	switch approval.GetOutcome().GetKind() {
	case "completed":
		told += ", and its call was made. Do not make it again."
	case "failed":
		told += ", and its call failed."
	default:
		told += ", and its call may or may not have taken effect."
	}
	if status := approval.GetOutcome().GetStatus(); status != 0 {
		told += fmt.Sprintf(" The status was %d.", status)
	}
	if returned := cmp.Or(outcome.GetBody(), outcome.GetResult(), outcome.GetError()); returned != "" {
		shown, _ := r.shorten(ctx, a, returned, "results/"+id+".txt")
		told += " It gave:\n" + shown
	}
	return told, nil
}

// CheckApproval gives the agent the outcome of an approval that it waits for, once, if there is one by now.
func (r *Runner) CheckApproval(ctx context.Context, a *agent.Agent, id string) error {
	found, err := r.Egress.GetApproval(agent.AsMember(ctx, a.Project), &egressv1.GetApprovalRequest{Ref: a.Project, Id: id})
	if errs.Is(err, errs.NotFound) || err == nil && isOpen(found.GetApproval()) {
		return nil
	}
	if err != nil {
		return err
	}
	told, err := r.outcome(ctx, a, found.GetApproval())
	if err != nil {
		return err
	}
	return a.Decide(ctx, func(state *agentsv1.AgentState) *streamsv1.CommitRequest {
		commit := &streamsv1.CommitRequest{DeleteRecords: []string{journal.AwaitKey(id)}}
		if slices.Contains(state.GetAwaits(), id) {
			commit.Events = append(commit.Events, processor.Event(journal.MessageReceived, &agentsv1.MessageReceived{Kind: journal.FromApproval, From: id, Text: told}))
		}
		return commit
	})
}

// ApprovalsSettled passes settled approvals to the agents that wait for them.
func (r *Runner) ApprovalsSettled(ctx context.Context, project string, settled []*streamsv1.Event) error {
	for _, e := range settled {
		if e.GetType() != approvalSettled {
			continue
		}
		id, path := gjson.Get(e.GetPayload(), "id").Str, new(wrapperspb.StringValue)
		found, err := r.Journal.ReadRecord(ctx, project, journal.AwaitKey(id), path)
		if err != nil {
			return err
		}
		if !found {
			continue
		}
		a, err := r.Agents.Load(ctx, project, path.GetValue())
		if err == nil && a.Birth() != nil {
			err = r.CheckApproval(ctx, a, id)
		}
		if err != nil && !errs.Is(err, errs.NotFound) {
			return err
		}
	}
	return nil
}
