package capability

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/itx/itx/internal/wire/value"
)

// Func is a function as a [Capability].
type Func func(ctx context.Context, call Call) (value.Value, error)

// Call implements [Capability].
func (f Func) Call(ctx context.Context, call Call) (value.Value, error) { return f(ctx, call) }

// SplitRef reads a call's path on a collection as the ref of one item, and the path of the call on that item.
// The path is ["get", REF, …], or [REF, …] if isRef accepts its first segment.
func SplitRef(path []string, isRef func(segment string) bool) (ref string, rest []string, ok bool) {
	switch {
	case len(path) > 1 && path[0] == "get":
		return path[1], path[2:], true
	case len(path) > 0 && isRef(path[0]):
		return path[0], path[1:], true
	}
	return "", nil, false
}

// First returns the RPC whose reply is the first message of a streaming one.
func First[Q, R any](watch RPC[Q, grpc.ServerStreamingClient[R]]) RPC[Q, *R] {
	return func(ctx context.Context, request Q, _ ...grpc.CallOption) (*R, error) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		updates, err := watch(ctx, request)
		if err != nil {
			return nil, err
		}
		return updates.Recv()
	}
}

// BindSubscribe returns the method `liveState.subscribe`, given the RPC that watches the state.
func BindSubscribe[T any, Q Message[T], R any, U interface {
	*R
	GetState() string
	GetPatch() string
}](callbacks Callbacks, watch RPC[Q, grpc.ServerStreamingClient[R]]) Method {
	return func(ctx context.Context, on Target, args []value.Value) (value.Value, error) {
		return Follow[R, U](ctx, callbacks, Arg(args, 0), func(ctx context.Context) (grpc.ServerStreamingClient[R], error) {
			request, _ := Request[T, Q](on, nil) // Only an argument can be wrong.
			return watch(ctx, request)
		})
	}
}

// BindWait returns the method `processor.waitUntilProcessed`, given an RPC that waits for its request's `offset`.
func BindWait[T any, Q Message[T], R proto.Message](snapshot RPC[Q, R]) Method {
	waitFor := Bind(snapshot, Nothing, "offset")
	return WaitUntilProcessed(func(ctx context.Context, on Target, offset int64) error {
		_, err := waitFor(ctx, on, []value.Value{value.Of(offset)})
		return err
	})
}
