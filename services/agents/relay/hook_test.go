package relay

import (
	"context"
	"net/http"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	"github.com/itx/itx/services/agents/agent/agenttest"
	"github.com/itx/itx/services/agents/channels"
	"github.com/itx/itx/services/agents/connections"
	"github.com/itx/itx/services/streams/streamstest"
)

// An echo channel reads the body of a request as both a message's id and its text. Each is from "Ann".
type echo struct{ channels.Kind }

func (echo) Receive(_ context.Context, _ channels.Link, _ http.Header, body []byte) (channels.Inbound, error) {
	return channels.Inbound{Thread: []string{"t"}, ID: string(body), Text: string(body), Names: []string{"Ann"}, Route: new(agentsv1.Route)}, nil
}

// allowing finds a connection that allows some senders.
type allowing []string

func (a allowing) Find(_ context.Context, _, kind, name string) (*connections.Connection, error) {
	return &connections.Connection{Kind: echo{}, Link: channels.Link{Channel: &agentsv1.Channel{Kind: kind, Name: name, AllowSenders: a}}}, nil
}

func TestAHookGivesAnAllowedSendersMessageOnceToItsThreadsAgent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		replica := agenttest.Start(t, streamstest.Start(t))
		own, other := replica.Agent(t, "/agents/echo/work/t", `{"channel":"echo"}`), replica.Agent(t, "/agents/echo/taken/t", "{}")
		post := func(connection, text string, allowed ...string) {
			r := &Relay{Agents: replica.Set, Connections: allowing(allowed), Log: replica.Log}
			_, err := r.Hook(t.Context(), agenttest.Project, &agentsv1.HookRequest{Kind: "echo", Connection: connection, Body: []byte(text)})
			require.NoError(t, err)
		}
		post("work", "a", "ann")
		post("work", "a", "ann")
		post("work", "b", "bob")
		post("work", "c")
		post("work", "d", "*")
		post("taken", "e", "*")
		var texts string
		for _, input := range own.State().GetInbox() {
			texts += input.GetMessage().GetText()
		}
		assert.Equal(t, "ad", texts)
		assert.Empty(t, other.State().GetInbox(), "the connection did not make this agent")
	})
}
