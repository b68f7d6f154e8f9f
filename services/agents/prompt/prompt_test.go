package prompt

import (
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/services/agents/model"
)

func TestCompactionKeepsCallsWithTheirResults(t *testing.T) {
	history := func(roles string, size int) (entries []*agentsv1.Entry) {
		for role := range strings.FieldsSeq(roles) {
			entries = append(entries, &agentsv1.Entry{Role: role, Text: strings.Repeat("x", size)})
		}
		return entries
	}
	long := history(strings.Repeat("user assistant tool tool assistant ", 8), 100)
	for room := 100; room < 20_000; room += 100 {
		at := Cut(long, room)
		require.GreaterOrEqual(t, at, len(long)/2)
		require.True(t, at == len(long) || long[at].GetRole() != model.Tool)
	}
	assert.Equal(t, 2, Cut(history("user assistant user", 400), 1000), "the last message stays, though it is over a quarter")
	assert.Equal(t, 3, Cut(history("user assistant tool", 400), 1000), "an exchange that does not fit is summarized too")
}

func TestALongTranscriptLosesItsMiddle(t *testing.T) {
	text := Transcript([]*agentsv1.Entry{{Role: model.User, Text: "first" + strings.Repeat("é", 1000) + "last"}}, 301)
	assert.Regexp(t, `(?s)^## user\nfirst.*left out here.*last\n$`, text)
	assert.True(t, utf8.ValidString(text))
	assert.Less(t, len(text), 400)
}

func TestTheInstructionsLeadAndTheDateEnds(t *testing.T) {
	state := &agentsv1.AgentState{FirstDescribed: "- itx.fetch\n", FirstDate: "2027-01-02", Config: &agentsv1.AgentConfig{Instructions: new("Be brief.")}}
	assert.Regexp(t, `(?s)^Be brief\..*- itx.fetch\n\nToday is Saturday, 2027-01-02 \(UTC\)\.$`, System(state))
}

func TestEachMountHasALineAndOnlyChangesAreSent(t *testing.T) {
	var mounts []*registryv1.Entry
	for i := range 21 {
		name := fmt.Sprint("api", i)
		mounts = append(mounts, &registryv1.Entry{Name: name, Path: []string{name}, Instructions: "An API.\nOf ours.", Types: strings.Repeat("x", 16<<10), Members: 300})
	}
	now := time.Date(2027, 1, 2, 0, 0, 0, 0, time.UTC)
	before := Describe(mounts[:20], nil, false)
	assert.Equal(t, 20, strings.Count(before, "\n"))
	state := &agentsv1.AgentState{Described: before, Date: "2027-01-02", History: []*agentsv1.Entry{{}}}
	assert.Nil(t, Changes(state, before, now))

	denied := []*registryv1.Guard{{Path: []string{"api3"}, Verdict: "deny"}, {Path: []string{"api4", "refund"}, Verdict: "hold", Condition: "args[0] > 5"}}
	assert.Equal(t, `[Today is Sunday, 2027-01-03 (UTC).
New or changed among your capabilities:
- itx.api20: An API. Of ours. (300 functions; search for them)
- A call of itx.api3 is denied
- A call of itx.api4.refund needs approval if args[0] > 5

No longer so:
- itx.api3
]`, Changes(state, Describe(mounts, denied, false), now.AddDate(0, 0, 1)).GetChanges())
}

func TestReasoningIsValidOnlyAfterItsOwnPrefixAndForItsOwnModel(t *testing.T) {
	history := []*agentsv1.Entry{{Role: model.User, Text: "a"}}
	_, scope, err := Messages(t.Context(), "ai/m", "system", history, nil)
	require.NoError(t, err)
	history = append(history, &agentsv1.Entry{Role: model.Assistant, Text: "b", Reasoning: "{}", ReasoningScope: scope})
	for _, c := range []struct {
		source, system, first string
		kept, changed         bool
	}{{"ai/m", "system", "a", true, false}, {"ai/m", "other", "a", true, true}, {"ai/m", "system", "a summary", true, true}, {"ai/n", "system", "a", false, false}} {
		history[0].Text = c.first
		messages, _, err := Messages(t.Context(), c.source, c.system, history, nil)
		require.NoError(t, err)
		assert.Equal(t, []bool{c.kept, c.changed}, []bool{messages[1].Reasoning != "", messages[1].PrefixChanged}, c)
	}
}
