package workspace

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/internal/cluster/fair"
	"github.com/itx/itx/services/registry/capabilities/repos/git"
)

func TestTransfersShareTheirProjectsMemory(t *testing.T) {
	gate := &fair.Gate{Total: 100, PerKey: 2}
	write := func(project string, size int) (*transfer, error) {
		b := &buffer{of: &transfer{gate: gate, project: project}}
		_, err := b.Write(make([]byte, size))
		return b.of, err
	}
	first, err := write("a", 2<<20)
	require.NoError(t, err)
	_, err = write("a", 1<<20)
	assert.ErrorContains(t, err, "has its share")
	_, err = write("a", 1000)
	assert.NoError(t, err, "a small one takes nothing")
	_, err = write("b", 1<<20)
	assert.NoError(t, err)
	first.end()
	_, err = write("a", 2<<20)
	assert.NoError(t, err)
	_, err = write("c", git.MaxPackBytes+1)
	assert.ErrorIs(t, err, errTooLarge)
}
