package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/testing/topology"
)

// nodeCommand returns a program of Node.js that has not started. It runs in the repository's root, and is killed when
// the test ends or has taken too long.
func nodeCommand(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	root, err := repositoryRoot()
	require.NoError(t, err)
	require.DirExists(t, filepath.Join(root, "node_modules", "capnweb"), "run `npm ci` first")
	cmd := exec.CommandContext(bounded(t), "node", args...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = root, topology.Environ(), patience
	return cmd
}

// nodeTests runs a file of node:test as the member of a project.
func nodeTests(t *testing.T, p *Project, file string, env ...string) {
	t.Helper()
	cmd := nodeCommand(t, "--test-reporter=spec", file)
	cmd.Env = append(cmd.Env, "ITX_URL="+p.Gateway.URL(), "ITX_OTHER_URL="+p.Via(1).Gateway.URL(), "ITX_TOKEN="+p.Token, "ITX_CONTEXT="+p.ID)
	cmd.Env = append(cmd.Env, env...)
	require.Regexp(t, `pass [1-9]`, outputOf(t, cmd, "").OK(t))
}

func TestCapnwebStockClient(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) { nodeTests(t, p, "e2e/capnweb/stock.test.js") })
}

func TestTypeScriptSDKInNode(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) { nodeTests(t, p, "sdk/typescript/test/sdk.test.js") })
}

func TestTypeScriptSDKInChromium(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		nodeTests(t, p, "sdk/typescript/test/browser.test.js", "ITX_TEST_BROWSER="+os.Getenv("ITX_TEST_BROWSER"))
	})
}

func TestTypeScriptTypesAreTheRuntime(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		nodeTests(t, p, "sdk/typescript/test/types.test.js", "ITX_ADMIN_TOKEN="+p.Deployment.AdminToken)

		root, err := repositoryRoot()
		require.NoError(t, err)
		types, err := os.ReadFile(filepath.Join(root, "sdk/typescript/itx.d.ts"))
		require.NoError(t, err)
		require.Equal(t, string(types), p.CLI(t, "types").OK(t))
	})
}
