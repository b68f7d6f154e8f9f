package capability

import (
	"context"

	"google.golang.org/grpc"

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
