package agent_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/agents/agent"
	"github.com/itx/itx/services/agents/agent/agenttest"
	"github.com/itx/itx/services/agents/journal"
	"github.com/itx/itx/services/streams/streamstest"
)

func TestAKeyGivesAMessageOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := agenttest.Start(t, streamstest.Start(t)).Agent(t, "/agents/a", "{}")
		var senders sync.WaitGroup
		for i := range 8 {
			senders.Go(func() {
				offset, err := a.Message(t.Context(), &agentsv1.MessageRequest{Text: fmt.Sprint(i), IdempotencyKey: "k"})
				assert.NoError(t, err)
				assert.EqualValues(t, 2, offset)
			})
		}
		senders.Wait()
		assert.Len(t, a.State().GetInbox(), 1)
	})
}

func TestARunsRepeatedCallTakesEffectOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := agenttest.Start(t, streamstest.Start(t)).Agent(t, "/agents/a", "{}")
		under := func(key string) context.Context {
			return auth.With(t.Context(), &itxv1.Envelope{Grant: auth.Installed(nil, agenttest.Project), CallKey: key})
		}
		var heads []int64
		for range 2 {
			_, err := a.Message(under("run/1"), &agentsv1.MessageRequest{Text: "now"})
			require.NoError(t, err)
			_, err = a.Message(under("run/2"), &agentsv1.MessageRequest{Text: "later", AfterMs: 1000})
			require.NoError(t, err)
			require.NoError(t, a.Send(under("run/3"), "hello"))
			events, err := a.Append(under("run/4"), []*streamsv1.EventInput{{Type: "a"}, {Type: "b"}})
			require.NoError(t, err)
			heads = append(heads, events[1].GetOffset())
		}
		snapshot, err := a.Snapshot(t.Context(), 0)
		require.NoError(t, err)
		assert.Equal(t, []int64{6, 6, 6}, append(heads, snapshot.GetOffset()))
	})
}

func TestOnlyAMessageFromOutsideTheAgentsIsAUsers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a := agenttest.Start(t, streamstest.Start(t)).Agent(t, "/agents/a", "{}")
		member := auth.Installed(nil, agenttest.Project)
		for i, c := range []struct {
			caller *itxv1.Envelope
			kind   string
		}{
			{&itxv1.Envelope{Grant: member, Runs: []string{"run_agent_1"}}, journal.FromUser},
			{&itxv1.Envelope{Grant: member, Runs: []string{"run_1"}, AgentWaits: true}, journal.FromAgent},
			{&itxv1.Envelope{Grant: auth.ConfinedTo(&itxv1.Scope{Base: "/agents/b"})}, journal.FromAgent},
		} {
			_, err := a.Message(auth.With(t.Context(), c.caller), &agentsv1.MessageRequest{Text: "hello"})
			require.NoError(t, err)
			assert.Equal(t, c.kind, a.State().GetInbox()[i].GetMessage().GetKind(), i)
		}
	})
}

func TestTimersAndUnfinishedWorkOutlastAReplica(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node := streamstest.Start(t)
		first := agenttest.Start(t, node)
		for text, after := range map[string]int64{"now": 0, "later": 60_000} {
			_, err := first.Agent(t, "/agents/a", "{}").Message(t.Context(), &agentsv1.MessageRequest{Text: text, AfterMs: after})
			require.NoError(t, err)
		}
		first.Stop()

		inboxes := make(chan int, 10)
		second := agenttest.Start(t, node, func(ctx context.Context, a *agent.Agent, state *agentsv1.AgentState) error {
			inboxes <- len(state.GetInbox())
			return a.Sleep(ctx, func(*agentsv1.AgentState) bool { return true })
		})
		assert.Equal(t, 1, <-inboxes)
		assert.Equal(t, 2, <-inboxes)
		assert.Empty(t, second.Agent(t, "/agents/a", "").State().GetTimers())
	})
}

func TestASpawnersLimitsCoverItsAgents(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, agents := t.Context(), agenttest.Start(t, streamstest.Start(t))
		parent := agents.Agent(t, "/agents/a", `{"config":{"maxAutonomousTurns":2,"tokenBudget":100}}`)
		child := agents.Agent(t, "/agents/a/b", `{"spawnedBy":["/agents/gone","/agents/a"]}`)
		for _, want := range []bool{true, true, false} {
			allowed, err := agents.TakeTurn(ctx, child, child.State())
			require.NoError(t, err)
			require.Equal(t, want, allowed)
		}
		for _, a := range []*agent.Agent{parent, child} {
			assert.Equal(t, "autonomous-turns", a.State().GetPaused().GetReason())
			assert.Equal(t, parent.Path, a.State().GetPaused().GetAgent())
		}

		scope := &itxv1.Scope{Project: agenttest.Project, Base: child.Path}
		payer, err := agents.PayerOf(ctx, &itxv1.Envelope{Grant: auth.ConfinedTo(scope), Origin: scope})
		require.NoError(t, err)
		require.NoError(t, agents.Charge(ctx, agenttest.Project, child.Path, payer.Caps, &agentsv1.Usage{InputTokens: 60, OutputTokens: 40, Usd: 0.5}))
		assert.EqualValues(t, 100, payer.Caps[2].Spent())

		require.NoError(t, parent.Resume(ctx))
		assert.True(t, child.Until(ctx, time.Now().Add(time.Minute), func(state *agentsv1.AgentState) bool { return state.GetPaused() == nil }), "the child goes on too")
		assert.Zero(t, payer.Caps[2].Spent())
		assert.JSONEq(t, `{"tokens":100,"usd":0.5}`, string(apijson.Marshal(parent.State().GetTotal())))
		assert.Empty(t, parent.State().GetSummary().GetWaitingFor())
	})
}

func TestAFullProjectStillSettlesWhatHasBegun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, node := t.Context(), streamstest.Start(t)
		node.Quota = 64 << 10
		node.Restart()
		a := agenttest.Start(t, node).Agent(t, "/agents/a", "{}")
		var err error
		for i := 0; i < 100 && err == nil; i++ {
			err = a.Record(ctx, journal.Say(journal.Progress, strings.Repeat("x", 32<<10)))
			time.Sleep(time.Second)
		}
		require.Equal(t, errs.OverQuota, errs.ReasonOf(err))
		for _, eventType := range []string{journal.RequestCancelled, journal.ScriptSettled, journal.DeliverySettled} {
			require.NoError(t, a.Record(ctx, journal.WaitFor(journal.Timer), &streamsv1.EventInput{Type: eventType, Payload: "{}"}), eventType)
		}
		_, err = a.Append(ctx, []*streamsv1.EventInput{{Type: "order-settled"}})
		assert.Equal(t, errs.OverQuota, errs.ReasonOf(err))
	})
}
