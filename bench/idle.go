package main

import (
	"fmt"
	"sync"
	"time"

	"github.com/itx/itx/client"
	"github.com/itx/itx/internal/testing/topology"
)

const (
	idleStreams  = 1_000_000
	idleContexts = 100_000
	idleAgents   = 10_000
)

// each does an operation for each number below count, with many callers.
func each(count int, do func(n int)) {
	var all sync.WaitGroup
	for caller := range callers {
		all.Go(func() {
			for n := caller; n < count; n += callers {
				do(n)
			}
		})
	}
	all.Wait()
}

// reportIdle measures what a server with much stored costs while nothing happens.
func reportIdle(s *stage) {
	itx := s.itx(topology.Single)
	project, server := itx.connect(), itx.Gateway(0)
	each(idleStreams, func(n int) { must(project.Stream(fmt.Sprint("/s/", n)).Append(s.ctx, eventOf(0, n))) })
	each(idleContexts, func(n int) { must(project.Extend(s.ctx, client.Child{})) })
	each(idleAgents, func(n int) { must(project.At("agents", fmt.Sprint("/agents/a", n), "create").Call(s.ctx)) })
	time.Sleep(10 * time.Second) // Compactions end.

	fmt.Println("| after | ready | memory | CPU |\n|---|---|---|---|")
	for _, end := range []struct {
		name string
		halt func() error
	}{{"`kill -9`", server.Kill}, {"SIGTERM", server.Terminate}} {
		check(end.halt())
		began := time.Now()
		check(server.Start(s.ctx))
		ready := time.Since(began)
		time.Sleep(10 * time.Second)
		const window = 20 * time.Second
		before := cpuOf(server.PID())
		time.Sleep(window)
		fmt.Printf("| %s | %.2f s | %.0f MiB | %.2f%% of a core |\n", end.name, ready.Seconds(), memoryOf(server.PID()), 100*(cpuOf(server.PID())-before)/window.Seconds())
	}
}
