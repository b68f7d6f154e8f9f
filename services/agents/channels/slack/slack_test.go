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
		`"type":"app_mention","user":"U1"`:                          "C1/2.0 true",
		`"type":"message","user":"U1","text":"hi <@BOT>"`:           "C1/2.0 true",
		`"type":"message","user":"U1","channel_type":"im"`:          "C1/2.0 true",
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
