// Package guards is the default `guards`, which lists and lifts a context's guards.
package guards

import (
	"context"

	"google.golang.org/grpc"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
)

// Name is that of the default.
const Name = "guards"

// New returns the capability.
func New(registry registryv1.RegistryServiceClient) capability.Capability {
	lift := func(ctx context.Context, request *registryv1.LiftGuardRequest, _ ...grpc.CallOption) (*registryv1.LiftGuardResponse, error) {
		reply, err := registry.LiftGuard(ctx, request)
		if err == nil && !reply.GetLifted() {
			err = capability.NoGuard(request.GetGuardId())
		}
		return reply, err
	}
	methods := capability.Methods{
		"list":     capability.Bind(registry.ListGuards, "guards"),
		"lift":     capability.Bind(lift, capability.Nothing, "guardId"),
		"reset":    capability.Bind(registry.ResetGuard, capability.Nothing, "guardId", capability.Options),
		"setAllow": capability.Bind(registry.SetAllow, capability.Nothing, "allow"),
	}
	return capability.Func(func(ctx context.Context, call capability.Call) (value.Value, error) {
		// An alias runs as its installer, who may be able to lift the very guards that its caller is under.
		if auth.From(ctx).GetAuthor() != nil {
			return "", errs.Forbidden.Errorf("an alias lends a context's capabilities, and not its guards")
		}
		return methods.Call(ctx, call)
	})
}
