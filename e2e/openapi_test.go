package e2e

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/itx/itx/internal/testing/topology"
	"github.com/itx/itx/internal/wire/errs"
)

const teaSpec = `
openapi: 3.0.3
info: { title: Tea, version: 1.0 }
servers:
  - url: "{scheme}://{host}/{version}"
    variables: { scheme: { default: http }, host: { default: tea.example }, version: { default: v1, enum: [v1, v2] } }
paths:
  /teas/{id}:
    parameters: [&id { name: id, in: path, required: true, schema: { type: string } }]
    get:
      operationId: teas/get
      summary: Get a tea
      parameters:
        - { name: q, in: query, schema: { type: string } }
        - { name: limit, in: query, schema: { type: integer, maximum: 100 } }
        - { name: X-Note, in: header, schema: { type: string } }
      responses: { 200: { description: It, content: { application/json: { schema: { $ref: "#/components/schemas/Tea" } } } } }
    put:
      requestBody: { required: true, content: { application/json: { schema: { $ref: "#/components/schemas/Tea" } } } }
  /teas/export:
    get: { operationId: export_all }
  /teas/{id}/cost: { get: {} }
  /files/{id}:
    post:
      operationId: upload
      parameters: [{ <<: *id, x-multi-segment: true }]
      requestBody:
        content:
          multipart/form-data: { schema: { properties: { file: { type: string, format: binary }, about: { type: object } } } }
components:
  schemas:
    Tea:
      type: object
      required: [name]
      properties: { name: { type: string }, blendOf: { type: array, items: { $ref: "#/components/schemas/Tea" } } }
`

// teaServer answers with what it was asked, unless the id says otherwise.
func teaServer(t *testing.T) *upstream {
	return newUpstream(t, func(w http.ResponseWriter, r *http.Request) {
		seen := Object{"uri": r.RequestURI, "note": r.Header.Get("X-Note"), "keyed": r.Header.Get("Authorization") == "Bearer k-123456789"}
		switch {
		case strings.HasSuffix(r.URL.Path, "/gone"):
			w.Header().Set("Content-Type", "application/problem+json")
			w.WriteHeader(http.StatusGone)
			_, _ = io.WriteString(w, `{"title":"drunk"}`)
			return
		case strings.HasSuffix(r.URL.Path, "/photo"):
			w.Header().Set("Content-Type", "image/png")
			_, _ = io.WriteString(w, "PNG")
			return
		case r.ParseMultipartForm(1<<20) == nil:
			file, header, _ := r.FormFile("file")
			content, _ := io.ReadAll(file)
			seen["body"] = []any{header.Filename, content, r.FormValue("about")}
		default:
			content, _ := io.ReadAll(r.Body)
			seen["body"] = string(content)
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(seen)
	})
}

func TestOpenAPIMountCallsAnAPI(t *testing.T) {
	eachShape(t, func(t *testing.T, p *Project) {
		server := teaServer(t)
		p.setSecret(t, Object{"path": "/secrets/key", "material": "k-123456789", "origins": []string{server.URL}, "places": []string{"headers", "path", "query", "body"}})
		p.Invoke(t, []string{"openapi", "mount"}, Object{
			"name": "tea", "spec": "\uFEFF" + strings.ReplaceAll(teaSpec, "\n", "\r\n"), "headers": Object{"authorization": `Bearer getSecret("/secrets/key")`},
			"serverVariables": Object{"host": server.Listener.Addr().String(), "version": "v2"},
		}).OK(t)

		const text, escaped = `getSecret("/secrets/key")`, `getSecret%28%22%2Fsecrets%2Fkey%22%29`
		got := p.Invoke(t, []string{"tea", "teasGet"}, Object{"path": Object{"id": text}, "query": Object{"q": text}, "headers": Object{"x-note": text}}).OK(t).Get("result")
		assert.Equal(t, "/v2/teas/"+escaped+"?q="+escaped, got.Get("uri").String())
		assert.Equal(t, text, got.Get("note").String())
		assert.True(t, got.Get("keyed").Bool())
		assert.JSONEq(t, `[
			"{\"name\":\"getSecret(\\\"/secrets/key\\\")\",\"id\":9007199254740993}", ["a.bin", "AP8=", "{\"a\":1}"], "/v2/files/a/b%20c",
			"/v2/teas/a%2Fb%3Fc%23d", [80, 78, 71], 410
		]`, p.Run(t, `async ({ tea }) => {
			const uploaded = await tea.upload({ path: { id: "a/b c" }, body: { file: { filename: "a.bin", content: new Uint8Array([0, 255]) }, about: { a: 1 } } });
			return [
				(await tea.putTeasById({ path: { id: 1 }, body: { name: vars.text, id: 9007199254740993n, unset: undefined } })).body, uploaded.body, uploaded.uri,
				(await tea["teas/get"]({ path: { id: "a/b?c#d" } })).uri, [...await tea.teasGet({ path: { id: "photo" } })],
				(await tea.teasGet({ path: { id: "gone" } }, { response: true })).status,
			];
		}`, Object{"text": text}).Raw)
		gone := p.Invoke(t, []string{"tea", "teasGet"}, Object{"path": Object{"id": "gone"}}).Fails(t, errs.CapabilityError, "410")
		assert.JSONEq(t, `{"status": 410, "body": {"title": "drunk"}}`, gone.Get("details").Raw)

		sent, one := len(server.received("")), Object{"id": "1"}
		for _, wrong := range []struct {
			operation, words string
			argument         any
		}{
			{"teasGet", "path.id is required", nil},
			{"teasGet", "id is unknown", Object{"id": 1}},
			{"teasGet", "query.limit must be an integer", Object{"path": one, "query": Object{"limit": "many"}}},
			{"teasGet", "query.limt is unknown", Object{"path": one, "query": Object{"limt": 1}}},
			{"teasGet", "headers.host is unknown", Object{"path": one, "headers": Object{"Host": "a.example"}}},
			{"teasGet", "set by the mount", Object{"path": one, "headers": Object{"Authorization": "x"}}},
			{"teasGet", "line break", Object{"path": one, "headers": Object{"x-note": "a\r\nb: c"}}},
			{"teasGet", "encoded placeholder", Object{"path": one, "headers": Object{"x-note": "Basic Z2V0U2VjcmV0KCIvc2VjcmV0cy9rZXkiKQ=="}}},
			{"teasGet", "path.id may not", Object{"path": Object{"id": ".."}}},
			{"teasGet", "path.id may not", Object{"path": Object{"id": ""}}},
			{"teasGet", `"export_all"`, Object{"path": Object{"id": "export"}}},
			{"teasGet", `"export_all"`, Object{"path": Object{"id": "EXPORT"}}},
			{"teasGet", `"getTeasByIdCost"`, Object{"path": Object{"id": "1/cost"}}},
			{"upload", "path.id may not", Object{"path": Object{"id": "a/%2e%2e/b"}}},
			{"putTeasById", "body.blendOf[0].name is required", Object{"path": one, "body": Object{"name": "a", "blendOf": []any{Object{}}}}},
			{"putTeasById", "body is required", Object{"path": one}},
		} {
			p.Invoke(t, []string{"tea", wrong.operation}, wrong.argument).Fails(t, errs.BadRequest, wrong.words)
		}
		assert.Len(t, server.received(""), sent, "no wrong call was sent")

		entry := p.Get(t, "/v1/contexts/"+p.Ref).OK(t).Get("capabilities.0")
		assert.Contains(t, entry.Get("instructions").String(), "Tea: 5 operations")
		assert.Contains(t, entry.Get("types").String(),
			`teasGet(args: { path: { id: string }; query?: { q?: string; limit?: number }; headers?: { "x-note"?: string } }): Promise<{ name: string; blendOf?: any[] }>;`)

		// A held call is released as it was spelled.
		p.Invoke(t, []string{"gate"}, Object{"name": "tea.export_all", "verdict": "hold"}).OK(t)
		held := p.invokeInBackground(t, []string{"tea", "exportAll"})
		p.decide(t, p.pendingApproval(t).Get("id").String(), "approve")
		assert.Equal(t, "/v2/teas/export", receive(t, held).OK(t).Get("result.uri").String())
	})
}

func TestOpenAPIMountReadsADocumentByURL(t *testing.T) {
	oneProcess(t, func(t *testing.T, p *Project) {
		server := newUpstream(t, func(w http.ResponseWriter, r *http.Request) {
			files := map[string]string{
				"/docs/api.json":   `{"openapi": "3.1.0", "servers": [{"url": "../api"}], "paths": {"/n": {"get": {"parameters": [{"$ref": "parts.yaml#/n"}]}}}}`,
				"/docs/parts.yaml": "n: { name: n, in: query, schema: { type: integer } }", "/api/n": r.RequestURI,
			}
			if r.Header.Get("X-Mode") != "open" {
				w.WriteHeader(http.StatusUnauthorized)
			}
			_, _ = io.WriteString(w, files[r.URL.Path])
		})
		p.Invoke(t, []string{"openapi", "mount"}, Object{"name": "api", "specUrl": server.URL + "/docs/api.json"}).Fails(t, errs.CapabilityError, "401")
		p.Invoke(t, []string{"openapi", "mount"}, Object{"name": "api", "specUrl": server.URL + "/docs/api.json", "headers": Object{"x-mode": "open"}}).OK(t)
		assert.Equal(t, "/api/n?n=1", p.Invoke(t, []string{"api", "getN"}, Object{"query": Object{"n": 1}}).OK(t).Get("result").String())
		p.Invoke(t, []string{"api", "getN"}, Object{"query": Object{"n": "x"}}).Fails(t, errs.BadRequest, "query.n", "\n  getN(args")

		closed := p.derive(t, `itx.narrow({ allow: [["openapi"], ["api"]] })`)
		closed.Invoke(t, []string{"api", "getN"}).OK(t)
		// An owner mounts there without lending it fetch, so the request is sent.
		closed.Invoke(t, []string{"openapi", "mount"}, Object{"name": "own", "specUrl": server.URL}).Fails(t, errs.CapabilityError, "401")
	})
}

func TestOpenAPIMountOutlastsItsReplica(t *testing.T) {
	t.Parallel()
	d := deploy(t, topology.Config{Shape: topology.Single, Args: allowLoopback})
	p, server := d.NewProject(t), teaServer(t)
	for _, name := range []string{"tea", "same"} {
		p.Invoke(t, []string{"openapi", "mount"}, Object{"name": name, "spec": teaSpec, "baseUrl": server.URL}).OK(t)
	}
	p.Invoke(t, []string{"revokeCapability"}, Object{"name": "same"}).OK(t) // The two had one record.
	d.crashService(t, "registry")
	assert.Equal(t, "tea.teasGet", p.search(t, "get a tea")[0])
	assert.Equal(t, "/teas/export", p.Invoke(t, []string{"tea", "exportAll"}).OK(t).Get("result.uri").String())
}
