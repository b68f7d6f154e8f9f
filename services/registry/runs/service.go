package runs

import (
	"cmp"
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/names/agentpath"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/paging"
	"github.com/itx/itx/services/registry/runs/ledger"
	"github.com/itx/itx/services/registry/runs/trace"
	"github.com/itx/itx/services/registry/tree"
)

// pageBytes is about the most that one reply has of a trace.
const pageBytes = 12 << 20

// Service implements [registryv1.RunsServiceServer].
type Service struct {
	registryv1.UnsafeRunsServiceServer
	Runner *Runner
}

// StartRun implements [registryv1.RunsServiceServer].
func (s Service) StartRun(ctx context.Context, request *registryv1.StartRunRequest) (*registryv1.StartRunResponse, error) {
	caller, key := auth.From(ctx), request.GetKey()
	if caller.GetAuthor() != nil {
		return nil, errs.Forbidden.Errorf("a run cannot be started through an alias, since it would run as whoever made the alias")
	}
	if key == "" && caller.GetCallKey() != "" {
		key = "\x00" + caller.GetCallKey()
	}
	reply, err := s.Runner.Run(ctx, &registryv1.RunRequest{
		Ref: request.GetRef(), Code: request.GetCode(), Vars: request.GetVars(), Key: key, TimeoutMs: request.GetTimeoutMs(), Filename: request.GetFilename(), Enqueued: true,
	})
	return &registryv1.StartRunResponse{ExecutionId: reply.GetExecutionId()}, err
}

// WaitRun implements [registryv1.RunsServiceServer].
func (s Service) WaitRun(ctx context.Context, request *registryv1.WaitRunRequest) (*registryv1.WaitRunResponse, error) {
	n, _, err := s.Runner.config.Tree.Enter(ctx, request.GetRef())
	if err != nil {
		return nil, err
	}
	var timeout <-chan time.Time
	if request.GetTimeoutMs() > 0 {
		timeout = time.After(time.Duration(request.GetTimeoutMs()) * time.Millisecond)
	}
	view, err := s.Runner.await(ctx, n, request.GetExecutionId(), timeout, nil)
	return &registryv1.WaitRunResponse{Run: view}, err
}

// CancelRun implements [registryv1.RunsServiceServer].
func (s Service) CancelRun(ctx context.Context, request *registryv1.CancelRunRequest) (*registryv1.CancelRunResponse, error) {
	r, id := s.Runner, request.GetExecutionId()
	n, _, err := r.config.Tree.Enter(ctx, request.GetRef())
	if err == nil {
		_, err = r.view(ctx, n, id)
	}
	if err == nil {
		err = r.cancel(ctx, n, id)
	}
	if err != nil {
		return nil, err
	}
	view, err := r.view(ctx, n, id)
	return &registryv1.CancelRunResponse{Run: view}, err
}

// ListRuns implements [registryv1.RunsServiceServer].
func (s Service) ListRuns(ctx context.Context, request *registryv1.ListRunsRequest) (*registryv1.ListRunsResponse, error) {
	r, state := s.Runner, request.GetState()
	n, grant, err := r.config.Tree.Enter(ctx, request.GetRef())
	if err != nil {
		return nil, err
	}
	if key := request.GetKey(); key != "" {
		return r.listOne(ctx, n, idOf(n, grant, key))
	}
	q := ledger.Query{Project: n.Scope().GetProject(), Within: n.ID(), TokenID: request.GetTokenId(), Person: request.GetPerson()}
	if q.Open = state != "" && !ledger.Settled(state); !q.Open {
		q.State = state
	}
	if request.GetSince() != nil {
		q.Since = request.GetSince().AsTime().UnixMicro()
	}
	if request.GetUntil() != nil {
		// A run's time is shown in milliseconds, so all of the last one counts.
		q.Before = max((request.GetUntil().AsTime().UnixMilli()+1)*1000-1, 1)
	}
	if request.GetAgent() != "" {
		q.Agent, err = agentpath.Resolve(request.GetAgent(), n.Scope().GetBase())
	}
	if request.GetAfter() != "" && err == nil {
		q.After, err = r.visible(ctx, n, request.GetAfter())
	}
	if err != nil {
		return nil, err
	}
	reply := new(registryv1.ListRunsResponse)
	for record, err := range r.ledger.Runs(ctx, q) {
		if err != nil {
			return nil, err
		}
		if !sees(grant, n, record) {
			continue
		}
		view, err := r.summary(ctx, n.Tenure(), record)
		if err != nil {
			return nil, err
		}
		if state == "" || view.GetState() == state {
			reply.Runs = append(reply.Runs, view)
		}
		if len(reply.GetRuns()) == paging.Limit(request.GetLimit()) {
			break
		}
	}
	return reply, nil
}

// listOne lists the run with an id, if the caller may know of one.
func (r *Runner) listOne(ctx context.Context, n *tree.Node, id string) (*registryv1.ListRunsResponse, error) {
	record, err := r.visible(ctx, n, id)
	if errs.Is(err, errs.NotFound) {
		return new(registryv1.ListRunsResponse), nil
	} else if err != nil {
		return nil, err
	}
	view, err := r.summary(ctx, n.Tenure(), record)
	return &registryv1.ListRunsResponse{Runs: []*registryv1.GetRunResponse{view}}, err
}

// traceOf returns all that a run has recorded so far.
func (s Service) traceOf(ctx context.Context, n *tree.Node, id string) (*registryv1.RunRecord, *ledger.Trace, error) {
	r := s.Runner
	record, err := r.visible(ctx, n, id)
	if err != nil {
		return nil, nil, err
	}
	if here := r.Active.get(ledger.ProjectOf(record), id); here != nil {
		_ = here.recorder.writer.syncAll() // What is stored can be read all the same.
	}
	past, err := r.ledger.Trace(ctx, record)
	return record, past, err
}

// TraceRun implements [registryv1.RunsServiceServer].
func (s Service) TraceRun(ctx context.Context, request *registryv1.TraceRunRequest) (*registryv1.TraceRunResponse, error) {
	n, grant, err := s.Runner.config.Tree.Enter(ctx, request.GetRef())
	if err != nil {
		return nil, err
	}
	record, past, err := s.traceOf(ctx, n, request.GetExecutionId())
	if err != nil {
		return nil, err
	}
	member := !auth.IsConfined(grant) && !auth.IsConfined(auth.Author(auth.From(ctx)).GetGrant())
	calls := trace.Calls(past.Entries, member)
	calls = slices.DeleteFunc(calls, func(call *registryv1.TracedCall) bool { return call.GetNumber() <= request.GetAfter() })
	slices.SortFunc(calls, func(a, b *registryv1.TracedCall) int { return cmp.Compare(a.GetNumber(), b.GetNumber()) })
	if record.GetValueless() {
		for _, call := range calls {
			call.Args = ""
		}
	}
	reply := new(registryv1.TraceRunResponse)
	reply.Calls, reply.More = page(calls)
	if member && request.GetAfter() == 0 && !record.GetValueless() && len(past.Entries) > 0 {
		reply.Code = past.Entries[0].GetBegin().GetCode()
	}
	if member {
		err = s.Runner.addDecisions(ctx, n.Scope().GetProject(), reply.GetCalls())
	}
	return reply, err
}

// page returns as many of the first items as one reply has.
func page[M proto.Message](items []M) (_ []M, more bool) {
	size := 0
	for i, item := range items {
		if size += proto.Size(item); size > pageBytes && i > 0 {
			return items[:i], true
		}
	}
	return items, false
}

// ExportRun implements [registryv1.RunsServiceServer].
func (s Service) ExportRun(ctx context.Context, request *registryv1.ExportRunRequest) (*registryv1.ExportRunResponse, error) {
	r := s.Runner
	n, err := r.config.Tree.EnterAsOwner(ctx, request.GetRef(), "exporting a run", "runs", "export")
	if err != nil {
		return nil, err
	}
	record, past, err := s.traceOf(ctx, n, request.GetExecutionId())
	if err != nil {
		return nil, err
	}
	if !isDurable(record) || record.GetValueless() || len(record.GetSealedKey()) == 0 {
		return nil, errs.Conflict.Errorf("the run %s cannot be replayed: it had the owner verbs, was no script, has not started, or has lost its values to age", record.GetId())
	}
	key, err := r.keys.of(ctx, record)
	if err == nil {
		err = key.Open(past.Entries)
	}
	if err != nil {
		return nil, err
	}
	file := &registryv1.TraceFile{ItxTrace: trace.FileVersion, ExecutionId: record.GetId(), Context: ledger.ContextOf(record), Seed: key.Seed(), State: record.GetState()}
	reply := &registryv1.ExportRunResponse{Trace: file}
	file.Entries, reply.More = page(past.Entries[min(int(request.GetAfter()), len(past.Entries)):])
	if !reply.GetMore() && ledger.Settled(record.GetState()) {
		end, err := r.ledger.End(ctx, record)
		if err != nil {
			return nil, err
		}
		// The end may be as large as a page, so it may need a part of its own.
		if reply.More = len(file.GetEntries()) > 0 && proto.Size(end) > 1<<20; !reply.GetMore() {
			file.Result, file.Error = end.GetResult(), end.GetError()
		}
	}
	return reply, nil
}
