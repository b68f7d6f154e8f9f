package e2e

import (
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	"github.com/itx/itx/internal/testing/topology"
)

// beyondPrism matches the operations that Prism cannot judge. The package's own tests have those styles.
var beyondPrism = regexp.MustCompile(strings.Join([]string{
	// It crashes on a comma in a path, and on an object that is delimited by spaces or pipes.
	`parameters-style.json \w+ /anything/path/.*\{array\}`, `parameters-style.json .*Delimited$`,
	// It reads each field of a multipart body as one string, and no JSON in a header.
	`parameters-style.json POST /anything/form-data(/form)?$`, `file-uploads.json PUT`, `circular-paths.json PUT`,
	// It cannot compile these schemas, and so passes samples that they do not allow.
	`3.0-schema-(enums|validation).json GET /anything/strings$`, `3.1-readme.json (POST|PATCH) /branches/\{branch\}/reference`,
}, "|"))

func TestOpenAPIRequestsPassPrism(t *testing.T) {
	t.Parallel()
	p, prism := sharedProject(t, topology.Single), nodeServer(t, "e2e/tools/prism.js")
	response, err := http.Get(prism + "/cases")
	require.NoError(t, err)
	defer response.Body.Close() //nolint:errcheck // It is only read.
	cases, err := io.ReadAll(response.Body)
	require.NoError(t, err)

	var passed, unsampled, unjudged int
	for _, document := range gjson.ParseBytes(cases).Array() {
		name := document.Get("name").String()
		mounted := p.Invoke(t, []string{"openapi", "mount"}, Object{"name": "api", "spec": json.RawMessage(document.Get("spec").Raw), "baseUrl": prism + "/" + name})
		if len(document.Get("calls").Array()) == 0 || !assert.Equal(t, http.StatusOK, mounted.Status, "%s: %s", name, mounted.Body) {
			continue
		}
		// A member's instructions have its route as a line, and one search finds many members.
		members := map[string]string{}
		for _, call := range document.Get("calls").Array() {
			route := call.Get("route").String()
			if !call.Get("args").Exists() {
				unsampled++
				continue
			}
			if beyondPrism.MatchString(name + " " + route) {
				unjudged++
				continue
			}
			if members[route] == "" {
				for _, hit := range p.Invoke(t, []string{"search"}, route, Object{"limit": 100}).OK(t).Get("result").Array() {
					for line := range strings.SplitSeq(hit.Get("instructions").String(), "\n") {
						members[line] = hit.Get("member").String()
					}
				}
			}
			require.NotEmpty(t, members[route], "%s: %s", name, route)
			reply := p.Invoke(t, []string{"api", members[route]}, json.RawMessage(call.Get("args").Raw))
			if assert.Equal(t, "[]", reply.Get("result.errors").Raw, "%s %s: %.600s", name, route, reply.Body) {
				passed++
			}
		}
	}
	t.Logf("%d requests passed; %d operations have no sample, and Prism cannot judge %d", passed, unsampled, unjudged)
	assert.Greater(t, passed, 600)
}
