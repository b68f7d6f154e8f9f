package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/testing/topology"
)

// A language is a folder of examples.
type language struct{ folder, extension string }

var (
	python = language{"python", ".py"}
	node   = language{"node", ".js"}
)

// installed returns the path of something that `make examples` puts in the repository.
func installed(t *testing.T, path string) string {
	t.Helper()
	root, err := repositoryRoot()
	require.NoError(t, err)
	path = filepath.Join(root, path)
	_, err = os.Stat(path)
	require.NoError(t, err, "run `make examples` first")
	return path
}

// example returns the command of an example, pointed at the gRPC port of the caller's gateway.
func (c Caller) example(t *testing.T, l language, name string, args ...string) *exec.Cmd {
	t.Helper()
	interpreter, stubs := "node", "examples/node/gen"
	if l == python {
		interpreter, stubs = installed(t, ".tools/python/bin/python3"), "examples/python/itx"
	}
	return c.program(t, interpreter, append([]string{filepath.Join(installed(t, stubs), "..", name+l.extension)}, args...)...)
}

// program returns a command that has the caller in its environment, and is killed when the test or patience ends.
func (c Caller) program(t *testing.T, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(bounded(t), name, args...)
	cmd.Env = append(topology.Environ(), "ITX_URL="+c.Gateway.GRPC, "ITX_TOKEN="+c.Token, "ITX_CONTEXT="+c.Ref)
	return cmd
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
