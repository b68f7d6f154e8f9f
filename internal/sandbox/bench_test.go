package sandbox_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/itx/itx/internal/sandbox"
	"github.com/itx/itx/internal/wire/value"
)

func echo(_ context.Context, call sandbox.Call) (value.Value, error) {
	if call.Path[0] == "fetch" {
		return value.Response{Status: 200, Body: `"{}"`}.Value(), nil
	}
	return call.Args[0], nil
}

// cpuTime returns that of this process and of the children that it has reaped.
func cpuTime() (total time.Duration) {
	for _, who := range []int{syscall.RUSAGE_SELF, syscall.RUSAGE_CHILDREN} {
		var usage syscall.Rusage
		if syscall.Getrusage(who, &usage) == nil {
			total += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
		}
	}
	return total
}

// BenchmarkRun runs scripts that have never been seen, each passing 256 bytes of JSON to the host.
// cpu-µs/op covers the children too, and unlike runs/s changes little on a busy machine.
func BenchmarkRun(b *testing.B) {
	payload := `{ n: %d, text: "` + strings.Repeat("x", 236) + `" }`
	for _, row := range []struct{ name, code string }{
		{"JavaScript", `async (itx) => { return await itx.echo(` + payload + `) }`},
		{"TypeScript", `async (itx: any): Promise<unknown> => { return await itx.echo(` + payload + `) }`},
		{"fetch", `async (itx) => (await fetch("https://a.test", { method: "POST", body: JSON.stringify(` + payload + `) })).json()`},
		{"100calls", `async (itx) => { for (let i = 0; i < 100; i++) await itx.echo(` + payload + `) }`},
	} {
		for _, callers := range []int{1, 64} {
			b.Run(fmt.Sprintf("%s/c%d", row.name, callers), func(b *testing.B) { benchmarkRuns(b, row.code, callers) })
		}
	}
}

func benchmarkRuns(b *testing.B, code string, callers int) {
	before := cpuTime()
	pool := newPool(b, sandbox.Limits{})
	var next atomic.Int64
	var group sync.WaitGroup
	for range callers {
		group.Go(func() {
			for n := next.Add(1); n <= int64(b.N); n = next.Add(1) {
				if _, err := pool.NewRun(script(fmt.Sprintf(code, n)), echo).Wait(b.Context()); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	group.Wait()
	b.StopTimer()
	pool.Close()
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "runs/s")
	b.ReportMetric(float64((cpuTime()-before).Microseconds())/float64(b.N), "cpu-µs/op")
}
