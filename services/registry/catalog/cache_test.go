package catalog

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
)

func TestTheCacheCountsWhatMembersTakeInMemory(t *testing.T) {
	stored := new(registryv1.Catalog) // It is encoded in 7 kB.
	for i := range 1000 {
		stored.Members = append(stored.Members, &registryv1.Member{Name: fmt.Sprint(i)})
	}
	cache := NewCache(100 << 10)
	for _, hash := range []string{"a", "b"} {
		_, err := cache.Get(t.Context(), hash, func() (*Catalog, error) { return New(stored) })
		require.NoError(t, err)
	}
	assert.Equal(t, []string{"b"}, cache.recent.Keys())
}
