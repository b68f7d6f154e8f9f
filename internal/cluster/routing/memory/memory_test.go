package memory_test

import (
	"testing"

	"github.com/itx/itx/internal/cluster/routing"
	"github.com/itx/itx/internal/cluster/routing/memory"
	"github.com/itx/itx/internal/cluster/routing/routingtest"
)

func TestContract(t *testing.T) {
	routingtest.Run(t, func(_ *testing.T, address string) (own, other routing.Table) {
		table := &memory.Table{Address: address}
		return table, table
	})
}
