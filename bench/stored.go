package main

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/itx/itx/internal/testing/topology"
)

// storedCode is what both runtimes load. Only the way to the handle differs.
const storedCode = `import { DurableObject, WorkerEntrypoint } from "cloudflare:workers";
export default class extends WorkerEntrypoint {
  async echo(sent) { await (this.env.ITX ? await this.env.ITX.get() : this.env).admin.info(); return sent; }
}
export class Counter extends DurableObject {
  constructor(ctx, env) { super(ctx, env); ctx.storage.sql.exec("CREATE TABLE IF NOT EXISTS counter (id INTEGER PRIMARY KEY, n INTEGER)"); }
  increment() { return this.ctx.storage.sql.exec("INSERT INTO counter VALUES (1, 1) ON CONFLICT DO UPDATE SET n = n + 1 RETURNING n").one().n; }
}`

// worker is the kind of stored code that has no state, as members of its address.
const worker = `"type":"dynamic-worker"`

const (
	idleWorkers = 500
	idleFor     = 2 * time.Second
)

// A codeHost is a runtime that takes itx's requests to provide stored code and to call it.
type codeHost struct {
	stage      *stage
	url, token string
	pid        int
	transport  http.RoundTripper
}

func itxHost(s *stage) codeHost {
	itx := s.itx(topology.Single)
	return codeHost{s, itx.Gateway(0).URL(), itx.token, itx.Gateway(0).PID(), newTransport()}
}

func workerdHost(s *stage) codeHost {
	server := s.workerdProgram()
	return codeHost{s, "http://" + server.Addr(), "none", server.PID(), newTransport()}
}

func (h codeHost) invoke(path, args string) string {
	return h.stage.exchange(h.transport, http.MethodPost, h.url+"/v1/contexts/default:invoke", "Bearer "+h.token, `{"path":[`+path+`],"args":[`+args+`]}`)
}

// provide provides code that no other name has.
func (h codeHost) provide(name, kind string) {
	h.provideCode(name, kind, storedCode+"\nglobalThis.own = "+strconv.Quote(name))
}

func (h codeHost) provideCode(name, kind, code string) {
	h.invoke(`"provideCapability"`, fmt.Sprintf(`{"name":%q,"capability":{%s,"source":{"type":"inline","mainModule":"main.js","modules":{"main.js":%s}}}}`, name, kind, asJSON(code)))
}

func (h codeHost) echo(name, sent string) {
	expect(strings.Contains(h.invoke(strconv.Quote(name)+`,"echo"`, sent), sent), true)
}

func warmWorker(start func(*stage) codeHost) side {
	return func(s *stage) func() float64 {
		host := start(s)
		host.provide("w", worker)
		return s.rate(callers, func(caller, n int) { host.echo("w", payload(caller, n)) })
	}
}

// largeEcho sends a warm worker 700 kB of JSON, which it sends back.
func largeEcho(start func(*stage) codeHost) side {
	return func(s *stage) func() float64 {
		host, sent := start(s), document(700_000)
		host.provide("w", worker)
		return s.rate(1, func(int, int) { expect(len(host.invoke(`"w","echo"`, sent)) > len(sent)*9/10, true) })
	}
}

func counters(start func(*stage) codeHost) side {
	return func(s *stage) func() float64 {
		host := start(s)
		for i := range callers {
			host.provide(fmt.Sprint("c", i), `"type":"dynamic-durable-object","className":"Counter"`)
		}
		return s.rate(callers, func(caller, n int) {
			expect(host.invoke(fmt.Sprintf(`"c%d","increment"`, caller), ""), fmt.Sprintf(`{"result":%d}`, n+1))
		})
	}
}

// idleMemory measures the MiB that a runtime grows by for each worker that it loads and calls once.
func idleMemory(start func(*stage) codeHost) side {
	return func(s *stage) func() float64 {
		return func() float64 {
			host := start(s)
			for i := range idleWorkers + 1 {
				host.provide(fmt.Sprint("w", i), worker)
			}
			host.echo("w0", payload(0, 0))
			time.Sleep(idleFor)
			before := memoryOf(host.pid)
			for i := range idleWorkers {
				host.echo(fmt.Sprint("w", i+1), payload(0, i))
			}
			time.Sleep(idleFor)
			return (memoryOf(host.pid) - before) / idleWorkers
		}
	}
}
