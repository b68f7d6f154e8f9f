package server_test

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/itx/itx/"

// partOf returns the service that a package is in, or its top folder.
func partOf(path string) string {
	segments := strings.Split(path, "/")
	if segments[0] == "services" {
		return "services/" + segments[1]
	}
	return segments[0]
}

func TestImportRules(t *testing.T) {
	list := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...")
	list.Dir, list.Env = "../..", append(os.Environ(), "GOWORK=off")
	output, err := list.Output()
	require.NoError(t, err)
	require.Contains(t, string(output), module+"services/streams ")

	for line := range strings.Lines(string(output)) {
		paths := strings.Fields(line)
		from := strings.TrimPrefix(paths[0], module)
		assembles := from == "internal/server" || strings.HasPrefix(from, "internal/cli") || strings.HasSuffix(from, "test")
		for _, path := range paths[1:] {
			to, ours := strings.CutPrefix(path, module)
			if !ours || assembles || partOf(to) == partOf(from) && partOf(to) != "internal" {
				continue
			}
			assert.False(t, strings.HasPrefix(to, "services/") || partOf(to) == "gateway", "%s imports %s, and must use its generated client", from, to)
			backEnds := []string{"internal/cluster/store/pebble", "internal/cluster/store/sql", "internal/cluster/routing/redis", "internal/cluster/routing/memory"}
			assert.False(t, slices.Contains(backEnds, to), "%s imports %s, which only the server chooses", from, to)
		}
	}
}

func TestTheModuleCanBeInstalled(t *testing.T) {
	text, err := os.ReadFile("../../go.mod")
	require.NoError(t, err)
	assert.NotRegexp(t, `(?m)^(replace|exclude)\b`, string(text))
}
