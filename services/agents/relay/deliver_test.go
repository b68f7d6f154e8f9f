package relay

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/agents/agent/agenttest"
	"github.com/itx/itx/services/agents/channels"
	"github.com/itx/itx/services/agents/connections"
	"github.com/itx/itx/services/agents/journal"
	"github.com/itx/itx/services/streams/streamstest"
)

// oneConnection finds a connection of its kind by any name.
type oneConnection struct{ kind channels.Kind }

func (o oneConnection) Find(context.Context, string, string, string) (*connections.Connection, error) {
	return &connections.Connection{Kind: o.kind}, nil
}

// A flaky channel sends a word at a time. Its first sends fail with its errors.
type flaky struct {
	channels.Kind
	errors   []error
	attempts []string
}

func (*flaky) Render(text string) []string { return strings.Fields(text) }

func (f *flaky) Send(_ context.Context, _ channels.Link, _ *agentsv1.Route, _, text string) (err error) {
	if len(f.attempts) < len(f.errors) {
		err = f.errors[len(f.attempts)]
	}
	f.attempts = append(f.attempts, text)
	return err
}

// A searchable channel can also say whether a part has arrived.
type searchable struct {
	*flaky
	arrived bool
}

func (s searchable) Find(context.Context, channels.Link, *agentsv1.Route, string, string) (bool, error) {
	return s.arrived, nil
}

func TestAPartIsSentAgainOnlyIfItIsKnownNotToHaveArrived(t *testing.T) {
	cutOff, busy := errs.Timeout.Errorf("no reply"), &channels.RetryError{Err: errors.New("busy"), After: time.Minute}
	for name, c := range map[string]struct {
		errors   []error
		arrived  *bool
		attempts string
	}{
		"all is well":                {attempts: "a b"},
		"a temporary refusal":        {errors: []error{busy, busy}, attempts: "a a a b"},
		"a final refusal":            {errors: []error{errs.Forbidden.Errorf("no")}, attempts: "a"},
		"an outcome that is unknown": {errors: []error{cutOff}, attempts: "a b"},
		"a part that had arrived":    {errors: []error{cutOff}, arrived: new(true), attempts: "a b"},
		"a part that was lost":       {errors: []error{cutOff}, arrived: new(false), attempts: "a a b"},
		"endless refusals":           {errors: slices.Repeat([]error{busy}, 100), attempts: strings.TrimSpace(strings.Repeat("a ", maxDeliveries))},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				channel := &flaky{errors: c.errors}
				r := &Relay{Connections: oneConnection{channel}}
				if c.arrived != nil {
					r.Connections = oneConnection{searchable{channel, *c.arrived}}
				}
				a := agenttest.Start(t, streamstest.Start(t), r.Deliver).Agent(t, "/agents/a", "{}")
				received := processor.Event(journal.MessageReceived, &agentsv1.MessageReceived{Route: &agentsv1.Route{Kind: "any"}})
				require.NoError(t, a.Record(t.Context(), received, journal.Say(journal.Answer, "a b")))
				require.True(t, a.Until(t.Context(), time.Now().Add(time.Hour), func(state *agentsv1.AgentState) bool { return len(state.GetOutbox()) == 0 }))
				assert.Equal(t, c.attempts, strings.Join(channel.attempts, " "))
			})
		})
	}
}
