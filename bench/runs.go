package main

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/itx/itx/client"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/testing/testenv"
	"github.com/itx/itx/internal/testing/topology"
	"github.com/itx/itx/internal/wait"
)

const (
	// tenSteps is the body of a script that makes ten calls in a row to a stored worker.
	tenSteps = `for (let i = 0; i < 10; i++) await itx.shop.echo(i); return vars;`

	waitingRuns = 100_000
	longRun     = 1000
)

// confinedShop returns a server that has the worker `shop`, with a confined token in place of its member's.
func confinedShop(s *stage) instance {
	itx := s.itx(topology.Single)
	codeHost{s, itx.Gateway(0).URL(), itx.token, 0, newTransport()}.provideCode("shop", worker, string(must(os.ReadFile(peerFile("shop.js")))))
	itx.token = must(itx.connect().CreateToken(s.ctx, client.TokenOptions{Context: ident.DefaultSlug})).Text
	return itx
}

// durableRestate calls a handler that has ten `ctx.run` steps.
func durableRestate(callers int) side {
	return func(s *stage) func() float64 {
		service := s.program("node", func(addr, _ string) []string { return []string{peerFile("restate/service.js"), addr} })
		reserve := func() string {
			port := must(testenv.ReservePort())
			s.later(func() error { port.Release(); return nil })
			return port.Addr()
		}
		admin, node := reserve(), reserve()
		ingress := s.program("env", func(addr, dir string) []string {
			return []string{
				"RESTATE_DISABLE_TELEMETRY=true", "RESTATE_DEFAULT_NUM_PARTITIONS=2", "RESTATE_LOG_FILTER=error", "RESTATE_BASE_DIR=" + dir,
				"RESTATE_LISTEN_MODE=tcp", "RESTATE_BIND_IP=127.0.0.1", "RESTATE_BIND_ADDRESS=" + node, "RESTATE_ADVERTISED_ADDRESS=http://" + node,
				"RESTATE_ADMIN__BIND_ADDRESS=" + admin, "RESTATE_INGRESS__BIND_ADDRESS=" + addr,
				must(filepath.Glob(peerFile("restate/node_modules/@restatedev/restate-server-*/bin/restate-server")))[0],
			}
		})
		transport := newTransport()
		// It listens before it can serve.
		for _, step := range [][2]string{{admin + "/deployments", `{"uri":"http://` + service + `"}`}, {ingress + "/script/run", "{}"}} {
			check(wait.Retry(s.ctx, func() (bool, error) {
				response, err := http.Post("http://"+step[0], "application/json", strings.NewReader(step[1])) //nolint:noctx // It is on loopback.
				if err == nil {
					if err = response.Body.Close(); response.StatusCode >= http.StatusMultipleChoices {
						err = errors.New(response.Status)
					}
				}
				return err != nil, err
			}))
		}
		return s.rate(callers, func(caller, n int) {
			sent := payload(caller, n)
			expect(s.exchange(transport, http.MethodPost, "http://"+ingress+"/script/run", "none", sent), sent)
		})
	}
}

// reportRuns measures what waiting runs cost, and how long a long run takes to resume.
func reportRuns(s *stage) {
	itx := confinedShop(s)
	c := must(client.Connect(s.ctx, itx.Gateway(0).GRPC, itx.token))
	s.later(c.Close)
	runs, pid := c.Self().Runs(), itx.Gateway(0).PID()

	var times []float64
	for range 5 {
		// The clock reads when the sleep's outcome reaches the new VM, which is once that has replayed all before it.
		code := fmt.Sprintf(`async (itx) => {
			for (let i = 0; i < %d; i++) await itx.shop.echo(i);
			const due = Date.now() + 3000;
			await itx.runs.sleep(new Date(due));
			return Date.now() - due;
		}`, longRun)
		times = append(times, must(client.Eval[float64](s.ctx, c.Self(), code, nil)))
	}
	fmt.Printf("A run of %d calls resumes in %.0f ms.\n\n", longRun, median(times))

	fmt.Println("| runs that wait | for | Go heap | all memory | CPU |\n|---|---|---|---|---|")
	measure := func(count int, what string) {
		const idle, window = 100 * time.Second, 10 * time.Second // Idle sandbox processes are retired first.
		time.Sleep(idle)
		before := cpuOf(pid)
		time.Sleep(window)
		share := 100 * (cpuOf(pid) - before) / window.Seconds()
		heap := must(itx.Gateway(0).Metric(s.ctx, "go_memstats_next_gc_bytes")) / (1 << 20)
		fmt.Printf("| %d | %s | %.0f MiB | %.0f MiB | %.2f%% of a core |\n", count, what, heap, memoryOf(pid), share)
	}
	measure(0, "")
	each(waitingRuns, func(int) { must(runs.Start(s.ctx, client.Script{Code: `(itx) => itx.runs.sleep(864e5)`})) })
	for _, state := range []string{"queued", "running"} {
		for left := true; left; time.Sleep(time.Second) {
			left = false
			for _, err := range runs.List(s.ctx, client.RunFilter{State: state}) {
				check(err)
				left = true
				break
			}
		}
	}
	measure(waitingRuns, "a day")
	check(itx.Gateway(0).Restart(s.ctx))
	pid = itx.Gateway(0).PID()
	measure(waitingRuns, "a day, after a restart")
}
