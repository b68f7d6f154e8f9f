package architecture

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestForbiddenImports(t *testing.T) {
	for _, rule := range []struct{ why, from, imports, except string }{
		{
			why:  "lower layers know nothing above them",
			from: `^internal/(cluster|wire|names|text|wait)`, imports: `^/(services|gateway|client|sdk|internal/(server|cli|sandbox))`,
		},
		{
			why:  "the sandbox knows no service",
			from: `^internal/sandbox`, imports: `^/(services|gateway|client|gen|internal/(cluster|server|cli))`, except: `^/internal/cluster/(fair|budget)$`,
		},
		{
			why:  "only the server chooses a store or a routing table",
			from: `^(services|gateway|client|internal/(cluster|wire|sandbox))`, imports: `^/internal/cluster/(store/(pebble|sql)|routing/(redis|memory))`,
		},
		{
			why:  "only streams touches the store",
			from: `^services/(registry|egress|agents)`, imports: `^/internal/cluster/store`,
		},
		{
			why:  "the gateway has no state, and reaches the services through their generated clients",
			from: `^gateway`, imports: `^/(services|internal/(cluster|sandbox|server))`,
		},
		{
			why:  "streams is told who owns a path, and knows nothing of agents",
			from: `^services/streams`, imports: `^/(gen/itx/agents|internal/names/agentpath)`,
		},
		{
			why:  "dispatch is pure: it has no I/O, clock, lock or randomness",
			from: `^services/registry/dispatch$`, imports: `.`,
			except: `^(cmp|context|fmt|iter|maps|slices|strings|unicode|google.golang.org/protobuf/proto)$|` +
				`^/(gen/|internal/(wire/(auth|errs|schema|value)|names/naming|text/condition)$|services/registry/(capability|catalog)$)`,
		},
		{
			why:  "a capability sees the registry only through package capability",
			from: `^services/registry/capabilities/`, imports: `^/services/registry`, except: `^/services/registry/(capabilities/|capability$|catalog$)`,
		},
		{
			why:  "the kernel knows no capability by name",
			from: `^services/registry(/(apps|calls|capability|catalog|dispatch|entries|identity|inspect|live|runs|stored|tree|usage))?$`, imports: `^/services/registry/capabilities`,
		},
	} {
		imports := regexp.MustCompile(rule.imports)
		eachImport(t, rule.from, func(folder, imported string) {
			excepted := rule.except != "" && regexp.MustCompile(rule.except).MatchString(imported)
			assert.False(t, imports.MatchString(imported) && !excepted, "%s imports %s, but %s", folder, imported, rule.why)
		})
	}
}

func TestAServiceImportsNoOther(t *testing.T) {
	eachImport(t, `^services/`, func(folder, imported string) {
		own := "/services/" + strings.Split(folder, "/")[1]
		if strings.HasPrefix(imported, "/services/") || strings.HasPrefix(imported, "/gateway") {
			assert.True(t, strings.HasPrefix(imported, own), "%s imports %s, and must use its generated client", folder, imported)
		}
	})
}

// Every program that uses the SDK compiles and links all that it imports, directly or not.
func TestTheGoSDKImportsNothingOfTheServer(t *testing.T) {
	reached := map[string]bool{}
	var follow func(from string)
	follow = func(from string) {
		eachImport(t, "^"+from+"$", func(folder, imported string) {
			assert.NotRegexp(t, `^/(services|gateway|internal/(cluster|sandbox|server))|cel\.dev|buf\.build/go/protovalidate|prometheus|opentelemetry`, imported, "by way of %s", folder)
			if next, ours := strings.CutPrefix(imported, "/"); ours && !strings.HasPrefix(next, "gen/") && !reached[next] {
				reached[next] = true
				follow(next)
			}
		})
	}
	follow("client")
	assert.Contains(t, reached, "internal/wire/value")
}

func TestTheModuleCanBeInstalled(t *testing.T) {
	text, err := os.ReadFile(root + "/go.mod")
	require.NoError(t, err)
	assert.NotRegexp(t, `(?m)^(replace|exclude)\b`, string(text))
}
