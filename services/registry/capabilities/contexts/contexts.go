// Package contexts is the default `contexts`: a context's descendants, and its own live state.
package contexts

import (
	"context"
	"time"

	"google.golang.org/grpc"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/errs"
	"github.com/itx/itx/internal/processor"
	"github.com/itx/itx/internal/value"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/services/registry/capability"
)

type contexts struct {
	registry registryv1.RegistryServiceClient
	host     capability.Host
}

// New returns the capability.
func New(conn grpc.ClientConnInterface, host capability.Host) capability.Capability {
	c := contexts{registryv1.NewRegistryServiceClient(conn), host}
	return capability.Methods{
		"get": capability.Adapt(c.registry.GetContext, func(reply *registryv1.GetContextResponse) value.Value {
			return capability.HandleOf(reply.GetContext().GetId())
		}, "id"),
		"list":                         capability.Bind(c.registry.ListContexts, "contexts", capability.Options),
		"delete":                       capability.Bind(c.registry.DeleteContext, capability.Nothing, "id"),
		"liveState.get":                capability.Bind(c.snapshot, "state"),
		"liveState.subscribe":          c.subscribe,
		"processor.snapshot":           capability.Bind(c.snapshot, capability.Whole),
		"processor.waitUntilProcessed": c.waitUntilProcessed,
	}
}

func (c contexts) snapshot(ctx context.Context, request *registryv1.WatchContextRequest, _ ...grpc.CallOption) (*registryv1.WatchContextResponse, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	updates, err := c.registry.WatchContext(ctx, request)
	if err != nil {
		return nil, err
	}
	return updates.Recv()
}

func (c contexts) waitUntilProcessed(ctx context.Context, on capability.Target, args []value.Value) (value.Value, error) {
	options := struct {
		Offset    int64 `json:"offset"`
		TimeoutMs int32 `json:"timeoutMs"`
	}{TimeoutMs: 30_000}
	if err := capability.Arg(args, 0).Decode(&options); err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Duration(options.TimeoutMs)*time.Millisecond)
	defer cancel()
	_, err := c.snapshot(ctx, &registryv1.WatchContextRequest{Ref: on.Ref, Offset: options.Offset})
	if errs.Is(err, errs.Timeout) {
		return "", errs.Timeout.Errorf("the context's journal did not reach offset %d within %d ms", options.Offset, options.TimeoutMs)
	}
	return "", err
}

func (c contexts) subscribe(ctx context.Context, on capability.Target, args []value.Value) (value.Value, error) {
	return capability.Feed(ctx, c.host, capability.Arg(args, 0), func(ctx context.Context) (func() ([]value.Value, error), error) {
		var updates grpc.ServerStreamingClient[registryv1.WatchContextResponse]
		var state value.Value
		// A watch that loses its replica starts again from a whole state.
		return func() ([]value.Value, error) {
			var update *registryv1.WatchContextResponse
			err := wait.Retry(ctx, func() (again bool, err error) {
				if updates == nil {
					updates, err = c.registry.WatchContext(ctx, &registryv1.WatchContextRequest{Ref: on.Ref})
				}
				if err == nil {
					update, err = updates.Recv()
				}
				if err != nil {
					updates = nil
				}
				return errs.Is(err, errs.Unavailable), err
			})
			if err == nil {
				state, err = processor.Update{State: value.Value(update.GetState()), Patch: value.Value(update.GetPatch())}.Apply(state)
			}
			return []value.Value{value.Escape(state)}, err
		}, nil
	})
}
