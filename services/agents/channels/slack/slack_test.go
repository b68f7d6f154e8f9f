package slack

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/tidwall/gjson"
)

func TestWhichEventsReachAnAgent(t *testing.T) {
	for fields, want := range map[string]string{
		`"type":"app_mention","user":"U1"`:                      "C1/2.0 true",
		`"type":"message","user":"U1","text":"hi <@BOT>"`:       "C1/2.0 true",
		`"type":"message","user":"U1","channel_type":"im"`:      "C1/direct true",
		`"type":"message","user":"U1","subtype":"me_message"`:   "C1/2.0 false",
		`"type":"message","user":"U1","subtype":"channel_join"`: " false",
		`"type":"message","subtype":"message_changed","message":{"user":"U1","ts":"1.5","thread_ts":"1.0","text":"b"},"previous_message":{"text":"a"}`: "C1/1.0 false",
		`"type":"message","user":"U1","thread_ts":"1.0"`:            "C1/1.0 false",
		`"type":"message","user":"BOT"`:                             " false",
		`"type":"message","user":"U1","bot_id":"B1"`:                " false",
		`"type":"message","user":"U1","subtype":"message_changed"`:  " false",
		`"type":"app_mention","user":"U1","thread_ts":"../another"`: " false",
	} {
		inbound := read(gjson.Parse(`{"authorizations":[{"is_bot":true,"user_id":"BOT"}],"event":{"channel":"C1","ts":"2.0",` + fields + `}}`))
		assert.Equal(t, want, fmt.Sprint(strings.Join(inbound.Thread, "/"), " ", inbound.StartsAgent), fields)
	}
}

func TestRenderUsesSlacksFormatAndAddsNoOther(t *testing.T) {
	for text, want := range map[string]string{
		"# Total\n**a** *b* ~~c~~ `d`":     "*Total*\n\n*a* _b_ ~c~ `d`",
		"**one\ntwo**":                     "*one*\n*two*",
		"<!channel> <@U1> a_b 2 * 3":       "&lt;!channel&gt; &lt;@U1&gt; a_b 2 * 3",
		`\*no\*`:                           "\u2060*no*",
		"[bank](https://x.example/?a|b&c)": "bank (<https://x.example/?a%7Cb&amp;c>)",
		"````\n```\n<!here>\n````":         "```\n`\u2060`\u2060`\n&lt;!here&gt;\n```",
		"[@here](!here) [a](slack://open)": "@here (!here) a (slack://open)",
	} {
		assert.Equal(t, []string{want}, Kind{}.Render(text))
	}
}
