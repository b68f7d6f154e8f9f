package registry

import (
	"context"
	"slices"
	"strings"
	"time"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/sandbox"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
	"github.com/itx/itx/services/registry/live"
)

// runPrefix starts the id of a run, which is also that of its session.
const runPrefix = "run_"

// A run is a script that is running on this replica.
type run struct {
	id     string
	node   *node
	caller *itxv1.Envelope
	cancel context.CancelCauseFunc

	approvals []string // that it waits for; the mutex of the runSet guards it
}

// Run implements [registryv1.RegistryServiceServer].
func (s *Service) Run(ctx context.Context, request *registryv1.RunRequest) (*registryv1.RunResponse, error) {
	n, grant, err := s.enter(ctx, request.GetRef())
	if err != nil {
		return nil, err
	}
	id := ident.New(runPrefix)
	commit, err := requestOf(ctx, n, grant, id, request)
	if err != nil {
		return nil, err
	}
	if request.GetEnqueued() {
		enqueue(n, id, commit)
		return &registryv1.RunResponse{ExecutionId: id}, n.fold.Note(ctx, commit)
	}
	return s.execute(ctx, &run{id: id, node: n, caller: auth.From(ctx)}, request, commit)
}

func classOf(grant *itxv1.Grant) sandbox.Class {
	switch {
	case grant.GetOwner():
		return sandbox.Owner
	case auth.IsConfined(grant):
		return sandbox.Confined
	}
	return sandbox.Member
}

// execute commits begin, runs a script and journals how it settled. The script starts while begin is
// being synced, and its calls wait for that. If begin fails, the script has done nothing.
func (s *Service) execute(ctx context.Context, r *run, request *registryv1.RunRequest, begin *streamsv1.CommitRequest) (*registryv1.RunResponse, error) {
	ctx, r.cancel = context.WithCancelCause(ctx)
	defer r.cancel(nil)
	if err := s.seats.Enter(ctx, r.node.scope.GetProject(), 1); err != nil {
		return nil, err
	}
	defer s.seats.Leave(r.node.scope.GetProject(), 1)
	if err := s.runs.add(r); err != nil {
		return nil, err
	}
	defer s.runs.remove(r)

	owner := auth.At(r.caller, nil)
	owner.ExecutionId, owner.Runs = r.id, append(slices.Clip(owner.GetRuns()), r.id)
	var session *live.Session
	var unbegun error
	begun := make(chan struct{})
	script := s.sandbox.NewRun(sandbox.Script{
		Project: r.node.scope.GetProject(), Class: classOf(owner.GetGrant()), Context: r.node.scope.GetContext(), Session: r.id,
		Code: request.GetCode(), Filename: request.GetFilename(), Vars: varsOf(request), Timeout: time.Duration(request.GetTimeoutMs()) * time.Millisecond,
	}, func(ctx context.Context, call sandbox.Call) (value.Value, error) {
		if <-begun; unbegun != nil {
			return "", unbegun
		}
		if slices.ContainsFunc(call.Args, value.Value.MayHaveLive) {
			session.Announce()
		}
		return s.serve(ctx, owner, live.Call{Session: r.id, Ref: call.Context, Live: call.Live, Path: call.Path, Args: call.Args, Cause: call.Cause})
	})
	session = s.live.Open(context.WithoutCancel(ctx), r.id, live.Owner{Call: script.Call, Hold: func(approvalID string) (func(), error) {
		return s.runs.hold(r, approvalID, script.Pause)
	}})
	defer session.Close()
	// The shard's next holder looks for the session before it takes the run for interrupted.
	defer context.AfterFunc(r.node.fold.Tenure().Context(), session.Announce)()

	begin.Due = append(begin.Due, runDue(r.node.fold.Tenure(), time.Time{}, r.node.scope, r.id))
	go func() {
		defer close(begun)
		if unbegun = r.node.fold.Note(ctx, begin); unbegun != nil {
			r.cancel(unbegun)
		}
	}()
	began := time.Now()
	outcome, err := script.Wait(ctx)
	took := time.Since(began)
	if <-begun; unbegun != nil {
		return nil, unbegun
	}

	reply := &registryv1.RunResponse{ExecutionId: r.id, Result: string(outcome.Result)}
	for _, log := range outcome.Logs {
		reply.Logs = append(reply.Logs, &registryv1.Log{Level: log.Level, Message: strings.ToValidUTF8(log.Message, "\uFFFD")})
	}
	failure := errs.From(err)
	s.settleRun(auth.With(ctx, owner), r, settlementOf(owner.GetGrant(), reply, failure, took))
	s.touch(r.node)
	if failure != nil {
		return nil, failure.With("executionId", r.id).With("logs", capability.Result(reply, "logs"))
	}
	return reply, nil
}

func varsOf(request *registryv1.RunRequest) value.Value {
	if vars := value.Value(request.GetVars()); vars != value.Null {
		return vars
	}
	return ""
}
