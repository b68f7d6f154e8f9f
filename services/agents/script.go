package agents

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/proto"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/agents/model"
)

const (
	// runPrefix starts the id of each run of an agent's.
	runPrefix              = "run_agent_"
	defaultScriptTimeoutMs = 5 * 60 * 1000
	// The model is shown an output of up to maxShown bytes, and else previewed of a file of up to maxSaved.
	maxShown, previewed, maxSaved = 16 << 10, 4 << 10, 8<<20 - 16
	saveTimeout                   = 30 * time.Second
)

func isAgentsRun(id string) bool { return strings.HasPrefix(id, runPrefix) }

// runCall gives the first open call its one result. The registry begins a run with its id at most once, so
// asking again after a crash only learns how it ended.
func (a *agent) runCall(ctx context.Context, state *agentsv1.AgentState) error {
	call := state.GetCalls()[0]
	result := &agentsv1.ScriptSettled{CallId: call.GetId(), State: failed}
	commit := commitOf()
	switch {
	case call.GetName() != model.ToolName:
		result.Output = fmt.Sprintf("There is no tool %q. The only one is %s({ code }).", call.GetName(), model.ToolName)
	case call.GetCode() == "":
		result.Output = `The arguments must be whole JSON with a script, as in {"code": "async (itx) => …"}. If the reply was cut short, write a shorter script.`
	default:
		run, err := a.run(ctx, state, call)
		if err != nil {
			return err
		}
		a.report(ctx, result, run)
		if failure := run.GetError(); result.GetState() == interrupted || gjson.Get(failure, "details.approvalId").Exists() {
			if err := a.reportApprovals(ctx, state, result, commit); err != nil {
				return err
			}
		}
	}
	commit.Events = append(commit.Events, event(scriptSettled, result))
	if result.GetState() == interrupted || result.GetState() == skipped || len(result.GetAwaits()) > 0 {
		for _, later := range state.GetCalls()[1:] {
			commit.Events = append(commit.Events, event(scriptSettled, &agentsv1.ScriptSettled{
				CallId: later.GetId(), State: skipped, Output: "The script was not run, because the one before it did not finish.",
			}))
		}
	}
	if len(result.GetAwaits()) > 0 {
		commit.Events = append(commit.Events, waitFor(externalEvent))
	}
	_, err := a.decide(ctx, func(*agentsv1.AgentState) (*streamsv1.CommitRequest, error) { return commit, nil })
	return err
}

// run returns how a call's script ended, or nil if a message interrupted the agent before it began.
func (a *agent) run(ctx context.Context, state *agentsv1.AgentState, call *agentsv1.ToolCall) (*registryv1.GetRunResponse, error) {
	request := &registryv1.RunOnceRequest{
		Context: state.GetBirthCertificate().GetScope().GetContext(), ExecutionId: call.GetExecutionId(), Code: call.GetCode(),
		TimeoutMs: int64(cmp.Or(state.GetConfig().GetScriptTimeoutMs(), defaultScriptTimeoutMs)), Stop: interrupting(state),
	}
	if err := a.fold.Tenure().Check(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		// It may overtake the request that it is to stop.
		for stopping := a.until(ctx, time.Time{}, interrupting); stopping; stopping = wait.For(ctx, 50*time.Millisecond) == nil {
			stop := proto.CloneOf(request)
			stop.Stop = true
			_, _ = a.authority.RunOnce(ctx, stop) // The first request gets the outcome.
		}
	}()
	reply, err := a.authority.RunOnce(ctx, request)
	if err != nil && !errs.IsPassing(err) && !errs.Is(err, errs.Conflict) {
		return &registryv1.GetRunResponse{ExecutionId: call.GetExecutionId(), State: failed, Error: string(errs.From(err).JSON())}, nil
	}
	return reply.GetRun(), err
}

// report writes what the model is told of a run.
func (a *agent) report(ctx context.Context, result *agentsv1.ScriptSettled, run *registryv1.GetRunResponse) {
	var logs strings.Builder
	for _, log := range run.GetLogs() {
		fmt.Fprintf(&logs, "\n[%s] %s", log.GetLevel(), log.GetMessage())
	}
	extension := "json"
	switch {
	case run == nil:
		result.State, result.Output = skipped, "The script was not run, because a new message came first."
	case run.GetError() != "":
		failure := errs.Parse(run.GetError())
		for _, log := range gjson.ParseBytes(failure.Details["logs"]).Array() {
			fmt.Fprintf(&logs, "\n[%s] %s", log.Get("level").Str, log.Get("message").Str)
		}
		extension, result.Output = "txt", fmt.Sprintf("%s: %s", failure.Code, failure.Message)
		if errs.ReasonOf(failure) == interrupted {
			result.State, result.Output = interrupted, result.GetOutput()+". It will not be run again."
		}
	case run.GetOmittedResultBytes() > 0:
		result.State, result.Output = succeeded, fmt.Sprintf("The script succeeded. Its result had %d bytes, and was lost when the server stopped.", run.GetOmittedResultBytes())
	default:
		returned := value.Value(run.GetResult())
		if plain, err := returned.Plain(); err == nil && !returned.IsUndefined() {
			returned = plain
		} else if returned.IsUndefined() {
			returned = "undefined"
		}
		result.State, result.Output = succeeded, string(returned)
	}
	result.Output, result.File = a.shorten(ctx, result.GetOutput(), "results/"+run.GetExecutionId()+"."+extension)
	if logs.Len() > 0 {
		shown, _ := a.shorten(ctx, logs.String(), "results/"+run.GetExecutionId()+".log")
		result.Output += "\n\nLogs:" + shown
	}
}

// shorten returns text as the model is shown it. A large one is saved to a file of the workspace.
func (a *agent) shorten(ctx context.Context, text, file string) (shown, saved string) {
	if text = strings.ToValidUTF8(text, "\uFFFD"); len(text) <= maxShown {
		return text, ""
	}
	ctx, cancel := context.WithTimeout(a.as(ctx), saveTimeout)
	defer cancel()
	_, err := a.registry.Invoke(ctx, &registryv1.InvokeRequest{
		Ref: a.birth().GetScope().GetContext(), Path: []string{"workspace", "writeFile"}, Args: string(value.Of([]string{file, clip(text, maxSaved)})),
	})
	shown = fmt.Sprintf("%s\n\n[That is the start of %d bytes. ", clip(text, previewed), len(text))
	switch {
	case err != nil:
		return shown + fmt.Sprintf("The rest could not be saved: %s]", errs.From(err).Message), ""
	case len(text) > maxSaved:
		shown += "Only the first 8 MiB are saved. "
	}
	return shown + fmt.Sprintf("A script can read them with itx.workspace.readFile(%q), and return the part that you need.]", file), file
}
