package agents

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
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
)

const (
	approvalsPath   = "/approvals"
	approvalSettled = processor.TypePrefix + "approval/settled"
	// clockSkew is how far the clocks of two services may differ.
	clockSkew = time.Minute
)

// awaitKey returns the key of the record that says which agent waits for an approval.
func awaitKey(id string) string { return "agent-await/" + id }

func isOpen(approval *egressv1.Approval) bool {
	return approval.GetState() == "pending" || approval.GetState() == "approved" && approval.GetOutcome() == nil
}

// reportApprovals adds to the result of a script that has ended what became of the calls that it had held. The
// commit then has the agent woken when each of those that are still open is settled.
func (a *agent) reportApprovals(ctx context.Context, state *agentsv1.AgentState, result *agentsv1.ScriptSettled, commit *streamsv1.CommitRequest) error {
	asked, err := a.approvalsOf(ctx, state.GetCalls()[0].GetExecutionId(), state.GetCalledAt().AsTime())
	if err != nil {
		return err
	}
	for _, approval := range asked {
		switch id := approval.GetId(); {
		case isOpen(approval):
			result.Awaits = append(result.Awaits, id)
			result.Output += fmt.Sprintf("\n\nA call that it made still waits for the approval %s. Do not make it again: you will be told its outcome.", id)
			commit.Records = append(commit.Records, processor.Record(awaitKey(id), wrapperspb.String(a.path)))
		case result.GetState() == interrupted && len(result.GetOutput()) < 4*maxShown:
			told, err := a.outcome(ctx, approval)
			if err != nil {
				return err
			}
			result.Output += "\n\n" + told
		}
	}
	if len(result.GetAwaits()) > 0 {
		_, err = a.journal.Write(ctx, a.fold.Tenure(), &streamsv1.CommitRequest{
			Namespace: a.project, Path: approvalsPath, Subscription: inletSubscription("waiting-agents", -1, approvalSettled),
		})
	}
	return err
}

// approvalsOf returns the approvals that a run asked for, which began no earlier than since.
func (a *agent) approvalsOf(ctx context.Context, run string, since time.Time) (asked []*egressv1.Approval, _ error) {
	// Ids sort by time.
	for after := fmt.Sprintf("apr_%014x", since.Add(-clockSkew).UnixMicro()); ; {
		page, err := a.egress.ListApprovals(asMember(ctx, a.project), &egressv1.ListApprovalsRequest{Ref: a.project, After: after})
		if err != nil || len(page.GetApprovals()) == 0 {
			return asked, err
		}
		for _, approval := range page.GetApprovals() {
			// Stored code that the script called makes its calls from the agent's context, and under no run's id.
			by := approval.GetRequestedBy()
			if after = approval.GetId(); by.GetExecutionId() == run ||
				by.GetExecutionId() == "" && approval.GetContext() == a.birth().GetScope().GetContext() && !approval.GetCreatedAt().AsTime().Before(since) {
				asked = append(asked, approval)
			}
		}
	}
}

// outcome says what came of a settled approval, with no more than the agent's own grant may see.
func (a *agent) outcome(ctx context.Context, approval *egressv1.Approval) (string, error) {
	id, scope := approval.GetId(), a.birth().GetScope()
	switch approval.GetState() {
	case "rejected":
		return fmt.Sprintf("The approval %s was rejected, and its call was not made: %s", id, cmp.Or(approval.GetDecision().GetReason(), "no reason was given")), nil
	case "expired":
		return fmt.Sprintf("The approval %s expired, and its call was not made.", id), nil
	}
	seen, err := a.egress.GetApproval(auth.With(ctx, auth.At(auth.From(a.as(ctx)), scope)), &egressv1.GetApprovalRequest{Ref: scope.GetContext(), Id: id})
	if errs.IsPassing(err) {
		return "", err
	}
	call, outcome := seen.GetApproval().GetCall(), seen.GetApproval().GetOutcome()
	told := fmt.Sprintf("The approval %s was approved", id)
	if what := strings.TrimSpace(call.GetMethod() + " " + call.GetUrl() + strings.Join(call.GetPath(), ".")); what != "" {
		told += " (" + clip(what, 512) + ")"
	}
	switch approval.GetOutcome().GetKind() {
	case "completed":
		told += ", and its call was made. Do not make it again."
	case failed:
		told += ", and its call failed."
	default:
		told += ", and its call may or may not have taken effect."
	}
	if status := approval.GetOutcome().GetStatus(); status != 0 {
		told += fmt.Sprintf(" The status was %d.", status)
	}
	if returned := cmp.Or(outcome.GetBody(), outcome.GetResult(), outcome.GetError()); returned != "" {
		shown, _ := a.shorten(ctx, returned, "results/"+id+".txt")
		told += " It gave:\n" + shown
	}
	return told, nil
}

// hearOf gives the agent the outcome of an approval that it waits for, once, if there is one by now.
func (a *agent) hearOf(ctx context.Context, id string) error {
	found, err := a.egress.GetApproval(asMember(ctx, a.project), &egressv1.GetApprovalRequest{Ref: a.project, Id: id})
	if errs.Is(err, errs.NotFound) || err == nil && isOpen(found.GetApproval()) {
		return nil
	}
	if err != nil {
		return err
	}
	told, err := a.outcome(ctx, found.GetApproval())
	if err != nil {
		return err
	}
	_, err = a.decide(ctx, func(state *agentsv1.AgentState) (*streamsv1.CommitRequest, error) {
		commit := &streamsv1.CommitRequest{DeleteRecords: []string{awaitKey(id)}}
		if slices.Contains(state.GetAwaits(), id) {
			commit.Events = append(commit.Events, event(messageReceived, &agentsv1.MessageReceived{Kind: fromApproval, From: id, Text: told}))
		}
		return commit, nil
	})
	return err
}

// wakeAwaiting passes settled approvals to the agents that wait for them.
func (s *Service) wakeAwaiting(ctx context.Context, project string, settled []*streamsv1.Event) error {
	for _, e := range settled {
		id, path := gjson.Get(e.GetPayload(), "id").Str, new(wrapperspb.StringValue)
		found, err := s.journal.ReadRecord(ctx, project, awaitKey(id), path)
		if err != nil {
			return err
		}
		if !found {
			continue
		}
		a, err := s.load(ctx, project, path.GetValue())
		if err == nil && a.birth() != nil {
			err = a.hearOf(ctx, id)
		}
		if err != nil && !errs.Is(err, errs.NotFound) {
			return err
		}
	}
	return nil
}
