package registry

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/registry/capability"
	"github.com/itx/itx/services/registry/catalog"
)

// catalogBytes bounds the catalogs in memory, as they are encoded.
const catalogBytes = 96 << 20

// catalogs are the members of entries. A context has one record for each list, however many of its entries have it.
type catalogs struct {
	cache  *catalog.Cache
	staged sync.Map // the records that are about to be committed, by provision
}

func catalogKey(home *node, hash string) string {
	return streampath.Record(journalOf(home.scope.GetContext()), "catalog/"+hash)
}

// withMembers makes a provision list its members. Call done once it has been provided, or has failed to be.
func (s *Service) withMembers(ctx context.Context, provided *registryv1.CapabilityProvided, stored *registryv1.Catalog) (done func(), err error) {
	if len(stored.GetMembers()) == 0 {
		return func() {}, nil
	}
	packed, hash, err := catalog.Pack(stored)
	if err == nil {
		_, err = s.catalogs.cache.Get(ctx, hash, func() (*catalog.Catalog, error) { return catalog.New(stored) })
	}
	if err != nil {
		return nil, err
	}
	provided.Catalog, provided.Members = hash, int32(len(stored.GetMembers())) //nolint:gosec // Pack bounds them.
	s.catalogs.staged.Store(provided, packed)
	return func() { s.catalogs.staged.Delete(provided) }, nil
}

// follow adds to the commit that changes an entry the writing of its new catalog, and the deleting of its old one.
func (c *catalogs) follow(n *node, state *registryv1.ContextState, before, after *registryv1.Provision, commit *streamsv1.CommitRequest) {
	was, is := before.GetProvided().GetCatalog(), after.GetProvided().GetCatalog()
	if was == is {
		return
	}
	if packed, ok := c.staged.Load(after.GetProvided()); ok {
		commit.Records = append(commit.Records, &streamsv1.Record{Key: catalogKey(n, is), Value: packed.([]byte)})
	}
	if was == "" {
		return
	}
	for _, other := range state.GetEntries() {
		if other != before && other.GetProvided().GetCatalog() == was {
			return
		}
	}
	commit.DeleteRecords = append(commit.DeleteRecords, catalogKey(n, was))
}

// catalogOf returns the catalog of an entry that has one.
func (s *Service) catalogOf(ctx context.Context, m match) (*catalog.Catalog, error) {
	hash := m.entry.GetProvided().GetCatalog()
	return s.catalogs.cache.Get(ctx, hash, func() (*catalog.Catalog, error) {
		found, err := s.journal.ReadRecords(ctx, &streamsv1.ReadRecordsRequest{Namespace: m.home.scope.GetProject(), Keys: []string{catalogKey(m.home, hash)}})
		if err != nil {
			return nil, err
		}
		if len(found.GetRecords()) == 0 {
			return nil, errs.Unavailable.Errorf("%q was revoked or replaced as it was being read; try again", dotted(m.entry.GetProvided().GetPath()))
		}
		return catalog.Unpack(found.GetRecords()[0].GetValue())
	})
}

// A roster is the members that a call's path leads to, in an entry or through aliases.
type roster struct {
	*catalog.Catalog
	// The call's path is that of the entry, as the caller spells it, and then the rest.
	entry, rest []string
	// limits has, for each narrowed context on the way that inherits only a part of the entry, the paths of that part.
	limits [][][]string
}

// rosterOf returns the members of what answers a call, or nil if that lists none.
func (s *Service) rosterOf(ctx context.Context, c *call, m match) (_ *roster, err error) {
	type hop struct {
		*call
		home *node
	}
	path, outerRest := c.path, len(c.path)-m.length
	hops := []hop{{c, m.home}}
	for provided := m.entry.GetProvided(); provided.GetCatalog() == ""; provided = m.entry.GetProvided() {
		alias := provided.GetAlias()
		if alias == nil || len(hops) > maxDepth {
			return nil, nil
		}
		c = &call{grant: provided.GetInstaller(), path: slices.Concat(alias.GetPath(), c.path[m.length:])}
		if c.origin, err = s.resolve(ctx, c.grant, alias.GetContext()); err != nil && !errs.Is(err, errs.NotFound) {
			return nil, err
		}
		if c.origin == nil || c.climb() != nil || len(c.path) == 0 {
			return nil, nil //nolint:nilerr // The alias leads to no entry, and its calls say why.
		}
		m, _ = s.lookup(c, 0)
		hops = append(hops, hop{c, m.home})
	}
	rest := c.path[m.length:]
	if len(rest) > outerRest {
		return nil, nil // An alias stands for one member.
	}
	r := &roster{entry: path[:len(path)-len(rest)], rest: rest}
	for _, h := range hops {
		r.limits = append(r.limits, limitsOf(h.origin, h.home, h.path[:max(len(h.path)-len(rest), 0)])...)
	}
	r.Catalog, err = s.catalogOf(ctx, m)
	return r, err
}

// limitsOf returns what each narrowed context from one up to an entry's home inherits under the entry's path,
// unless that is all of it.
func limitsOf(from, home *node, path []string) (limits [][][]string) {
	for n := from; n != nil && n.depth() > home.depth(); n = n.parent {
		for _, installed := range n.guards() {
			whole, parts := installed.GetGuard().GetKind() != narrowKind, [][]string{}
			for _, allowed := range installed.GetGuard().GetAllow() {
				if hasPrefix(path, allowed.GetItems()) {
					whole = true
				} else if hasPrefix(allowed.GetItems(), path) {
					parts = append(parts, allowed.GetItems()[len(path):])
				}
			}
			if !whole {
				limits = append(limits, parts)
			}
		}
	}
	return limits
}

// visible returns the members that no narrowing hides.
func (r *roster) visible() []*catalog.Member {
	if len(r.limits) == 0 {
		return r.Members
	}
	return slices.DeleteFunc(slices.Clone(r.Members), func(m *catalog.Member) bool {
		spellings := m.Spellings()
		return slices.ContainsFunc(r.limits, func(parts [][]string) bool {
			return !slices.ContainsFunc(parts, func(part []string) bool { return anyHasPrefix(spellings, part) })
		})
	})
}

// spellings returns every path that leads to the member that is called, if one is.
func (r *roster) spellings() (paths [][]string) {
	if r == nil || r.Find(r.rest) == nil {
		return nil
	}
	for _, spelling := range r.Find(r.rest).Spellings() {
		paths = append(paths, slices.Concat(r.entry, spelling))
	}
	return paths
}

// hidden reports whether a narrowing hides the whole entry.
func (r *roster) hidden() bool {
	return slices.ContainsFunc(r.limits, func(parts [][]string) bool { return len(parts) == 0 })
}

// covers reports whether any member that the caller can see lies at or under the path.
func (r *roster) covers() bool {
	at := r.Find(r.rest)
	return len(r.rest) == 0 || slices.ContainsFunc(r.visible(), func(m *catalog.Member) bool { return m == at || anyHasPrefix(m.Spellings(), r.rest) })
}

// miss returns the error of a path that is no member's. It names only what the caller can see.
func (r *roster) miss() *errs.Error {
	var names []string
	for _, m := range r.visible() {
		names = append(names, m.Spelled, m.GetName())
	}
	name, remedy := strings.Join(r.rest, "."), "search() finds those that it had when it was provided"
	if nearest := capability.Nearest(name, names); nearest != "" {
		remedy = fmt.Sprintf("did you mean %q?", nearest)
	}
	return errs.NotFound.Errorf("%q has no member %.200q; %s", dotted(r.entry), name, remedy)
}

// byName returns a call of a member as its provider gets it: at the name that it was listed with.
func (s *Service) byName(ctx context.Context, c *call, m match) (*call, *catalog.Catalog, error) {
	listed, err := s.catalogOf(ctx, m)
	if err != nil || len(c.path) == m.length {
		return c, listed, err
	}
	called := listed.Find(c.path[m.length:])
	if called == nil {
		r, err := s.rosterOf(ctx, c, m)
		if err != nil {
			return nil, nil, err
		}
		return nil, nil, r.miss()
	}
	named := *c
	named.path = append(slices.Clip(c.path[:m.length]), called.GetName())
	return &named, listed, nil
}
