// Package dispatchtest holds dispatch to a plain model of its rules. It makes the same seeded random changes and
// calls in a system and in the model. A call must have no effect that the model forbids, and be refused only for a
// reason that the model has.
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

// The members of each mount. The first is read-only.
const (
	ReadMember  = "list"
	WriteMember = "do.it"
)

// A Gate is set whether or not anything answers its path.
type Gate struct {
	Path      []string
	Hold      bool
	Condition string
	// Max, unless it is zero, limits the sum of `args[0].limit` in a window that outlasts the test.
	Max      int
	PerChild bool
}

// A System is one new project.
type System interface {
	// Extend makes the next context. If allow is not nil, it is narrowed to those paths.
	Extend(parent Handle, allow [][]string) error
	// Provide adds a live entry that answers each call with fmt.Sprint(name, restOfPath).
	Provide(on Handle, path []string, name string) error
	// Mount is Provide for an entry that lists [ReadMember] and [WriteMember], and that may ask before a write.
	Mount(on Handle, path []string, name string, asks bool) error
	// Alias adds an alias of a path in the context target, or with no path of that context.
	Alias(on Handle, path []string, target int, prefix []string) error
	Revoke(on Handle, path []string) error
	// Gate returns the id of an equal gate if there is one. No one decides a held call, so it expires.
	Gate(on Handle, gate Gate) (id string, _ error)
	Lift(on Handle, id string) error
	// Call makes a call with one argument. The result of `contexts.list` is [Default].
	Call(on Handle, path []string, argument any) (string, error)
}

// An Inner system shows what a client cannot see. Only its mounts ask, since such a hold does not soon expire.
type Inner interface {
	// LastGrant returns a function which reports whether the grant that the last call reached its target with still stands.
	LastGrant() (stands func() bool)
}

// Default is the result of a call that a default answered.
const Default = byDefault

// Outcomes counts what changes and calls came to.
type Outcomes map[string]int

// Require fails the test unless each common outcome has been seen, so that the seeds are known to reach them all.
func (o Outcomes) Require(t *testing.T) {
	t.Helper()
	o.require(t, byEntry, byDefault, missing, forbidden, denied, held)
}

// RequireAll is Require for the rare outcomes too, which take hundreds of seeds.
func (o Outcomes) RequireAll(t *testing.T) {
	t.Helper()
	o.Require(t)
	o.require(t, overLimit, respelled, wrapped, asked, ended, misread)
}

func (o Outcomes) require(t *testing.T, outcomes ...string) {
	t.Helper()
	for _, outcome := range outcomes {
		require.Positive(t, o[outcome], "nothing came to %q; there were %v", outcome, o)
	}
}

// Run builds the tree of one seed in a system, and adds what came of each step to outcomes.
func Run(t *testing.T, seed uint64, system System, outcomes Outcomes) {
	t.Helper()
	w := &walk{Rand: rand.New(rand.NewPCG(seed, 0)), t: t, seed: seed, system: system, outcomes: outcomes} //nolint:gosec // A seed repeats a failure.
	w.inner, _ = system.(Inner)
	w.add(&modelContext{})
	for range 5 {
		w.extend()
	}
	for range 50 {
		w.write()
		w.checkKept()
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
	inner    Inner // or nil
	contexts []*modelContext
	history  [][]any // of the changes that were accepted
	kept     []kept
	outcomes Outcomes
}

// kept is the grant of a call that went through aliases, as something that the call installed would keep it.
type kept struct {
	stands  func() bool
	aliases []*modelEntry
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
		path = append(path, pick(w, "a", ReadMember))
	}
	return path
}

// pathOrWrite is sometimes a path that ends in any spelling of the write member.
func (w *walk) pathOrWrite(least, most int) []string {
	if w.IntN(3) > 0 {
		return w.path(least, most)
	}
	return slices.Concat(w.path(1, pick(w, 1, 1, 2)), pick(w, writeSpellings...))
}

func outcomeOf(result string, err error) string {
	if err != nil {
		return strings.TrimSpace(fmt.Sprint(errs.From(err).Code, " ", errs.ReasonOf(err)))
	}
	return result
}

func (w *walk) fail(problem string, step ...any) {
	var history strings.Builder
	for _, earlier := range append(w.history, step) {
		fmt.Fprintf(&history, "%+v\n", earlier)
	}
	w.t.Fatalf("seed %d: the last step %s:\n%s", w.seed, problem, &history)
}

// agree compares the outcome of a change with the model's.
func (w *walk) agree(want string, err error, step ...any) {
	if got := outcomeOf(accepted, err); got != want {
		w.fail(fmt.Sprintf("came to %q (%v), and in the model to %q", got, err, want), step...)
	}
	w.outcomes[want]++
	if want == accepted {
		w.history = append(w.history, step)
	}
}

func (w *walk) extend() {
	parent, grant, h := w.handle(false)
	c := &modelContext{parent: parent, creator: grant, narrow: w.IntN(4) == 0}
	if c.narrow {
		c.allow = [][]string{w.path(1, 1), w.path(1, 2)}
	}
	w.agree(accepted, w.system.Extend(h, c.allow), h, "makes", len(w.contexts), "narrowed to", c.allow)
	w.add(c)
}

func (w *walk) write() {
	c, grant, h := w.handle(false)
	e := &modelEntry{home: c, installer: grant, name: fmt.Sprint("e", len(w.history))}
	switch kind := w.IntN(12); {
	case kind < 2 && len(c.entries) > 0:
		key := pick(w, slices.Sorted(maps.Keys(c.entries))...)
		w.agree(c.revoke(grant, key), w.system.Revoke(h, strings.Split(key, ".")), h, "revokes", key)
	case kind < 5 && len(c.gates) > 0:
		i := w.IntN(len(c.gates))
		id := c.gates[i].id
		w.agree(c.lift(grant, i), w.system.Lift(h, id), h, "lifts", id)
	case kind == 5 || kind == 6:
		w.gate(c, grant, h)
	case kind == 7 || kind == 8:
		path, want := w.path(1, 2), missing
		if e.target = pick(w, w.contexts...); w.IntN(3) > 0 {
			e.prefix = w.pathOrWrite(1, 2)
		}
		if grant.reaches(e.target) {
			want = c.provide(path, e)
		}
		w.agree(want, w.system.Alias(h, path, e.target.index, e.prefix), h, "aliases", path, "to", e.target.index, e.prefix)
	case kind == 9 || kind == 10:
		path := w.path(1, pick(w, 1, 2))
		e.mount, e.asks = true, w.IntN(2) == 0 && w.inner != nil
		w.agree(c.provide(path, e), w.system.Mount(h, path, e.name, e.asks), h, "mounts", e.name, "at", path, "asks:", e.asks)
	default:
		path := w.path(1, longestEntry)
		w.agree(c.provide(path, e), w.system.Provide(h, path, e.name), h, "provides", e.name, "at", path)
	}
}

func (w *walk) gate(c, grant *modelContext, h Handle) {
	g := &modelGate{Gate: Gate{Path: w.pathOrWrite(1, 3), Hold: w.IntN(2) == 0}, home: c, installer: grant, above: w.IntN(3)}
	if g.above > 0 {
		g.Condition = fmt.Sprint("args[0].limit > ", g.above)
	}
	if w.IntN(3) == 0 {
		g.Max, g.PerChild = 2+w.IntN(5), w.IntN(2) == 0
	}
	var err error
	g.id, err = w.system.Gate(h, g.Gate)
	w.agree(accepted, err, h, "gates as", g.id, g.Gate)
	if problem := c.gate(g); problem != "" {
		w.fail(problem)
	}
}

func (w *walk) call() {
	c, grant, h := w.handle(true)
	path := slices.Concat(slices.Repeat([]string{"parent"}, pick(w, 0, 0, 0, 0, 1, 1, 2)), w.pathOrWrite(pick(w, 1, 2, 2, 3), 3))
	call := &modelCall{number: 1 + w.IntN(3), ambiguous: w.IntN(20) == 0}
	argument := map[string]any{"limit": call.number}
	if call.ambiguous {
		argument["Limit"] = 9
	}
	call.trace(c, grant, path)

	sent := path
	if i := w.IntN(len(path)); i > 0 && path[i-1] != "parent" && c.leadsToContext(grant, path[:i]) {
		sent, argument = append(slices.Clone(path[:i]), "invoke"), map[string]any{"path": path[i:], "args": []any{argument}}
		w.outcomes[wrapped]++
	}
	result, err := w.system.Call(h, sent, argument)
	got := outcomeOf(result, err)
	must, may := call.refusals(w.outcomes)
	switch {
	case err == nil && (len(must) > 0 || result != call.result):
		w.fail(fmt.Sprintf("had the effect %q, where the model has %q or the refusals %q", result, call.result, must), h, "calls", sent, "with", argument)
	case err != nil && !slices.Contains(must, got) && !slices.Contains(may, got):
		w.fail(fmt.Sprintf("came to %q (%v), where the model has %q or the refusals %q", got, err, call.result, must), h, "calls", sent, "with", argument)
	case err == nil:
		call.tookEffect()
		if aliases := call.aliases(); w.inner != nil && len(aliases) > 0 {
			w.kept = append(w.kept, kept{w.inner.LastGrant(), aliases})
		}
	}
	if strings.HasSuffix(got, "]") {
		got = byEntry
	}
	w.outcomes[got]++
}

// checkKept requires that what came through aliases stands for just as long as they all do.
func (w *walk) checkKept() {
	w.kept = slices.DeleteFunc(w.kept, func(k kept) bool {
		gone := slices.ContainsFunc(k.aliases, func(e *modelEntry) bool { return e.home.entries[e.key] != e })
		if k.stands() == gone {
			w.fail(fmt.Sprint("left a grant whose aliases are gone: ", gone, ", and which stands: ", k.stands()))
		}
		if gone {
			w.outcomes[ended]++
		}
		return gone
	})
}
