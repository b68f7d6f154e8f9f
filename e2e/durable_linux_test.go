package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/testing/topology"
)

// killSandboxes kills the children of a server that the test started.
func killSandboxes(server *topology.Process) {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", server.PID()))
	for _, list := range lists {
		children, _ := os.ReadFile(list) // Its thread may have ended.
		for child := range strings.FieldsSeq(string(children)) {
			if pid, err := strconv.Atoi(child); err == nil {
				_ = syscall.Kill(pid, syscall.SIGKILL) // Likewise.
			}
		}
	}
}

func TestAScriptWhoseSandboxKeepsDyingIsGivenUp(t *testing.T) {
	t.Parallel()
	p := deploy(t, topology.Config{Shape: topology.Single, Args: allowLoopback}).NewProject(t)
	var asked atomic.Int32
	api := newUpstream(t, func(_ http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			asked.Add(1)
			killSandboxes(p.Gateway)
		}
	})
	id := p.startRun(t, `async (itx) => { await itx.streams.get("once").append({ type: "x" }); for (;;) await fetch(vars.url) }`, Object{"url": api.URL})
	run := p.Get(t, p.runRoute(id)+":wait?timeoutMs=30000").OK(t)
	require.Equal(t, "failed", run.Get("run.state").Str, run.Body)
	assert.Contains(t, run.Get("run.error").Raw, "given up")
	assert.Greater(t, asked.Load(), int32(1), "it was resumed; a try that gets a spare which was killed too asks nothing")
	assert.Equal(t, "1", p.eval(t, `return itx.streams.get("once").headOffset()`).Raw, "the server goes on, and nothing was done twice")
}
