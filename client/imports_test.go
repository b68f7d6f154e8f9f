package client

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Every program that uses the SDK compiles and links all that it imports.
func TestTheSDKImportsNothingOfTheServer(t *testing.T) {
	deps, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".").Output()
	require.NoError(t, err)
	require.Contains(t, string(deps), "itx/internal/wire/value\n")
	for dep := range strings.Lines(string(deps)) {
		assert.NotRegexp(t, `itx/(services|gateway|internal/(cluster|sandbox|server))|cel\.dev|buf\.build/go/protovalidate|prometheus|opentelemetry`, dep)
	}
}
