package e2e

import (
	"errors"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/testing/topology"
)

// command returns a command of the binary that has not started. It runs in the repository's root, has a
// data folder of its own unless env names one, and is killed when the test or patience ends.
func command(t *testing.T, env []string, args ...string) *exec.Cmd {
	t.Helper()
	binary, err := builtBinary()
	require.NoError(t, err)
	data := t.TempDir()
	cmd := exec.CommandContext(bounded(t), binary, args...) //nolint:gosec // The binary under test.
	cmd.Env = append(append(topology.Environ(), "ITX_DATA="+data), env...)
	cmd.Dir, err = repositoryRoot()
	require.NoError(t, err)
	return cmd
}

// Command is command, pointed at the caller's gateway with its token.
func (c Caller) Command(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	return command(t, []string{"ITX_URL=" + c.Gateway.URL(), "ITX_TOKEN=" + c.Token}, args...)
}

// CLI runs a client command to its end.
func (c Caller) CLI(t *testing.T, args ...string) Output {
	t.Helper()
	return outputOf(t, c.Command(t, args...), "")
}

// An Output is what a command left.
type Output struct {
	Stdout, Stderr string
	Code           int
}

// outputOf runs a command to its end.
func outputOf(t *testing.T, cmd *exec.Cmd, stdin string) Output {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		require.NoError(t, err)
	}
	return Output{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// OK requires that the command succeeded, and returns its standard output.
func (o Output) OK(t *testing.T) string {
	t.Helper()
	require.Zero(t, o.Code, "%s%s", o.Stdout, o.Stderr)
	return o.Stdout
}

// Fails requires that the command exited with an error that has each of the words.
func (o Output) Fails(t *testing.T, words ...string) {
	t.Helper()
	require.Positive(t, o.Code, "%s%s", o.Stdout, o.Stderr)
	for _, word := range words {
		require.Contains(t, o.Stderr, word)
	}
}
