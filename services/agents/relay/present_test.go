package relay

import (
	"context"
	"errors"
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
	"github.com/itx/itx/services/agents/agent/agenttest"
	"github.com/itx/itx/services/agents/channels"
	"github.com/itx/itx/services/agents/journal"
	"github.com/itx/itx/services/streams/streamstest"
)

// A canvas is a channel that keeps what is painted on it, and says that each call failed.
type canvas struct {
	channels.Kind
	mu      sync.Mutex
	painted []string
}

func (c *canvas) paint(what string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.painted = append(c.painted, what)
	return errors.New("missing_scope")
}

func (c *canvas) Mark(_ context.Context, _ channels.Link, message *agentsv1.Route, marked bool) error {
	return c.paint(fmt.Sprint(message.GetMessage(), " ", marked))
}

func (c *canvas) Status(_ context.Context, _ channels.Link, _ *agentsv1.Route, status string) error {
	return c.paint("status " + status)
}

// after lets time pass, and returns what has been painted since it was last asked.
func (c *canvas) after(d time.Duration) string {
	time.Sleep(d)
	synctest.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	defer func() { c.painted = nil }()
	return strings.Join(c.painted, ", ")
}

func TestAChannelShowsTheRuntime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, node, c := t.Context(), streamstest.Start(t), new(canvas)
		var log *strings.Builder
		r := &Relay{Connections: oneConnection{c}}
		// takeOver starts a replica that runs only the presenter, and returns the function that commits to its agent.
		takeOver := func() (commit func(eventType, payload string), stop func()) {
			replica := agenttest.Start(t, node, r.Presenter())
			log = replica.Logged
			a := replica.Agent(t, "/agents/a", "{}")
			return func(eventType, payload string) {
				require.NoError(t, a.Record(ctx, &streamsv1.EventInput{Type: eventType, Payload: payload}))
			}, replica.Stop
		}
		commit, stop := takeOver()
		mention := func(ts string) {
			commit(journal.MessageReceived, `{"route":{"kind":"slack","connection":"work","presented":true,"message":"`+ts+`"}}`)
		}
		reply := func() {
			commit(journal.RequestStarted, `{}`)
			commit(journal.RequestCompleted, `{}`)
		}
		mention("1")
		assert.Equal(t, "status is thinking…, 1 true", c.after(0))
		assert.Equal(t, "status is thinking…", c.after(100*time.Second), "it is painted again before it expires")
		reply()
		assert.Empty(t, c.after(900*time.Millisecond))
		mention("2")
		assert.Equal(t, "2 true", c.after(2*time.Second), "new work cancels the idle paint")
		commit(journal.SummaryUpdated, `{"activity":"Reading"}`)
		assert.Equal(t, "status Reading", c.after(0))
		assert.Equal(t, 1, strings.Count(log.String(), "missing_scope"), "a failure is reported once")

		stop()
		commit, stop = takeOver()
		assert.Equal(t, "status Reading", c.after(0), "the next holder paints the state, and marks nothing again")
		reply()
		assert.Empty(t, c.after(900*time.Millisecond))
		stop()
		assert.Empty(t, c.after(time.Minute), "a stop cancels the idle paint")
		_, stop = takeOver()
		assert.Equal(t, "status , 1 false, 2 false", c.after(1100*time.Millisecond))
		stop()
		_, stop = takeOver()
		assert.Empty(t, c.after(time.Minute), "a replay repeats nothing")
		stop()
	})
}
