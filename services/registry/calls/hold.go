package calls

import (
	"context"
	"errors"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
	"github.com/itx/itx/services/registry/dispatch"
)

// hold has egress journal a call for a person to decide, and waits for its outcome.
func (r *Router) hold(ctx context.Context, c *dispatch.Call, m dispatch.Match, gates []*registryv1.Guard) (value.Value, error) {
	args := value.Array(c.Args...)
	var err error
	if c.Home == nil {
		args, err = r.Sessions.Inline(ctx, args)
	} else {
		// A mount's own request is released as a call from the mount's home, since the gate is that context's.
		c = &dispatch.Call{Grant: c.Grant, Origin: c.Home, Path: c.Path}
		m = r.Rules.Lookup(c)
	}
	if err == nil {
		_, err = args.RewriteLive(func(value.Live) (value.Value, error) {
			return "", errs.BadRequest.Errorf("a gate holds %q for approval, and a call that carries a function or an open connection cannot be held; pass only data", dispatch.Dotted(c.Path))
		})
	}
	if err != nil {
		return "", err
	}
	called := c.Handle(len(c.Path))
	request := &egressv1.HoldRequest{Caller: auth.From(ctx), Context: called.Context, Path: called.Path, Args: string(args), ProvisionId: m.ID()}
	for _, gate := range gates {
		request.GuardIds = append(request.GuardIds, gate.GetId())
		if ms := gate.GetTimeoutMs(); ms > 0 && (request.GetTimeoutMs() == 0 || ms < request.GetTimeoutMs()) {
			request.TimeoutMs = ms
		}
	}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := r.Holds.Hold(ctx, request)
	if err != nil {
		return "", err
	}
	held, err := stream.Recv()
	if err != nil {
		return "", err
	}
	resume, err := r.Sessions.Held(ctx, held.GetApprovalId())
	if err != nil {
		return "", err
	}
	defer resume()
	released, err := stream.Recv()
	result := released.GetResult()
	err = capability.Await(ctx, r.Holds, held.GetApprovalId(), err, func(again grpc.ServerStreamingClient[egressv1.AwaitResponse]) error {
		released, err := again.Recv()
		result = released.GetResult()
		return err
	})
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return value.Value(result), err
}

// Release implements [registryv1.AuthorityServiceServer]. It makes a held call as the approver saw it.
func (r *Router) Release(ctx context.Context, request *registryv1.ReleaseRequest) (*registryv1.ReleaseResponse, error) {
	caller := proto.CloneOf(request.GetCaller())
	caller.Grant.Owner, caller.Session, caller.Runs, caller.AgentWaits = false, "", nil, false
	for _, asker := range []*itxv1.Envelope{caller, caller.GetAuthor()} {
		if err := r.CheckToken(ctx, asker.GetGrant(), asker.GetOrigin().GetProject()); err != nil {
			return nil, err
		}
	}
	args, err := value.Value(request.GetArgs()).Items()
	if err != nil {
		return nil, err
	}
	result, err := r.invoke(auth.With(ctx, caller), request.GetContext(), &dispatch.Call{Path: request.GetPath(), Args: args, Released: request})
	return &registryv1.ReleaseResponse{Result: string(result)}, err
}
