package identity

import (
	"slices"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
)

// A fate is what a revocation does to one of the tokens that came from the revoked one.
type fate struct {
	*registryv1.TokenCreated
	// heir is its new maker, if it is taken over. Otherwise it ends.
	heir *string
}

// fates returns what a revocation does to the tokens of a keyring, each before the one that it came from. So
// whatever is left after any number of them is still linked to the revoked token.
func fates(r *registryv1.Revocation, sets ...map[string]*registryv1.TokenCreated) (all []fate) {
	made, held, makers := map[string][]*registryv1.TokenCreated{}, map[string][]*registryv1.TokenCreated{}, map[string]string{}
	for _, tokens := range sets {
		for id, created := range tokens {
			maker := created.GetToken().GetMaker()
			made[maker], makers[id] = append(made[maker], created), maker
			held[created.GetHolder()] = append(held[created.GetHolder()], created)
			if r.GetInstalled() {
				held[created.GetAddedBy()] = append(held[created.GetAddedBy()], created)
			}
		}
	}
	// An heir cannot take over itself, or what it came from.
	line := map[string]bool{}
	for id := r.GetHeir(); id != "" && !line[id]; id = makers[id] {
		line[id] = true
	}

	seen, ends, ending := map[string]bool{r.GetId(): true}, map[string]bool{r.GetId(): true}, []string{r.GetId()}
	add := func(tokens []*registryv1.TokenCreated, heir *string) {
		for _, created := range tokens {
			id := created.GetToken().GetId()
			switch {
			case seen[id]:
			case heir == nil:
				all, ending, ends[id] = append(all, fate{created, nil}), append(ending, id), true
			case line[id] || ends[*heir]:
				all = append(all, fate{created, new(r.GetMaker())})
			default:
				all = append(all, fate{created, heir})
			}
			seen[id] = true
		}
	}
	for i := 0; i < len(ending); i++ { //nolint:intrange // It grows meanwhile.
		add(held[ending[i]], nil)
		if r.Heir == nil {
			add(made[ending[i]], nil)
		}
	}
	if r.Heir != nil {
		for _, id := range ending {
			add(made[id], r.Heir)
		}
	}
	slices.Reverse(all)
	return all
}

// count adds a token that is still of use to a tally.
func count(made *registryv1.Made, created *registryv1.TokenCreated) {
	switch {
	case expired(created.GetToken()):
	case isToken(created):
		made.Tokens++
	case created.GetToken().GetKind() == sharedKind:
		made.Links++
	}
}

func sum(into, more *registryv1.Made) {
	into.Tokens += more.GetTokens()
	into.Links += more.GetLinks()
}
