package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheReadmeLeadsToAnApprovedCall(t *testing.T) {
	t.Parallel()
	g := followGuide(t, "README.md")
	assert.Contains(t, g.sh("itx approvals list --state approved"), "shop.refund")
}

func TestTheGuideToAGatewayForACodingAgent(t *testing.T) {
	t.Parallel()
	g := followGuide(t, "docs/guides/coding-agent.md")
	assert.NotContains(t, g.sh("itx tokens list"), "laptop")
}

func TestTheGuideToALongWorkflow(t *testing.T) {
	t.Parallel()
	g := followGuide(t, "docs/guides/workflow.md")
	assert.Equal(t, 1, strings.Count(g.sh("itx streams read /receipts"), "refunded $80 of order 42"))
}

func TestThePageOnSetupsStartsWithAFileThatApplies(t *testing.T) {
	t.Parallel()
	g := followGuide(t, "docs/setup.md")
	assert.Equal(t, "no changes", g.sh("itx apply"))
}

func TestThePagesOnSecurityAndLimitsShowWhatTheirExamplesPrint(t *testing.T) {
	t.Parallel()
	assert.NotContains(t, followGuide(t, "docs/security.md").sh("itx runs list"), "waiting")
	assert.NotContains(t, followGuide(t, "docs/limits.md").sh("itx streams list"), "/notes")
}

func TestTheGuideToProduction(t *testing.T) {
	t.Parallel()
	g := followGuide(t, "docs/guides/production.md")
	assert.NotRegexp(t, `master\.key|admin\.token`, g.sh("ls data restored"))
}
