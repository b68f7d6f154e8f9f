// Package contexts is the default `contexts`: a context's descendants, and its own live state.
package contexts

import (
	"context"

	"google.golang.org/grpc"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
)

type contexts struct {
	registry  registryv1.RegistryServiceClient
	callbacks capability.Callbacks
}

// New returns the capability.
func New(conn grpc.ClientConnInterface, callbacks capability.Callbacks) capability.Capability {
	c := contexts{registryv1.NewRegistryServiceClient(conn), callbacks}
	return capability.Methods{
		"get": capability.Adapt(c.registry.GetContext, func(reply *registryv1.GetContextResponse) value.Value {
			return capability.HandleOf(reply.GetContext().GetId())
		}, "id"),
		"list":                         capability.Bind(c.registry.ListContexts, "contexts", capability.Options),
		"delete":                       capability.Bind(c.registry.DeleteContext, capability.Nothing, "id"),
		"liveState.get":                capability.Bind(c.snapshot, "state"),
		"liveState.subscribe":          c.subscribe,
		"processor.snapshot":           capability.Bind(c.snapshot, capability.Whole),
		"processor.waitUntilProcessed": capability.WaitUntilProcessed(c.reach),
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

func (c contexts) reach(ctx context.Context, on capability.Target, offset int64) error {
	_, err := c.snapshot(ctx, &registryv1.WatchContextRequest{Ref: on.Ref, Offset: offset})
	return err
}

func (c contexts) subscribe(ctx context.Context, on capability.Target, args []value.Value) (value.Value, error) {
	return capability.Follow(ctx, c.callbacks, capability.Arg(args, 0), func(ctx context.Context) (grpc.ServerStreamingClient[registryv1.WatchContextResponse], error) {
		return c.registry.WatchContext(ctx, &registryv1.WatchContextRequest{Ref: on.Ref})
	})
}
