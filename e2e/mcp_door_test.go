package e2e

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/itx/itx/internal/testing/topology"
	"github.com/itx/itx/internal/wire/errs"
)

// rpcAtDoor posts one JSON-RPC request to /mcp.
func (c Caller) rpcAtDoor(t *testing.T, method string, params Object, headers ...string) Reply {
	t.Helper()
	reply, err := c.Send(bounded(t), http.MethodPost, "/mcp/"+c.Ref, Object{"jsonrpc": "2.0", "id": 1, "method": method, "params": params},
		append(headers, "Accept", "application/json, text/event-stream")...)
	require.NoError(t, err)
	if data := regexp.MustCompile(`(?m)^data: (.*)$`).FindStringSubmatch(reply.Body); data != nil {
		reply.Body = data[1]
	}
	return reply
}

// mcpTool returns what a model reads of a tool's result.
func (c Caller) mcpTool(t *testing.T, name string, arguments Object) gjson.Result {
	t.Helper()
	result := c.rpcAtDoor(t, "tools/call", Object{"name": name, "arguments": arguments}).OK(t).Get("result")
	read := gjson.Parse(result.Get("content.0.text").String())
	require.Equal(t, read.Get("error").Exists(), result.Get("isError").Bool(), result.Raw)
	return read
}

func (c Caller) mcpExec(t *testing.T, code string) gjson.Result {
	t.Helper()
	return c.mcpTool(t, "exec_typescript", Object{"code": code})
}

func TestMCPDoorServesTheOfficialClients(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		binary, err := builtBinary()
		require.NoError(t, err)
		nodeTests(t, p, "e2e/tools/client.test.js", "ITX_BINARY="+binary)
		assert.Empty(t, p.CLI(t, "mcp").OK(t), "it ends with its input")
		p.CLI(t, "mcp", "default").Fails(t, "NOT_FOUND")
	})
}

func TestMCPDoorConformance(t *testing.T) {
	t.Parallel()
	p := sharedProject(t, topology.Single)
	gateway, err := url.Parse(p.Gateway.URL())
	require.NoError(t, err)
	// The suite cannot send a token.
	proxy := httptest.NewServer(&httputil.ReverseProxy{ErrorLog: log.New(io.Discard, "", 0), Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(gateway)
		r.Out.Host = r.In.Host
		r.Out.Header.Set("Authorization", "Bearer "+p.Token)
	}})
	defer proxy.Close()
	report := outputOf(t, nodeCommand(t, "e2e/tools/conformance.js", "server", "--suite", "all", "--url", proxy.URL+"/mcp/self"), "")
	// The other scenarios call the tools, resources and prompts of the suite's own server.
	for _, scenario := range []string{"server-initialize", "ping", "logging-set-level", "tools-list", "resources-list", "prompts-list", "dns-rebinding-protection"} {
		assert.Regexp(t, `✓ `+scenario+`: [1-9] passed, 0 failed`, lastBytes(report.Stdout, 2500)+report.Stderr)
	}
}

func TestMCPDoorConfinesEveryToken(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		p.Run(t, `async (itx) => itx.streams.get("/private").append({ type: "x" })`)
		const where = `async (itx) => (await itx.describe()).context`
		own := p.mcpExec(t, where).Get("result").String()
		assert.Regexp(t, `^ctx_`, own)
		assert.Equal(t, own, p.Via(1).At(p.Slug).mcpTool(t, "describe", nil).Get("context").String(), "the child lasts")
		assert.NotEqual(t, own, p.Admin().mcpExec(t, where).Get("result").String(), "each token has its own")
		for _, c := range []Caller{p.Caller, p.Admin(), p.At(own)} {
			for _, code := range []string{
				`itx.secrets.set({ path: "/secrets/x", material: "12345678", origins: ["https://a.example"] })`,
				`itx.streams.get("/private").getEvents()`, `itx.parent.provideCapability({ name: "x", capability: itx.streams })`, `itx.projects.get("default")`,
			} {
				assert.Contains(t, []string{"FORBIDDEN", "NOT_FOUND"}, c.mcpExec(t, "async (itx) => "+code).Get("error.code").String(), code)
			}
		}

		narrowed := p.derive(t, `itx.narrow({ allow: [["streams"]] })`)
		assert.JSONEq(t, `["streams"]`, narrowed.mcpTool(t, "describe", nil).Get("capabilities.#.name").Raw)
		assert.JSONEq(t, `["streams"]`, narrowed.mcpTool(t, "search", Object{"query": "fetch secrets streams"}).Get("hits.#.name").Raw)

		p.As("").rpcAtDoor(t, "tools/list", nil).Fails(t, errs.Unauthenticated)
		p.At("default").rpcAtDoor(t, "tools/list", nil).Fails(t, errs.NotFound)
		p.NewToken(t, Object{"role": "approver"}).rpcAtDoor(t, "tools/list", nil).Fails(t, errs.Forbidden)
		p.rpcAtDoor(t, "tools/list", nil, "Origin", "https://other.example").Fails(t, errs.Forbidden, "origin")
	})
}

func TestMCPDoorSaysWhatWasCut(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		long := p.mcpExec(t, `async () => { for (let i = 0; i < 900; i++) console.log("line", i); return "é".repeat(500000); }`)
		assert.Less(t, len(long.Raw), 40<<10)
		assert.Regexp(t, `1000002 bytes.*900 lines`, long.Get("cut").Raw)
		assert.Equal(t, "log: line 0", long.Get("logs.0").String())
		failed := p.mcpExec(t, `async () => { console.warn("before"); throw new Error("x".repeat(50000)); }`)
		assert.Less(t, len(failed.Raw), 16<<10)
		assert.Equal(t, "warn: before", failed.Get("logs.0").String())
		assert.Contains(t, failed.Get("cut").Raw, "message")
		assert.Contains(t, p.mcpTool(t, "exec_typescript", Object{"script": "1"}).Get("error.message").String(), "script is unknown")
		assert.Equal(t, "BAD_REQUEST", p.mcpExec(t, `async (itx) => {`).Get("error.code").String())
		assert.Equal(t, "NOT_FOUND", p.mcpTool(t, "describe", Object{"name": "nothing"}).Get("error.code").String())
		// The server refuses it by its length, before it is sent.
		p.rpcAtDoor(t, "ping", Object{"padding": strings.Repeat("x", 4<<20)}, "Expect", "100-continue").Fails(t, errs.LimitExceeded, "4 MiB")
	})
}

func TestMCPDoorWaitsForApproval(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		provideShop(t, p, 0)
		p.Run(t, `async (itx) => itx.gate({ name: "shop.ordersRefund", verdict: "hold" })`)
		held := p.mcpExec(t, `async (itx) => "did " + await itx.shop["orders/refund"]("7")`)
		require.Equal(t, "waiting-for-approval", held.Get("state").String(), held.Raw)
		id := Object{"executionId": held.Get("executionId").String()}
		still := p.Via(1).mcpTool(t, "wait", Object{"executionId": id["executionId"], "waitMs": 1})
		assert.Equal(t, held.Get("approvalIds").Raw, still.Get("approvalIds").Raw)
		assert.Equal(t, "NOT_FOUND", p.Admin().mcpTool(t, "wait", id).Get("error.code").String(), "it is another token's")
		p.decide(t, held.Get("approvalIds.0").String(), "approve")
		assert.Equal(t, "did orders/refund", p.Via(1).mcpTool(t, "wait", id).Get("result").String())

		// A script that has outlasted its request ends with its token.
		made := p.Post(t, "/v1/contexts/"+p.Ref+"/tokens", Object{"context": p.ID}).OK(t)
		model := p.As(made.Get("token").String()).At(made.Get("context").String())
		slow := model.mcpTool(t, "exec_typescript", Object{"code": `() => new Promise((r) => setTimeout(r, 3e6))`, "waitMs": 1, "timeoutMs": 3_600_000})
		require.Equal(t, "running", slow.Get("state").String())
		p.Invoke(t, []string{"tokens", "revoke"}, made.Get("id").String()).OK(t)
		assert.Contains(t, p.At(model.Ref).mcpTool(t, "wait", Object{"executionId": slow.Get("executionId").String()}).Get("error.message").String(), "revoked")
	})
}
