package cli

import (
	"context"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"

	"github.com/itx/itx/client"
	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	"github.com/itx/itx/internal/cli/stdio"
	"github.com/itx/itx/internal/wire/value"
)

func TestALifetimeMayBeInDays(t *testing.T) {
	for text, want := range map[string]time.Duration{"30d": 720 * time.Hour, "90m": 90 * time.Minute} {
		got, err := parseAge(text)
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	for _, text := range []string{"30", "d", "-1d", "999999d"} {
		_, err := parseAge(text)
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

// contestedRules is a list of rules to which someone else adds one just after it is first read.
type contestedRules struct {
	egressv1.EgressServiceClient
	rules    []*egressv1.Rule
	revision int
}

func (c *contestedRules) GetRules(context.Context, *egressv1.GetRulesRequest, ...grpc.CallOption) (*egressv1.GetRulesResponse, error) {
	reply := &egressv1.GetRulesResponse{Rules: slices.Clone(c.rules), Revision: strconv.Itoa(c.revision)}
	if c.revision == 0 {
		c.rules, c.revision = []*egressv1.Rule{{Key: "theirs"}}, 1
	}
	return reply, nil
}

func (c *contestedRules) SetRules(_ context.Context, r *egressv1.SetRulesRequest, _ ...grpc.CallOption) (*egressv1.SetRulesResponse, error) {
	if r.GetIfMatch() != "" && r.GetIfMatch() != strconv.Itoa(c.revision) {
		return nil, client.Conflict.Errorf("the rules have changed")
	}
	c.rules, c.revision = r.GetRules(), c.revision+1
	return new(egressv1.SetRulesResponse), nil
}

func TestAnEditKeepsARuleThatWasSavedMeanwhile(t *testing.T) {
	server := new(contestedRules)
	require.NoError(t, editRules(t.Context(), session{egress: server}, func(rules []*egressv1.Rule) ([]*egressv1.Rule, error) {
		return append(rules, &egressv1.Rule{Key: "ours"}), nil
	}))
	require.Len(t, server.rules, 2)
	assert.Equal(t, "theirs", server.rules[0].GetKey())
}

func TestAReplayResolvesTheImportsOfItsCode(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.WriteFile("main.ts", []byte(`import { n } from "./missing.ts"; export default async () => n;`), 0o600))
	assert.ErrorContains(t, replay(t.Context(), &app{io: stdio.New()}, new(client.TraceFile), "main.ts"), "./missing.ts")
}
