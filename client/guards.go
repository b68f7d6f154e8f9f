package client

import (
	"context"
	"time"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
)

// A Guard is a gate or a narrowing, as a list shows it.
type Guard = registryv1.Guard

// A Gate guards a path for every call from a context and its descendants.
type Gate struct {
	Path []string
	// Hold makes a call wait for approval. Without it, the call is denied.
	Hold bool
	// Condition is a CEL expression over `args`. The gate applies only to the calls for which it is true.
	Condition string
	// Timeout is how long a held call waits for a decision. The default is 24 hours.
	Timeout time.Duration
	// Key names the gate. It replaces the context's gate with the same key, and keeps what that one remembers.
	Key string
	// BeforeProvided sets the gate even if nothing answers its paths yet.
	BeforeProvided bool
	// Approvers are the emails or groups of those who may decide a held call.
	Approvers []string
	// With a Limit, the gate applies only to a call that would pass it.
	Limit *Limit
	// With After, the gate applies only once one of those paths has been called.
	After [][]string
	// PerChild keeps a history for each child of the context, and not one for all.
	PerChild bool
}

// A Limit is how much a gate lets through in any Window of time.
type Limit struct {
	Max float64
	// Sum is a CEL expression over `args` that gives each call's amount. Without it, calls are counted.
	Sum    string
	Window time.Duration
}

func pathsOf(paths [][]string) (list []*registryv1.Path) {
	for _, path := range paths {
		list = append(list, &registryv1.Path{Items: path})
	}
	return list
}

// Gate installs a gate, unless the same one stands already, and returns the id that [Handle.LiftGuard] takes.
func (h Handle) Gate(ctx context.Context, gate Gate) (string, error) {
	request := &registryv1.GateRequest{
		Ref: h.ref, Path: gate.Path, Verdict: "deny", Condition: gate.Condition, TimeoutMs: millis(gate.Timeout),
		Key: gate.Key, BeforeProvided: gate.BeforeProvided, Approvers: gate.Approvers, After: pathsOf(gate.After),
	}
	if gate.Hold {
		request.Verdict = "hold"
	}
	if limit := gate.Limit; limit != nil {
		request.Limit = &registryv1.Limit{Max: limit.Max, Sum: limit.Sum, WindowMs: millis(limit.Window)}
	}
	if gate.PerChild {
		request.Per = "child"
	}
	reply, err := once(ctx, h.client.registry.Gate, request)
	return reply.GetGuardId(), err
}

// Guards returns the guards that a call from the context passes, own ones first, with how much of each limit is used.
func (h Handle) Guards(ctx context.Context) ([]*Guard, error) {
	reply, err := repeat(ctx, h.client.registry.ListGuards, &registryv1.ListGuardsRequest{Ref: h.ref})
	return reply.GetGuards(), err
}

// LiftGuard removes the guard with an id or a key, if there is one. You need at least the access of whoever set it.
func (h Handle) LiftGuard(ctx context.Context, idOrKey string) error {
	_, err := once(ctx, h.client.registry.LiftGuard, &registryv1.LiftGuardRequest{Ref: h.ref, GuardId: idOrKey})
	return err
}

// ResetGuard makes a gate forget the calls that it has seen: those from the child with a name or an id, or with "" all.
func (h Handle) ResetGuard(ctx context.Context, idOrKey, child string) error {
	_, err := once(ctx, h.client.registry.ResetGuard, &registryv1.ResetGuardRequest{Ref: h.ref, GuardId: idOrKey, Child: child})
	return err
}

// SetAllow replaces the paths that the context inherits.
func (h Handle) SetAllow(ctx context.Context, allow ...[]string) error {
	_, err := repeat(ctx, h.client.registry.SetAllow, &registryv1.SetAllowRequest{Ref: h.ref, Allow: pathsOf(allow)})
	return err
}
