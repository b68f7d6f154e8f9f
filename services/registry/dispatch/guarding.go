package dispatch

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"unicode"

	"google.golang.org/protobuf/proto"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/text/condition"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
)

// MaxCounted bounds the calls that one history counts within its window.
const MaxCounted = 100_000

func newGuard(from Context, grant *itxv1.Grant, guard *registryv1.Guard) *registryv1.GuardInstalled {
	installed := &registryv1.GuardInstalled{Guard: guard, Installer: auth.Installed(grant, from.Scope().GetProject())}
	installed.Installer.Owner = grant.GetOwner() // This only decides who may lift it: a guard makes no calls.
	return installed
}

// NewNarrowing returns the guard of a child of parent that inherits only some paths.
func (r *Rules) NewNarrowing(id string, parent Context, grant *itxv1.Grant, allow []*registryv1.Path) (*registryv1.GuardInstalled, error) {
	installed := newGuard(parent, grant, &registryv1.Guard{Id: id, Kind: NarrowKind, Allow: allow})
	for i, path := range allow {
		if err := CheckEntryPath(path.GetItems()); err != nil {
			return nil, errs.From(err).Prefixf("allow[%d]", i)
		}
		canonical, _ := r.canonical(parent.Scope(), path.GetItems(), nil)
		installed.Canonical = append(installed.Canonical, &registryv1.Path{Items: canonical})
	}
	return installed, nil
}

// NewGate returns the gate that a request asks for, or an error if the grant may not set it there or it would guard nothing.
func (r *Rules) NewGate(ctx context.Context, id string, at Context, grant *itxv1.Grant, request *registryv1.GateRequest) (*registryv1.GuardInstalled, error) {
	path, err := PathOf(request)
	if err != nil {
		return nil, err
	}
	guard := &registryv1.Guard{
		Id: id, Kind: GateKind, Path: path, Verdict: request.GetVerdict(), Condition: request.GetCondition(), TimeoutMs: request.GetTimeoutMs(),
		Key: request.GetKey(), Approvers: request.GetApprovers(), Limit: request.GetLimit(), After: request.GetAfter(), Per: request.GetPer(),
	}
	fields, err := r.checkGate(grant, guard)
	if err != nil {
		return nil, err
	}
	installed := newGuard(at, grant, guard)
	if Remembers(guard) {
		installed.History = id
	}
	spell := func(path []string, fields []condition.Field) ([]*registryv1.Path, error) {
		return coverage{r}.spell(ctx, &Call{Grant: grant, Origin: at, Path: path}, fields, request.GetBeforeProvided())
	}
	if installed.Canonical, err = spell(path, fields); err != nil {
		return nil, err
	}
	for i, after := range guard.GetAfter() {
		var spellings []*registryv1.Path
		if err = CheckEntryPath(after.GetItems()); err == nil {
			spellings, err = spell(after.GetItems(), nil)
		}
		if err != nil {
			return nil, errs.From(err).Prefixf("after[%d]", i)
		}
		installed.Triggers = append(installed.Triggers, spellings...)
	}
	return installed, nil
}

// checkGate checks what does not depend on the context, and returns the fields that the gate's expressions read.
func (r *Rules) checkGate(grant *itxv1.Grant, gate *registryv1.Guard) (fields []condition.Field, _ error) {
	path, limit := gate.GetPath(), gate.GetLimit()
	switch d := r.Set.Default(path[0]); {
	case d != nil && d.Manages && d.Everywhere:
		return nil, errs.BadRequest.Errorf("%q cannot be gated: it is how gates are lifted, and lifts only those that its caller may", path[0])
	case r.hasOwnerVerbs(path) && gate.GetVerdict() == Hold:
		return nil, errs.BadRequest.Errorf("calls of %q cannot be held: an approval would journal their keys, and could not grant the owner verbs; deny them", path[0])
	case gate.GetVerdict() == Deny && len(gate.GetApprovers()) > 0:
		return nil, errs.BadRequest.Errorf(`approvers are for the verdict "hold"; no one can approve a call that is denied`)
	case gate.GetPer() != "" && !Remembers(gate):
		return nil, errs.BadRequest.Errorf("per says whose calls a gate remembers together; give a limit or after too")
	case limit.GetSum() == "" && limit.GetMax() > MaxCounted:
		return nil, errs.LimitExceeded.Errorf("a limit can count at most %d calls; use a shorter window", MaxCounted)
	case strings.ContainsFunc(gate.GetKey(), unicode.IsControl):
		return nil, errs.BadRequest.Errorf("the key has a control character")
	}
	if !auth.IsConfined(grant) {
		if err := r.CheckOwnerVerbs(grant, "gating", path); err != nil {
			return nil, err
		}
	}
	if source := gate.GetCondition(); source != "" {
		compiled, err := r.Compile(source)
		if err != nil {
			return nil, err
		}
		fields = compiled.Fields()
	}
	if source := limit.GetSum(); source != "" {
		compiled, err := r.CompileSum(source)
		if err != nil {
			return nil, errs.From(err).Prefixf("limit.sum")
		}
		fields = slices.Concat(fields, compiled.Fields())
	}
	return fields, nil
}

// MayLift reports whether a grant has at least the access of whoever installed a guard.
func MayLift(grant *itxv1.Grant, guard *registryv1.GuardInstalled) bool {
	return auth.AtLeastAsWide(grant, guard.GetInstaller()) && (grant.GetOwner() || !guard.GetInstaller().GetOwner())
}

// Replace decides what setting a gate does, given the guards of its context. It returns an equal gate that stands already,
// or else the gates that it replaces. Only gates that the grant could lift are compared. It may give the gate the history
// of one that it replaces.
func Replace(guards []*registryv1.GuardInstalled, grant *itxv1.Grant, gate *registryv1.GuardInstalled) (same *registryv1.GuardInstalled, replaced []*registryv1.GuardInstalled) {
	for _, g := range guards {
		if g.GetGuard().GetKind() != GateKind || g.GetGuard().GetKey() != gate.GetGuard().GetKey() || !MayLift(grant, g) {
			continue
		}
		renamed := proto.CloneOf(gate.GetGuard())
		renamed.Id = g.GetGuard().GetId()
		if MayLift(g.GetInstaller(), gate) && proto.Equal(renamed, g.GetGuard()) {
			return g, nil
		}
		if gate.GetGuard().GetKey() != "" {
			replaced = append(replaced, g)
			// A gate that narrower code set, and could have reset, lends this one nothing.
			if auth.AtLeastAsWide(g.GetInstaller(), gate.GetInstaller()) && g.GetHistory() != "" && gate.GetHistory() != "" {
				gate.History = g.GetHistory()
			}
		}
	}
	return nil, replaced
}

// FindGuard returns the context's own guard that has an id or a key, or nil. It returns an error if there is one, here
// or above, that the grant may not lift here.
func FindGuard(at Context, grant *itxv1.Grant, idOrKey string) (_ *registryv1.GuardInstalled, refusal error) {
	for home := at; home != nil; home = home.Parent() {
		for _, guard := range home.Guards() {
			switch {
			case guard.GetGuard().GetId() != idOrKey && guard.GetGuard().GetKey() != idOrKey:
			case home != at:
				refusal = cmp.Or[error](refusal, errs.Forbidden.Errorf("the guard is inherited from %s, and can be lifted only there", home.Scope().GetContext()))
			case !MayLift(grant, guard):
				refusal = errWiderGuard
			default:
				return guard, nil // Of several with one key, the first was set with the most access.
			}
		}
	}
	return nil, refusal
}

var errWiderGuard error = errs.Forbidden.Errorf("a wider grant installed this guard, and only one as wide can lift it")

// Narrowings returns those of some guards that narrow, or an error if the grant could not lift them all.
func Narrowings(guards []*registryv1.GuardInstalled, grant *itxv1.Grant) (found []*registryv1.GuardInstalled, _ error) {
	for _, g := range guards {
		if g.GetGuard().GetKind() != NarrowKind {
			continue
		}
		if !MayLift(grant, g) {
			return nil, errWiderGuard
		}
		found = append(found, g)
	}
	return found, nil
}
