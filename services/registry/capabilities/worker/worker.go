// Package worker is the default `worker`: the project's own code, built from its `config` repo.
package worker

import (
	"context"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
)

// A Caller calls a worker that is the project's own, as if a member had provided it there under a name.
type Caller interface {
	CallProjectCode(ctx context.Context, name string, address *registryv1.Address, path []string, args []value.Value) (value.Value, error)
}

type worker struct {
	caller  Caller
	address *registryv1.Address
}

// New returns the capability.
func New(caller Caller) capability.Capability {
	return worker{caller, &registryv1.Address{Type: "dynamic-worker", Source: &registryv1.Source{Type: "repo", Repo: "config", Commit: "latest", Path: "worker"}}}
}

func (w worker) Call(ctx context.Context, call capability.Call) (value.Value, error) {
	return w.caller.CallProjectCode(ctx, "worker", w.address, call.Path, call.Args)
}
