package openapi

import (
	"encoding/base64"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/wire/value"
)

// mounted compiles a document as a mount with some props and the option `secret` would.
func mounted(t *testing.T, text string, p props, secret value.Value) *compiler {
	t.Helper()
	doc, err := load([]byte(text), nil, fetcher{}.siblings(t.Context(), nil))
	require.NoError(t, err)
	c := &compiler{doc: doc, base: &url.URL{}, props: p}
	c.secrets, err = readSecrets(secret)
	require.NoError(t, err)
	require.NoError(t, c.compile(t.Context()))
	return c
}

// wire returns the request of a call on one line, or its error.
func (c *compiler) wire(name, argument string) string {
	r, _, err := c.api.request(name, c.props, []value.Value{value.Value(argument)})
	if err != nil {
		return "error: " + err.Error()
	}
	return fmt.Sprintf("%s %s?%s %v %s", r.Method, r.Path, strings.Trim(r.Query+"&"+r.TextQuery, "&"), slices.Concat(r.Headers, r.TextHeaders), r.Body)
}

func (c *compiler) expect(t *testing.T, rows ...[3]string) {
	t.Helper()
	for _, row := range rows {
		assert.Contains(t, c.wire(row[0], row[1]), row[2], "%s(%s)", row[0], row[1])
	}
}

func TestAnOddSpotCostsAtMostItsOperation(t *testing.T) {
	for _, c := range []struct {
		top, odd, warning string
		lost              bool
	}{
		{"swagger: '2.0'", `responses: {200: {schema: {items: [{type: string}]}}}`, "200/schema/items", false},
		{"swagger: '2.0'", `responses: {200: {$ref: "#/definitions/A"}}`, "is not a response", false},
		{"swagger: '2.0'", `parameters: [{name: a, in: body, schema: {}}, {name: b, in: formData, type: string}]`, "more than one body", true},
		{"swagger: '2.0'", `parameters: [{name: a, in: query, type: integer, minimum: low, required: "true"}]`, "minimum", false},
		{"openapi: 3.0.0", `responses: {404: {$ref: "#/components/responses/Gone"}}`, "has nothing at", false},
		{"openapi: 3.0.0", `responses: {200: {content: {application/json: {schema: {$ref: "other.yaml#/A"}}}}}`, "bundle it", false},
		{"openapi: 3.0.0", `responses: {200: {content: {application/json: {schema: {$ref: "#/definitions/Loop"}}}}}`, "circle", false},
		{"openapi: 3.0.0", `responses: {200: OK}`, `"OK"`, false},
		{"openapi: 3.1.0", `requestBody: {content: {application/json: {schema: {properties: [a], allOf: {}, enum: 1}}}}`, "enum", false},
		{"openapi: 3.0.0", `requestBody: {$ref: "#/gone"}`, "has nothing at", true},
		{"openapi: 3.0.0", `parameters: [null]`, "may not be null", true},
		{"openapi: 3.0.0", `servers: 7`, "may not be 7", true},
	} {
		m := mounted(t, fmt.Sprintf(`{%s, definitions: {A: {}, Loop: {$ref: "#/definitions/Loop"}}, paths: {/a: {get: {operationId: good}, post: {operationId: odd, %s}}}}`, c.top, c.odd), props{}, "")
		assert.Contains(t, m.wire("good", "{}"), "GET /a", c.odd)
		assert.Equal(t, c.lost, m.api.Operations["odd"] == nil, c.odd)
		assert.Regexp(t, `odd is .*#/.*`+regexp.QuoteMeta(c.warning), m.instructions(), c.odd)
	}
}

func TestNoArgumentMakesAnotherOperation(t *testing.T) {
	const action = `{name: Action, in: query, required: true, schema: {enum: [%s]}}`
	c := mounted(t, `{openapi: 3.0.0, paths: {
		"/#Action=List": {get: {operationId: List, parameters: [`+fmt.Sprintf(action, "List")+`, {name: more, in: query}, {name: X-HTTP-Method-Override, in: header}]},
			post: {operationId: PostList, parameters: [`+fmt.Sprintf(action, "List")+`], requestBody: {content: {application/x-www-form-urlencoded: {}}}}},
		"/#Action=Delete": {get: {operationId: Delete, parameters: [`+fmt.Sprintf(action, "Delete")+`]}},
		"/t#X-Amz-Target=S.Get": {post: {operationId: TargetGet, parameters: [{name: X-Amz-Target, in: header, required: true}]}},
		"/t#X-Amz-Target=S.Put": {post: {operationId: TargetPut}},
		"/o/{key}": {put: {operationId: Put, parameters: [{name: more, in: query}]}},
		"/o/{key}?acl": {put: {operationId: PutAcl}},
		"/m#1": {get: {operationId: Look, parameters: [{name: mode, in: query, required: true, schema: {enum: [a, b]}}]}},
		"/m#2": {get: {operationId: Wipe, parameters: [{name: mode, in: query, required: true, schema: {enum: [c, d]}}]}},
		"/rpc#1": {post: {operationId: Read, requestBody: {required: true, content: {application/json: {schema: {required: [method], properties: {method: {enum: [read]}}}}}}}},
		"/rpc#2": {post: {operationId: Drop, requestBody: {required: true, content: {application/json: {schema: {required: [method], properties: {method: {enum: [drop]}}}}}}}}}}`,
		props{Unchecked: true}, "")
	const refused = "says which operation"
	c.expect(t,
		[3]string{"List", `{}`, "GET /?Action=List "},
		[3]string{"List", `{"query":{"Action":"Delete"}}`, refused},
		[3]string{"List", `{"query":{"Action":["List","Delete"]}}`, refused},
		[3]string{"List", `{"query":{"more":{"action":"Delete"}}}`, refused},
		[3]string{"List", `{"query":{"more":{"_method":"DELETE"}}}`, refused},
		[3]string{"List", `{"headers":{"X-HTTP-Method-Override":"DELETE"}}`, refused},
		[3]string{"PostList", `{"body":{"Action":"Delete"}}`, refused},
		[3]string{"TargetGet", `{"headers":{"x-amz-target":"S.Put"}}`, refused},
		[3]string{"TargetPut", `{}`, "[x-amz-target S.Put]"},
		[3]string{"Put", `{"path":{"key":"k"},"query":{"more":{"acl":""}}}`, `"PutAcl"`},
		[3]string{"Put", `{"path":{"key":"k"},"body":{"_method":"DELETE"}}`, refused},
		[3]string{"PutAcl", `{"path":{"key":"k"}}`, "PUT /o/k?acl "},
		[3]string{"Look", `{"query":{"mode":"b"}}`, "GET /m?mode=b"},
		[3]string{"Look", `{"query":{"mode":"c"}}`, refused},
		[3]string{"Read", `{"body":{"method":"drop"}}`, refused},
	)
	assert.Equal(t, []bool{true, false, false}, []bool{c.api.Operations["List"].readOnly(), c.api.Operations["Delete"].readOnly(), c.api.Operations["PostList"].readOnly()})
}

func TestSlashesAreKeptWhereTheDocumentSaysSo(t *testing.T) {
	mounted(t, `{openapi: 3.0.0, servers: [{url: "https://pubsub.googleapis.com/"}], paths: {
		"/v1/{topic}:publish": {post: {operationId: publish}}, "/v1/{name}": {post: {operationId: create}}, "/v1/{name}/keys": {post: {operationId: addKey}},
		"/v1/{topic}": {delete: {operationId: dropTopic}}, "/v1/{subscription}": {delete: {operationId: dropSubscription}},
		"/b/{bucket}/o/{object}": {get: {operationId: object}},
		"/x/{id}": {get: {operationId: patterned, parameters: [{name: id, in: path, schema: {pattern: "^a/[^/]+$"}}]}},
		"/y/{id}": {get: {operationId: single, parameters: [{name: id, in: path, schema: {pattern: "^[^/]+$"}}]}},
		"/section/{id}": {get: {operationId: section}}, "/section/{id},{step}": {get: {operationId: step}}}}`, props{Unchecked: true}, "").expect(t,
		[3]string{"publish", `{"path":{"topic":"projects/p/topics/t"}}`, "POST /v1/projects/p/topics/t:publish?"},
		[3]string{"publish", `{"path":{"topic":"projects/../x"}}`, `segment "."`},
		[3]string{"create", `{"path":{"name":"projects/p/topics/t:publish"}}`, `"publish"`},
		[3]string{"create", `{"path":{"name":"projects/p/keys"}}`, `"addKey"`},
		[3]string{"addKey", `{"path":{"name":"projects/p"}}`, "POST /v1/projects/p/keys?"},
		[3]string{"dropTopic", `{"path":{"topic":"projects/p/topics/t"}}`, "DELETE /v1/projects/p/topics/t?"},
		[3]string{"dropTopic", `{"path":{"topic":"projects/p/subscriptions/s"}}`, `"dropSubscription"`},
		[3]string{"object", `{"path":{"bucket":"b","object":"a/b"}}`, "/b/b/o/a%2Fb?"},
		[3]string{"patterned", `{"path":{"id":"a/b"}}`, "/x/a/b?"},
		[3]string{"single", `{"path":{"id":"a/b"}}`, "/y/a%2Fb?"},
		[3]string{"section", `{"path":{"id":3}}`, "GET /section/3?"},
		[3]string{"section", `{"path":{"id":"3,4"}}`, `"step"`},
	)
}

func TestLooseBodiesAreSentAsTheAPITakesThem(t *testing.T) {
	const document = `{openapi: 3.0.0, paths: {
		/json: {post: {operationId: json, requestBody: {content: {application/json: {schema: {allOf: [
			{additionalProperties: false, required: [id], properties: {a: {type: string, enum: [1, 2]}}},
			{additionalProperties: false, properties: {b: {}, id: {readOnly: true}}}]}}}}}},
		/upload: {post: {operationId: upload, requestBody: {content: {application/x-www-form-urlencoded: {schema: {properties: {file: {type: string}}}}}}}},
		"bare?q={text}": {get: {operationId: bare, parameters: [{name: s, in: query, style: simple}]}}}}`
	mounted(t, document, props{}, "").expect(t,
		[3]string{"json", `{"body":{"a":"1","b":2}}`, `{"a":"1","b":2}`},
		[3]string{"json", `{"body":{"c":1}}`, "body.c is unknown"},
		[3]string{"upload", `{"body":{"file":{"filename":"a.txt","content":"hi"}}}`, `name="file"; filename="a.txt"`},
		[3]string{"bare", `{"query":{"q":"x","s":1}}`, "GET /bare?s=1&q=x"},
	)
	const amazon = "application/x-amz-json-1.1"
	mounted(t, document, props{Headers: [][2]string{{"content-type", amazon}}}, "").expect(t, [3]string{"json", `{"body":{}}`, "[[content-type " + amazon + "]] {}"})
	decoded, _ := decodeBody(amazon, []byte(`{"a":1}`))
	assert.Equal(t, value.Value(`{"a":1}`), decoded)
}

func TestASecretGoesWhereTheSecuritySchemesSay(t *testing.T) {
	const document = `{swagger: "2.0", security: [{basic: []}, {oauth: [read]}], securityDefinitions: {
		basic: {type: basic}, oauth: {type: oauth2}, key: {type: apiKey, in: query, name: key}, app: {type: apiKey, in: header, name: X-App}}, paths: {
		/a: {post: {operationId: general, parameters: [{name: token, in: header, required: true, type: string}, {name: token, in: formData, required: true, type: string}]}},
		/b: {get: {operationId: open, security: []}},
		/c: {get: {operationId: keyed, security: [{key: []}], parameters: [{name: key, in: query, required: true, type: string}]}},
		/d: {get: {operationId: both, security: [{basic: [], app: []}]}}}}`
	one := mounted(t, document, props{}, `"/secrets/k"`)
	one.expect(t,
		[3]string{"general", `{}`, `[authorization Bearer getSecret("/secrets/k")]`},
		[3]string{"general", `{"headers":{"authorization":"x"}}`, "set by the mount"},
		[3]string{"open", `{}`, "GET /b? []"},
		[3]string{"keyed", `{}`, "GET /c?key=getSecret%28%22%2Fsecrets%2Fk%22%29 []"},
	)
	assert.Contains(t, one.instructions(), "both is left out")
	mounted(t, document, props{}, `{"basic": "/secrets/b", "app": "~/app"}`).expect(t,
		[3]string{"both", `{}`, `[[x-app getSecret("~/app")] [authorization Basic ` + base64.StdEncoding.EncodeToString([]byte(`getSecret("/secrets/b")`))},
	)
	mounted(t, document, props{}, "").expect(t, [3]string{"general", `{}`, "headers.token is required"})
	_, err := readSecrets(`"sk_live_123"`)
	require.Error(t, err)
	assert.NotContains(t, err.Error(), "sk_live")
}

func TestASignatureKeepsDescriptions(t *testing.T) {
	c := mounted(t, `{openapi: 3.1.0, components: {schemas: {Cents: {type: integer, description: "The amount. It is in cents."}}}, paths: {/: {post: {
		summary: Refund, description: "<p>Irreversible.</p>", requestBody: {content: {application/json: {schema: {properties: {
			amount: {allOf: [{$ref: "#/components/schemas/Cents"}]}, fee: {$ref: "#/components/schemas/Cents", description: Never refunded}}}}}}}}}}`, props{}, "")
	assert.Contains(t, c.members[0].GetTypes(), "/** The amount. It is in cents. */ amount?: number; /** Never refunded */ fee?: number")
	assert.Equal(t, "Refund\nPOST /\nIrreversible.", c.members[0].GetInstructions())
}
