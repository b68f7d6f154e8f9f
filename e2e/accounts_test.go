package e2e

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/go-jose/go-jose/v4"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/itx/itx/internal/testing/topology"
	"github.com/itx/itx/internal/wire/errs"
)

func TestACustomerConnectsAnAccountInABrowser(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		browse(t, p, "accounts.test.js", "ITX_TEST_ISSUER="+nodeServer(t, "e2e/tools/signin-provider.js"))
	})
}

func TestHooksVerifyWhatTheVendorsLibrariesSign(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		nodeTests(t, p, "e2e/tools/hooks.test.js")
		assert.Regexp(t, `github +github +/in/github +http`, p.CLI(t, "hooks", "list").OK(t))
		assert.NotContains(t, p.Get(t, "/v1/streams/"+p.ID+"/itx/hooks").OK(t).Body, "whsec_")
		p.CLI(t, "hooks", "delete", "github").OK(t)
		p.As("").Post(t, "/hooks/"+p.ID+"/github", "{}").Fails(t, errs.NotFound)
		p.confinedChild(t, "guest").Invoke(t, []string{"hooks", "create"}, Object{"name": "a", "stream": "a", "verify": Object{"scheme": "hmac", "secret": "k"}}).Fails(t, errs.Forbidden)
	})
}

func TestMCPMountPassesTheConformanceSuitesAuthorizationScenarios(t *testing.T) {
	scenarios := []string{"scope-step-up", "client-credentials-jwt"}
	if os.Getenv("ITX_TEST_FULL") != "" {
		scenarios = append(scenarios, strings.Fields(`metadata-default metadata-var1 metadata-var2 metadata-var3 basic-cimd scope-from-www-authenticate
			scope-from-scopes-supported scope-omitted-when-undefined scope-retry-limit token-endpoint-auth-basic token-endpoint-auth-post token-endpoint-auth-none
			pre-registration 2025-03-26-oauth-metadata-backcompat 2025-03-26-oauth-endpoint-fallback resource-mismatch offline-access-scope
			offline-access-not-supported client-credentials-basic`)...)
	}
	t.Parallel()
	p := sharedProject(t, topology.Single)
	for _, scenario := range scenarios {
		t.Run(scenario, func(t *testing.T) {
			t.Parallel()
			cmd := nodeCommand(t, "e2e/tools/conformance.js", "client", "--scenario", "auth/"+scenario, "--timeout", "120000", "--command", "node e2e/tools/conformance-client.js")
			cmd.Env = append(cmd.Env, "ITX_URL="+p.Gateway.URL(), "ITX_TOKEN="+p.Token, "ITX_CONTEXT="+p.ID)
			report := outputOf(t, cmd, "")
			if all := report.Stdout + report.Stderr; !strings.Contains(all, "0 failed, 0 warnings") || !strings.Contains(all, "OVERALL: PASSED") {
				t.Error(report.Stderr[:min(len(report.Stderr), 900)], lastBytes(all, 900))
			}
		})
	}
}

func TestImportTakesAClientsFile(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		remote := goMCPServer(t, false)
		file := tempFile(t, "mcp.json", asWindowsSaves(t, fmt.Sprintf(`{"mcpServers": { // Mine.
			"far": {"url": "%s/?api_key=query-key-1", "headers": {"Authorization": "Bearer header-key-1"}},
			"fetch": {"command": "node", "args": [%q], "env": {"KEY": "${NO_SUCH_VARIABLE:-local-key-1}"}},
			"old": {"type": "sse", "url": "http://127.0.0.1:1/sse"}, "broken": {"command": "false"},
		}}`, remote.URL, repoPath(t, "e2e/tools/moody.js"))))
		report := p.CLI(t, "mcp", "import", file, "--permit", "far").OK(t)
		for _, line := range []string{"far: mounted as far", "fetch: local, as fetch_mcp", "old: skipped: its transport is sse", "itx provide --from"} {
			assert.Contains(t, report, line)
		}
		assert.Equal(t, "BEARER H", p.confinedChild(t, "agent").Invoke(t, []string{"far", "whoAmI"}).OK(t).Get("result").String())
		for _, path := range p.Get(t, "/v1/streams/"+p.ID).OK(t).Get("streams.#.path").Array() {
			assert.NotContains(t, p.Get(t, "/v1/streams/"+p.ID+path.Str).OK(t).Body, "-key-1")
		}

		provider := inBackground(t, p.Command(t, "provide", "--from", file))
		provider.says(t, "providing fetch_mcp")
		call := func(tool string) Reply { return p.Invoke(t, []string{"fetch_mcp", tool}) }
		assert.Len(t, call("big").OK(t).Get("result").String(), 9<<20)
		call("exit").Fails(t, errs.Unavailable, "exited")
		assert.Equal(t, "key local-key-1", call("key").OK(t).Get("result").String())
		call("grow").OK(t)
		eventually(t, func(c *assert.CollectT) { call("fresh").OK(c) })
		assert.Zero(t, provider.terminate(t))
	})
}

func TestAMountKeepsOneSessionAndGainsTools(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		server := mcp.NewServer(&mcp.Implementation{Name: "test", Version: "1"}, nil)
		add := func(name string) {
			tool := &mcp.Tool{Name: name, InputSchema: json.RawMessage(`{"type": "object"}`), Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}}
			server.AddTool(tool, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				return &mcp.CallToolResult{StructuredContent: Object{"n": 1}, Content: []mcp.Content{&mcp.ImageContent{Data: []byte("png"), MIMEType: "image/png"}}}, nil
			})
		}
		add("draw")
		far := newUpstream(t, mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, nil).ServeHTTP)
		open := func(want int) {
			eventually(t, func(c *assert.CollectT) { assert.Len(c, slices.Collect(server.Sessions()), want) })
		}
		p.Invoke(t, []string{"mcp", "mount"}, Object{"name": "far", "url": far.URL}).OK(t)
		p.expect(t, `return (await Promise.all(Array.from({ length: 20 }, () => itx.far.draw())))[0]`, `{"n": 1, "content": [{"type": "image", "mimeType": "image/png", "data": "cG5n"}]}`)
		open(1)
		reply := p.rpcAtDoor(t, "tools/call", Object{"name": "exec_typescript", "arguments": Object{"code": `async (itx) => [await itx.far.draw()]`}})
		assert.JSONEq(t, `{"type": "image", "mimeType": "image/png", "data": "cG5n"}`, reply.Get("result.content.1").Raw)
		assert.Equal(t, "(attachment 1 of this reply)", reply.Get("result.structuredContent.result.0.content.0.data").Str)
		add("paint")
		p.Invoke(t, []string{"far", "paint"}).OK(t)
		p.Invoke(t, []string{"revokeCapability"}, Object{"name": "far"}).OK(t)
		open(0)
	})
}

func TestSecretsSignRequestsAndGoInMessages(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		key, err := rsa.GenerateKey(rand.Reader, 2048)
		require.NoError(t, err)
		keyText := string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}))
		claimsOf := func(assertion string) gjson.Result {
			signed, err := jose.ParseSignedCompact(assertion, []jose.SignatureAlgorithm{jose.RS256})
			require.NoError(t, err)
			claims, err := signed.Verify(&key.PublicKey)
			assert.NoError(t, err)
			return gjson.GetBytes(claims, "[iss,sub,scope]")
		}
		api := newUpstream(t, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			switch r.URL.Path {
			case "/google":
				assert.Equal(t, []string{`["bot@x.test","ada@x.test","mail"]`, "api"}, []string{claimsOf(r.FormValue("assertion")).Raw, r.FormValue("audience")})
				_, _ = io.WriteString(w, `{"access_token": "google-token", "expires_in": 3600}`)
			case "/github":
				assert.Equal(t, `["42"]`, claimsOf(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")).Raw)
				_, _ = io.WriteString(w, `{"token": "github-token", "expires_at": "2999-01-01T00:00:00Z"}`)
			case "/socket":
				conn, err := websocket.Accept(w, r, nil)
				require.NoError(t, err)
				kind, message, _ := conn.Read(r.Context())
				assert.JSONEq(t, `{"key": "socket-key"}`, string(message))
				_, _ = conn.Write(r.Context(), kind, message), conn.Close(websocket.StatusNormalClosure, "")
			}
		})
		set := func(name string, secret Object) {
			secret["path"], secret["origins"] = "/secrets/"+name, []string{api.URL}
			p.setSecret(t, secret)
		}
		set("google", Object{
			"material": Object{"client_email": "bot@x.test", "private_key": keyText, "token_uri": api.URL + "/google"},
			"refresh":  Object{"grant": "jwt-bearer", "subject": "ada@x.test", "scopes": []string{"mail"}, "params": Object{"audience": "api"}},
		})
		set("github", Object{"material": keyText, "refresh": Object{"grant": "github-app", "clientId": "42", "tokenUrl": api.URL + "/github"}})
		set("aws", Object{"material": Object{"accessKeyId": "AKID", "secretAccessKey": "aws-key"}, "aws": Object{"region": "eu-west-1", "service": "sqs"}})
		set("socket", Object{"material": "socket-key", "places": []string{"body"}})
		const send = `async () => (await fetch(vars.url, { headers: { authorization: vars.header } })).status`
		for name, want := range map[string]string{"google": "google-token", "github": "github-token", "aws": `Credential=AKID/\d+/eu-west-1/sqs/aws4_request, .*Signature=[0-9a-f]{64}`} {
			p.Run(t, send, Object{"url": api.URL, "header": `getSecret("/secrets/` + name + `")`})
			assert.Regexp(t, want, api.received("Authorization"))
			p.TryRun(t, send, Object{"url": api.URL, "header": `getSecret("/secrets/` + name + `", { field: "private_key" })`}).refused(t, "bad-placeholder")
		}
		const talk = `async (itx) => (await itx.fetch(vars.url, { headers: { upgrade: "websocket" }, body: JSON.stringify({ key: 'getSecret("' + vars.path + '")' }) })).text()`
		assert.JSONEq(t, `{"key": "[REDACTED]"}`, p.Run(t, talk, Object{"url": api.URL + "/socket", "path": "/secrets/socket"}).Str)
	})
}
