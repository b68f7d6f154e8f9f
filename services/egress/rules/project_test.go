package rules

import (
	"testing"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	"github.com/itx/itx/internal/cluster/processor/processortest"
)

func TestRulesRefoldFromAnySnapshot(t *testing.T) {
	processortest.Run(t, rulesProcessor, processortest.Payloads{rulesSet: &egressv1.RuleSet{}}, nil)
}
