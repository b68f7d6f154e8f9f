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

// A loader loads a library's modules into one VM.
type loader struct {
	vm           *VM
	library      *Library
	modules      map[string]uintptr // those that are loaded, by file name
	imageModules map[string]uintptr // those that were loaded at the VM's snapshot
	compiled     bool               // it compiled a module, which left garbage in the VM's heap
}

func (l *loader) load(file string) (uintptr, error) {
	if module, ok := l.modules[file]; ok {
		return module, nil
	}
	var module Value
	var err error
	if bytecode, ok := l.library.bytecode.Load(file); ok {
		code := bytecode.([]byte)
		module, err = checked(lib.XJS_ReadObject(l.vm.tls, l.vm.ctx, address(code), lib.Tsize_t(len(code)), lib.MJS_READ_OBJ_BYTECODE))
	} else {
		module, err = l.compile(file)
	}
	if err != nil {
		return 0, err
	}
	l.modules[file] = *payload(&module.raw)
	return l.modules[file], nil
}

func (l *loader) compile(file string) (Value, error) {
	source, err := fs.ReadFile(l.library.files, file)
	if err != nil {
		return Value{}, err
	}
	l.compiled = true
	strip := lib.XJS_GetStripInfo(l.vm.tls, l.vm.rt)
	lib.XJS_SetStripInfo(l.vm.tls, l.vm.rt, lib.MJS_STRIP_DEBUG)
	program, err := l.vm.CompileModule(libraryPrefix+file, string(source))
	lib.XJS_SetStripInfo(l.vm.tls, l.vm.rt, strip)
	if err != nil {
		return Value{}, err
	}
	size := l.vm.tls.Alloc(8)
	defer l.vm.tls.Free(8)
	p := lib.XJS_WriteObject(l.vm.tls, l.vm.ctx, size, program.raw, lib.MJS_WRITE_OBJ_BYTECODE)
	if p == 0 {
		return Value{}, ErrThrown
	}
	defer l.vm.free(p)
	// The engine reads it in place, so it lies outside Go's heap.
	code, err := mapPages(*at[int](size))
	if err != nil {
		return Value{}, err
	}
	copy(code, bytesAt(p, len(code)))
	l.library.bytecode.Store(file, code)
	return Value(program), nil
}

func (l *loader) resolveImport(_ *libc.TLS, _, importer, specifier, _ uintptr) uintptr {
	from, ok := strings.CutPrefix(libc.GoString(importer), libraryPrefix)
	if file := l.library.public[libc.GoString(specifier)]; file != "" {
		name, _ := cString(l.vm, libraryPrefix+file)
		return name
	}
	if !ok {
		l.vm.throw(fmt.Errorf("cannot import %.80q: the sandbox does not have it, and code runs as one file; itx run and itx deploy bundle packages", libc.GoString(specifier)))
		return 0
	}
	name, _ := cString(l.vm, libraryPrefix+path.Join(path.Dir(from), libc.GoString(specifier)))
	return name
}

func (l *loader) loadImport(_ *libc.TLS, _, name, _ uintptr) uintptr {
	module, err := l.load(strings.TrimPrefix(libc.GoString(name), libraryPrefix))
	if err != nil {
		l.vm.throw(err)
	}
	return module
}
