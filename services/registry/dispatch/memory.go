package dispatch

import (
	"cmp"
	"context"
	"slices"

	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/wire/auth"
)

// Memory keeps what gates remember.
type Memory interface {
	// Update calls change with the history of each gate, which nothing else reads or changes until it returns. Update
	// returns once the changes are synced. If it fails, the call that they were for must not go.
	Update(ctx context.Context, of []HistoryOf, change func([]History)) error
}

// HistoryOf names one of a gate's histories.
type HistoryOf struct {
	Gate
	// Child is the name or the id of the child that has the history, or "" for the one that the rest share.
	Child string
}

// A History is what a gate remembers of some callers.
type History interface {
	// Triggered reports whether Trigger has been called.
	Triggered() bool
	Trigger()
	// Fits reports whether one more call, of an amount, stays within the gate's limit.
	Fits(amount float64) bool
	// Count adds a call. A key other than "" names it, and approved says that a person let it pass the limit.
	Count(key string, amount float64, approved bool)
	// Counted reports whether the call with a key has been counted, and how.
	Counted(key string) (counted, approved bool)
}

// ChildOf returns the [HistoryOf.Child] for the calls that come from some contexts. The first of them that lies below
// the gate's own decides.
func (r *Rules) ChildOf(ctx context.Context, gate Gate, origins ...*itxv1.Scope) (string, error) {
	if gate.GetGuard().GetPer() != PerChild {
		return "", nil
	}
	home, level := gate.Home.Scope(), depth(gate.Home)
	for _, origin := range origins {
		if lineage := origin.GetLineage(); len(lineage) > level && lineage[level-1] == home.GetContext() {
			child, err := r.Resolve(ctx, auth.Installed(nil, home.GetProject()), lineage[level])
			// Code that could not lift the gate must gain nothing by making a child.
			if err != nil || !auth.AtLeastAsWide(child.Created().GetCreator(), gate.GetInstaller()) {
				return "", err
			}
			return cmp.Or(child.Created().GetName(), lineage[level]), nil
		}
	}
	return "", nil
}

// remember calls decide with the history of each of some gates that remembers, and nil for the others. If decide lets
// the call go, the gates whose `after` lists the call are triggered in the same change.
func (r *Rules) remember(ctx context.Context, c *Call, route *Route, gates []Gate, decide func([]History) (goes bool, _ error)) (refusal error) {
	all := slices.Concat(gates, route.triggers)
	var of []HistoryOf
	for _, gate := range all {
		if Remembers(gate.GetGuard()) {
			child, err := r.ChildOf(ctx, gate, auth.Asker(auth.From(ctx)).GetOrigin(), c.Origin.Scope())
			if err != nil {
				return err
			}
			of = append(of, HistoryOf{gate, child})
		}
	}
	change := func(found []History) {
		histories := make([]History, len(all))
		for i, gate := range all {
			if Remembers(gate.GetGuard()) {
				histories[i], found = found[0], found[1:]
			}
		}
		var goes bool
		if goes, refusal = decide(histories); goes {
			for _, history := range histories[len(gates):] {
				history.Trigger()
			}
		}
	}
	if len(of) == 0 {
		change(nil)
	} else if err := r.Memory.Update(ctx, of, change); err != nil {
		return err
	}
	return refusal
}
