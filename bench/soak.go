package main

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/itx/itx/client"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/testing/topology"
)

const (
	soakTime = 10 * time.Minute
	soakPace = 50 * time.Millisecond
)

// echoTool is an MCP server whose one tool returns its arguments.
func echoTool() http.Handler {
	server := mcp.NewServer(&mcp.Implementation{Name: "echo", Version: "1"}, nil)
	server.AddTool(&mcp.Tool{Name: "echo", InputSchema: map[string]any{"type": "object"}}, func(_ context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: string(r.Params.Arguments)}}}, nil
	})
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: true})
}

// reportSoak keeps up a mix of all that comes and goes, and prints what the server holds each minute.
func reportSoak(s *stage) {
	model, tools := httptest.NewServer(instantModel(new(atomic.Int64))), httptest.NewServer(echoTool())
	s.later(func() error { model.Close(); tools.Close(); return nil })
	// The window is small, so that a history is compacted many times.
	itx := s.itx(topology.Single, "--egress-allow", "127.0.0.1/32", "--ai-base-url", model.URL, "--ai-model", "instant", "--ai-context-tokens", "32000")
	api := s.httpServer("")
	project, server, transport := itx.connect(), itx.Gateway(0), newTransport()
	post := func(verb, body string) {
		s.exchange(transport, http.MethodPost, server.URL()+"/v1/contexts/default:"+verb, "Bearer "+itx.token, body)
	}
	must(project.At("streams", "/tailed", "setRetention").Call(s.ctx, map[string]any{"maxAgeMs": 60_000}))
	veteran := s.newAgent(project, "veteran", "scripting")
	must(project.Invoke(s.ctx, "mcp.mount", map[string]any{"name": "tools", "url": tools.URL, "ask": "never"}))
	codeHost{s, server.URL(), itx.token, 0, transport}.provideCode("shop", worker, string(must(os.ReadFile(peerFile("shop.js")))))
	confined := must(project.CreateToken(s.ctx, client.TokenOptions{Context: ident.DefaultSlug})).Text
	durable := func(body string) func(int) {
		return func(n int) {
			request := asJSON(map[string]any{"code": body, "vars": map[string]int{"n": n}})
			s.exchange(transport, http.MethodPost, server.URL()+"/v1/contexts/self:run", "Bearer "+confined, request)
		}
	}
	work := []func(n int){
		durable(tenSteps),
		durable("await itx.runs.sleep(3000); " + tenSteps), // It leaves memory, and is resumed.
		func(int) { // What is a minute old is erased.
			must(project.Invoke(s.ctx, "admin.eraseHistory", map[string]any{"olderThanMs": 60_000}))
			time.Sleep(10 * time.Second)
		},
		func(n int) { s.ask(veteran, payload(0, n)) },
		func(n int) { // An agent's whole life, with a turn that runs a script.
			agent := s.newAgent(project, fmt.Sprint("passing", n), "scripting")
			s.ask(agent, "hello")
			must(agent.At("delete").Call(s.ctx))
		},
		func(n int) { // An MCP client's script calls a tool of a mounted MCP server.
			text := fmt.Sprint("said-", n)
			call := `{"name":"exec_typescript","arguments":{"code":"async (itx) => itx.tools.echo({ text: '` + text + `' })"}}`
			reply := s.exchange(transport, http.MethodPost, server.URL()+"/mcp/default", "Bearer "+itx.token, `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":`+call+`}`)
			if !strings.Contains(reply, text) || strings.Contains(reply, `"isError":true`) {
				panic(reply)
			}
		},
		func(n int) { // A context's whole life, with a live provider, a subscription and a stateful object in it.
			post("run", asJSON(map[string]any{"code": `async (itx) => {
				const child = await itx.extend();
				const { promise, resolve } = Promise.withResolvers();
				await child.provideCapability({ name: "inbox", capability: () => resolve() });
				await child.streams.get("s").subscribe({ key: "k", receiver: { capability: ["inbox"] } });
				await child.streams.get("s").append({ type: "t" });
				await promise;
				await child.provideCapability({ name: "c", capability: { type: "dynamic-durable-object", className: "Counter", source: { type: "inline", mainModule: "a.js", modules: { "a.js": vars.code } } } });
				await child.c.increment();
				await itx.contexts.delete((await child.describe()).context);
			}`, "vars": map[string]any{"code": storedCode}}))
		},
		func(n int) { // A client's whole life, with a provision and a tail.
			c := must(client.Connect(s.ctx, server.GRPC, itx.token))
			handle := c.Context("default")
			must(handle.Provide(s.ctx, "passing", func() int { return n }))
			must(project.Invoke(s.ctx, "passing"))
			placed := must(handle.Stream("/tailed").Append(s.ctx, eventOf(0, n)))
			for _, err := range handle.Stream("/tailed").Tail(s.ctx, client.TailOptions{After: placed[0].Offset - 1}) {
				check(err)
				break
			}
			check(c.Close())
		},
	}
	for _, j := range jobsOf(s, project, api, 2000) {
		work = append(work, func(int) { post("invoke", j.next().invocation()) })
	}

	var done atomic.Int64
	var all sync.WaitGroup
	began := time.Now()
	for _, do := range work {
		all.Go(func() {
			for n := 0; time.Since(began) < soakTime; n++ {
				do(n)
				done.Add(1)
				time.Sleep(soakPace)
			}
		})
	}
	fmt.Println("| minute | operations | Go heap | all memory | goroutines | descriptors |\n|---|---|---|---|---|---|")
	metric := func(name string) float64 { return must(server.Metric(s.ctx, name)) }
	for minute := 1; minute <= int(soakTime/time.Minute); minute++ {
		time.Sleep(time.Until(began.Add(time.Duration(minute)*time.Minute - time.Second)))
		fmt.Printf("| %d | %d | %.0f MiB | %.0f MiB | %.0f | %.0f |\n", minute, done.Load(),
			metric("go_memstats_next_gc_bytes")/(1<<20), memoryOf(server.PID()), metric("go_goroutines"), metric("process_open_fds"))
	}
	all.Wait()
}
