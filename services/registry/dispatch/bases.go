package dispatch

import (
	"slices"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/wire/auth"
)

// dataSegments is the length of a canonical path that names some data: a default, "get" and the data's path.
const dataSegments = 3

// Basis returns the record that something was obtained through what a match found: an entry, or an outer parent.
func (m Match) Basis() *itxv1.Basis {
	return &itxv1.Basis{Context: m.Home.Scope().GetContext(), Path: m.Entry.GetProvided().GetPath(), EntryId: m.Entry.GetId()}
}

// Stands reports whether a basis in a context still stands. A basis with no entry's id is a path that the context's
// narrowing shares, or with no path either, the context's outer parent.
func Stands(at Context, basis *itxv1.Basis) bool {
	path := basis.GetPath()
	switch {
	case len(path) == 0:
		return true
	case basis.GetEntryId() == "":
		return slices.ContainsFunc(at.Guards(), func(g *registryv1.GuardInstalled) bool { return shares(g, path) })
	}
	found := at.Prefixes(Key(path))
	return len(found) > 0 && found[0].GetId() == basis.GetEntryId()
}

// shares reports whether a guard is a narrowing that names some data, given by its canonical path, and was chosen by
// someone who could reach that data.
func shares(g *registryv1.GuardInstalled, data []string) bool {
	return g.GetGuard().GetKind() == NarrowKind && !g.GetForConfined() && auth.ReachesPath(g.GetInstaller(), data[len(data)-1]) &&
		slices.ContainsFunc(g.GetCanonical(), func(allowed *registryv1.Path) bool { return hasPrefix(allowed.GetItems(), data) })
}

// Share returns a confined grant that also reaches the data which a narrowing shares, for as long as it does.
func Share(grant *itxv1.Grant, shared *itxv1.Basis) *itxv1.Grant {
	wider := auth.Through(grant, nil, shared)
	wider.SharedPath = shared.GetPath()[dataSegments-1]
	return wider
}
