package cli

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/client"
	"github.com/itx/itx/internal/cli/stdio"
)

func TestEveryFormOfEventsGivesTheSame(t *testing.T) {
	const first, second = `{"type":"a","payload":{"z":9007199254740993, "a":"\u0000"}}`, `{"type":"b"}`
	for _, text := range []string{
		first + "\n" + second,
		first + "\r\n\r\n" + second + "\r\n",
		first + second,
		"[" + first + ",\n" + second + "]",
		`{"events": [` + first + "," + second + "]}",
	} {
		events, err := parseEvents("in", text, "")
		require.NoError(t, err, text)
		require.Len(t, events, 2, text)
		assert.Equal(t, client.JSON(`{"z":9007199254740993, "a":"\u0000"}`), events[0].Payload)
		assert.Equal(t, "b", events[1].Type)
	}
}

func TestAFaultInEventsNamesItsLine(t *testing.T) {
	const good = `{"type":"a"}`
	for text, want := range map[string]string{
		good + "\n" + `{"type":"a",}`:              "in, line 2: malformed JSON",
		good + "\n\n" + `{"type":"a"` + "\n":       "in, line 3: malformed JSON",
		good + "\n" + `{"kind":"a"}`:               `in, line 2: unknown field "kind"`,
		"\n[\n" + good + ",\n{}\n]":                "in, line 4: type",
		"{\"events\":\n[\n" + good + ",\n7\n]}":    "in, line 4: expected an object",
		good + "\n" + `{"type":"a","metadata":[]}`: "in, line 2: metadata must be a JSON object",
		" \n": "in has no events",
		`{"type":"a","payload":"` + big(1<<20) + `"}`: "in, line 1: the event has 1048578 bytes",
	} {
		_, err := parseEvents("in", text, "")
		assert.ErrorContains(t, err, want, "%.60s", text)
	}
}

func big(n int) string { return strings.Repeat("x", n) }

func TestPrintableLeavesNothingForATerminalToObey(t *testing.T) {
	assert.Equal(t, "a\\u001b[2K\\u000db\n\\u202ec\té", stdio.Printable("a\x1b[2K\rb\r\n\u202ec\té"))
}
