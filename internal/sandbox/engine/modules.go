package engine

import (
	"fmt"
	"io/fs"
	"path"
	"strings"
	"sync"

	"modernc.org/libc"
	lib "modernc.org/libquickjs"
)

// libraryPrefix starts the engine's name for each of a library's modules.
const libraryPrefix = "itx:"

// A Library is a set of ES modules that import each other by relative path, and that no other code can
// import. Each is compiled once, when a VM first needs it. Their frames have no places in stack traces.
type Library struct {
	files    fs.FS
	public   map[string]string
	bytecode sync.Map // of file name to []byte
}

// NewLibrary returns the library of the modules in files. public has the exceptions: the files that any code
// can import, by the name that it uses.
func NewLibrary(files fs.FS, public map[string]string) *Library {
	return &Library{files: files, public: public}
}

// Import evaluates a module of the library, if this VM has not, and returns its exports.
// It must not use top-level await.
func (vm *VM) Import(file string) (Value, error) {
	module, err := vm.load(file)
	if err != nil {
		return Value{}, err
	}
	program := Program{primitive(lib.EJS_TAG_MODULE, uint64(module))}
	if lib.XJS_ResolveModule(vm.tls, vm.ctx, program.raw) < 0 {
		return Value{}, ErrThrown
	}
	evaluated, err := vm.Evaluate(program)
	if err != nil {
		return Value{}, err
	}
	defer vm.release(evaluated.raw)
	if lib.XJS_PromiseState(vm.tls, vm.ctx, evaluated.raw) == lib.EJS_PROMISE_REJECTED {
		return checked(lib.XJS_Throw(vm.tls, vm.ctx, lib.XJS_PromiseResult(vm.tls, vm.ctx, evaluated.raw)))
	}
	return vm.Exports(program)
}

func (vm *VM) load(file string) (uintptr, error) {
	if module, ok := vm.modules[file]; ok {
		return module, nil
	}
	var module Value
	var err error
	if bytecode, ok := vm.config.Library.bytecode.Load(file); ok {
		code := bytecode.([]byte)
		module, err = checked(lib.XJS_ReadObject(vm.tls, vm.ctx, address(code), lib.Tsize_t(len(code)), lib.MJS_READ_OBJ_BYTECODE))
	} else {
		module, err = vm.compileForLibrary(file)
	}
	if err != nil {
		return 0, err
	}
	vm.modules[file] = *payload(&module.raw)
	return vm.modules[file], nil
}

func (vm *VM) compileForLibrary(file string) (Value, error) {
	source, err := fs.ReadFile(vm.config.Library.files, file)
	if err != nil {
		return Value{}, err
	}
	vm.compiled = true
	strip := lib.XJS_GetStripInfo(vm.tls, vm.rt)
	lib.XJS_SetStripInfo(vm.tls, vm.rt, lib.MJS_STRIP_DEBUG)
	program, err := vm.CompileModule(libraryPrefix+file, string(source))
	lib.XJS_SetStripInfo(vm.tls, vm.rt, strip)
	if err != nil {
		return Value{}, err
	}
	size := vm.tls.Alloc(8)
	defer vm.tls.Free(8)
	p := lib.XJS_WriteObject(vm.tls, vm.ctx, size, program.raw, lib.MJS_WRITE_OBJ_BYTECODE)
	if p == 0 {
		return Value{}, ErrThrown
	}
	defer vm.free(p)
	// The engine reads it in place, so it lies outside Go's heap.
	code, err := mapPages(*at[int](size))
	if err != nil {
		return Value{}, err
	}
	copy(code, bytesAt(p, len(code)))
	vm.config.Library.bytecode.Store(file, code)
	return Value(program), nil
}

func (vm *VM) resolveImport(_ *libc.TLS, _, importer, specifier, _ uintptr) uintptr {
	from, ok := strings.CutPrefix(libc.GoString(importer), libraryPrefix)
	if file := vm.config.Library.public[libc.GoString(specifier)]; file != "" {
		name, _ := cString(vm, libraryPrefix+file)
		return name
	}
	if !ok {
		vm.throw(fmt.Errorf("cannot import %.80q: code runs as one file, so bundle what it needs into it", libc.GoString(specifier)))
		return 0
	}
	name, _ := cString(vm, libraryPrefix+path.Join(path.Dir(from), libc.GoString(specifier)))
	return name
}

func (vm *VM) loadImport(_ *libc.TLS, _, name, _ uintptr) uintptr {
	module, err := vm.load(strings.TrimPrefix(libc.GoString(name), libraryPrefix))
	if err != nil {
		vm.throw(err)
	}
	return module
}

// A Program is compiled code. It is valid until the VM is reset.
type Program struct{ raw lib.TJSValue }

// CompileScript compiles strict global code. Stack traces call it name.
func (vm *VM) CompileScript(name, code string) (Program, error) {
	return vm.compile(name, code, lib.MJS_EVAL_TYPE_GLOBAL|lib.MJS_EVAL_FLAG_STRICT)
}

// CompileModule compiles an ES module. Stack traces call it name.
func (vm *VM) CompileModule(name, code string) (Program, error) {
	return vm.compile(name, code, lib.MJS_EVAL_TYPE_MODULE)
}

func (vm *VM) compile(name, code string, flags int32) (Program, error) {
	cName, _ := cString(vm, name)
	defer vm.free(cName)
	cCode, size := cString(vm, code)
	defer vm.free(cCode)
	compiled, err := checked(lib.XJS_Eval(vm.tls, vm.ctx, cCode, size, cName, flags|lib.MJS_EVAL_FLAG_COMPILE_ONLY))
	return Program(compiled), err
}

// Evaluate runs p. A script gives the value of its last expression, and a module a promise of its end.
func (vm *VM) Evaluate(p Program) (Value, error) {
	return checked(lib.XJS_EvalFunction(vm.tls, vm.ctx, vm.keep(p.raw).raw))
}

// Exports returns the namespace of a module that has been evaluated.
func (vm *VM) Exports(p Program) (Value, error) {
	if p.raw.Ftag != lib.EJS_TAG_MODULE {
		return Value{undefined()}, nil
	}
	return checked(lib.XJS_GetModuleNamespace(vm.tls, vm.ctx, *payload(&p.raw)))
}
