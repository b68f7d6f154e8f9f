package e2e

import (
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/itx/itx/internal/wire/errs"
)

// Each client in examples/worker is put through the same calls as the mount that it stands for.
func TestUserCodeCanDoWhatTheMountsDo(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		var changes []Object
		for _, file := range []string{"worker.ts", "client.ts", "mcp.ts", "openapi.ts"} {
			changes = append(changes, Object{"path": file, "content": repoFile(t, "examples/worker/"+file)})
		}
		p.Invoke(t, []string{"repos", "config", "commitFiles"}, Object{"message": "Add the clients", "changes": changes}).OK(t)
		script := repoFile(t, "examples/worker/mount.ts")
		tools, api := goMCPServer(t, false), teaServer(t)
		document := newUpstream(t, func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, `{"openapi": "3.1.0", "paths": {"/teas/{id}": {"get": {"operationId": "teas/get", "summary": "Get a tea", "parameters": [
				{"name": "id", "in": "path", "required": true, "schema": {"type": "string"}}, {"name": "q", "in": "query", "schema": {"type": "string"}}]}}}}`)
		})
		p.setSecret(t, Object{"path": "/secrets/key", "material": "k-123456789", "origins": []string{tools.URL, api.URL}, "places": []string{"headers", "query", "body"}})
		headers := Object{"authorization": `Bearer getSecret("/secrets/key")`}

		for _, own := range []bool{false, true} {
			here := p.derive(t, `itx.extend()`)
			for kind, options := range map[string]Object{
				"mcp": {"name": "tools", "url": tools.URL, "headers": headers, "ask": "never"}, "openapi": {"name": "tea", "specUrl": document.URL, "baseUrl": api.URL, "headers": headers},
			} {
				if own {
					here.Run(t, script, options)
				} else {
					here.Invoke(t, []string{kind, "mount"}, options).OK(t)
				}
			}
			model := p.NewToken(t, Object{"context": here.derive(t, `itx.narrow({ allow: [["tools"], ["tea"]] })`).Ref})
			assert.JSONEq(t, `["BEARER K", {"a": "getSecret(\"/secrets/key\")"}, true, "/teas/1?q=getSecret(\"/secrets/key\")", "tea.teasGet"]`, model.Run(t, `async (itx) => {
				const text = 'getSecret("/secrets/key")', tea = await itx.tea.teasGet({ path: { id: 1 }, query: { q: text } });
				return [await itx.tools.whoAmI(), await itx.tools.data.mirror({ a: text }), tea.keyed, decodeURIComponent(tea.uri), (await itx.search("get a tea"))[0].name];
			}`).Raw, "user code: %t", own)
			described := here.Invoke(t, []string{"describe"}).OK(t)
			assert.Equal(t, "writes", described.Get(`result.capabilities.#(name=="tea").ask`).String(), "user code: %t", own)
			model.Invoke(t, []string{"tools", "fail"}).Fails(t, errs.CapabilityError, "out of tea")
			here.Invoke(t, []string{"gate"}, Object{"name": "tea.teaGet", "verdict": "deny"}).Fails(t, errs.NotFound, "teasGet")
			here.Invoke(t, []string{"gate"}, Object{"name": "tea.teasGet", "verdict": "deny"}).OK(t)
			model.Invoke(t, []string{"tea", "teas/get"}).Fails(t, errs.Forbidden, "gate")
		}
	})
}
