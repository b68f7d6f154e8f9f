package setup

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/text/setupfile"
	"github.com/itx/itx/internal/wire/errs"
)

// recordTimeout bounds the writing of the ledger, which goes on if the caller has left.
const recordTimeout = time.Minute

// apply carries the plan out. Wherever it stops, each capability has the guards that it had before or those that it is
// declared with: new guards come first, beside the old, and the old go only once the entries have changed.
func (p *plan) apply(ctx context.Context) error {
	if err := p.recordIntent(ctx); err != nil {
		return shard.Unmoved(err)
	}
	var err error
	for _, step := range []func(context.Context) error{
		p.addRules,
		p.addGuards,
		p.putAll(supplying), // A mount may need its secret to ask its server what it has.
		p.stageEntries,
		p.removeAll(func(it *item) bool { return !it.is(secretsSection) }),
		p.putAll(confining), // These say what agents may reach.
		p.putAll(providing),
		p.settleGuards,
		p.settleRules,
		p.putAll(connecting), // These begin to make calls, or let people in.
		p.removeAll(func(it *item) bool { return it.is(secretsSection) }),
	} {
		if err = cmp.Or(ctx.Err(), p.root.node.Tenure().Check()); err == nil {
			err = step(ctx)
		}
		if err != nil {
			break
		}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), recordTimeout)
	defer cancel()
	return shard.Unmoved(cmp.Or(err, p.recordOutcome(ctx)))
}

// failed returns the error of a change that could not be made, or nil.
func (p *plan) failed(it *item, err error) error {
	if err == nil {
		return nil
	}
	if it.at == nil {
		it.at = setupfile.Place{it.label()}
	}
	err = shard.Unmoved(err)
	p.blame(it, err)
	return p.stopped(errs.From(err).Code)
}

// stopped returns the error of an apply that has met problems on its way.
func (p *plan) stopped(code errs.Code) error {
	p.problems.Add(nil, "the apply stopped half way, with every guard in place; put that right, and apply again")
	return p.problems.Err(code, "")
}

// each returns the items that pick accepts, in the order of their kinds, and then from the project down.
func (p *plan) each(pick func(*item) bool) (items []*item) {
	for _, s := range p.root.all() {
		for _, it := range s.items {
			if pick(it) {
				items = append(items, it)
			}
		}
	}
	slices.SortStableFunc(items, func(a, b *item) int {
		return cmp.Or(cmp.Compare(slices.Index(p.kinds, a.kind), slices.Index(p.kinds, b.kind)), cmp.Compare(a.needsOthers(), b.needsOthers()))
	})
	return items
}

// needsOthers is 1 for what may name others of its own kind, and else 0.
func (it *item) needsOthers() int {
	if it.wanted["refresh"] != nil || it.wanted.Text("type") == aliasType {
		return 1
	}
	return 0
}

func (p *plan) putAll(now step) func(context.Context) error {
	return func(ctx context.Context) error {
		for _, it := range p.each(func(it *item) bool { return it.puts() && it.kind.step == now }) {
			if err := it.put(it.in.enter(ctx)); err != nil {
				return p.failed(it, err)
			}
			it.done = true
		}
		return nil
	}
}

func (p *plan) removeAll(pick func(*item) bool) func(context.Context) error {
	return func(ctx context.Context) error {
		for _, it := range slices.Backward(p.each(func(it *item) bool { return it.action == remove && it.kind.remove != nil && pick(it) })) {
			if err := it.kind.remove(it.in.enter(ctx), it); err != nil && !errs.Is(err, errs.NotFound) {
				return p.failed(it, err)
			}
			it.done = true
		}
		return nil
	}
}
