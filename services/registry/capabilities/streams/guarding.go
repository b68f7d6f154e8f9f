package streams

import (
	"context"
	"slices"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/wire/validate"
	"github.com/itx/itx/services/registry/capability"
)

// SideEffects implements [capability.Effector]. A schedule appends.
func (*streams) SideEffects(_ *itxv1.Scope, path []string) []capability.SideEffect {
	if len(path) != 3 || path[0] != "get" || path[2] != "schedule" {
		return nil
	}
	return []capability.SideEffect{{Path: []string{"streams", "get", path[1], "append"}, Within: 3, Later: true}}
}

// MethodsAt implements [capability.Lister].
func (s *streams) MethodsAt(path []string) (capability.Methods, []string) {
	if _, rest, ok := capability.SplitRef(path, isRef); ok {
		return s.stream, rest
	}
	return capability.Methods{"list": s.list, "get": s.list}, path
}

// Validate implements [capability.Validator], for what a gate most often holds.
func (*streams) Validate(_ context.Context, call capability.Call) error {
	if _, rest, ok := capability.SplitRef(call.Path, isRef); !ok || !slices.Equal(rest, []string{"append"}) {
		return nil
	}
	request, err := capability.Request[streamsv1.AppendRequest](capability.Target{Ref: call.Self.Context, Path: "/"}, call.Args, "events...")
	if err != nil {
		return err
	}
	return validate.Request(request)
}
