package registry

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/registry/capability"
)

// A match is what answers a path: a default, a context's entry, or with neither, home's remote parent.
type match struct {
	builtIn *capability.Default
	home    *node
	entry   *registryv1.Provision
	length  int // of the prefix that matched
}

// id names the provision that answers.
func (m match) id() string {
	switch {
	case m.builtIn != nil:
		return "default:" + m.builtIn.Name
	case m.entry == nil:
		return "parent:" + m.home.scope.GetContext()
	}
	return m.entry.GetId()
}

// start returns the first context whose remote parent counts for a call, and whether its entries do.
func (c *call) start() (n *node, own bool) {
	if c.above != nil {
		return c.above, false
	}
	return c.origin, true
}

// staysHere reports whether a path is answered by this deployment, also in a context whose parent is elsewhere.
func (s *Service) staysHere(path []string) bool {
	d := s.defaultsBy[path[0]]
	return d != nil && (d.OwnerVerbs || d.Everywhere)
}

// lookup finds the longest provided prefix of a call's path in the nearest context that has one. Contexts
// with a depth below ceiling are hidden, and if it is not zero, so are the defaults. What a narrower grant
// than the caller's provided answers only if nothing else does.
func (s *Service) lookup(c *call, ceiling int) (fallback match, found bool) {
	// No entry has a newline in its path, so none is longer than the segments before one.
	plain := c.path
	if i := slices.IndexFunc(plain, func(segment string) bool { return strings.Contains(segment, "\n") }); i >= 0 {
		plain = plain[:i]
	}
	key, builtIn := keyOf(plain), s.defaultsBy[c.path[0]]
	staysHere := c.home != nil || s.staysHere(c.path) // A mount reaches its server from this deployment.

	wins := func(m match, installer *itxv1.Grant) bool {
		wins := auth.Overrules(installer, c.grant)
		if wins || !found {
			fallback, found = m, true
		}
		return wins
	}
	for n, own := c.start(); n != nil && n.depth() >= ceiling; n, own = n.parent, true {
		var won bool
		n.fold.View(func(state *registryv1.ContextState) {
			if !own || len(state.GetEntries()) == 0 {
				return
			}
			for length, end := len(plain), len(key); length > 0 && !won; length-- {
				if entry := state.GetEntries()[key[:end]]; entry != nil {
					won = wins(match{home: n, entry: entry, length: length}, entry.GetProvided().GetInstaller())
				}
				end -= len(plain[length-1]) + 1
			}
		})
		if won || n.hasOuterParent() && !staysHere && n.depth() > ceiling && wins(match{home: n}, n.created.GetCreator()) {
			return fallback, true
		}
	}
	if builtIn != nil && (ceiling == 0 || builtIn.Everywhere) {
		return match{builtIn: builtIn, length: 1}, true
	}
	return fallback, found
}

// maxSuggested bounds the entries of each context that a miss is compared with.
const maxSuggested = 500

// miss returns the error of a call that nothing answers. It names only what the caller can see.
func (s *Service) miss(c *call, passed passage) error {
	var names, below []string
	for _, entry := range s.list(c, maxSuggested, nil).entries {
		if path := entry.GetPath(); hasPrefix(path, c.path) {
			below = append(below, entry.GetName())
		} else if !hasPrefix(c.path, path) {
			names = append(names, entry.GetName())
		}
	}
	names = slices.AppendSeq(names, maps.Keys(s.kernel))
	slices.Sort(names)
	remedy := "describe() lists what there is"
	if passed.ceiling > 0 {
		remedy = "this context is narrowed, and describe() lists what it has"
	}
	for length := len(c.path); length > 0 && len(below) == 0; length-- {
		if nearest := capability.Nearest(dotted(c.path[:length]), names); nearest != "" {
			below = []string{nearest}
		}
	}
	if len(below) > 0 {
		remedy = fmt.Sprintf("did you mean %q?", below[0])
	}
	return errs.NotFound.Errorf("no capability at %q; %s", dotted(c.path), remedy)
}
