package notify

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/services/agents/channels/slack"
)

func TestANoticeShowsTheWholeCallAsTextOrOnlyALink(t *testing.T) {
	a := &egressv1.Approval{
		Id: "apr_1", State: "pending", Url: "https://itx.example/#/a", ContextName: "acme", Reasons: []string{"a gate"},
		RequestedBy: &streamsv1.Source{Agent: "/agents/desk"}, Call: &egressv1.Call{Path: []string{"shop", "refund"}, Args: "[{\"to\":\"<!here>\n```\n*x*\u202e\"}]"},
	}
	notice := noticeOf(a, slack.Kind{}.Fits)
	assert.True(t, notice.Buttons)
	assert.Equal(t, []string{"*A call waits for approval*\n\n```\nAsked by: the agent /agents/desk in acme\nHeld because: a gate\nExpires: 1970-01-01 00:00 UTC\n```\n\n" +
		"```\nitx.shop.refund({\"to\":\"&lt;!here&gt;\n`\u2060`\u2060`\n*x*\\u202e\"})\n```\n\n<https://itx.example/#/a>"}, slack.Kind{}.Render(notice.Text))

	a.Call.Args = `["` + strings.Repeat("<", 600) + `"]`
	notice = noticeOf(a, slack.Kind{}.Fits)
	assert.False(t, notice.Buttons)
	assert.Regexp(t, `^[^<]*too long[^<]*<https://itx.example/#/a>$`, notice.Text)

	a.Url = "/#/acme/approvals/apr_1"
	assert.Regexp(t, `It is the approval apr_1 in the console\.$`, noticeOf(a, slack.Kind{}.Fits).Text)
}

func TestAPersonIsToldOnlyOfWhatTheyMayDecide(t *testing.T) {
	people := []person{
		{&registryv1.Person{Email: "ann@example.com", SlackId: "UANN"}, true},
		{&registryv1.Person{Email: "bob@example.com", SlackId: "UBOB"}, false},
		{&registryv1.Person{Email: "cy@example.com"}, true},
	}
	for to, want := range map[string][]string{
		"": {"UANN"}, "Ann@example.com": {"UANN"}, "UANN": {"UANN"}, "UBOB": nil, "bob@example.com": nil, "stranger@example.com": nil, "C1": {"C1"},
	} {
		assert.Equal(t, want, addresses(&agentsv1.Notifier{To: to}, slack.Kind{}, people), to)
	}
}
