package runs

import (
	"cmp"
	"context"
	"time"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/registry/tree"
)

const (
	// modelPrefix starts the name of the child that a token's model gets in a project.
	modelPrefix = "mcp:"
	// defaultWait is well within the minute that MCP clients allow a call.
	defaultWait = 25 * time.Second
	// gatherHolds is how long a reply waits after a call is held, so that it can name the calls made alongside it.
	gatherHolds = 50 * time.Millisecond
	// recheckToken bounds how long a run goes on after its token has ended.
	recheckToken = 2 * time.Second
)

// Confined serves the RPCs through which a model acts. Whatever the caller's token, the model gets a grant that is
// confined to one context, and never a whole project.
type Confined struct {
	Runner *Runner
	Call   func(context.Context, *registryv1.InvokeRequest) (*registryv1.InvokeResponse, error)
}

// confine returns the context that a model gets for a ref, and ctx with a grant that is confined to it.
func (c Confined) confine(ctx context.Context, ref string) (context.Context, *tree.Node, error) {
	contexts := c.Runner.config.Tree
	n, grant, err := contexts.Enter(ctx, ref)
	if err == nil && n.Parent() == nil {
		n, err = contexts.Child(ctx, n, grant, &registryv1.ContextCreated{Name: modelPrefix + cmp.Or(grant.GetTokenId(), auth.Admin)})
	}
	if err != nil {
		return nil, nil, err
	}
	model := auth.At(auth.From(ctx), nil)
	model.Grant = auth.ConfinedTo(n.Scope())
	model.Grant.TokenId = grant.GetTokenId()
	return auth.With(ctx, model), n, nil
}

// InvokeConfined implements [registryv1.RegistryServiceServer].
func (c Confined) InvokeConfined(ctx context.Context, request *registryv1.InvokeConfinedRequest) (*registryv1.InvokeConfinedResponse, error) {
	ctx, n, err := c.confine(ctx, request.GetRef())
	if err != nil || len(request.GetPath()) == 0 {
		return new(registryv1.InvokeConfinedResponse), err
	}
	reply, err := c.Call(ctx, &registryv1.InvokeRequest{Ref: n.ID(), Path: request.GetPath(), Args: request.GetArgs()})
	return &registryv1.InvokeConfinedResponse{Result: reply.GetResult()}, err
}

// RunConfined implements [registryv1.RegistryServiceServer]. It returns when the run ends, is held, or has had its wait.
func (c Confined) RunConfined(ctx context.Context, request *registryv1.RunConfinedRequest) (*registryv1.RunConfinedResponse, error) {
	ctx, n, err := c.confine(ctx, request.GetRef())
	if err != nil {
		return nil, err
	}
	r, id, caller := c.Runner, newID(), auth.From(ctx)
	script := &registryv1.RunRequest{Code: request.GetCode(), Vars: request.GetVars(), TimeoutMs: request.GetTimeoutMs()}
	begin, err := requestCommit(ctx, n, id, script)
	if err != nil {
		return nil, err
	}
	deadline := time.After(waitOf(request.GetWaitMs()))
	run := newRun(auth.With(r.ctx, caller), id, n, caller)
	// If the caller leaves before it has the run's id, no one could come back for the run.
	stopWatching := context.AfterFunc(ctx, func() { run.cancel(context.Cause(ctx)) })
	defer stopWatching()
	if err := r.start(run, script, begin); err != nil {
		return nil, err
	}
	go r.endWithToken(run)

	var gathered <-chan time.Time
	for timedOut := false; ; {
		select {
		case <-run.done:
			return &registryv1.RunConfinedResponse{Run: run.outcome()}, context.Cause(ctx)
		case <-run.held:
			gathered = cmp.Or(gathered, time.After(gatherHolds))
			continue
		case <-gathered:
			gathered = nil
		case <-deadline:
			timedOut = true
		}
		if _, approvals := r.Active.find(n, id, caller.GetGrant()); timedOut || len(approvals) > 0 {
			if !stopWatching() {
				return nil, context.Cause(ctx)
			}
			return &registryv1.RunConfinedResponse{Run: &registryv1.GetRunResponse{ExecutionId: id, State: running}, ApprovalIds: approvals}, nil
		}
	}
}

func waitOf(ms int64) time.Duration { return cmp.Or(time.Duration(ms)*time.Millisecond, defaultWait) }

// endWithToken cancels a run once the token that started it has ended. It returns when the run does.
func (r *Runner) endWithToken(run *run) {
	for wait.For(run.ctx, recheckToken) == nil {
		if errs.Is(r.config.CheckToken(run.ctx, run.caller.GetGrant(), run.node.Scope().GetProject()), errs.Forbidden) {
			run.cancel(errs.Forbidden.Errorf("the token that started the script has been revoked or has expired"))
		}
	}
}

// AwaitConfined implements [registryv1.RegistryServiceServer].
func (c Confined) AwaitConfined(ctx context.Context, request *registryv1.AwaitConfinedRequest) (*registryv1.AwaitConfinedResponse, error) {
	ctx, n, err := c.confine(ctx, request.GetRef())
	if err != nil {
		return nil, err
	}
	r, id, grant := c.Runner, request.GetExecutionId(), auth.From(ctx).GetGrant()
	waiting, cancel := context.WithTimeout(ctx, waitOf(request.GetWaitMs()))
	defer cancel()
	if local, _ := r.Active.find(n, id, grant); local != nil {
		select {
		case <-local.done:
		case <-waiting.Done():
		}
	} else if state, err := r.awaitSettled(waiting, n, id, grant); err == nil || waiting.Err() == nil {
		return &registryv1.AwaitConfinedResponse{Run: state}, err
	}
	_, approvals := r.Active.find(n, id, grant)
	state, err := r.GetRun(ctx, &registryv1.GetRunRequest{Ref: n.ID(), ExecutionId: id})
	return &registryv1.AwaitConfinedResponse{Run: state, ApprovalIds: approvals}, err
}
