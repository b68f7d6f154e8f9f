package calls

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
	"github.com/itx/itx/services/registry/dispatch"
	"github.com/itx/itx/services/registry/entries"
	"github.com/itx/itx/services/registry/tree"
)

// answer takes a call past its guards to the entry that answers it.
func (r *Router) answer(ctx context.Context, c *dispatch.Call) (value.Value, error) {
	route, err := r.Rules.Route(ctx, c)
	if moved := tree.NodeOf(c.Origin).Tenure().Check(); moved != nil {
		return "", moved
	}
	if w := capability.WitnessOf(ctx); w != nil {
		err = cmp.Or(w.Reached(ctx, r.stepOf(c, &route)), err)
	}
	if err == nil && !route.Found() {
		err = r.Rules.Miss(c, route)
	}
	if err != nil {
		return "", r.refuse(ctx, c, &route, err)
	}
	// A new member is learnt of here, before any alias is followed, so that the guards of each hop see it as one.
	if inner, m, ok := route.Unlisted(); ok {
		if err := r.relist(ctx, inner, m); err != nil {
			return "", err
		}
		return r.answer(ctx, c)
	}
	if d := r.Rules.Set.Default(c.Path[0]); d != nil && (route.Default == nil || len(route.Gates) > 0) {
		if inspector, ok := d.Capability.(capability.Inspector); ok {
			if c.Args, err = inspector.Inspect(ctx, c.Path[1:], c.Args); err != nil {
				return "", err
			}
		}
	}
	held, err := r.Rules.Judge(ctx, c, &route)
	if err != nil {
		return "", r.refuse(ctx, c, &route, err)
	}
	if held != nil {
		result, err := r.hold(ctx, c, &route, held)
		if errs.ReasonOf(err) == errs.Rejected { // An approved call is counted when it is released.
			r.Usage.Denied(ctx, c, route.Match, err)
		}
		if !errors.Is(err, errPermitted) {
			return result, err
		}
		c.Permitted = true
		return r.answer(ctx, c)
	}

	began := time.Now()
	result, err := r.deliver(ctx, c, &route)
	if errors.Is(err, entries.ErrStale) {
		return r.answer(ctx, c)
	}
	r.Usage.Answered(ctx, c, route.Match, time.Since(began), result, err)
	if errors.Is(err, shard.ErrMoved) && (route.Default == nil || !route.Default.Repeatable || len(c.Counted) > 0) {
		// The target has run or the call is counted, so it must not be routed again.
		return "", errs.Unavailable.Errorf("%s", errs.From(err).Message)
	}
	return result, err
}

// refuse returns the error of a call that goes no further, and counts the call if a guard stopped it.
func (r *Router) refuse(ctx context.Context, c *dispatch.Call, route *dispatch.Route, err error) error {
	if route.Hidden() || errs.Is(err, errs.Forbidden) {
		r.Usage.Denied(ctx, c, route.Match, err)
	}
	return err
}

// relist has a mount ask its server for new members. It returns nil if the members have changed, and otherwise the
// error of the call, which names none of them.
func (r *Router) relist(ctx context.Context, c *dispatch.Call, m dispatch.Match) error {
	call, miss := r.Rules.Deliverable(ctx, c, m)
	home, provided := tree.NodeOf(m.Home), m.Entry.GetProvided()
	relister, ok := r.Rules.Set.Entrypoints[provided.GetLoopback().GetEntrypoint()].(capability.Relister)
	if !ok || call.Catalog == nil {
		return miss
	}
	call.Mount = r.mountOf(home, m.Entry, provided.GetInstaller(), provided.GetLoopback())
	if _, err := relister.Relist(ctx, call); err != nil || home.Entry(m.Path()) != m.Entry {
		return err
	}
	return miss
}

func (r *Router) stepOf(c *dispatch.Call, route *dispatch.Route) capability.Step {
	provided := route.Entry.GetProvided()
	step := capability.Step{
		Path: c.Path, Args: c.Args, Builtin: route.Default != nil, Alias: provided.GetAlias() != nil, Entrypoint: provided.GetLoopback().GetEntrypoint(),
		ReadOnly: route.Member != nil && route.Member.GetReadOnly(), Guards: route.GateIDs(),
	}
	if !route.Found() {
		step.MissingIn = c.Origin.Scope().GetLineage()
	}
	if step.Entrypoint != "" {
		entrypoint := r.Rules.Set.Entrypoints[step.Entrypoint]
		if d, ok := entrypoint.(capability.Deduplicator); ok && !auth.IsConfined(provided.GetInstaller()) {
			step.Keyed = d.Deduplicates(value.Value(provided.GetLoopback().GetProps()))
		}
		_, step.Rejoins = entrypoint.(capability.Rejoiner)
	}
	return step
}

// reached tells the witness of a call, if it has one, of a step that has no route.
func reached(ctx context.Context, step capability.Step) error {
	if w := capability.WitnessOf(ctx); w != nil {
		return w.Reached(ctx, step)
	}
	return nil
}
