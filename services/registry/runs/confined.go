package runs

import (
	"cmp"
	"context"
	"time"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/registry/runs/ledger"
	"github.com/itx/itx/services/registry/tree"
)

const (
	// modelPrefix starts the name of the child that a token's model gets in a project.
	modelPrefix = "mcp:"
	// defaultWait is well within the minute that MCP clients allow a call.
	defaultWait = 25 * time.Second
)

// Confined serves the RPCs through which a model acts. Whatever the caller's token, the model gets a grant that is
// confined to one context, and never a whole project.
type Confined struct {
	Runner *Runner
	Call   Invoker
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
	model.Grant.TokenId, model.Grant.Person, model.Grant.Bases = grant.GetTokenId(), grant.GetPerson(), grant.GetBases()
	return auth.With(ctx, model), n, nil
}

// InvokeConfined implements [registryv1.RegistryServiceServer].
func (c Confined) InvokeConfined(ctx context.Context, request *registryv1.InvokeConfinedRequest) (*registryv1.InvokeConfinedResponse, error) {
	ctx, n, err := c.confine(ctx, request.GetRef())
	if err != nil || len(request.GetPath()) == 0 {
		return new(registryv1.InvokeConfinedResponse), err
	}
	reply, err := c.Runner.Invoke(ctx, &registryv1.InvokeRequest{Ref: n.ID(), Path: request.GetPath(), Args: request.GetArgs()}, c.Call)
	return &registryv1.InvokeConfinedResponse{Result: reply.GetResult()}, err
}

// RunConfined implements [registryv1.RegistryServiceServer]. It returns when the run ends, is held, or has had its wait.
func (c Confined) RunConfined(ctx context.Context, request *registryv1.RunConfinedRequest) (*registryv1.RunConfinedResponse, error) {
	ctx, n, err := c.confine(ctx, request.GetRef())
	if err != nil {
		return nil, err
	}
	r, limit := c.Runner, waitOf(request.GetWaitMs())
	script := &registryv1.RunRequest{Code: request.GetCode(), Vars: request.GetVars(), TimeoutMs: request.GetTimeoutMs()}
	id, run, err := r.submit(ctx, n, submission{RunRequest: script, attached: true})
	if err != nil {
		return nil, err
	}
	view, err := r.awaitHeld(ctx, n, id, time.After(limit))
	if refusal := refusalOf(run); refusal != nil {
		return nil, refusal
	}
	if ctx.Err() != nil { // A model that has left without the run's id does not come back for it.
		return nil, cmp.Or(shard.Unmoved(r.cancel(ctx, n, id)), context.Cause(ctx))
	}
	if errs.Is(err, errs.Unavailable) { // The run goes on, and the model is to wait for it.
		view, err = &registryv1.GetRunResponse{ExecutionId: id, State: ledger.Running}, nil
	}
	return &registryv1.RunConfinedResponse{Run: view, ApprovalIds: view.GetWaitingFor().GetApprovalIds()}, err
}

func waitOf(ms int64) time.Duration { return cmp.Or(time.Duration(ms)*time.Millisecond, defaultWait) }

// AwaitConfined implements [registryv1.RegistryServiceServer].
func (c Confined) AwaitConfined(ctx context.Context, request *registryv1.AwaitConfinedRequest) (*registryv1.AwaitConfinedResponse, error) {
	ctx, n, err := c.confine(ctx, request.GetRef())
	if err != nil {
		return nil, err
	}
	id := request.GetExecutionId()
	view, err := c.Runner.await(ctx, n, id, time.After(waitOf(request.GetWaitMs())), nil)
	if errs.ReasonOf(err) == errs.WaitLost {
		view, err = &registryv1.GetRunResponse{ExecutionId: id, State: ledger.Running}, nil
	}
	return &registryv1.AwaitConfinedResponse{Run: view, ApprovalIds: view.GetWaitingFor().GetApprovalIds()}, err
}
