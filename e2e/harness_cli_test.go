package e2e

import (
	"bufio"
	"errors"
	"io"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/testing/topology"
)

// command returns a command of the binary that has not started. It runs in the repository's root, has a
// data folder of its own unless env names one, and is killed when the test ends or has taken too long.
func command(t *testing.T, env []string, args ...string) *exec.Cmd {
	t.Helper()
	binary, err := builtBinary()
	require.NoError(t, err)
	data := t.TempDir()
	cmd := exec.CommandContext(bounded(t), binary, args...) //nolint:gosec // The binary under test.
	cmd.Env = append(append(topology.Environ(), "ITX_DATA="+data), env...)
	cmd.Dir = repoPath(t, ".")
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

// An Output is what a command printed, and its exit code.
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

// A background is a command that is running, and the lines that it writes.
type background struct {
	cmd            *exec.Cmd
	stdout, stderr <-chan string
	exited         chan struct{}
}

func inBackground(t *testing.T, cmd *exec.Cmd) *background {
	t.Helper()
	var ends []io.Closer
	follow := func(to *io.Writer) <-chan string {
		r, w := io.Pipe()
		*to, ends = w, append(ends, w)
		lines := make(chan string, 1000)
		go func() {
			defer close(lines)
			for scanner := bufio.NewScanner(r); scanner.Scan(); {
				lines <- scanner.Text()
			}
		}()
		return lines
	}
	b := &background{cmd: cmd, stdout: follow(&cmd.Stdout), stderr: follow(&cmd.Stderr), exited: make(chan struct{})}
	require.NoError(t, cmd.Start())
	go func() {
		defer close(b.exited)
		_ = cmd.Wait() // Its state says how it ended.
		for _, end := range ends {
			_ = end.Close()
		}
	}()
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // It may have ended.
		<-b.exited
	})
	return b
}

// says waits for a line of standard error that has a text, and returns it.
func (b *background) says(t *testing.T, text string) string {
	t.Helper()
	var said []string
	for line := range b.stderr {
		said = append(said, line)
		if strings.Contains(line, text) {
			return line
		}
	}
	require.FailNow(t, "the command ended without saying "+text, strings.Join(said, "\n"))
	return ""
}

// prints requires the command's next lines.
func (b *background) prints(t *testing.T, lines ...string) *background {
	t.Helper()
	for _, want := range lines {
		line, open := <-b.stdout
		if !open {
			b.says(t, want) // It shows why the command ended.
		}
		require.Equal(t, want, line)
	}
	return b
}

func (b *background) exitCode(t *testing.T) int {
	t.Helper()
	receive(t, b.exited)
	return b.cmd.ProcessState.ExitCode()
}

func (b *background) terminate(t *testing.T) int {
	t.Helper()
	require.NoError(t, b.cmd.Process.Signal(syscall.SIGTERM))
	return b.exitCode(t)
}
