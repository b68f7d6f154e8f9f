package e2e

import (
	"bufio"
	"cmp"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/testing/topology"
)

// nodeCommand returns a program of Node.js that has not started. It runs in the repository's root, and is killed when
// the test ends or has taken too long.
func nodeCommand(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	root := filepath.Dir(repoPath(t, "node_modules"))
	cmd := exec.CommandContext(bounded(t), "node", args...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = root, topology.Environ(), waitLimit
	return cmd
}

// nodeTests runs a file of node:test as the member of a project. ITX_TEST_NAME is a pattern for the tests to run.
func nodeTests(t *testing.T, p *Project, file string, env ...string) {
	t.Helper()
	cmd := nodeCommand(t, "--test-reporter=spec", "--test-name-pattern="+cmp.Or(os.Getenv("ITX_TEST_NAME"), "."), file)
	cmd.Env = append(cmd.Env, "ITX_URL="+p.Gateway.URL(), "ITX_OTHER_URL="+p.Via(1).Gateway.URL(), "ITX_TOKEN="+p.Token, "ITX_CONTEXT="+p.ID)
	cmd.Env = append(cmd.Env, env...)
	report := outputOf(t, cmd, "").OK(t)
	require.Regexp(t, `pass [1-9]`, report)
	t.Log(report)
}

// nodeServer starts a program that prints its URL and serves until its input closes, and returns that URL.
func nodeServer(t *testing.T, file string) string {
	t.Helper()
	cmd := nodeCommand(t, file)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	stdout, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_, _ = stdin.Close(), cmd.Wait()
		if t.Failed() {
			t.Log(lastBytes(stderr.String(), 2000))
		}
	})
	url, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(t, err)
	go io.Copy(io.Discard, stdout) //nolint:errcheck // It ends with the program.
	return strings.TrimSpace(url)
}
