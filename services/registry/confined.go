package registry

import (
	"cmp"
	"context"
	"slices"
	"time"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
)

const (
	// modelPrefix starts the name of the child that a token's model has in a project.
	modelPrefix = "mcp:"
	// defaultWait is well within the minute that MCP clients allow a call.
	defaultWait = 25 * time.Second
	// How often a waiting caller looks at a run: on this replica, and in the journal.
	pollRun, pollJournal = 50 * time.Millisecond, 500 * time.Millisecond
	// recheckToken bounds how long a run goes on after its token has ended.
	recheckToken = 2 * time.Second
)

// confine returns the context that a model gets for a ref, and ctx with a grant that is rooted there.
func (s *Service) confine(ctx context.Context, ref string) (context.Context, *node, error) {
	n, grant, err := s.enter(ctx, ref)
	if err == nil && n.parent == nil {
		n, err = s.child(ctx, n, grant, &registryv1.ContextCreated{Name: modelPrefix + cmp.Or(grant.GetTokenId(), auth.Admin)})
	}
	if err != nil {
		return nil, nil, err
	}
	model := auth.At(auth.From(ctx), nil)
	model.Grant = auth.ConfinedTo(n.scope)
	model.Grant.TokenId = grant.GetTokenId()
	return auth.With(ctx, model), n, nil
}

// InvokeConfined implements [registryv1.RegistryServiceServer].
func (s *Service) InvokeConfined(ctx context.Context, request *registryv1.InvokeConfinedRequest) (*registryv1.InvokeConfinedResponse, error) {
	ctx, n, err := s.confine(ctx, request.GetRef())
	if err != nil || len(request.GetPath()) == 0 {
		return new(registryv1.InvokeConfinedResponse), err
	}
	reply, err := s.Invoke(ctx, &registryv1.InvokeRequest{Ref: n.scope.GetContext(), Path: request.GetPath(), Args: request.GetArgs()})
	return &registryv1.InvokeConfinedResponse{Result: reply.GetResult()}, err
}

// RunConfined implements [registryv1.RegistryServiceServer].
func (s *Service) RunConfined(ctx context.Context, request *registryv1.RunConfinedRequest) (*registryv1.RunConfinedResponse, error) {
	ctx, n, err := s.confine(ctx, request.GetRef())
	if err != nil {
		return nil, err
	}
	r := &run{id: ident.New(runPrefix), node: n, caller: auth.From(ctx)}
	script := &registryv1.RunRequest{Code: request.GetCode(), Vars: request.GetVars(), TimeoutMs: request.GetTimeoutMs()}
	begin, err := requestOf(ctx, n, r.caller.GetGrant(), r.id, script)
	if err != nil {
		return nil, err
	}

	apart, cancel := context.WithCancelCause(auth.With(s.ctx, r.caller))
	var reply *registryv1.RunResponse
	var failure error
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		defer cancel(nil)
		defer time.AfterFunc(recheckToken, func() { s.watchToken(apart, r, cancel) }).Stop()
		reply, failure = s.execute(apart, r, script, begin)
	}()

	poll := time.NewTicker(pollRun)
	defer poll.Stop()
	for until := deadlineOf(request.GetWaitMs()); ; {
		select {
		case <-ended:
			outcome, err := outcomeOf(r.id, reply, failure)
			return &registryv1.RunConfinedResponse{Run: outcome}, err
		case <-ctx.Done():
			cancel(context.Cause(ctx)) // No one has its id.
			return nil, context.Cause(ctx)
		case <-poll.C:
		}
		if approvals, running := s.runs.awaited(n, r.id, r.caller.GetGrant()); running && (len(approvals) > 0 || time.Now().After(until)) {
			return &registryv1.RunConfinedResponse{Run: stillRunning(r.id), ApprovalIds: approvals}, nil
		}
	}
}

func deadlineOf(waitMs int64) time.Time {
	return time.Now().Add(cmp.Or(time.Duration(waitMs)*time.Millisecond, defaultWait))
}

func stillRunning(id string) *registryv1.GetRunResponse {
	return &registryv1.GetRunResponse{ExecutionId: id, State: "running"}
}

// outcomeOf returns how a run ended, or an error if it did not begin.
func outcomeOf(id string, reply *registryv1.RunResponse, err error) (*registryv1.GetRunResponse, error) {
	switch failure := errs.From(err); {
	case err == nil:
		return &registryv1.GetRunResponse{ExecutionId: id, State: "succeeded", Result: reply.GetResult(), Logs: reply.GetLogs()}, nil
	case failure.Details["executionId"] != nil:
		return &registryv1.GetRunResponse{ExecutionId: id, State: "failed", Error: string(failure.JSON())}, nil
	}
	return nil, err
}

// watchToken ends a run that has outlasted its request, once its token has ended.
func (s *Service) watchToken(ctx context.Context, r *run, cancel context.CancelCauseFunc) {
	for ended := error(nil); ended == nil; ended = wait.For(ctx, recheckToken) {
		if errs.Is(s.checkToken(ctx, r.caller.GetGrant(), r.node.scope.GetProject()), errs.Forbidden) {
			cancel(errs.Forbidden.Errorf("the token that started the script has been revoked or has expired"))
		}
	}
}

// AwaitConfined implements [registryv1.RegistryServiceServer].
func (s *Service) AwaitConfined(ctx context.Context, request *registryv1.AwaitConfinedRequest) (*registryv1.AwaitConfinedResponse, error) {
	ctx, n, err := s.confine(ctx, request.GetRef())
	if err != nil {
		return nil, err
	}
	id := request.GetExecutionId()
	for until := deadlineOf(request.GetWaitMs()); ; {
		approvals, here := s.runs.awaited(n, id, auth.From(ctx).GetGrant())
		reply, pause := &registryv1.AwaitConfinedResponse{Run: stillRunning(id), ApprovalIds: approvals}, pollRun
		if !here {
			if reply.Run, err = s.GetRun(ctx, &registryv1.GetRunRequest{Ref: n.scope.GetContext(), ExecutionId: id}); err != nil {
				return nil, err
			}
			pause = pollJournal
		}
		if state := reply.GetRun().GetState(); state != "running" && state != "queued" || time.Now().After(until) {
			return reply, nil
		}
		if err := wait.For(ctx, pause); err != nil {
			return nil, err
		}
	}
}

// awaited reports whether a run of a context is on this replica, where a grant may see it, and returns the
// approvals that it waits for.
func (s *runSet) awaited(n *node, id string, grant *itxv1.Grant) (approvals []string, running bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for r := range s.runs {
		if r.id == id && r.node.scope.GetContext() == n.scope.GetContext() && auth.Overrules(grant, r.caller.GetGrant()) {
			return slices.Clone(r.approvals), true
		}
	}
	return nil, false
}
