package dispatchtest

import (
	"fmt"
	"slices"
	"strings"
)

// The model is docs/contexts.md as a program, with no regard for speed. It shares no code with the registry.

// The outcomes of calls and writes.
const (
	accepted  = "accepted"
	missing   = "NOT_FOUND"
	forbidden = "FORBIDDEN"
	mistaken  = "BAD_REQUEST"
	cycle     = "LIMIT_EXCEEDED"
	denied    = "FORBIDDEN gate-denied"
	held      = "FORBIDDEN expired"
	byDefault = "the default"
	byEntry   = "an entry"
)

// A modelContext is also a grant: the one that is confined to it, or for the project, a member.
type modelContext struct {
	index   int
	parent  *modelContext
	entries map[string]*modelEntry // by dotted path
	gates   []*modelGate
	narrow  bool
	allow   [][]string
}

type modelEntry struct {
	name      string
	installer *modelContext
	// These are set for an alias.
	target *modelContext
	prefix []string
}

type modelGate struct {
	id        string
	installer *modelContext
	path      []string
	hold      bool
	above     int // it applies to a call whose number is above this
}

// chain returns c and its ancestors, the nearest first.
func (c *modelContext) chain() (chain []*modelContext) {
	for ; c != nil; c = c.parent {
		chain = append(chain, c)
	}
	return chain
}

// reaches also reports whether one grant is as wide as another.
func (c *modelContext) reaches(other *modelContext) bool { return slices.Contains(other.chain(), c) }

func startsWith(path, prefix []string) bool {
	return len(prefix) <= len(path) && slices.Equal(path[:len(prefix)], prefix)
}

// provide and revoke return the outcome of a write that a grant makes in a context that it reaches.
func (c *modelContext) provide(path []string, e *modelEntry) string {
	key := strings.Join(path, ".")
	if e.target == c && startsWith(e.prefix, path) {
		return mistaken
	}
	if old := c.entries[key]; old != nil && !e.installer.reaches(old.installer) {
		return forbidden
	}
	c.entries[key] = e
	return accepted
}

func (c *modelContext) revoke(grant *modelContext, key string) string {
	if !grant.reaches(c.entries[key].installer) {
		return forbidden
	}
	delete(c.entries, key)
	return accepted
}

func (c *modelContext) lift(grant *modelContext, i int) string {
	if !grant.reaches(c.gates[i].installer) {
		return forbidden
	}
	c.gates = slices.Delete(c.gates, i, i+1)
	return accepted
}

// call returns the outcome of a call with a number as its argument, nested in so many others.
func (c *modelContext) call(grant *modelContext, path []string, number, nested int) string {
	if !grant.reaches(c) {
		return missing
	}
	// Within the grant, parent is the parent's handle. Beyond, it only skips a context's entries.
	origin, skipped := c, 0
	for ; path[0] == "parent"; path = path[1:] {
		if origin != grant {
			origin = origin.parent
		} else if skipped++; skipped > len(origin.chain()) {
			return missing
		}
	}
	if nested >= 32 {
		return cycle
	}

	waits, refused := false, false
	for _, at := range origin.chain() {
		for _, g := range at.gates {
			switch {
			case !startsWith(path, g.path) || number <= g.above:
			case g.hold:
				waits = waits || g.installer.reaches(grant)
			case g.above == 0:
				return denied
			default:
				refused = true
			}
		}
	}
	entry, rest, found := origin.lookup(grant, path, skipped)
	switch {
	case !found:
		return missing
	case refused:
		return denied
	case waits:
		return held
	case entry == nil && slices.Equal(path, []string{"contexts", "list"}):
		return byDefault
	case entry == nil && len(path) == 1:
		return mistaken // It is not a function.
	case entry == nil:
		return missing
	case entry.target != nil:
		return entry.target.call(entry.installer, slices.Concat(entry.prefix, rest), number, nested+1)
	}
	return fmt.Sprint(entry.name, rest)
}

// lookup returns the entry that answers a path, which is nil for a default.
func (c *modelContext) lookup(grant *modelContext, path []string, skipped int) (entry *modelEntry, rest []string, found bool) {
	for i, at := range c.chain() {
		for length := len(path); length > 0 && i >= skipped; length-- {
			switch e := at.entries[strings.Join(path[:length], ".")]; {
			case e == nil:
			case e.installer.reaches(grant):
				return e, path[length:], true
			case !found: // What a narrower grant provided answers only where nothing else would.
				entry, rest, found = e, path[length:], true
			}
		}
		if at.narrow && !slices.ContainsFunc(at.allow, func(allowed []string) bool { return startsWith(path, allowed) }) {
			return entry, rest, found
		}
	}
	if path[0] == "contexts" {
		return nil, nil, true
	}
	return entry, rest, found
}
