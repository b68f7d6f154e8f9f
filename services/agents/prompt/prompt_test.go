package prompt

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	"github.com/itx/itx/sdk/typescript"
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

func TestASmallWindowLeavesOutTheTypes(t *testing.T) {
	state := &agentsv1.AgentState{FirstDescribed: "- itx.fetch", Config: &agentsv1.AgentConfig{Instructions: new("Be brief.")}}
	assert.Contains(t, System("/agents/a", state, 1_000_000), typescript.Types)
	small := System("/agents/a", state, 1000)
	assert.NotContains(t, small, typescript.Types)
	assert.Regexp(t, `(?s)- itx.fetch.*Your path is /agents/a\.\n\nBe brief\.$`, small)
}
