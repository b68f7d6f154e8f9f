package runs

import (
	"context"
	"errors"
	"strings"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/names/naming"
	"github.com/itx/itx/internal/sandbox"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
	"github.com/itx/itx/services/registry/live"
	"github.com/itx/itx/services/registry/runs/ledger"
	"github.com/itx/itx/services/registry/runs/trace"
)

// Traced makes a call that comes from outside any script. If its caller has a confined token, the call is a run of its
// own in the ledger: it is synced before it goes, and its outcome before that leaves.
func (r *Runner) Traced(ctx context.Context, made live.Call, call func(context.Context) (value.Value, error)) (value.Value, error) {
	caller := auth.From(ctx)
	grant := caller.GetGrant()
	if !auth.IsConfined(grant) || grant.GetTokenId() == "" || caller.GetExecutionId() != "" || caller.GetOrigin() != nil || made.Ref == "" ||
		r.config.Untraced != nil && r.config.Untraced(made.Path) {
		return call(ctx)
	}
	n, _, err := r.config.Tree.Enter(ctx, made.Ref)
	if errors.Is(err, shard.ErrMoved) {
		return call(ctx) // The project's holder traces it.
	}
	if err != nil {
		return "", err
	}
	record, err := r.newRecord(ctx, n, ident.New("run_"), callKind, naming.Clip(strings.Join(made.Path, "."), 256))
	if err != nil {
		return "", err
	}
	first := new(streamsv1.CommitRequest)
	record.Epoch = 1
	addOpening(first, n, record)
	run := r.newRun(ctx, n, record, first, new(ledger.Trace))
	defer run.cancel(nil)
	run.fresh = true
	run.recorder.pin(outsideCall)
	run.recorder.key = trace.Key{Root: r.keys.root, Run: run.id}
	sent, release := false, func() {}
	defer func() { release() }()
	result, err := run.serveUnrecorded(ctx, sandbox.Call{Number: 1, Context: n.ID(), Path: made.Path, Args: made.Args},
		func(ctx context.Context, _ *itxv1.Envelope, _ sandbox.Call) (value.Value, error) {
			sent = true
			result, err := call(ctx)
			if err == nil {
				release, err = r.config.Tree.Journal.Results.KeepResult(ctx, shareOf(record), len(result))
			}
			if err != nil {
				return "", err
			}
			return result, nil
		})
	run.recorder.enter(ended)
	// The trace has the result, and keeps it sealed if it is a credential.
	if failed := run.settle(sandbox.Outcome{}, err); failed != nil && sent {
		r.config.Log.Warn("could not store the outcome of a call", "run", run.id, "error", failed)
	}
	r.watchers.ring(run.id)
	return result, err
}

// Invoke is [Runner.Traced] for the RPC of that name.
func (r *Runner) Invoke(ctx context.Context, request *registryv1.InvokeRequest, invoke Invoker) (*registryv1.InvokeResponse, error) {
	if !auth.IsConfined(auth.From(ctx).GetGrant()) {
		return invoke(ctx, request)
	}
	args, err := value.Value(request.GetArgs()).Items()
	if err != nil {
		return nil, errs.From(err).Prefixf("args")
	}
	result, err := r.Traced(ctx, live.Call{Ref: request.GetRef(), Path: request.GetPath(), Args: args}, func(ctx context.Context) (value.Value, error) {
		reply, err := invoke(ctx, request)
		return value.Value(reply.GetResult()), err
	})
	return &registryv1.InvokeResponse{Result: string(result)}, err
}

// TraceCall implements [registryv1.AuthorityServiceServer].
func (r *Runner) TraceCall(stream registryv1.AuthorityService_TraceCallServer) error {
	head, err := stream.Recv()
	if err != nil {
		return err
	}
	made, began := live.Call{Ref: head.GetContext(), Path: head.GetPath(), Args: []value.Value{value.Value(head.GetArgument())}}, false
	_, err = r.Traced(auth.With(stream.Context(), &itxv1.Envelope{Grant: head.GetGrant()}), made, func(ctx context.Context) (value.Value, error) {
		witness := capability.WitnessOf(ctx)
		if witness == nil { // The project has moved, and nothing was recorded.
			return "", shard.ErrMoved
		}
		if err := witness.Reached(ctx, capability.Step{Path: made.Path, Args: made.Args, Builtin: true}); err != nil {
			return "", err
		}
		began = true
		if err := stream.Send(&registryv1.TraceCallResponse{}); err != nil {
			return "", err
		}
		end, err := stream.Recv()
		if err != nil {
			return "", errs.Unavailable.Errorf("the call was cut off, and may have taken effect")
		}
		witness.Requested(ctx, end.GetRequests()...)
		if end.GetError() != "" {
			return "", errs.Parse(end.GetError())
		}
		return value.Value(end.GetResult()), nil
	})
	if began {
		return nil
	}
	return err
}

// An Invoker handles the RPC Invoke.
type Invoker func(context.Context, *registryv1.InvokeRequest) (*registryv1.InvokeResponse, error)
