package journal

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/processor/processortest"
	"github.com/itx/itx/internal/wire/apijson"
)

func TestTheRuntimeIsDerivedFromEachEvent(t *testing.T) {
	state := new(agentsv1.AgentState)
	var since int64
	was := ""
	// Each runtime is: pending, runnable; scheduled, requested, started; running scripts.
	for i, step := range [][3]string{
		{Created, `{"config":{}}`, "00 000 0"},
		{MessageReceived, `{"text":"a","kind":"user"}`, "11 100 0"},
		{MessageReceived, `{"text":"b","kind":"user"}`, "22 100 0"},
		{RequestStarted, `{"attempt":1}`, "00 001 0"},
		{"a caller's own", `1`, "00 001 0"},
		{RequestFailed, `{}`, "00 010 0"},
		{RequestStarted, `{"attempt":2}`, "00 001 0"},
		{MessageReceived, `{"text":"c","kind":"agent"}`, "10 001 0"},
		{RequestCompleted, `{"calls":[{"id":"1"},{"id":"2"}],"usage":{"inputTokens":5,"outputTokens":2}}`, "10 000 1"},
		{ScriptSettled, `{"callId":"1","state":"succeeded"}`, "20 000 1"},
		{ScriptSettled, `{"callId":"2","state":"failed"}`, "33 100 0"},
		{Paused, `{}`, "30 000 0"},
		{Configured, `{"config":{}}`, "33 100 0"},
		{RequestStarted, `{"attempt":1}`, "00 001 0"},
		{RequestCompleted, `{"calls":[{"id":"3"},{"id":"4"}]}`, "00 000 1"},
		{ScriptSettled, `{"callId":"3","state":"interrupted","awaits":["apr_1"]}`, "00 000 1"},
		{ScriptSettled, `{"callId":"4","state":"skipped"}`, "00 000 0"},
		{Created, `{"config":{"model":"a second creation"}}`, "00 000 0"},
		{MessageReceived, `{"text":"d","kind":"approval","from":"apr_1"}`, "11 100 0"},
	} {
		Reduce(state, &streamsv1.Event{Offset: int64(i + 1), Type: step[0], Payload: step[1]})
		r := state.GetRuntimeChange().GetRuntime()
		triggers, requests := r.GetTriggers(), r.GetLlmRequests()
		require.Equal(t, step[2], fmt.Sprintf("%d%d %d%d%d %d", triggers.GetPending(), triggers.GetRunnable(),
			requests.GetScheduled(), requests.GetRequested(), requests.GetStarted(), r.GetRunningScripts()), "after event %d", i+1)
		if step[2] != was {
			was, since = step[2], int64(i+1)
		}
		require.Equal(t, since, state.GetRuntimeChange().GetSinceOffset())
	}
	var roles []string
	for _, entry := range state.GetHistory() {
		roles = append(roles, entry.GetRole())
	}
	assert.Equal(t, "user user assistant tool tool user assistant tool tool", strings.Join(roles, " "), "input never comes between a call and its result")
	assert.JSONEq(t, `{"autonomousTurns":1,"tokens":7}`, string(apijson.Marshal(state.GetSpent())))
	assert.Empty(t, state.GetAwaits())
	assert.Empty(t, state.GetConfig().GetModel())
}

func TestAnAgentRefoldsFromAnySnapshot(t *testing.T) {
	birth := &streamsv1.Event{Type: Created, Payload: "{}"}
	// An agent ignores all before its first creation, and any later one.
	born := processor.Processor[*agentsv1.AgentState]{Reduce: func(state *agentsv1.AgentState, e *streamsv1.Event) {
		Reduce(state, birth)
		Reduce(state, e)
	}}
	processortest.Run(t, born, processortest.Payloads{
		Configured: &agentsv1.Configured{}, Charged: &agentsv1.Charged{}, Paused: &agentsv1.Paused{}, Resumed: &agentsv1.Paused{},
		MessageScheduled: &agentsv1.MessageScheduled{}, MessageReceived: &agentsv1.MessageReceived{}, CapabilitiesDescribed: &agentsv1.CapabilitiesDescribed{},
		RequestStarted: &agentsv1.LlmRequestStarted{}, RequestFailed: &agentsv1.LlmRequestFailed{}, RequestCompleted: &agentsv1.LlmRequestCompleted{},
		ScriptSettled: &agentsv1.ScriptSettled{}, TurnEnded: &agentsv1.TurnEnded{}, HistoryCompacted: &agentsv1.HistoryCompacted{},
		Forked: &agentsv1.Forked{}, Stopped: &agentsv1.Paused{}, Unpaused: &agentsv1.Paused{}, SpawnedPaused: &agentsv1.SpawnedPaused{}, RunWaiting: &agentsv1.WaitingRun{},
		TimerCancelled: &agentsv1.TimerCancelled{}, Reprompted: &agentsv1.Reprompted{}, RequestCancelled: &agentsv1.LlmRequestCancelled{},
		MessageSent: &agentsv1.MessageSent{}, DeliveryStarted: &agentsv1.Delivery{}, DeliverySettled: &agentsv1.Delivery{}, ChannelCleared: &agentsv1.ChannelCleared{},
	}, nil)
}
