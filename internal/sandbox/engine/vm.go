// Package engine runs JavaScript on QuickJS, in VMs that can be stopped at any point and put back to a
// snapshot for the cost of copying it.
//
// It uses modernc.org/libquickjs directly, because it gives each VM an allocator of its own. That is what
// makes the memory limit exact and the snapshot possible. It also lets a VM be stopped by a Go panic
// through the engine's frames, which no script can catch: whatever the panic leaves half done is in the
// VM's heap, and is discarded with it.
package engine

import (
	"errors"
	"maps"
	"math/rand/v2"
	"sync/atomic"

	"modernc.org/libc"
	lib "modernc.org/libquickjs"
)

// The errors of a VM that ran out of memory.
var (
	ErrMemory = errors.New("the VM reached its memory limit")
	ErrBudget = errors.New("the process's VMs reached their memory limit")
)

// Config describes a VM.
type Config struct {
	Memory int // bytes
	Budget *Budget
	// Grow, if set, is asked before the VM takes bytes from the Budget. If it refuses, the VM stops with ErrBudget.
	Grow    func(bytes int) bool
	Stack   int // frames; a call takes one, and a call through a built-in several
	Library *Library
	// Poll is called every few thousand steps of a running script. If it returns an error, the VM stops.
	Poll func() error
}

// A VM is a JavaScript runtime with one global. Only Stop may be called from two goroutines at once.
// The methods that take or return a Value may be called only within Do.
type VM struct {
	config    Config
	heap      *heap
	tls       *libc.TLS // the C stack, during Do
	rt, ctx   uintptr
	callbacks []any // keeps alive what the engine points at
	stopped   atomic.Pointer[error]
	loader    loader

	uncallable []Value // at most one
}

// New returns a VM that has only the language's own globals.
func New(config Config) (*VM, error) {
	h, err := newHeap(config.Memory, config.Budget)
	if err != nil {
		return nil, err
	}
	h.grow = config.Grow
	vm := &VM{config: config, heap: h}
	vm.loader = loader{vm: vm, library: config.Library, modules: map[string]uintptr{}}
	if err := vm.Do(vm.create); err != nil {
		vm.Close()
		return nil, err
	}
	return vm, nil
}

// Spilled returns the bytes that the VM has from its Budget.
func (vm *VM) Spilled() int { return vm.heap.spilled }

func (vm *VM) create() error {
	allocator := vm.tls.Alloc(int(2 * valueSize))
	defer vm.tls.Free(int(2 * valueSize))
	*at[lib.TJSMallocFunctions](allocator) = lib.TJSMallocFunctions{
		Fjs_malloc: vm.callback(func(_ *libc.TLS, state uintptr, size lib.Tsize_t) uintptr {
			return vm.reallocate(state, 0, size)
		}),
		Fjs_realloc: vm.callback(func(_ *libc.TLS, state, p uintptr, size lib.Tsize_t) uintptr {
			return vm.reallocate(state, p, size)
		}),
		Fjs_free: vm.callback(func(_ *libc.TLS, state, p uintptr) { vm.reallocate(state, p, 0) }),
		Fjs_malloc_usable_size: vm.callback(func(_ *libc.TLS, p uintptr) lib.Tsize_t {
			return lib.Tsize_t(vm.heap.size(p)) //nolint:gosec // Sizes are positive.
		}),
	}
	vm.rt = lib.XJS_NewRuntime2(vm.tls, allocator, 0)
	vm.defineTripwire()
	vm.ctx = lib.XJS_NewContext(vm.tls, vm.rt)
	vm.addShortcuts()
	lib.XJS_SetMaxStackSize(vm.tls, vm.rt, lib.Tsize_t(vm.config.Stack)) //nolint:gosec // Sizes are positive.
	lib.XJS_SetInterruptHandler(vm.tls, vm.rt, vm.callback(vm.poll), 0)
	lib.XJS_SetModuleLoaderFunc(vm.tls, vm.rt, vm.callback(vm.loader.resolveImport), vm.callback(vm.loader.loadImport), 0)
	vm.seed()
	return nil
}

// seed gives Math.random a state of its own, which a snapshot would otherwise repeat.
func (vm *VM) seed() {
	at[lib.TJSContext](vm.ctx).Frandom_state = rand.Uint64() | 1 //nolint:gosec // Math.random promises no more.
}

// reallocate is the engine's malloc, realloc and free. It never returns a failure to the engine.
func (vm *VM) reallocate(state, p uintptr, size lib.Tsize_t) uintptr {
	vm.checkStopped()
	p, err := vm.heap.realloc(p, int(size)) //nolint:gosec // The heap refuses a size that wraps.
	if err != nil {
		panic(unwind{err})
	}
	at[lib.TJSMallocState](state).Fmalloc_size = lib.Tsize_t(vm.heap.used()) //nolint:gosec // Sizes are positive.
	return p
}

func (vm *VM) poll(*libc.TLS, uintptr, uintptr) int32 {
	vm.checkStopped()
	if err := vm.config.Poll(); err != nil {
		panic(unwind{err})
	}
	vm.collectAt(vm.threshold())
	return 0
}

// An unwind is the panic that takes a stopped VM out of the engine.
type unwind struct{ err error }

func (vm *VM) checkStopped() {
	if err := vm.stopped.Load(); err != nil {
		panic(unwind{*err})
	}
}

// Stop makes the current Do and each later one return err, until Reset. It lands at the script's next
// poll or allocation; a few built-ins can run for long without either.
func (vm *VM) Stop(err error) { vm.stopped.CompareAndSwap(nil, &err) }

// spareStacks are the C stacks that no VM is running on. A stack is empty between turns, and keeps all the memory
// that it ever needed, so VMs take turns on a few.
var spareStacks = make(chan *libc.TLS, 8)

// Do runs f and returns its error, or the reason that the VM stopped.
func (vm *VM) Do(f func() error) (err error) {
	select {
	case vm.tls = <-spareStacks:
	default:
		vm.tls = libc.NewTLS()
	}
	defer func() {
		stack := vm.tls
		vm.tls = nil
		switch r := recover().(type) {
		case nil:
			select {
			case spareStacks <- stack:
				return
			default:
			}
		case unwind:
			vm.Stop(r.err)
			err = r.err
		default:
			panic(r)
		}
		stack.Close()
	}()
	vm.checkStopped()
	vm.heap.unpack()
	vm.forgetUncallable()
	return f()
}

// RunJobs runs promise jobs until none is left, and reports whether there were any.
func (vm *VM) RunJobs() (ran bool, err error) {
	for {
		vm.setTripwire()
		switch status := lib.XJS_ExecutePendingJob(vm.tls, vm.rt, 0); {
		case status == 0:
			return ran, nil
		case status < 0:
			return true, ErrThrown
		}
		ran = true
	}
}

// OnRejection has the engine call f(promise, reason, false) when a promise without a handler is rejected,
// and f(promise, reason, true) if it gains one.
func (vm *VM) OnRejection(f Value) {
	tracker := func(_ *libc.TLS, _ uintptr, promise, reason lib.TJSValue, handled int32, _ uintptr) {
		if _, err := vm.Call(f, vm.keep(promise), vm.keep(reason), handled != 0); err != nil {
			vm.release(vm.Catch().raw) // The stack is full, and a tracker cannot throw.
		}
	}
	lib.XJS_SetHostPromiseRejectionTracker(vm.tls, vm.rt, vm.callback(tracker), 0)
}

// Snapshot records the state that Reset returns to. Values made so far stay valid across resets.
// A VM that compiled one of the library's modules takes none, since the next VM's will be smaller.
func (vm *VM) Snapshot() {
	if !vm.loader.compiled {
		// The engine's first collection would otherwise come early in every run.
		vm.collectAt(regionSize)
		vm.heap.snapshot()
		vm.loader.imageModules = maps.Clone(vm.loader.modules)
	}
}

// Reset discards all that has happened since Snapshot. It reports false, and does nothing, if there is none.
func (vm *VM) Reset() bool {
	if vm.heap.image == nil {
		return false
	}
	vm.heap.restore()
	if len(vm.loader.modules) != len(vm.loader.imageModules) {
		vm.loader.modules = maps.Clone(vm.loader.imageModules)
	}
	vm.seed()
	vm.uncallable = nil
	vm.stopped.Store(nil)
	return true
}

// Compact collects garbage and compresses the VM's memory. The next Do decompresses it.
func (vm *VM) Compact() {
	_ = vm.Do(func() error { // The next Do fails too.
		lib.XJS_RunGC(vm.tls, vm.rt)
		vm.collectAt(vm.heap.used() * 3 / 2)
		vm.heap.pack()
		return nil
	})
}

// Close releases the VM's memory.
func (vm *VM) Close() { vm.heap.close() }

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
