package e2e

import (
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/wire/errs"
)

func TestTheGoExampleRuns(t *testing.T) {
	binary := filepath.Join(t.TempDir(), "example")
	build := sync.OnceValues(exec.CommandContext(t.Context(), "go", "build", "-o", binary, "../examples/go").CombinedOutput)
	oneProcess(t, func(t *testing.T, p *Project) {
		output, err := build()
		require.NoError(t, err, "%s", output)
		assert.Equal(t, "bought tea for 300\na script got NOT_FOUND\n"+`1 order-placed {"item":"tea","cents":300}`+"\n",
			outputOf(t, p.program(t, binary), "").OK(t))
		p.Invoke(t, []string{"shop", "buy"}, "tea").Fails(t, errs.NotFound)
	})
}
