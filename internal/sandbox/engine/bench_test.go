package engine

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// BenchmarkData runs the work of the benchmark's CSV and orders rows in this process, where it can be profiled.
// cpu-µs/op changes little on a busy machine.
func BenchmarkData(b *testing.B) {
	for _, row := range []struct{ name, code string }{
		{"csv", `const text = Array.from({ length: 20000 }, (_, i) => [i, "item " + i, i % 97].join(",")).join("\n");
			text.split("\n").reduce((sum, line) => sum + Number(line.split(",")[2]), 0)`},
		{"orders", `const totals = new Map();
			const orders = Array.from({ length: 2000 }, (_, id) => ({ id, status: id % 3 ? "paid" : "open", total: id / 7, customer: { name: "c" + id % 100 } }));
			for (const order of orders.filter((order) => order.status === "paid")) totals.set(order.customer.name, (totals.get(order.customer.name) ?? 0) + order.total);
			[...totals].sort((a, b) => b[1] - a[1])`},
	} {
		b.Run(row.name, func(b *testing.B) {
			vm, err := New(Config{Memory: 128 << 20, Budget: NewBudget(1 << 30), Stack: 1000, Poll: func() error { return nil }})
			require.NoError(b, err)
			defer vm.Close()
			vm.Snapshot()
			before := cpuMicroseconds()
			for b.Loop() {
				require.NoError(b, vm.Do(func() error {
					program, err := vm.CompileScript("row", row.code)
					if err == nil {
						_, err = vm.Evaluate(program)
					}
					return err
				}))
				vm.Reset()
			}
			b.ReportMetric((cpuMicroseconds()-before)/float64(b.N), "cpu-µs/op")
		})
	}
}

func cpuMicroseconds() float64 {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only for bad arguments.
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1000
}
