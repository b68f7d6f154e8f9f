package dispatchtest

import (
	"reflect"
	"slices"
	"strings"
)

// The model is docs/contexts.md and docs/guards.md as a program, with no regard for speed. It shares no code with the registry.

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

// What else a walk counts, to show that it was tried.
const (
	overLimit = "a call past a limit"
	respelled = "a call that a gate covers under another spelling"
	misread   = "a call that only its ambiguous keys put under a gate"
	wrapped   = "a call wrapped in invoke"
	asked     = "a write that no member has decided"
	ended     = "a grant that ended with an alias"
)

// longestEntry is the most segments that a walk gives an entry's path.
const longestEntry = 3

var writeSpellings = [][]string{{WriteMember}, {"doIt"}, {"do", "it"}}

// A modelContext is also a grant: the one that is confined to it, or for the project, a member.
type modelContext struct {
	index           int
	parent, creator *modelContext
	entries         map[string]*modelEntry // by dotted path
	gates           []*modelGate
	narrow          bool
	allow           [][]string
}

type modelEntry struct {
	key, name       string
	home, installer *modelContext
	mount, asks     bool
	// These are set for an alias.
	target *modelContext
	prefix []string
}

type modelGate struct {
	Gate
	id              string
	home, installer *modelContext
	above           int // it applies to a call whose number is above this
	// By the context that has the history: the sum of the calls that took effect, and of all that may have been counted.
	spent, tried map[*modelContext]int
}

// chain returns c and its ancestors, the nearest first.
func (c *modelContext) chain() (chain []*modelContext) {
	for ; c != nil; c = c.parent {
		chain = append(chain, c)
	}
	return chain
}

func (c *modelContext) reaches(other *modelContext) bool { return slices.Contains(other.chain(), c) }

func (c *modelContext) asWideAs(other *modelContext) bool {
	return len(c.chain()) <= len(other.chain())
}

func (c *modelContext) isMember() bool { return c.parent == nil }

func startsWith(path, prefix []string) bool {
	return len(prefix) <= len(path) && slices.Equal(path[:len(prefix)], prefix)
}

// oneSpelling returns a path with the write member under its own name.
func oneSpelling(path []string) (spelled []string) {
	for len(path) > 0 {
		segment, length := path[0], 1
		if i := slices.IndexFunc(writeSpellings, func(s []string) bool { return startsWith(path, s) }); i >= 0 {
			segment, length = WriteMember, len(writeSpellings[i])
		}
		spelled, path = append(spelled, segment), path[length:]
	}
	return spelled
}

// provide and revoke return the outcome of a write that a grant makes in a context that it reaches.
func (c *modelContext) provide(path []string, e *modelEntry) string {
	e.key = strings.Join(path, ".")
	if e.target == c && startsWith(e.prefix, path) {
		return mistaken
	}
	if old := c.entries[e.key]; old != nil && !e.installer.reaches(old.installer) {
		return forbidden
	}
	c.entries[e.key] = e
	return accepted
}

func (c *modelContext) revoke(grant *modelContext, key string) string {
	if !grant.reaches(c.entries[key].installer) {
		return forbidden
	}
	delete(c.entries, key)
	return accepted
}

// gate adds a gate that the system has given an id, and says what is wrong with that id, if anything.
func (c *modelContext) gate(g *modelGate) (problem string) {
	i := slices.IndexFunc(c.gates, func(old *modelGate) bool { return old.installer == g.installer && reflect.DeepEqual(old.Gate, g.Gate) })
	switch {
	case i >= 0 && c.gates[i].id != g.id:
		return "added a gate that stood already"
	case i >= 0:
		return ""
	case slices.ContainsFunc(c.gates, func(old *modelGate) bool { return old.id == g.id }):
		return "merged a gate into another"
	}
	g.spent, g.tried = map[*modelContext]int{}, map[*modelContext]int{}
	c.gates = append(c.gates, g)
	return ""
}

func (c *modelContext) lift(grant *modelContext, i int) string {
	if !grant.reaches(c.gates[i].installer) {
		return forbidden
	}
	c.gates = slices.Delete(c.gates, i, i+1)
	return accepted
}

// lookup returns the entry that answers a path, which is nil for a default.
func (c *modelContext) lookup(grant *modelContext, path []string, skipped int) (entry *modelEntry, rest []string, found bool) {
	for i, at := range c.chain() {
		for length := min(len(path), longestEntry); length > 0 && i >= skipped; length-- {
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

// leadsToContext reports whether `invoke` under a path is that of a context which aliases lead to.
func (c *modelContext) leadsToContext(grant *modelContext, path []string) bool {
	var call modelCall
	call.trace(c, grant, append(slices.Clone(path), "invoke"))
	return call.result == wrapped
}

// historyOf returns the child whose history a gate keeps for the first of some origins that lies below it, or nil.
func (g *modelGate) historyOf(origins ...*modelContext) *modelContext {
	for _, origin := range origins {
		for _, child := range origin.chain() {
			if g.PerChild && child.parent == g.home {
				if child.creator.asWideAs(g.installer) {
					return child
				}
				return nil
			}
		}
	}
	return nil
}
