package e2e

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/itx/itx/internal/testing/topology"
)

func TestMCPClientsSignInWithOnlyAURL(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		tenant := p.child(t, "tenant").Ref
		nodeTests(t, p, "e2e/tools/signin.test.js", "ITX_TENANT="+tenant)
		if p.Deployment.Shape == topology.Single {
			python := exec.CommandContext(bounded(t), repoPath(t, ".tools/clients/bin/python"), repoPath(t, "e2e/tools/signin.py"), p.Gateway.URL()+"/mcp/"+p.Slug, tenant)
			python.Env = append(topology.Environ(), "OWNER_TOKEN="+p.Token)
			assert.Equal(t, tenant, strings.TrimSpace(outputOf(t, python, "").OK(t)))
		}
	})
}
