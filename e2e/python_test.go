package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/testing/topology"
)

// The tests run against an installed wheel, so they also show that it has every file.
func TestPythonSDK(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		wheels, installed := t.TempDir(), t.TempDir()
		python := func(args ...string) string {
			cmd := exec.CommandContext(bounded(t), repoPath(t, ".tools/clients/bin/python"), args...)
			cmd.Env = append(topology.Environ(), "PYTHONDONTWRITEBYTECODE=1", "ITX_URL="+p.Gateway.URL(), "ITX_TOKEN="+p.Token, "ITX_CONTEXT="+p.ID,
				"PYTHONPATH="+repoPath(t, "examples/python")+string(os.PathListSeparator)+installed)
			return outputOf(t, cmd, "").OK(t)
		}
		python("-m", "flit_core.wheel", "--outdir", wheels, repoPath(t, "sdk/python"))
		python("-m", "pip", "install", "--no-index", "--no-deps", "--find-links", wheels, "--target", installed, "itx")
		python("-m", "unittest", "discover", "--start-directory", repoPath(t, "sdk/python/tests"))

		// The examples' stubs are also under `itx`.
		both := python("-c", "import itx, itx.registry.v1.session_pb2 as stubs; print(itx.__file__, stubs.Call.DESCRIPTOR.full_name)")
		require.Contains(t, both, filepath.Join(installed, "itx", "__init__.py")+" itx.registry.v1.Call")
	})
}

func TestTypeScriptToolsInTheAISDK(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) { nodeTests(t, p, "e2e/packages/agent-loop.test.js") })
}
