package cli

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	"github.com/itx/itx/internal/wire/value"
)

func TestALifetimeMayBeInDays(t *testing.T) {
	for text, want := range map[string]time.Duration{"30d": 720 * time.Hour, "90m": 90 * time.Minute} {
		got, err := parseLifetime(text)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	for _, text := range []string{"30", "d", "-1d", "999999d"} {
		_, err := parseLifetime(text)
		assert.Error(t, err, text)
	}
}

func TestAUsageLineSaysHowManyArgumentsACommandTakes(t *testing.T) {
	for use, want := range map[string][]int{
		"list": {0}, "seek STREAM KEY": {2}, "list [PREFIX]": {0, 1}, "append STREAM [FILE | JSON | -]": {1, 2},
		"invoke PATH [ARG]...": {1, 2, 3}, "chat AGENT [MESSAGE…]": {1, 2, 3},
	} {
		var taken []int
		for n := range 4 {
			if command(use, "").ValidateArgs(make([]string, n)) == nil {
				taken = append(taken, n)
			}
		}
		assert.Equal(t, want, taken, use)
	}
}

func TestAScalarIsJSONUnlessAFileHasItsName(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("2027", nil, 0o600))
	for source, want := range map[string]bool{`{"a"`: true, `"text"`: true, "5": true, "2027": false, "-": false, "missing.json": false} {
		assert.Equal(t, want, isInlineJSON(source), source)
	}
}

func TestAGatedFetchIsListedByItsURL(t *testing.T) {
	request := value.Request{Method: "POST", URL: "https://a.example/pay"}.Value()
	assert.Equal(t, "fetch POST https://a.example/pay", callSummary(&egressv1.Call{Path: []string{"fetch"}, Args: string(value.Array(request))}))
	assert.Equal(t, "shop.refund [5]", callSummary(&egressv1.Call{Path: []string{"shop", "refund"}, Args: "[5]"}))
}
