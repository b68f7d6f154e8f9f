package rules_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	"github.com/itx/itx/internal/text/weburl"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/services/egress/rules"
)

func compile(t *testing.T, list string) (rules.Set, error) {
	set := new(egressv1.RuleSet)
	require.NoError(t, apijson.Unmarshal([]byte(`{"rules": `+list+`}`), set))
	return rules.Compile(set.GetRules())
}

func TestTheFirstRuleThatMatchesDecides(t *testing.T) {
	set, err := compile(t, `[
		{"key": "docs", "match": {"hosts": ["API.example.com."], "pathPrefix": "/Docs/"}, "verdict": "allow"},
		{"key": "refunds", "match": {"hosts": ["api.example.com"], "methods": ["post", "DELETE"], "pathPrefix": "/v1/refunds"}, "verdict": "hold"},
		{"key": "api", "match": {"hosts": ["api.example.com"], "pathPrefix": "/v1/"}, "verdict": "allow"},
		{"key": "subdomains", "match": {"hosts": ["*.example.com", "bücher.example"]}, "verdict": "deny"},
		{"key": "port", "match": {"hosts": ["service:8080", "[2001:db8::1]:443", "*:25"]}, "verdict": "deny"},
		{"key": "bot", "match": {"pathPrefix": "/botgetSecret(\"/secrets/bot\")/send"}, "verdict": "hold"},
		{"key": "token", "match": {"secrets": ["~/token"]}, "verdict": "hold"}]`)
	require.NoError(t, err)
	for request, want := range map[string]string{
		"GET https://api.example.com/Docs/a":                  "docs",
		"GET https://api.example.com/docs/a":                  "subdomains",
		"GET https://api.example.com/Docs/..%2Fadmin":         "subdomains",
		"GET https://api.example.com/admin/..%2FDocs/":        "subdomains",
		"GET https://api.example.com/%44ocs/%2e%2e/admin":     "subdomains",
		"GET https://api.example.com/v1/refunds":              "api",
		"POST https://api.example.com:8443/v1/refunds/7?x=1":  "refunds",
		"POST https://API.EXAMPLE.COM./v1/%72efunds":          "refunds",
		"POST https://api.example.com/v1//refunds":            "refunds",
		"POST https://api.example.com/v1/REFUNDS":             "refunds",
		"POST https://api.example.com/v1/x/..;/refunds":       "refunds",
		`POST https://api.example.com/v1/x\..\refunds`:        "refunds",
		"POST https://api.example.com/v1/refunds/..%2Fcharge": "refunds",
		"GET https://a.b.example.com/":                        "subdomains",
		"GET https://xn--bcher-kva.example/":                  "subdomains",
		"GET https://example.com/":                            "",
		"GET https://notexample.com/":                         "",
		"GET https://api.example.com.other.test/":             "",
		"GET http://service:8080/":                            "port",
		"GET http://service/":                                 "",
		"GET https://[2001:db8:0::1]/":                        "port",
		"GET http://mail.test:25/":                            "port",
		"GET https://chat.test/bot{secret}/sendMessage":       "bot",
		"GET https://other.test/ ~/token":                     "token",
	} {
		words := strings.Fields(request)
		u, err := weburl.Parse(words[1])
		require.NoError(t, err)
		assert.Equal(t, want, set.Judge(rules.Request{Methods: words[:1], URL: u, Secrets: words[2:]}).GetKey(), request)
	}
}

func TestARuleThatCouldNeverMatchIsRefused(t *testing.T) {
	for _, match := range []string{
		`"hosts": ["https://example.com"]`, `"hosts": ["example.com/v1"]`, `"hosts": ["api.*.com"]`, `"hosts": ["*example.com"]`, `"hosts": [""]`,
		`"methods": ["GET, POST"]`, `"methods": ["*"]`, `"pathPrefix": "v1"`, `"pathPrefix": "/v1/*"`, `"pathPrefix": "/v1?a=b"`,
	} {
		_, err := compile(t, `[{"key": "mine", "match": {`+match+`}, "verdict": "deny"}]`)
		assert.ErrorContains(t, err, `the rule "mine"`, match)
	}
	_, err := compile(t, `[{"key": "twice"}, {"key": "twice"}]`)
	assert.ErrorContains(t, err, "twice")
}
