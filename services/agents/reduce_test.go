package agents

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/services/agents/model"
)

func TestTheRuntimeIsDerivedFromEachEvent(t *testing.T) {
	state := new(agentsv1.AgentState)
	var since int64
	was := ""
	// Each runtime is: pending, runnable; scheduled, requested, started; running scripts.
	for i, step := range [][3]string{
		{created, `{"config":{}}`, "00 000 0"},
		{messageReceived, `{"text":"a","kind":"user"}`, "11 100 0"},
		{messageReceived, `{"text":"b","kind":"user"}`, "22 100 0"},
		{requestStarted, `{"attempt":1}`, "00 001 0"},
		{"a caller's own", `1`, "00 001 0"},
		{requestFailed, `{}`, "00 010 0"},
		{requestStarted, `{"attempt":2}`, "00 001 0"},
		{messageReceived, `{"text":"c","kind":"agent"}`, "10 001 0"},
		{requestCompleted, `{"calls":[{"id":"1"},{"id":"2"}],"usage":{"inputTokens":5,"outputTokens":2}}`, "10 000 1"},
		{scriptSettled, `{"callId":"1","state":"succeeded"}`, "20 000 1"},
		{scriptSettled, `{"callId":"2","state":"failed"}`, "33 100 0"},
		{paused, `{}`, "30 000 0"},
		{configured, `{"config":{}}`, "33 100 0"},
		{requestStarted, `{"attempt":1}`, "00 001 0"},
		{requestCompleted, `{"calls":[{"id":"3"},{"id":"4"}]}`, "00 000 1"},
		{scriptSettled, `{"callId":"3","state":"interrupted","awaits":["apr_1"]}`, "00 000 1"},
		{scriptSettled, `{"callId":"4","state":"skipped"}`, "00 000 0"},
		{created, `{"config":{"model":"a second creation"}}`, "00 000 0"},
		{messageReceived, `{"text":"d","kind":"approval","from":"apr_1"}`, "11 100 0"},
	} {
		reduceAgent(state, &streamsv1.Event{Offset: int64(i + 1), Type: step[0], Payload: step[1]})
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

func factOf(path string, offset int64, eventType, payload string) *streamsv1.Event {
	return &streamsv1.Event{Type: eventType, Payload: payload, Source: &streamsv1.Source{
		CopiedFrom: &streamsv1.Provenance{Path: path, Offset: offset, CreatedAt: timestamppb.New(time.Unix(offset, 0))},
	}}
}

func TestTheCatalogRefusesFactsThatBreakItsModel(t *testing.T) {
	state := new(agentsv1.AgentDatabase)
	require.NoError(t, reduceCatalog(state, factOf("/agents/a", 1, created, `{"path":"/agents/forged"}`)))
	require.NotNil(t, state.GetAgents()["/agents/a"])
	before := proto.CloneOf(state)
	for words, fact := range map[string]*streamsv1.Event{
		"second creation":     factOf("/agents/a", 2, created, `{}`),
		"before its creation": factOf("/agents/b", 2, summaryUpdated, `{"title":"B"}`),
		"no provenance":       {Type: created, Payload: `{"path":"/agents/c"}`},
		"must be a string":    factOf("/agents/a", 2, summaryUpdated, `{"title":1}`),
	} {
		require.ErrorContains(t, reduceCatalog(state, fact), words)
		assert.True(t, proto.Equal(before, state), words)
	}
}

func TestAStaleClearLeavesANewerWait(t *testing.T) {
	catalog, own := new(agentsv1.AgentDatabase), new(agentsv1.AgentState)
	for i, step := range [][3]string{
		{created, `{}`, ""},
		{summaryUpdated, `{"waitingFor":"timer"}`, "timer"},
		{summaryUpdated, `{"waitingFor":"user_input"}`, "user_input"},
		{summaryUpdated, `{"waitingFor":null,"clearWaitingForThroughOffset":2}`, "user_input"},
		{summaryUpdated, `{"title":"T"}`, "user_input"},
		{summaryUpdated, `{"waitingFor":null,"clearWaitingForThroughOffset":3}`, ""},
		{summaryUpdated, `{"waitingFor":"timer"}`, "timer"},
		{summaryUpdated, `{"waitingFor":null}`, ""},
	} {
		require.NoError(t, reduceCatalog(catalog, factOf("/agents/a", int64(i+1), step[0], step[1])))
		reduceAgent(own, &streamsv1.Event{Offset: int64(i + 1), Type: step[0], Payload: step[1]})
		assert.Equal(t, step[2], own.GetSummary().GetWaitingFor(), "after event %d", i+1)
		assert.True(t, proto.Equal(own.GetSummary(), catalog.GetAgents()["/agents/a"].GetSummary()))
	}
	assert.Empty(t, catalog.GetWaitingForSinceOffsets())
}

func TestCompactionKeepsCallsWithTheirResults(t *testing.T) {
	history := func(roles string, size int) (entries []*agentsv1.Entry) {
		for role := range strings.FieldsSeq(roles) {
			entries = append(entries, &agentsv1.Entry{Role: role, Text: strings.Repeat("x", size)})
		}
		return entries
	}
	long := history(strings.Repeat("user assistant tool tool assistant ", 8), 100)
	for room := 100; room < 20_000; room += 100 {
		at := cut(long, room)
		require.GreaterOrEqual(t, at, len(long)/2)
		require.True(t, at == len(long) || long[at].GetRole() != model.Tool)
	}
	assert.Equal(t, 2, cut(history("user assistant user", 400), 1000), "the last message stays, though it is over a quarter")
	assert.Equal(t, 3, cut(history("user assistant tool", 400), 1000), "an exchange that does not fit is summarized too")
}
