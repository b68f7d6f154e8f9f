package openapi

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capabilities/upstream"
)

func compiled(t *testing.T, document string) (*api, error) {
	doc, err := load([]byte(document), nil, fetcher{}.siblings(t.Context(), nil))
	if err != nil {
		return nil, err
	}
	c := &compiler{doc: doc, base: &url.URL{}}
	return &c.api, c.compile(t.Context())
}

// sent returns the request of the operation "op".
func sent(t *testing.T, document, argument string) upstream.Request {
	t.Helper()
	a, err := compiled(t, document)
	require.NoError(t, err)
	request, _, err := a.request("op", props{}, []value.Value{value.Value(argument)})
	require.NoError(t, err)
	return request
}

// The rows are the specification's own table of styles.
func TestStyles(t *testing.T) {
	for _, row := range []struct {
		in, style string
		explode   bool
		want      [3]string
	}{
		{"path", "simple", false, [3]string{"blue", "blue,black", "R,100,G,200"}},
		{"path", "simple", true, [3]string{"blue", "blue,black", "R=100,G=200"}},
		{"path", "label", false, [3]string{".blue", ".blue,black", ".R,100,G,200"}},
		{"path", "label", true, [3]string{".blue", ".blue.black", ".R=100.G=200"}},
		{"path", "matrix", false, [3]string{";c=blue", ";c=blue,black", ";c=R,100,G,200"}},
		{"path", "matrix", true, [3]string{";c=blue", ";c=blue;c=black", ";R=100;G=200"}},
		{"query", "form", false, [3]string{"c=blue", "c=blue,black", "c=R,100,G,200"}},
		{"query", "form", true, [3]string{"c=blue", "c=blue&c=black", "R=100&G=200"}},
		{"query", "spaceDelimited", false, [3]string{"c=blue", "c=blue%20black", "c=R%20100%20G%20200"}},
		{"query", "pipeDelimited", false, [3]string{"c=blue", "c=blue%7Cblack", "c=R%7C100%7CG%7C200"}},
		{"query", "deepObject", true, [3]string{"c=blue", "c%5B0%5D=blue&c%5B1%5D=black", "c%5BR%5D=100&c%5BG%5D=200"}},
		{"header", "simple", true, [3]string{"blue", "blue,black", "R=100,G=200"}},
		{"cookie", "form", true, [3]string{"c=blue", "c=blue; c=black", "R=100; G=200"}},
	} {
		path, member := "/", row.in
		if row.in == "path" {
			path = "/{c}"
		} else if row.in != "query" {
			member += "s"
		}
		document := fmt.Sprintf(`{openapi: 3.0.0, paths: {%q: {get: {operationId: op, parameters: [{name: c, in: %s, style: %s, explode: %t}]}}}}`, path, row.in, row.style, row.explode)
		for i, given := range []string{`"blue"`, `["blue","black"]`, `{"R":100,"G":200}`} {
			r := sent(t, document, fmt.Sprintf(`{%q:{"c":%s}}`, member, given))
			assert.Equal(t, row.want[i], r.Path[1:]+r.TextQuery+upstream.Header(r.TextHeaders, "c")+upstream.Header(r.TextHeaders, "cookie"), "%v", row)
		}
	}
}

func TestQueriesStayInTheirParameter(t *testing.T) {
	r := sent(t, `{openapi: 3.1.0, paths: {/: {get: {operationId: op, parameters: [
		{name: a, in: query, allowReserved: true}, {name: b, in: query, content: {application/json: {}}}]}}}}`, `{"query":{"a":"x/y&b=1#","b":{"k":["v"]}}}`)
	assert.Equal(t, "a=x/y%26b%3D1%23&b=%7B%22k%22%3A%5B%22v%22%5D%7D", r.TextQuery)
}

func TestForms(t *testing.T) {
	const deep = `{openapi: 3.0.0, paths: {/: {%s: {operationId: op, requestBody: {content: {application/x-www-form-urlencoded: {
		encoding: {items: {style: deepObject, explode: true}}, schema: {type: object, properties: {items: {type: array}, n: {type: integer}}}}}}}}}}`
	const argument, form = `{"body":{"n":1,"items":[{"price":"a b"}]}}`, "n=1&items%5B0%5D%5Bprice%5D=a%20b"
	assert.Equal(t, form, string(sent(t, fmt.Sprintf(deep, "post"), argument).Body))
	get := sent(t, fmt.Sprintf(deep, "get"), argument)
	assert.Equal(t, form, get.TextQuery)
	assert.Empty(t, get.Body)

	old := sent(t, `{swagger: 2.0, paths: {/: {post: {operationId: op, parameters: [
		{name: q, in: query, type: array, items: {type: string}}, {name: t, in: query, type: array, collectionFormat: tsv, items: {type: string}},
		{name: f, in: formData, type: array, collectionFormat: multi, items: {type: string}}]}}}}`, `{"query":{"q":["a","b"],"t":["a","b"]},"body":{"f":["a","b"]}}`)
	assert.Equal(t, "q=a,b&t=a%09b", old.TextQuery)
	assert.Equal(t, "f=a&f=b", string(old.Body))
	assert.Equal(t, formType, upstream.Header(old.TextHeaders, "content-type"))
}

func TestAFormIsBoundedAndLeavesTheMountsQuery(t *testing.T) {
	a, err := compiled(t, `{openapi: 3.0.0, paths: {"/?v=1": {get: {operationId: op,
		parameters: [{name: q, in: query}], requestBody: {content: {application/x-www-form-urlencoded: {}}}}}}}`)
	require.NoError(t, err)
	// Each item would be sent with the whole name.
	repeated := `{"` + strings.Repeat("n", 100<<10) + `": [` + strings.Repeat("1,", 1000) + `1]}`
	for argument, want := range map[string]string{
		`{"query": {"q": {"tenant": "b"}}}`:  `"tenant" is set by the mount`,
		`{"body": {"tenant": "b"}}`:          `"tenant" is set by the mount`,
		`{"body": {"v": 2}}`:                 `"v" is set by the mount`,
		`{"body": ` + repeated + `}`:         "body would be over 16 MiB",
		`{"query": {"q": ` + repeated + `}}`: "query would be over 16 MiB",
	} {
		_, _, err := a.request("op", props{BaseURL: "https://a.example/?tenant=a"}, []value.Value{value.Value(argument)})
		assert.ErrorContains(t, err, want, "%.50s", argument)
	}
	r, _, err := a.request("op", props{}, []value.Value{`{"query": {"q": 1}, "body": {"n": 2}}`})
	require.NoError(t, err)
	assert.Equal(t, "v=1&q=1&n=2", r.TextQuery)
}

func TestBadDocumentsNameThePlace(t *testing.T) {
	const top = "openapi: 3.0.0\npaths:\n  /a:\n    get:\n"
	laughs := "openapi: 3.0.0\nx-0: &a0 [" + strings.Repeat("x", 1<<20) + "]\n"
	for i := range 20 {
		laughs += fmt.Sprintf("x-%d: &a%d [*a%d, *a%d]\n", i+1, i+1, i, i)
	}
	multiplied := "openapi: 3.0.0\npaths:\n  /a: {get: {parameters: ["
	for i := range 1100 {
		multiplied += fmt.Sprintf("{name: p%d, in: query}, ", i)
	}
	multiplied += "]}}\n"
	for i := range 1100 {
		multiplied += fmt.Sprintf("  /a%d: {$ref: '#/paths/~1a'}\n", i)
	}
	crowded := top + "      parameters:\n"
	for i := range maxNamed + 1 {
		crowded += fmt.Sprintf("      - {name: p%d, in: query}\n", i)
	}
	vast := "openapi: 3.0.0\nx-a: [" + strings.Repeat("a,", maxNodes) // It is refused before its end is missed.
	for document, want := range map[string]string{
		crowded:                       "more than 2000 parameters",
		vast:                          "more than",
		multiplied:                    "too many parameters",
		top + "      parameters: 3\n": "at #/paths/~1a/get/parameters, line 5: it may not be 3",
		top + "      parameters: [{$ref: '#/components/parameters/x'}]\n": "at #/paths/~1a/get/parameters/0/$ref, line 5",
		top + "      parameters: [{$ref: 'parts.yaml#/x'}]\n":             "bundle it",
		top + "      parameters: [{name: a, in: body}]\n":                 "GET /a is left out: at #/paths/~1a/get/parameters/0, line 5: a parameter needs",
		top + "      summary: [\n":                                        "line 6",
		"{\"openapi\": \"3.0.0\",\n\"paths\": {\"/a\": {\"get\": 7}}}":    "at #/paths/~1a/get, line 2",
		"{\"openapi\": \"3.0.0\",\n\"paths\": {\"/a\" {}}}":               "not valid JSON, at line 2",
		"swagger: '2.0'\npaths:\n  /a: {get: {parameters: 1}}":            "at #/paths/~1a/get/parameters, line 3",
		"openapi: 3.0.0\npaths: {'/a/../b': {get: {}}}":                   `no segment "."`,
		"openapi: 3.0.0\nx-a: &a [*a]":                                    "nested more than",
		"<html>":                                                          "not one of OpenAPI",
		"openapi: 3.0.0":                                                  "no operations",
		"":                                                                "empty",
		laughs:                                                            "more than",
	} {
		_, err := compiled(t, document)
		assert.ErrorContains(t, err, want, "%.200s", document)
	}
}

func TestWhatNoRequestNeedsMayBeWrong(t *testing.T) {
	a, err := compiled(t, `{openapi: 3.0.0, paths: {/a: {
		get: {operationId: op, responses: {200: {content: {application/json: {examples: {a: {$ref: "#/gone"}}}}}}},
		put: {operationId: op, requestBody: {content: {application/json: {schema: {properties: {example: {type: string, required: true}}}}}}}}}}`)
	require.NoError(t, err)
	_, _, err = a.request("op_2", props{}, []value.Value{`{"body":{"example":1}}`})
	assert.ErrorContains(t, err, "body.example must be a string")
	_, _, err = a.request("op_2", props{Unchecked: true}, []value.Value{`{"body":{"example":1}}`})
	assert.NoError(t, err)
}
