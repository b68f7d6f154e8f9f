package main

import (
	"context"
	"os"
	"os/exec"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/itx/itx/client"
	"github.com/itx/itx/internal/testing/topology"
)

// liveSDK calls a provider three contexts up, whose context has some entries in all.
func liveSDK(entries int) side {
	return func(s *stage) func() float64 {
		itx := s.itx(topology.Single)
		provider, caller := itx.connect(), itx.connect()
		echo := client.HandlerFunc(func(_ context.Context, call client.Invocation) (any, error) { return call.Args[0], nil })
		for i := range entries {
			must(provider.Provide(s.ctx, "tools.echo"+strconv.Itoa(i), echo))
		}
		for range 3 {
			caller = must(caller.Extend(s.ctx, client.Child{}))
		}
		tools := make([]client.Capability, entries)
		for i := range tools {
			tools[i] = caller.At("tools", "echo"+strconv.Itoa(i))
		}
		return s.rate(callers, func(c, n int) {
			sent := payload(c, n)
			expect(must(tools[(c*157+n)%entries].Call(s.ctx, client.JSON(sent))).String(), sent)
		})
	}
}

func liveCapnWeb(s *stage) func() float64 {
	addr := s.program("node", func(addr, _ string) []string { return []string{peerFile("relay.js"), addr} })
	return func() float64 {
		driver := exec.CommandContext(s.ctx, "node", peerFile("relay-driver.js"), addr, //nolint:gosec // This benchmark's own.
			strconv.Itoa(callers), strconv.FormatInt(s.length.Milliseconds(), 10), payload(0, 0))
		driver.Stderr = os.Stderr
		return must(strconv.ParseFloat(strings.TrimSpace(string(must(driver.Output()))), 64))
	}
}

func liveNATS(s *stage) func() float64 {
	connect := s.nats("")
	provider, caller := connect(), connect()
	must(provider.Subscribe("echo", func(m *nats.Msg) { check(m.Respond(m.Data)) }))
	check(provider.Flush())
	return s.rate(callers, func(c, n int) {
		sent := payload(c, n)
		expect(string(must(caller.RequestWithContext(s.ctx, "echo", []byte(sent))).Data), sent)
	})
}
