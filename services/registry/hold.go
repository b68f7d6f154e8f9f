package registry

import (
	"context"
	"errors"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
)

// hold has egress journal a call for a person to decide, and waits for what comes of it.
func (s *Service) hold(ctx context.Context, c *call, m match, gates []*registryv1.Guard) (value.Value, error) {
	args := value.Array(c.args...)
	var err error
	if c.home == nil {
		args, err = s.live.Inline(ctx, args)
	} else {
		// A mount's own request is released as a call from its home, whose gate this is.
		c = &call{grant: c.grant, origin: c.home, path: c.path}
		m, _ = s.lookup(c, 0)
	}
	if err == nil {
		_, err = args.RewriteLive(func(value.Live) (value.Value, error) {
			return "", errs.BadRequest.Errorf("a gate holds %q for approval, and a call that carries a function or an open connection cannot be held; pass only data", dotted(c.path))
		})
	}
	if err != nil {
		return "", err
	}
	caller := auth.From(ctx)
	request := &egressv1.HoldRequest{
		Caller: caller, Context: c.origin.scope.GetContext(), Path: c.handle(len(c.path)).Path, Args: string(args), ProvisionId: m.id(),
	}
	for _, gate := range gates {
		request.GuardIds = append(request.GuardIds, gate.GetId())
		if ms := gate.GetTimeoutMs(); ms > 0 && (request.GetTimeoutMs() == 0 || ms < request.GetTimeoutMs()) {
			request.TimeoutMs = ms
		}
	}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := s.holds.Hold(ctx, request)
	if err != nil {
		return "", err
	}
	held, err := stream.Recv()
	if err != nil {
		return "", err
	}
	resume, err := host{s}.Held(ctx, held.GetApprovalId())
	if err != nil {
		return "", err
	}
	defer resume()
	released, err := stream.Recv()
	result := released.GetResult()
	err = capability.Await(ctx, s.holds, held.GetApprovalId(), err, func(again grpc.ServerStreamingClient[egressv1.AwaitResponse]) error {
		released, err := again.Recv()
		result = released.GetResult()
		return err
	})
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return value.Value(result), err
}

// release makes a call that was held, as it was shown.
func (s *Service) release(ctx context.Context, request *registryv1.ReleaseRequest) (value.Value, error) {
	caller := proto.CloneOf(request.GetCaller())
	caller.Grant.Owner, caller.Session, caller.Runs = false, "", nil
	if err := s.checkToken(ctx, caller.GetGrant(), caller.GetOrigin().GetProject()); err != nil {
		return "", err
	}
	if author := caller.GetAuthor(); author != nil {
		if err := s.checkToken(ctx, author.GetGrant(), author.GetOrigin().GetProject()); err != nil {
			return "", err
		}
	}
	args, err := value.Value(request.GetArgs()).Items()
	if err != nil {
		return "", err
	}
	return s.invoke(auth.With(ctx, caller), request.GetContext(), &call{path: request.GetPath(), args: args, released: request})
}
