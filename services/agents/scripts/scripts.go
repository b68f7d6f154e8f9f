// Package scripts runs the scripts that a model writes, each in its agent's context. It tells the model how they
// ended, and what became of their calls that waited for approval.
package scripts

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/agents/agent"
	"github.com/itx/itx/services/agents/journal"
	"github.com/itx/itx/services/agents/model"
)

const (
	defaultScriptTimeoutMs = 5 * 60 * 1000
	// The model is shown all of an output of up to maxShown bytes. Of a longer one it is shown previewBytes, and
	// up to maxSaved are saved to a file.
	maxShown, previewBytes, maxSaved = 16 << 10, 4 << 10, 8<<20 - 16
	saveTimeout                      = 30 * time.Second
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
	default:
		ended, err := r.execute(ctx, a, state, call)
		if err != nil {
			return err
		}
		r.report(ctx, a, result, ended.GetRun())
		if result.GetState() == journal.Interrupted || ended.GetFailedOnApproval() {
			if err := r.reportApprovals(ctx, a, state, result, commit); err != nil {
				return err
			}
		}
	}
	commit.Events = append(commit.Events, processor.Event(journal.ScriptSettled, result))
	if result.GetState() == journal.Interrupted || result.GetState() == journal.Skipped || len(result.GetAwaits()) > 0 {
		for _, later := range state.GetCalls()[1:] {
			commit.Events = append(commit.Events, processor.Event(journal.ScriptSettled, &agentsv1.ScriptSettled{
				CallId: later.GetId(), State: journal.Skipped, Output: "The script was not run, because the one before it did not finish.",
			}))
		}
	}
	if len(result.GetAwaits()) > 0 {
		commit.Events = append(commit.Events, journal.WaitFor(journal.ExternalEvent))
	}
	return a.Decide(ctx, func(*agentsv1.AgentState) *streamsv1.CommitRequest { return commit })
}

// execute returns how a call's script ended. There is no run if a message interrupted the agent before it began.
func (r *Runner) execute(ctx context.Context, a *agent.Agent, state *agentsv1.AgentState, call *agentsv1.ToolCall) (*registryv1.RunOnceResponse, error) {
	request := &registryv1.RunOnceRequest{
		Context: a.Scope().GetContext(), ExecutionId: call.GetExecutionId(), Code: call.GetCode(),
		TimeoutMs: int64(cmp.Or(state.GetConfig().GetScriptTimeoutMs(), defaultScriptTimeoutMs)), Stop: journal.Interrupting(state),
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
		refused := &registryv1.GetRunResponse{ExecutionId: call.GetExecutionId(), Error: string(errs.From(err).JSON())}
		return &registryv1.RunOnceResponse{Run: refused}, nil
	}
	return reply, err
}

// report fills in a call's result with what the model is told of its run.
func (r *Runner) report(ctx context.Context, a *agent.Agent, result *agentsv1.ScriptSettled, run *registryv1.GetRunResponse) {
	var logs strings.Builder
	for _, log := range run.GetLogs() {
		fmt.Fprintf(&logs, "\n[%s] %s", log.GetLevel(), log.GetMessage())
	}
	extension := "json"
	switch {
	case run == nil:
		result.State, result.Output = journal.Skipped, "The script was not run, because a new message came first."
	case run.GetError() != "":
		failure := errs.Parse(run.GetError())
		extension, result.Output = "txt", fmt.Sprintf("%s: %s", failure.Code, failure.Message)
		if errs.ReasonOf(failure) == errs.Interrupted {
			result.State, result.Output = journal.Interrupted, result.GetOutput()+". It will not be run again."
		}
	case run.GetOmittedResultBytes() > 0:
		result.State, result.Output = journal.Succeeded, fmt.Sprintf("The script succeeded. Its result had %d bytes, and was lost when the server stopped.", run.GetOmittedResultBytes())
	default:
		returned := value.Value(run.GetResult())
		if returned.IsUndefined() {
			returned = "undefined"
		} else if plain, err := returned.Plain(); err == nil {
			returned = plain
		}
		result.State, result.Output = journal.Succeeded, string(returned)
	}
	result.Output, result.File = r.shorten(ctx, a, result.GetOutput(), "results/"+run.GetExecutionId()+"."+extension)
	if logs.Len() > 0 {
		shown, _ := r.shorten(ctx, a, logs.String(), "results/"+run.GetExecutionId()+".log")
		result.Output += "\n\nLogs:" + shown
	}
}

// shorten returns text as the model is shown it. A large one is saved to a file of the workspace.
func (r *Runner) shorten(ctx context.Context, a *agent.Agent, text, file string) (shown, saved string) {
	text = strings.ToValidUTF8(text, "\uFFFD")
	if len(text) <= maxShown {
		return text, ""
	}
	ctx, cancel := context.WithTimeout(a.As(ctx), saveTimeout)
	defer cancel()
	_, err := r.Registry.Invoke(ctx, &registryv1.InvokeRequest{
		Ref: a.Scope().GetContext(), Path: []string{"workspace", "writeFile"}, Args: string(value.Of([]string{file, journal.Clip(text, maxSaved)})),
	})
	shown = fmt.Sprintf("%s\n\n[That is the start of %d bytes. ", journal.Clip(text, previewBytes), len(text))
	switch {
	case err != nil:
		return shown + fmt.Sprintf("The rest could not be saved: %s]", errs.From(err).Message), ""
	case len(text) > maxSaved:
		shown += "Only the first 8 MiB are saved. "
	}
	return shown + fmt.Sprintf("A script can read them with itx.workspace.readFile(%q), and return the part that you need.]", file), file
}
