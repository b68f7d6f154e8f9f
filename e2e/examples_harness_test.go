package e2e

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/itx/itx/internal/testing/topology"
)

// A language is a folder of examples.
type language struct{ folder, extension string }

var (
	python = language{"python", ".py"}
	node   = language{"node", ".js"}
)

// example returns the command of an example, pointed at the gRPC port of the caller's gateway.
func (c Caller) example(t *testing.T, l language, name string, args ...string) *exec.Cmd {
	t.Helper()
	interpreter, stubs := "node", "examples/node/gen"
	if l == python {
		interpreter, stubs = repoPath(t, ".tools/python/bin/python3"), "examples/python/itx"
	}
	return c.program(t, interpreter, append([]string{filepath.Join(repoPath(t, stubs), "..", name+l.extension)}, args...)...)
}

// program returns a command that has the caller in its environment, and is killed when the test ends or has taken too long.
func (c Caller) program(t *testing.T, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(bounded(t), name, args...)
	cmd.Env = append(topology.Environ(), "ITX_URL="+c.Gateway.GRPC, "ITX_TOKEN="+c.Token, "ITX_CONTEXT="+c.Ref)
	return cmd
}
