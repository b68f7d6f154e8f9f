package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/itx/itx/client"
)

// history is a stream of each flooding tenant's, which has 10 MB.
const history = "history"

// A step is what one caller of a flood does for the nth time.
type step func(ctx context.Context, tenant client.Handle, caller, n int) error

// A flood is what the callers of a confined token do over and over, spread over some connections.
type flood struct {
	name                 string
	callers, connections int
	// prepare, if set, is a script that the tenant runs first.
	prepare string
	do      step
	// projects, if set, is how many more projects have such a tenant.
	projects int
	// restart has the server killed and started again while what the flood stored is at work.
	restart bool
}

func eventsOf(count, size int) []client.EventInput {
	var text strings.Builder
	for n := 0; text.Len() < size; n++ {
		text.WriteString(payload(0, n) + ",")
	}
	return slices.Repeat([]client.EventInput{{Type: "t", Payload: client.JSON("[" + text.String() + "0]")}}, count)
}

func appending(count, size int) step {
	events := eventsOf(count, size)
	return func(ctx context.Context, tenant client.Handle, caller, _ int) error {
		_, err := tenant.Stream(fmt.Sprint("s", caller%64)).Append(ctx, events...)
		return err
	}
}

func running(body string, enqueued bool) step {
	return func(ctx context.Context, tenant client.Handle, caller, n int) error {
		code := fmt.Sprintf("async (itx) => { const id = [%d, %d]; %s }", caller, n, body)
		_, err := tenant.Run(ctx, client.Script{Code: code, Enqueued: enqueued})
		return err
	}
}

// times has each caller take a step only so many times.
func times(count int, do step) step {
	return func(ctx context.Context, tenant client.Handle, caller, n int) error {
		if n < count {
			return do(ctx, tenant, caller, n)
		}
		<-ctx.Done()
		return ctx.Err()
	}
}

// providing returns the statement that provides a stateful object `o`, whose alarm runs body with `itx` at hand.
func providing(body string) string {
	code := `import { DurableObject } from "cloudflare:workers";
export class A extends DurableObject {
  set(ms, note) { this.note = note; return this.ctx.storage.setAlarm(Date.now() + ms); }
  async alarm() { const itx = this.env.ITX.get(); ` + body + ` }
}`
	return `await itx.provideCapability({ name: "o", capability: { type: "dynamic-durable-object", className: "A",
  source: { type: "inline", mainModule: "main.js", modules: { "main.js": ` + asJSON(code) + ` } } } });`
}

const (
	sleep     = "await new Promise((r) => setTimeout(r, 20000));"
	writeFile = `await itx.workspace.writeFile("big", "x".repeat(15 << 20));`
	readFile  = `await Promise.all(Array.from({ length: 256 }, () => itx.workspace.readFile("big").then((text) => text.length)));`
	bigEvent  = `{ type: "big", payload: "x".repeat(900000) }`
	copies    = `const { base } = (await itx.describe()).context;
await Promise.all(Array.from({ length: 5000 }, (_, i) => itx.streams.get("s").subscribe({ key: "k" + i, eventTypes: ["big"], receiver: { stream: base + "/c" + i } })));`
	writeHistory = `await itx.streams.get("` + history + `").append(...Array.from({ length: 2000 }, () => ({ type: "t", payload: "x".repeat(5000) })));`
)

func floods() []flood {
	return []flood{
		{name: "None"},
		{name: "3,000 scripts that loop for ever", callers: 3000, connections: 8, do: running("for (;;);", false)},
		{name: "200 scripts of 500 kB of TypeScript", callers: 200, connections: 4, do: running(strings.Repeat("{ const n: number = 1; }", 20_000), false)},
		{name: "1,024 scripts that sleep", callers: 1024, connections: 4, do: running(sleep, false)},
		{name: "200 scripts that each take 100 MiB", callers: 200, connections: 4, do: running("const kept = new Uint8Array(100 << 20).fill(1); await itx.describe(); return kept.length", false)},
		{name: "200 scripts that each return 15 MiB", callers: 200, connections: 4, do: running(`return "x".repeat(15 << 20)`, false)},
		{name: "A script that reads a 15 MiB file 256 times at once", callers: 1, connections: 1, prepare: writeFile, do: running(readFile, false)},
		{
			name: "The same from an alarm, with a restart", callers: 1, connections: 1, restart: true,
			prepare: writeFile + providing(readFile), do: times(1, running("await itx.o.set(1)", false)),
		},
		{name: "256 reads of that file from outside a script", callers: 256, connections: 4, prepare: writeFile, do: func(ctx context.Context, tenant client.Handle, _, _ int) error {
			_, err := tenant.Invoke(ctx, "workspace.readFile", "big")
			return err
		}},
		{name: "31 projects with 272 queued scripts that sleep", callers: 31 * 4, connections: 1, projects: 30, do: times(272/4, running(sleep, true))},
		{name: "20 projects with 16 queued scripts that sleep", callers: 20, connections: 1, projects: 19, do: times(16, running(sleep, true))},
		{
			name: "5,000 copy subscriptions and an event of 900 kB, with a restart", callers: 1, connections: 1, restart: true,
			prepare: copies, do: times(1, running(`await itx.streams.get("s").append(`+bigEvent+`)`, false)),
		},
		{
			name: "50 schedules of 900 kB a second, with a restart", callers: 5, connections: 1, restart: true,
			do: times(10, running(`await itx.streams.get("s").schedule({ key: id.join("-"), cron: "* * * * * *", event: `+bigEvent+` })`, false)),
		},
		{name: "400 entries with 500 kB of `types`", callers: 4, connections: 1, do: times(100, running(
			`await itx.provideCapability({ name: "e" + id.join("x"), capability: itx.streams, types: "// " + "y".repeat(500000) })`, false))},
		{name: "20,000 small appends", callers: 20_000, connections: 16, do: appending(1, payloadBytes)},
		{name: "2,000 appends of 200 kB, on 100 sessions", callers: 2000, connections: 100, do: appending(1, 200_000)},
		{name: "200 appends of 8 MB", callers: 200, connections: 4, do: appending(16, 500_000)},
		{name: "1,000 reads of 2 MiB", callers: 1000, connections: 8, prepare: writeHistory, do: func(ctx context.Context, tenant client.Handle, _, _ int) error {
			_, err := tenant.Stream(history).Read(ctx, client.Selector{}, 0)
			return err
		}},
		{name: "1,000 replays of 10 MB", callers: 1000, connections: 8, prepare: writeHistory, do: func(ctx context.Context, tenant client.Handle, _, _ int) (err error) {
			for _, err = range tenant.Stream(history).Events(ctx, client.Selector{}) { //nolint:revive // Reading is the work.
			}
			return err
		}},
	}
}
