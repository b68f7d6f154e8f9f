package auth

import (
	"slices"

	"google.golang.org/protobuf/proto"

	itxv1 "github.com/itx/itx/gen/itx/v1"
)

// Through returns the grant of a call that caller makes through an entry: that of the entry's installer, which may
// act only while the entry and all that the caller's grant came through stand.
func Through(installer, caller *itxv1.Grant, entry *itxv1.Basis) *itxv1.Grant {
	through := proto.CloneOf(installer)
	through.Bases = withBasis(withBasis(through.GetBases(), basesOf(caller)...), entry)
	return through
}

// Revocable reports whether a grant came through anything that can end. If not, there is nothing to check.
func Revocable(g *itxv1.Grant) bool { return g.GetTokenId() != "" || len(g.GetBases()) > 0 }

// CameThrough reports whether a token is among a grant's bases.
func CameThrough(g *itxv1.Grant, tokenID string) bool {
	return slices.ContainsFunc(g.GetBases(), func(b *itxv1.Basis) bool { return b.GetTokenId() == tokenID })
}

// basesOf returns the bases of what g leaves behind. What a member leaves outlives the member's tokens.
func basesOf(g *itxv1.Grant) (bases []*itxv1.Basis) {
	for _, basis := range g.GetBases() {
		if g.GetOwner() && basis.GetTokenId() != "" {
			basis = &itxv1.Basis{TokenId: basis.GetTokenId(), Outlives: true}
		}
		bases = append(bases, basis)
	}
	if g.GetTokenId() != "" {
		bases = withBasis(bases, &itxv1.Basis{TokenId: g.GetTokenId(), Outlives: g.GetKind() == Member})
	}
	return bases
}

// withBasis adds those that are not there yet, so that a record does not grow as code installs its own successor.
func withBasis(bases []*itxv1.Basis, more ...*itxv1.Basis) []*itxv1.Basis {
	for _, basis := range more {
		same := func(b *itxv1.Basis) bool {
			return b.GetTokenId() == basis.GetTokenId() && b.GetOutlives() == basis.GetOutlives() && b.GetEntryId() == basis.GetEntryId() && b.GetContext() == basis.GetContext()
		}
		if !slices.ContainsFunc(bases, same) {
			bases = append(bases, basis)
		}
	}
	return bases
}
