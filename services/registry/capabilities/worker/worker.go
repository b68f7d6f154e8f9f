// Package worker is the default `worker`: the project's own code, built from its `config` repo.
package worker

import (
	"context"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
)

type worker struct {
	host    capability.Host
	address *registryv1.Address
}

// New returns the capability.
func New(host capability.Host) capability.Capability {
	return worker{host, &registryv1.Address{Type: "dynamic-worker", Source: &registryv1.Source{Type: "repo", Repo: "config", Commit: "latest", Path: "worker"}}}
}

func (w worker) Call(ctx context.Context, call capability.Call) (value.Value, error) {
	return w.host.CallProjectCode(ctx, "worker", w.address, call.Path, call.Args)
}
