package e2e

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/itx/itx/internal/testing/topology"
)

// capMemory lets a process take only so much more writable memory than it has.
func capMemory(t *testing.T, pid int, more uint64) {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	require.NoError(t, err)
	kib, err := strconv.ParseUint(string(regexp.MustCompile(`VmData:\s*(\d+)`).FindSubmatch(status)[1]), 10, 64)
	require.NoError(t, err)
	require.NoError(t, unix.Prlimit(pid, unix.RLIMIT_DATA, &unix.Rlimit{Cur: kib<<10 + more, Max: unix.RLIM_INFINITY}, nil))
}

func TestInputPastEachLimitIsRefusedUnderAMemoryCap(t *testing.T) {
	t.Parallel()
	d := deploy(t, topology.Config{Shape: topology.Single})
	p := d.NewProject(t)
	p.provideAddress(t, "counter", counterAddress(t)).OK(t)
	p.Run(t, `async (): Promise<void> => {}`)
	capMemory(t, d.Gateway(0).PID(), 1<<30)

	text := func(size int) string { return strings.Repeat("x", size) }
	events := func(count int, event Object) Reply {
		return p.Post(t, p.streamURL("/s:append"), Object{"events": slices.Repeat([]Object{event}, count)})
	}
	script := func(body string) Reply { return p.TryRun(t, "async (itx) => { "+body+" }") }
	for _, c := range []struct {
		names string
		reply func() Reply
	}{
		{"32 MiB", func() Reply { return p.Post(t, p.streamURL("/s:append"), text(33<<20)) }},
		{"1 MiB", func() Reply { return events(1, Object{"type": "t", "payload": text(1 << 20)}) }},
		{"10000", func() Reply { return events(10_001, Object{"type": "t"}) }},
		{"256", func() Reply { return events(1, Object{"type": text(257)}) }},
		{"500", func() Reply {
			return p.Post(t, p.streamURL("/s:append"), `{"events":[{"type":"t","payload":`+strings.Repeat("[", 501)+strings.Repeat("]", 501)+"}]}")
		}},
		{"64", func() Reply { return p.Invoke(t, slices.Repeat([]string{"a"}, 65)) }},
		{"1.0 MiB", func() Reply { return script("/*" + text(1<<20) + "*/") }},
		{"128 MiB", func() Reply { return script(`for (const all = []; ; ) all.push(new Uint8Array(1 << 24));`) }},
		{"16 MiB", func() Reply { return script(`return "x".repeat(17 << 20);`) }},
		{"nested too deeply", func() Reply { return script(`const f = () => 1 + f(); f();`) }},
		{"32", func() Reply { return script(`for (let c = itx; ; ) c = await c.extend();`) }},
		{"32", func() Reply {
			return script(`await itx.provideCapability({ name: "f", capability: () => itx.f() }); await itx.f();`)
		}},
		{"3145728 bytes", func() Reply { return p.provideAddress(t, "big", workerWith("/*"+text(3<<20)+"*/")) }},
		{"too big", func() Reply { return p.Invoke(t, []string{"counter", "query"}, "SELECT zeroblob(1 << 30)") }},
		{"16 MiB", func() Reply {
			return p.Invoke(t, []string{"counter", "query"}, "WITH RECURSIVE n AS (SELECT 1 UNION ALL SELECT 1 FROM n) SELECT zeroblob(1 << 20) FROM n")
		}},
		{"16 MiB", func() Reply { return p.commitFile(t, "config", "big", text(17<<20)) }},
	} {
		reply := c.reply()
		assert.NotEqual(t, http.StatusOK, reply.Status, c.names)
		assert.NotEqual(t, "INTERNAL", reply.Get("code").String(), c.names)
		assert.Contains(t, reply.Get("message").String(), c.names)
	}
	assert.EqualValues(t, 1, events(1, Object{"type": "t"}).OK(t).Get("events.0.offset").Int())
}
