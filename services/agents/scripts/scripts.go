// Package scripts runs the scripts that a model writes, each in its agent's context. It tells the model how they
// ended, and what became of their calls that waited for approval.
package scripts

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/agents/agent"
	"github.com/itx/itx/services/agents/journal"
	"github.com/itx/itx/services/agents/model"
)

const (
	defaultScriptTimeoutMs = 5 * 60 * 1000
	maxWaitingRuns         = 256
)

// A Runner runs the scripts of any number of agents.
type Runner struct {
	Agents    *agent.Set
	Authority registryv1.AuthorityServiceClient
	Registry  registryv1.RegistryServiceClient
	Egress    egressv1.EgressServiceClient
	Journal   processor.Journal
}

// Run journals the result of the state's first open call. If its script did not finish, the later calls are
// skipped. The registry starts a run with a given id at most once, so calling again after a crash only learns how
// the run ended.
func (r *Runner) Run(ctx context.Context, a *agent.Agent, state *agentsv1.AgentState) error {
	call := state.GetCalls()[0]
	result := &agentsv1.ScriptSettled{CallId: call.GetId(), State: journal.Failed}
	commit := journal.Commit()
	switch {
	case call.GetName() != model.ToolName:
		result.Output = fmt.Sprintf("There is no tool %q. The only one is %s({ code }).", call.GetName(), model.ToolName)
	case call.GetCode() == "":
		result.Output = `The arguments must be whole JSON with a script, as in {"code": "async (itx) => …"}. If the reply was cut short, write a shorter script.`
	case len(state.GetWaitingRuns()) >= maxWaitingRuns:
		result.Output = fmt.Sprintf("The script was not run: %d of your scripts are waiting, which is the limit.", maxWaitingRuns)
	default:
		ended, err := r.execute(ctx, a, state, call)
		if err != nil {
			return err
		}
		if run := ended.GetRun(); run != nil && !isSettled(run) {
			result.State, result.Output = journal.Waiting, waitingText(run)
			result.ExecutionId, result.Awaits = run.GetExecutionId(), run.GetWaitingFor().GetApprovalIds()
			break
		}
		commit.Records = r.report(ctx, a, result, ended.GetRun())
		if result.GetState() == journal.Interrupted || ended.GetFailedOnApproval() {
			if err := r.reportApprovals(ctx, a, state, result, commit); err != nil {
				return err
			}
		}
	}
	commit.Events = append(commit.Events, processor.Event(journal.ScriptSettled, result))
	waits := result.GetState() == journal.Waiting || len(result.GetAwaits()) > 0
	if waits || result.GetState() == journal.Interrupted || result.GetState() == journal.Skipped {
		for _, later := range state.GetCalls()[1:] {
			commit.Events = append(commit.Events, processor.Event(journal.ScriptSettled, &agentsv1.ScriptSettled{
				CallId: later.GetId(), State: journal.Skipped, Output: "The script was not run, because the one before it did not finish.",
			}))
		}
	}
	if waits {
		commit.Events = append(commit.Events, journal.WaitFor(journal.ExternalEvent))
	}
	return a.Decide(ctx, func(state *agentsv1.AgentState) *streamsv1.CommitRequest {
		if result.GetState() == journal.Waiting {
			runs := append(slices.Clip(state.GetWaitingRuns()), &agentsv1.WaitingRun{Approvals: result.GetAwaits()})
			commit.Events = append(commit.Events, journal.ShowApprovals(state, runs)...)
		}
		return commit
	})
}

// execute returns how a call's script ended, or that it waits. There is no run if a message interrupted the agent before it began.
func (r *Runner) execute(ctx context.Context, a *agent.Agent, state *agentsv1.AgentState, call *agentsv1.ToolCall) (*registryv1.RunOnceResponse, error) {
	request := &registryv1.RunOnceRequest{
		Context: a.Scope().GetContext(), ExecutionId: call.GetExecutionId(), Code: call.GetCode(),
		TimeoutMs: int64(cmp.Or(state.GetConfig().GetScriptTimeoutMs(), defaultScriptTimeoutMs)), Stop: journal.Interrupting(state),
		Grant: a.Grant(), UntilHeld: true,
	}
	if err := a.Tenure().Check(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		// The stop is repeated, because it may arrive before the request that it is to stop.
		for stopping := a.Until(ctx, time.Time{}, journal.Interrupting); stopping; stopping = wait.For(ctx, 50*time.Millisecond) == nil {
			stop := proto.CloneOf(request)
			stop.Stop = true
			_, _ = r.Authority.RunOnce(ctx, stop) // The call below gets the outcome.
		}
	}()
	reply, err := r.Authority.RunOnce(ctx, request)
	if err != nil && !errs.IsTransient(err) && !errs.Is(err, errs.Conflict) {
		return &registryv1.RunOnceResponse{Run: failedRun(call.GetExecutionId(), err)}, nil
	}
	return reply, err
}

func failedRun(id string, cause error) *registryv1.GetRunResponse {
	return &registryv1.GetRunResponse{ExecutionId: id, State: "failed", Error: string(errs.From(cause).JSON())}
}
