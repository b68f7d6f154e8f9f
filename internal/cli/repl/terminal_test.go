package repl

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/server/datadir"
)

func TestNoLineIsSavedFromOneThatMayHaveAKey(t *testing.T) {
	for _, call := range []string{"itx.secrets.set({", `itx["channels"].connect({`, "itx.admin.createContext({", "itx.admin.apply({", `f("itx_` + strings.Repeat("a", 30)} {
		h := &history{dir: datadir.Dir(t.TempDir())}
		for _, line := range []string{"1 + 1", call, `material: "hush" })`} {
			h.Add(line)
		}
		saved, err := os.ReadFile(h.dir.Path(historyFile))
		require.NoError(t, err)
		assert.Equal(t, "1 + 1\n", string(saved))
	}
}
