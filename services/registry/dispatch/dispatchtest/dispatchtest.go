// Package dispatchtest holds dispatch to a plain model of its rules. It makes the same seeded random changes and
// calls in a system and in the model, and requires the same outcomes.
package dispatchtest

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/wire/errs"
)

// A Handle is a context under a grant. Both are given by the number of a context: 0 is the project, and the others
// count up as they are made. The grant of context 0 is a member's, and any other is confined to its context.
type Handle struct{ Context, Grant int }

// A System is one new project.
type System interface {
	// Extend makes the next context. If allow is not nil, it is narrowed to those paths.
	Extend(parent Handle, allow [][]string) error
	// Provide adds an entry that answers each call with fmt.Sprint(name, restOfPath).
	Provide(on Handle, path []string, name string) error
	// Alias adds an alias of a path in the context target.
	Alias(on Handle, path []string, target int, prefix []string) error
	Revoke(on Handle, path []string) error
	// Gate adds a gate that holds or denies. No one decides a held call, so it expires.
	Gate(on Handle, path []string, hold bool, condition string) (id string, _ error)
	Lift(on Handle, id string) error
	// Call makes a call whose one argument is {limit: number}. The result of `contexts.list` is [Default].
	Call(on Handle, path []string, number int) (string, error)
}

// Default is the result of a call that a default answered.
const Default = byDefault

// Outcomes counts what changes and calls came to.
type Outcomes map[string]int

// Require fails the test unless each common outcome has been seen, so that the seeds are known to reach them all.
func (o Outcomes) Require(t *testing.T) {
	t.Helper()
	for _, outcome := range []string{byEntry, byDefault, missing, forbidden, denied, held} {
		require.Positive(t, o[outcome], "nothing came to %q; there were %v", outcome, o)
	}
}

// Run builds the tree of one seed in a system, and adds what came of each step to outcomes.
func Run(t *testing.T, seed uint64, system System, outcomes Outcomes) {
	t.Helper()
	w := &walk{Rand: rand.New(rand.NewPCG(seed, 0)), t: t, seed: seed, system: system, outcomes: outcomes} //nolint:gosec // A seed repeats a failure.
	w.add(&modelContext{})
	for range 5 {
		w.extend()
	}
	for range 50 {
		w.write()
		for range 5 {
			w.call()
		}
	}
}

// A walk is the steps of one seed.
type walk struct {
	*rand.Rand
	t        *testing.T
	seed     uint64
	system   System
	contexts []*modelContext
	history  [][]any // of the changes that were accepted
	outcomes Outcomes
}

func pick[T any](w *walk, from ...T) T { return from[w.IntN(len(from))] }

func (w *walk) add(c *modelContext) {
	c.index, c.entries = len(w.contexts), map[string]*modelEntry{}
	w.contexts = append(w.contexts, c)
}

// handle returns a context and a grant. Unless mayMiss is set, the grant reaches the context.
func (w *walk) handle(mayMiss bool) (c, grant *modelContext, h Handle) {
	c = pick(w, w.contexts...)
	grant = pick(w, c.chain()...)
	if mayMiss && w.IntN(20) == 0 {
		grant = pick(w, w.contexts...)
	}
	return c, grant, Handle{c.index, grant.index}
}

// path draws from few names, so that entries, gates and calls often meet.
func (w *walk) path(least, most int) []string {
	path := []string{pick(w, "a", "a", "b", "contexts")}
	for range least - 1 + w.IntN(most-least+1) {
		path = append(path, pick(w, "a", "list"))
	}
	return path
}

// agree compares an outcome with the model's. got is the outcome if there is no error.
func (w *walk) agree(want, got string, err error, step ...any) {
	if err != nil {
		got = strings.TrimSpace(fmt.Sprint(errs.From(err).Code, " ", errs.ReasonOf(err)))
	}
	if got != want {
		var history strings.Builder
		for _, earlier := range append(w.history, step) {
			fmt.Fprintf(&history, "%+v\n", earlier)
		}
		w.t.Fatalf("seed %d: the last step came to %q (%v), and in the model to %q:\n%s", w.seed, got, err, want, &history)
	}
	if strings.HasSuffix(want, "]") {
		want = byEntry
	}
	w.outcomes[want]++
	if want == accepted {
		w.history = append(w.history, step)
	}
}

func (w *walk) extend() {
	parent, _, h := w.handle(false)
	c := &modelContext{parent: parent, narrow: w.IntN(4) == 0}
	if c.narrow {
		c.allow = [][]string{w.path(1, 1), w.path(1, 2)}
	}
	w.agree(accepted, accepted, w.system.Extend(h, c.allow), h, "makes", len(w.contexts), "narrowed to", c.allow)
	w.add(c)
}

func (w *walk) write() {
	c, grant, h := w.handle(false)
	switch kind := w.IntN(10); {
	case kind < 2 && len(c.entries) > 0:
		key := pick(w, slices.Sorted(maps.Keys(c.entries))...)
		w.agree(c.revoke(grant, key), accepted, w.system.Revoke(h, strings.Split(key, ".")), h, "revokes", key)
	case kind < 5 && len(c.gates) > 0:
		i := w.IntN(len(c.gates))
		id := c.gates[i].id
		w.agree(c.lift(grant, i), accepted, w.system.Lift(h, id), h, "lifts", id)
	case kind == 5 || kind == 6:
		g := &modelGate{installer: grant, path: w.path(1, 3), hold: w.IntN(2) == 0, above: w.IntN(3)}
		var condition string
		if g.above > 0 {
			condition = fmt.Sprint("args[0].limit > ", g.above)
		}
		var err error
		g.id, err = w.system.Gate(h, g.path, g.hold, condition)
		c.gates = append(c.gates, g)
		w.agree(accepted, accepted, err, h, "gates", g.path, "as", g.id, "hold:", g.hold, condition)
	case kind == 7:
		path, e := w.path(1, 2), &modelEntry{installer: grant, target: pick(w, w.contexts...), prefix: w.path(1, 2)}
		want := missing
		if grant.reaches(e.target) {
			want = c.provide(path, e)
		}
		w.agree(want, accepted, w.system.Alias(h, path, e.target.index, e.prefix), h, "aliases", path, "to", e.target.index, e.prefix)
	default:
		path, e := w.path(1, 3), &modelEntry{installer: grant, name: fmt.Sprint("e", len(w.history))}
		w.agree(c.provide(path, e), accepted, w.system.Provide(h, path, e.name), h, "provides", e.name, "at", path)
	}
}

func (w *walk) call() {
	c, grant, h := w.handle(true)
	path := slices.Concat(slices.Repeat([]string{"parent"}, pick(w, 0, 0, 0, 0, 1, 1, 2)), w.path(pick(w, 1, 2, 2, 3), 3))
	number := 1 + w.IntN(3)
	result, err := w.system.Call(h, path, number)
	w.agree(c.call(grant, path, number, 0), result, err, h, "calls", path, "with", number)
}
