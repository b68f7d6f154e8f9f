package engine

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	lib "modernc.org/libquickjs"
)

// newVM returns a VM, and a function that evaluates an expression in it.
func newVM(t *testing.T) (*VM, func(code string) string) {
	vm, err := New(Config{Memory: 16 << 20, Budget: NewBudget(16 << 20), Stack: 100, Poll: func() error { return nil }})
	require.NoError(t, err)
	t.Cleanup(vm.Close)
	return vm, func(code string) (text string) {
		require.NoError(t, vm.Do(func() error {
			program, err := vm.CompileScript("test", code)
			require.NoError(t, err)
			promise, err := vm.Evaluate(program)
			require.NoError(t, err)
			result, err := vm.Get(Value{lib.XJS_PromiseResult(vm.tls, vm.ctx, promise.raw)}, "value")
			text = vm.Text(result)
			return err
		}))
		return text
	}
}

// A further argument takes each call to the engine's own code, which is the oracle here.
func TestShortcutsAgreeWithTheEngine(t *testing.T) {
	_, evaluate := newVM(t)
	assert.Equal(t, "3000 the same", evaluate(`
		let state = 7, same = 0;
		const pick = (list) => list[(state = (state * 48271) % 2147483647) % list.length];
		const some = (list) => Array.from({ length: pick([0, 1, 2, 3, 6]) }, () => pick(list));
		for (let i = 0; i < 3000; i++) {
			const text = some(["a", ",", ",,", "é", "", i % 9 ? "b" : "😀"]).join("", 0), separator = pick([",", ",,", "é", "", "😀"]);
			const list = some(["", "é", 0, -2147483648, 17, i % 9 ? "b" : pick([null, 0.5, "😀", [1, 2]])]);
			if (i % 50 === 0) list.length += 2;
			const digits = some(["0", "1", "7", "93", "40561", ".", i % 9 ? "5" : pick([" ", "-", "e", "x"])]).join("", 0);
			const keyed = (pieces) => JSON.stringify([pieces, Object.fromEntries(pieces.map((piece) => [piece, piece === ""]))]);
			same += keyed(text.split(separator)) === keyed(text.split(separator, undefined)) &&
				list.join(separator) === list.join(separator, 0) && Object.is(Number(digits), Number(digits, 0));
		}
		typeof new Number("1") === "object" && same + " the same"`))
}

func TestAVMThatIsCompactedIsSmallerAndLosesNothing(t *testing.T) {
	vm, evaluate := newVM(t)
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
