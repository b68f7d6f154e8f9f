package engine

import lib "modernc.org/libquickjs"

// The engine frees a value when its last reference goes, and looks for cycles each time that its heap has grown by half.

func (vm *VM) threshold() int {
	return int(at[lib.TJSRuntime](vm.rt).Fmalloc_gc_threshold) //nolint:gosec // It is within the limit, or half as much again.
}

// collectAt has the engine look for cycles when its heap has some bytes, or sooner if that is near the limit.
func (vm *VM) collectAt(bytes int) {
	used, limit := vm.heap.used(), vm.config.Memory
	at[lib.TJSRuntime](vm.rt).Fmalloc_gc_threshold = lib.Tsize_t(min(bytes, used+max((limit-used)/2, limit/32))) //nolint:gosec // Sizes are positive.
}

// withoutCycles runs f, which makes no cycle, and does not look for any on its account.
func (vm *VM) withoutCycles(f func()) {
	threshold, before := vm.threshold(), vm.heap.used()
	vm.collectAt(vm.config.Memory)
	f()
	if after := vm.heap.used(); after > before*3/2 {
		threshold = max(threshold, after*3/2)
	}
	vm.collectAt(threshold)
}
