package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/tidwall/gjson"

	"github.com/itx/itx/internal/wire/errs"
)

// useEverything calls all that the reference server offers a client with no features, as itx.all.
func useEverything(t *testing.T, p *Project) {
	t.Helper()
	got := p.Run(t, `async ({ all }) => {
		const calls = {
			"echo": { message: "hi" }, "get-annotated-message": { messageType: "success" }, "get-env": {}, "get-resource-links": { count: 2 },
			"get-resource-reference": {}, "get-structured-content": { location: "Chicago" }, "get-sum": { a: 2, b: 3 }, "get-tiny-image": {},
			"gzip-file-as-resource": { name: "a.gz", data: "data:text/plain,hello" }, "toggle-simulated-logging": {}, "toggle-subscriber-updates": {},
			"trigger-long-running-operation": { duration: 0.1, steps: 2 }, "simulate-research-query": { topic: "tea" },
		};
		const results = Object.fromEntries(await Promise.all(Object.entries(calls).map(async ([name, args]) => [name, await all[name](args)])));
		return {
			results, missed: (await all.listTools()).map((tool) => tool.name).filter((name) => !calls[name]), camel: await all.getSum({ a: 1, b: 1 }),
			zipped: await all.readResource({ uri: results["gzip-file-as-resource"].content[0].uri }),
			counts: [(await all.listResources()).length > 1, (await all.listResourceTemplates()).length, (await all.listPrompts()).length],
			prompt: await all.getPrompt({ name: "args-prompt", arguments: { city: "Oslo" } }),
		};
	}`)
	assert.JSONEq(t, `[]`, got.Get("missed").Raw)
	assert.Equal(t, "Echo: hi", got.Get("results.echo").String())
	assert.Contains(t, got.Get("camel").String(), "is 2")
	assert.Equal(t, gjson.Number, got.Get("results.get-structured-content.temperature").Type)
	assert.Contains(t, got.Get("results.get-tiny-image.content.#.type").Raw, "image")
	assert.Contains(t, got.Get("results.simulate-research-query").String(), "tea")
	assert.NotContains(t, got.Get("results.get-env").String(), p.Token)
	assert.NotEmpty(t, got.Get("zipped.contents.0.blob").String(), "the session lasts from call to call")
	assert.JSONEq(t, `[true, 2, 4]`, got.Get("counts").Raw)
	assert.Contains(t, got.Get("prompt.messages").Raw, "Oslo")

	p.Invoke(t, []string{"all", "getSum"}, Object{"a": 1, "b": "x"}).Fails(t, errs.BadRequest, "b must be a number")
	p.Invoke(t, []string{"all", "readResource"}, Object{"uri": "demo://none"}).Fails(t, errs.CapabilityError, "not found")
	assert.Contains(t, p.Invoke(t, []string{"search"}, "sum of numbers").OK(t).Get("result.0.types").String(), "getSum(args: { /** First number */ a: number;")
	p.Invoke(t, []string{"gate"}, Object{"name": "all.getSun", "verdict": "deny"}).Fails(t, errs.NotFound, "getSum")
	p.Invoke(t, []string{"gate"}, Object{"name": "all.getSum", "verdict": "deny"}).OK(t)
	p.Invoke(t, []string{"all", "get-sum"}, Object{"a": 1, "b": 1}).Fails(t, errs.Forbidden, "gate")
}

func TestMCPMountCallsTheReferenceServer(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		server := nodeServer(t, "e2e/tools/everything.js")
		p.Invoke(t, []string{"mcp", "mount"}, Object{"name": "all", "url": server + "/mcp"}).OK(t)
		useEverything(t, p)
		p.Run(t, `async () => (await fetch(vars.url)).status`, Object{"url": server + "/forget"})
		assert.Equal(t, "Echo: again", p.Invoke(t, []string{"all", "echo"}, Object{"message": "again"}).OK(t).Get("result").String())
	})
}

func TestProvideOffersALocalMCPServer(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		provider := inBackground(t, p.Command(t, "provide", "all", "--mcp", "--", "node", repoPath(t, "e2e/tools/node_modules/.bin/mcp-server-everything")))
		provider.says(t, "providing all")
		useEverything(t, p)
		assert.Zero(t, provider.terminate(t))
		p.Invoke(t, []string{"all", "echo"}).Fails(t, errs.NotFound)
		p.CLI(t, "provide", "none", "--mcp", "--", "true").Fails(t, "exited")
	})
}

// goMCPServer returns a server of the Go SDK that has a few tools, two to a page.
func goMCPServer(t *testing.T, stateless bool) *upstream {
	return newUpstream(t, goMCPHandler(stateless).ServeHTTP)
}

func goMCPHandler(stateless bool) http.Handler {
	server := mcp.NewServer(&mcp.Implementation{Name: "test", Version: "1"}, &mcp.ServerOptions{PageSize: 2})
	add := func(name, inputSchema string, handle func(*mcp.CallToolRequest) *mcp.CallToolResult) {
		server.AddTool(&mcp.Tool{Name: name, InputSchema: json.RawMessage(inputSchema)}, func(_ context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return handle(r), nil
		})
	}
	text := func(text string) []mcp.Content { return []mcp.Content{&mcp.TextContent{Text: text}} }
	for _, name := range []string{"data.mirror", "then", "list_tools"} {
		add(name, `{"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}}`, func(r *mcp.CallToolRequest) *mcp.CallToolResult {
			return &mcp.CallToolResult{StructuredContent: r.Params.Arguments}
		})
	}
	add("who_am_i", `{"type": "object"}`, func(r *mcp.CallToolRequest) *mcp.CallToolResult {
		return &mcp.CallToolResult{Content: text(strings.ToUpper(r.Extra.Header.Get("Authorization")[:8]))}
	})
	add("fail", `{"type": "object"}`, func(*mcp.CallToolRequest) *mcp.CallToolResult {
		return &mcp.CallToolResult{IsError: true, Content: text("out of tea")}
	})
	return mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, &mcp.StreamableHTTPOptions{Stateless: stateless, JSONResponse: stateless})
}

func TestMCPMountSpeaksBothRevisionsThroughEgress(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		for revision, stateless := range map[string]bool{"2026-07-28": true, "2025-11-25": false} {
			var dead atomic.Bool // It keeps its port, which another test could take.
			handler := goMCPHandler(stateless)
			server := newUpstream(t, func(w http.ResponseWriter, r *http.Request) {
				if dead.Load() {
					panic(http.ErrAbortHandler)
				}
				handler.ServeHTTP(w, r)
			})
			p.setSecret(t, Object{"path": "/secrets/key", "material": "k-123456789", "origins": []string{server.URL}})
			options := Object{"name": "far", "url": server.URL, "ask": "never", "headers": Object{"Authorization": `Bearer getSecret("/secrets/key")`}}
			p.Invoke(t, []string{"mcp", "mount"}, options).OK(t)

			const data = `{"region":"getSecret(\"/secrets/key\")","id":9007199254740993}`
			assert.Equal(t, data, p.Invoke(t, []string{"far", "data", "mirror"}, json.RawMessage(data)).OK(t).Get("result").Raw)
			assert.Contains(t, server.received("Mcp-Protocol-Version"), revision)
			assert.NotContains(t, server.received("Mcp-Param-Region"), "k-123456789")
			assert.JSONEq(t, `[{"a": 1}, {}, 5]`, p.Run(t, `async ({ far }) => [await far.then_({ a: 1 }), await far.listTools(), (await far.mcpListTools()).length]`).Raw)
			p.Invoke(t, []string{"far", "fail"}).Fails(t, errs.CapabilityError, "out of tea")
			assert.NotContains(t, p.Get(t, "/v1/contexts/"+p.Ref).OK(t).Body, "127.0.0.1")

			// Confined code may use the mount, and cannot make one with a secret that it was not given.
			confined := p.NewToken(t, Object{"context": p.ID})
			assert.Equal(t, "BEARER K", confined.Invoke(t, []string{"far", "whoAmI"}).OK(t).Get("result").String())
			confined.Invoke(t, []string{"mcp", "mount"}, options).Fails(t, errs.Forbidden, "shared")

			dead.Store(true)
			p.Invoke(t, []string{"far", "whoAmI"}).Fails(t, errs.Unavailable)
			assert.Equal(t, "far.whoAmI", p.search(t, "who am")[0], "a dead server hides nothing")
		}
	})
}

func TestMCPMountResumesAndRenews(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		var session, calls atomic.Int64
		var pending atomic.Value
		server := newUpstream(t, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			request := gjson.ParseBytes(body)
			reply := func(result string) string {
				return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":%s}`, request.Get("id").Raw, result)
			}
			switch method := request.Get("method").String(); {
			case method == "initialize":
				w.Header().Set("Mcp-Session-Id", fmt.Sprint(session.Add(1)))
				_, _ = io.WriteString(w, reply(`{"protocolVersion":"2025-06-18","capabilities":{"tools":{}}}`))
			case r.Header.Get("Mcp-Session-Id") != fmt.Sprint(session.Load()):
				http.Error(w, "No valid session", http.StatusBadRequest)
			case method == "tools/list":
				_, _ = io.WriteString(w, reply(`{"tools":[{"name":"slow"},{"name":"crash"}]}`))
			case request.Get("params.name").String() == "crash":
				calls.Add(1)
				w.WriteHeader(http.StatusInternalServerError)
			case method == "tools/call":
				pending.Store(reply(`{"content":[{"type":"text","text":"late"}]}`))
				w.Header().Set("Content-Type", "text/event-stream")
				_, _ = io.WriteString(w, "id: e1\r\nretry: 10\r\ndata:\r\n\r\n")
			case r.Header.Get("Last-Event-Id") == "e1":
				w.Header().Set("Content-Type", "text/event-stream")
				_, _ = fmt.Fprintf(w, "data: %s\n\n", pending.Load())
			}
		})
		p.Invoke(t, []string{"mcp", "mount"}, Object{"name": "far", "url": server.URL}).OK(t)
		session.Add(1)
		assert.Equal(t, "late", p.Invoke(t, []string{"far", "slow"}).OK(t).Get("result").String())
		p.Invoke(t, []string{"far", "crash"}).Fails(t, errs.CapabilityError, "500")
		assert.EqualValues(t, 1, calls.Load(), "a call that may have run is not sent again")

		site := newUpstream(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<html>") })
		p.Invoke(t, []string{"mcp", "mount"}, Object{"name": "far", "url": site.URL}).Fails(t, errs.CapabilityError, "not MCP")
		p.Invoke(t, []string{"mcp", "mount"}, Object{"name": "far", "url": asSocket(site.URL)}).Fails(t, errs.BadRequest, "scheme")
		p.Invoke(t, []string{"far", "slow"}).OK(t)
	})
}
