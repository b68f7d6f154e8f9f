package calls

import (
	"cmp"
	"context"
	"errors"
	"slices"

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

// errPermitted says that an owner's permission has answered a call that was to be held by default.
var errPermitted = errors.New("a permission covers the call")

// hold has egress journal a call for a person to decide, and waits for its outcome.
func (r *Router) hold(ctx context.Context, c *dispatch.Call, route *dispatch.Route, held *dispatch.Held) (value.Value, error) {
	args := value.Array(c.Args...)
	var err error
	if c.Home == nil {
		args, err = r.Sessions.Inline(ctx, args)
	} else {
		// A mount's own request is released as a call from the mount's home, since the gate is that context's.
		c, route = &dispatch.Call{Grant: c.Grant, Origin: c.Home, Path: c.Path, Home: c.Home, Mounted: c.Mounted, Args: c.Args}, new(dispatch.Route)
		*route, err = r.Rules.Route(ctx, c)
	}
	if err == nil {
		_, err = args.RewriteLive(func(value.Live) (value.Value, error) {
			return "", errs.BadRequest.Errorf("%q is held for approval, and a call that carries a function or an open connection cannot be held; pass only data", dispatch.Dotted(c.Path))
		})
	}
	if err != nil {
		return "", err
	}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := r.Holds.Hold(ctx, holdRequest(auth.From(ctx), c, args, route, held))
	if err != nil {
		return "", err
	}
	first, err := stream.Recv()
	if err != nil {
		return "", err
	}
	if first.GetPermitted() {
		if c.Args, err = args.Items(); err != nil { // Its bodies have been read.
			return "", err
		}
		return "", errPermitted
	}
	resume, err := r.Sessions.Held(ctx, first.GetApprovalId())
	if err != nil {
		return "", err
	}
	defer resume()
	released, err := stream.Recv()
	if err != nil {
		return capability.AwaitResult(ctx, r.Holds, first.GetApprovalId(), err)
	}
	return value.Value(released.GetResult()), nil
}

func holdRequest(caller *itxv1.Envelope, c *dispatch.Call, args value.Value, route *dispatch.Route, held *dispatch.Held) *egressv1.HoldRequest {
	called := c.Handle(len(c.Path))
	request := &egressv1.HoldRequest{
		Caller: caller, Context: called.Context, Path: called.Path, Args: string(args), ProvisionId: route.Provisions(),
		GuardIds: held.GateIDs(), Reasons: held.Reasons, Entries: route.Bases(), ByDefault: route.Asks,
	}
	for _, spelling := range route.Spellings() {
		request.Spellings = append(request.Spellings, &egressv1.Names{Items: spelling})
	}
	for _, gate := range held.Gates {
		if approvers := gate.GetGuard().GetApprovers(); len(approvers) > 0 {
			request.Approvers = append(request.Approvers, &egressv1.Names{Items: approvers})
		}
		if ms := gate.GetGuard().GetTimeoutMs(); ms > 0 && (request.GetTimeoutMs() == 0 || ms < request.GetTimeoutMs()) {
			request.TimeoutMs = ms
		}
	}
	return request
}

// Release implements [registryv1.AuthorityServiceServer]. It judges a held call again, from where it was first made,
// and then makes it as the approver saw it. With no path, it only judges how the caller got to where it is.
func (r *Router) Release(ctx context.Context, request *registryv1.ReleaseRequest) (*registryv1.ReleaseResponse, error) {
	caller := proto.CloneOf(request.GetCaller())
	caller.Grant.Owner, caller.Session, caller.Runs, caller.AgentWaits = false, "", nil, false
	if caller.GetCallKey() != "" {
		caller.CallKey += dispatch.Again
	}
	args, err := value.Value(request.GetArgs()).Items()
	if err != nil {
		return nil, err
	}
	// The aliases that led here passed on the same arguments. What a mount was called with is not known.
	for asker, known := caller, len(request.GetPath()) > 0; asker != nil; asker, known = asker.GetAsker(), false {
		if err := r.rejudge(ctx, asker, args, known); err != nil {
			return nil, err
		}
	}
	if len(request.GetPath()) == 0 {
		return &registryv1.ReleaseResponse{}, nil
	}
	c := &dispatch.Call{Path: request.GetPath(), Args: args, Released: request}
	if caller.GetAsker().GetGrant() != nil && len(caller.GetHops()) == 0 && slices.Equal(c.Path, []string{capability.Fetch}) {
		c.Mounted = true
		if c.Home, err = r.Tree.Context(ctx, caller.GetGrant(), request.GetContext()); err != nil {
			return nil, err
		}
	}
	result, err := r.invoke(auth.With(ctx, caller), request.GetContext(), c)
	return &registryv1.ReleaseResponse{Result: string(result)}, err
}

// rejudge returns an error unless an envelope's grants still stand, and each of its hops would still pass its guards.
// Without the arguments, only the guards that need none are applied.
func (r *Router) rejudge(ctx context.Context, e *itxv1.Envelope, args []value.Value, argsKnown bool) error {
	project := e.GetOrigin().GetProject()
	if err := cmp.Or(r.CheckToken(ctx, e.GetGrant(), project), r.CheckToken(ctx, e.GetAuthor().GetGrant(), project)); err != nil {
		return err
	}
	for i, hop := range e.GetHops() {
		c := &dispatch.Call{
			Grant: hop.GetGrant(), Path: hop.GetPath(), Args: args, Counted: hop.GetCounted(), Released: &registryv1.ReleaseRequest{GuardIds: hop.GetApproved()},
		}
		var err error
		if c.Origin, err = r.Tree.Context(ctx, c.Grant, hop.GetContext()); err == nil {
			err = c.Climb()
		}
		if err != nil {
			return err
		}
		then := auth.At(e, c.Origin.Scope())
		then.Hops = e.GetHops()[:i]
		route, err := r.Rules.Route(ctx, c)
		switch {
		case err != nil:
		case !route.Found():
			err = errs.Forbidden.Errorf("its caller no longer has %q, so the call was not made", dispatch.Dotted(c.Path)).Because(errs.Revoked)
		case argsKnown:
			_, err = r.Rules.Judge(auth.With(ctx, then), c, &route)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
