package engine

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAVMThatIsCompactedIsSmallerAndLosesNothing(t *testing.T) {
	vm, err := New(Config{Memory: 16 << 20, Budget: NewBudget(16 << 20), Stack: 100, Poll: func() error { return nil }})
	require.NoError(t, err)
	defer vm.Close()
	evaluate := func(code string) (text string) {
		require.NoError(t, vm.Do(func() error {
			program, err := vm.CompileScript("test", code)
			require.NoError(t, err)
			result, err := vm.Evaluate(program)
			text = vm.Text(result)
			return err
		}))
		return text
	}
	evaluate(`globalThis.kept = []`)
	// The later rounds outgrow the region.
	for _, want := range []string{"2500,é4999", "5000,é4999", "7500,é4999", "10000,é4999"} {
		evaluate(`for (let i = 0; i < 5000; i++) { const o = { text: "é" + i }; o.self = o; if (i % 2) kept.push(o) }`)
		vm.Compact()
		assert.Positive(t, vm.heap.packed)
		assert.Less(t, vm.heap.packed, vm.heap.top*2/3)
		assert.Equal(t, want, evaluate(`[kept.length, kept.at(-1).self.text].join()`))
	}
}
