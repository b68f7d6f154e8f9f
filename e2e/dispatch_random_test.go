package e2e

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/client"
)

var dispatchSeeds = flag.Uint64("dispatch-seeds", 2, "how many random trees TestDispatchAgreesWithAModel builds")

func TestDispatchAgreesWithAModel(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		outcomes := map[string]int{}
		for seed := range *dispatchSeeds {
			t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
				w := &randomTree{t: t, Rand: rand.New(rand.NewPCG(seed, 0)), outcomes: outcomes, callers: map[*modelContext]Caller{}, clients: map[*modelContext]*client.Client{}}
				w.add(&modelContext{}, p.Deployment.NewProject(t).Caller)
				for range 5 {
					w.extend()
				}
				for range 50 {
					w.write()
					for range 5 {
						w.call()
					}
				}
			})
		}
		t.Log(outcomes)
		for _, outcome := range []string{"an entry", byDefault, missing, forbidden, denied, held} {
			assert.Positive(t, outcomes[outcome], "nothing came to %s", outcome)
		}
	})
}

// A randomTree does each thing both to a project and to its model, and requires the same outcome.
type randomTree struct {
	*rand.Rand
	t        *testing.T
	contexts []*modelContext
	callers  map[*modelContext]Caller
	clients  map[*modelContext]*client.Client
	history  []string
	outcomes map[string]int
}

func pick[T any](w *randomTree, from ...T) T { return from[w.IntN(len(from))] }

// add takes a context, and the caller whose grant is rooted there.
func (w *randomTree) add(c *modelContext, caller Caller) {
	c.name, c.entries = fmt.Sprint("c", len(w.contexts)), map[string]*modelEntry{}
	sdk := client.New(caller.Via(len(w.contexts)).Conn())
	w.t.Cleanup(func() { assert.NoError(w.t, sdk.Close()) })
	w.contexts, w.callers[c], w.clients[c] = append(w.contexts, c), caller, sdk
}

// handle returns a context, and mostly a grant that reaches it.
func (w *randomTree) handle(mayMiss bool) (c, grant *modelContext, h client.Handle) {
	c = pick(w, w.contexts...)
	if grant = pick(w, c.chain()...); mayMiss && w.IntN(20) == 0 {
		grant = pick(w, w.contexts...)
	}
	return c, grant, w.clients[grant].Context(w.callers[c].Ref)
}

func (w *randomTree) path(least, most int) []string {
	path := []string{pick(w, "a", "a", "b", "contexts")}
	for range least - 1 + w.IntN(most-least+1) {
		path = append(path, pick(w, "a", "list"))
	}
	return path
}

// agree compares an outcome with the model's. result is the outcome if there is no error.
func (w *randomTree) agree(want, result string, err error, step string) {
	w.t.Helper()
	if err != nil {
		result = strings.TrimSpace(string(client.CodeOf(err)) + " " + client.ReasonOf(err))
	}
	require.Equal(w.t, want, result, "%s: %v\nafter:\n%s", step, err, strings.Join(w.history, "\n"))
	if strings.HasSuffix(want, "]") {
		want = "an entry"
	}
	if w.outcomes[want]++; want == accepted {
		w.history = append(w.history, step)
	}
}

func (w *randomTree) extend() {
	parent, grant, h := w.handle(false)
	c := &modelContext{parent: parent, narrow: w.IntN(4) == 0}
	var err error
	if c.narrow {
		c.allow = [][]string{w.path(1, 1), w.path(1, 2)}
		h, err = h.Narrow(bounded(w.t), client.Child{}, c.allow...)
	} else {
		h, err = h.Extend(bounded(w.t), client.Child{})
	}
	w.agree(accepted, accepted, err, fmt.Sprintf("%s makes c%d under %s, narrowed to %v", grant.name, len(w.contexts), parent.name, c.allow))
	w.add(c, w.callers[w.contexts[0]].NewToken(w.t, Object{"context": h.Ref()}))
}

func (w *randomTree) write() {
	c, grant, h := w.handle(false)
	ctx, who := bounded(w.t), grant.name+" in "+c.name
	switch kind := w.IntN(10); {
	case kind < 2 && len(c.entries) > 0:
		key := pick(w, slices.Sorted(maps.Keys(c.entries))...)
		w.agree(c.revoke(grant, key), accepted, h.Revoke(ctx, key), who+" revokes "+key)
	case kind < 5 && len(c.gates) > 0:
		i := w.IntN(len(c.gates))
		g := c.gates[i]
		w.agree(c.lift(grant, i), accepted, h.LiftGuard(ctx, g.id), fmt.Sprint(who, " lifts ", g.id))
	case kind == 5 || kind == 6:
		g := &modelGate{installer: grant, path: w.path(1, 3), hold: w.IntN(2) == 0, above: w.IntN(3)}
		gate := client.Gate{Path: g.path, Hold: g.hold, Timeout: time.Millisecond}
		if g.above > 0 {
			gate.Condition = fmt.Sprint("args[0].limit > ", g.above)
		}
		var err error
		g.id, err = h.Gate(ctx, gate)
		c.gates = append(c.gates, g)
		w.agree(accepted, accepted, err, fmt.Sprint(who, " installs ", g.id, gate))
	case kind == 7:
		path, e := w.path(1, 2), &modelEntry{installer: grant, target: pick(w, w.contexts...), prefix: w.path(1, 2)}
		want := missing
		if grant.reaches(e.target) {
			want = c.provide(path, e)
		}
		_, err := h.Invoke(ctx, "provideCapability", Object{"path": path, "capability": w.clients[grant].Context(w.callers[e.target].Ref).At(e.prefix...)})
		w.agree(want, accepted, err, fmt.Sprint(who, " aliases ", path, " to ", e.target.name, e.prefix))
	default:
		path, e := w.path(1, 3), &modelEntry{installer: grant, name: fmt.Sprint("e", len(w.history))}
		_, err := h.Provide(ctx, strings.Join(path, "."), func(_ context.Context, call client.Invocation) (any, error) {
			return fmt.Sprint(e.name, call.Path), nil
		})
		w.agree(c.provide(path, e), accepted, err, fmt.Sprint(who, " provides ", e.name, " at ", path))
	}
}

func (w *randomTree) call() {
	c, grant, h := w.handle(true)
	path, number := slices.Concat(slices.Repeat([]string{"parent"}, pick(w, 0, 0, 0, 0, 1, 1, 2)), w.path(pick(w, 1, 2, 2, 3), 3)), 1+w.IntN(3)
	result, err := client.Call[any](bounded(w.t), h.At(path...), Object{"limit": number})
	if _, isList := result.([]any); isList {
		result = byDefault
	}
	w.agree(c.call(grant, path, number, 0), fmt.Sprint(result), err, fmt.Sprint(grant.name, " in ", c.name, " calls ", path, " with ", number))
}
