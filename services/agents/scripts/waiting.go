package scripts

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/agents/agent"
	"github.com/itx/itx/services/agents/journal"
)

// waitingText returns what the model is told of a script that goes on without it.
func waitingText(run *registryv1.GetRunResponse) string {
	id, what := run.GetExecutionId(), "is waiting"
	if approvals := run.GetWaitingFor().GetApprovalIds(); len(approvals) > 0 {
		what = "is waiting for a person to approve a call (" + strings.Join(approvals, ", ") + "), which has not been made yet"
	}
	return fmt.Sprintf("The script %s. It goes on as the run %s, and a message will tell you how it ended. Do not run it again. "+
		"Say that you are waiting, and end your turn. To withdraw it, call itx.runs.cancel(%q).", what, id, id)
}

func isSettled(run *registryv1.GetRunResponse) bool {
	return !slices.Contains([]string{"queued", "running", "waiting"}, run.GetState())
}

func waitsFor(state *agentsv1.AgentState, id string) int {
	return slices.IndexFunc(state.GetWaitingRuns(), func(run *agentsv1.WaitingRun) bool { return run.GetExecutionId() == id })
}

// CheckRun gives the agent the end of a waiting run as a message, once, or shows what the run waits for now.
func (r *Runner) CheckRun(ctx context.Context, a *agent.Agent, id string) error {
	state := a.State()
	if slices.ContainsFunc(state.GetCalls(), func(call *agentsv1.ToolCall) bool { return call.GetExecutionId() == id }) {
		return errs.Unavailable.Errorf("the run's tool call has no result yet")
	}
	if waitsFor(state, id) < 0 {
		return nil
	}
	found, err := r.Authority.RunOnce(ctx, &registryv1.RunOnceRequest{Context: a.Scope().GetContext(), ExecutionId: id, Grant: a.Grant(), Peek: true})
	if errs.IsTransient(err) {
		return err
	}
	run := found.GetRun()
	if run == nil {
		run = failedRun(id, cmp.Or(err, error(errs.NotFound.Errorf("its record has been erased"))))
	}
	var ended *agentsv1.ScriptSettled
	var records []*streamsv1.Record
	if isSettled(run) {
		ended = new(agentsv1.ScriptSettled)
		records = r.report(ctx, a, ended, run)
	}
	return a.Decide(ctx, func(state *agentsv1.AgentState) *streamsv1.CommitRequest {
		at, commit := waitsFor(state, id), &streamsv1.CommitRequest{Records: records}
		if at < 0 || state.GetStopOffset() > 0 {
			return nil
		}
		others := slices.Delete(slices.Clone(state.GetWaitingRuns()), at, at+1)
		switch now := (&agentsv1.WaitingRun{ExecutionId: id, Approvals: run.GetWaitingFor().GetApprovalIds()}); {
		case ended != nil:
			commit.Events = append(journal.ShowApprovals(state, others), processor.Event(journal.MessageReceived, &agentsv1.MessageReceived{
				Kind: journal.FromRun, From: id, Text: fmt.Sprintf("[The run %s has ended: %s]\n%s", id, run.GetState(), ended.GetOutput()), Attachments: ended.GetAttachments(),
			}))
		case proto.Equal(now, state.GetWaitingRuns()[at]):
			return nil
		default:
			commit.Events = append(journal.ShowApprovals(state, append(others, now)), processor.Event(journal.RunWaiting, now))
		}
		return commit
	})
}

// CancelWaiting cancels the state's waiting runs, which withdraws their held calls.
func (r *Runner) CancelWaiting(ctx context.Context, a *agent.Agent, state *agentsv1.AgentState) error {
	for _, run := range state.GetWaitingRuns() {
		_, err := r.Authority.RunOnce(ctx, &registryv1.RunOnceRequest{Context: a.Scope().GetContext(), ExecutionId: run.GetExecutionId(), Grant: a.Grant(), Stop: true})
		if errs.IsTransient(err) {
			return err
		}
	}
	return nil
}
