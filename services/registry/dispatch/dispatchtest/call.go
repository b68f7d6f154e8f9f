package dispatchtest

import (
	"fmt"
	"slices"
)

// A modelCall is a call with a number as its argument. An ambiguous one has the number under two keys that differ in case.
type modelCall struct {
	number    int
	ambiguous bool

	steps []modelStep
	// result is what the target answers, or else failure is why there is no target. asks says that the target asks.
	result, failure string
	asks            bool
	counted         []history
	seenBy          map[*modelGate][][]string
}

// A modelStep is the call as it passes the guards of one context.
type modelStep struct {
	origin, grant, asker *modelContext
	path                 []string
	alias                *modelEntry
}

type history struct {
	gate  *modelGate
	child *modelContext
}

// trace follows a call to its target, as if there were no gates.
func (call *modelCall) trace(origin, grant *modelContext, path []string) {
	var asker, askerGrant *modelContext
	for call.failure = missing; grant.reaches(origin); {
		// Within the grant, parent is the parent's handle. Beyond, it only skips a context's entries.
		skipped := 0
		for ; len(path) > 0 && path[0] == "parent"; path = path[1:] {
			if origin != grant {
				origin = origin.parent
			} else if skipped++; skipped > len(origin.chain()) {
				return
			}
		}
		switch {
		case len(path) == 0:
			call.failure = mistaken
			return
		case len(call.steps) >= 32:
			call.failure = cycle
			return
		case path[0] == "invoke":
			call.result = wrapped
			return
		case asker == nil:
			asker, askerGrant = origin, grant
		}
		call.steps = append(call.steps, modelStep{origin: origin, grant: grant, asker: asker, path: path})
		entry, rest, found := origin.lookup(grant, path, skipped)
		if !found {
			return
		}
		if entry == nil || entry.target == nil {
			call.answer(entry, path, rest)
			return
		}
		call.steps[len(call.steps)-1].alias = entry
		if !entry.installer.asWideAs(askerGrant) {
			asker, askerGrant = entry.home, entry.installer
		}
		origin, grant, path = entry.target, entry.installer, slices.Concat(entry.prefix, rest)
	}
}

// answer sets what an entry, or if that is nil the default, makes of a call.
func (call *modelCall) answer(entry *modelEntry, path, rest []string) {
	switch member := oneSpelling(rest); {
	case entry == nil && slices.Equal(path, []string{"contexts", "list"}):
		call.result = byDefault
	case entry == nil && len(path) == 1:
		call.failure = mistaken // It is not a function.
	case entry == nil:
	case !entry.mount || len(rest) == 0:
		call.result = fmt.Sprint(entry.name, rest)
	case len(member) == 1 && (member[0] == ReadMember || member[0] == WriteMember):
		call.result, call.asks = fmt.Sprint(entry.name, member), entry.asks && member[0] == WriteMember
	}
}

// refusals returns why the call must have no effect, if it must not, and why it may have none. A call that one
// context's limit counted may be refused by the next, so a limit may refuse before the effects have used it up.
func (call *modelCall) refusals(seen Outcomes) (must, may []string) {
	if call.result == "" {
		must = append(must, call.failure)
	}
	undecided := false
	call.seenBy = map[*modelGate][][]string{}
	for _, step := range call.steps {
		undecided = undecided || call.asks && !step.grant.isMember()
		for _, at := range step.origin.chain() {
			if at.narrow && at.creator.isMember() && slices.ContainsFunc(at.allow, func(path []string) bool { return slices.Equal(path, step.path) }) {
				undecided = false
			}
			for _, g := range at.gates {
				if g.installer.isMember() && slices.Equal(oneSpelling(g.Path), oneSpelling(step.path)) {
					undecided = false
				}
				verdict := denied
				if g.Hold {
					verdict = held
				}
				if sure, possible := call.meets(step, g, seen); sure {
					must = append(must, verdict)
				} else if possible {
					may = append(may, verdict)
				}
			}
		}
	}
	if undecided {
		seen[asked]++
		must = append(must, held)
	}
	return must, may
}

// meets reports whether a gate's verdict is sure to apply to a step, and whether it may.
func (call *modelCall) meets(step modelStep, g *modelGate, seen Outcomes) (sure, possible bool) {
	if !startsWith(oneSpelling(step.path), oneSpelling(g.Path)) || g.Hold && !g.installer.reaches(step.grant) || call.number <= g.above && !call.ambiguous {
		return false, false
	}
	if call.result != "" && !startsWith(step.path, g.Path) {
		seen[respelled]++
	}
	if call.result != "" && call.number <= g.above {
		seen[misread]++
	}
	if g.Max == 0 || call.ambiguous {
		return true, true
	}
	// A limit that has seen the call under the same path need not count it again.
	again := slices.ContainsFunc(call.seenBy[g], func(path []string) bool { return slices.Equal(oneSpelling(path), oneSpelling(step.path)) })
	call.seenBy[g] = append(call.seenBy[g], step.path)
	child := g.historyOf(step.asker, step.origin)
	sure, possible = !again && g.spent[child]+call.number > g.Max, g.tried[child]+call.number > g.Max
	if g.tried[child] += call.number; !again && !slices.Contains(call.counted, history{g, child}) {
		call.counted = append(call.counted, history{g, child})
	}
	if sure {
		seen[overLimit]++
	}
	return sure, possible
}

func (call *modelCall) tookEffect() {
	for _, h := range call.counted {
		h.gate.spent[h.child] += call.number
	}
}

// aliases returns those that the call passed through.
func (call *modelCall) aliases() (aliases []*modelEntry) {
	for _, step := range call.steps {
		if step.alias != nil {
			aliases = append(aliases, step.alias)
		}
	}
	return aliases
}
