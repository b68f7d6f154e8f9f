package registry

import (
	"context"
	"slices"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
)

// The kinds of the trusted addresses beside loopback. Each is called under the caller's own grant.
const (
	bindingKind = "env-binding"
	objectKind  = "durable-object"
)

func (s *Service) dialBinding(ctx context.Context, address *registryv1.EnvBinding, call capability.Call) (value.Value, error) {
	binding := s.bindings[address.GetBinding()]
	if binding == nil {
		return "", errs.Unavailable.Errorf("this server has no binding %q", address.GetBinding())
	}
	call.Path = slices.Concat(address.GetPath(), call.Path)
	return binding.Call(ctx, call)
}

func (s *Service) dialObject(ctx context.Context, address *registryv1.DurableObject, call capability.Call) (value.Value, error) {
	named := s.objects[address.GetNamespace()]
	if named == nil {
		return "", errs.Unavailable.Errorf("this server has no objects of the kind %q; it may be older than the one that made the entry", address.GetNamespace())
	}
	call.Path = slices.Concat(address.GetPath(), call.Path)
	return named(address.GetName()).Call(ctx, call)
}
