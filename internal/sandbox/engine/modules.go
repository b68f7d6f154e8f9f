package engine

import lib "modernc.org/libquickjs"

// Import evaluates a module of the library, if this VM has not, and returns its exports.
// It must not use top-level await.
func (vm *VM) Import(file string) (Value, error) {
	module, err := vm.loader.load(file)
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

// A Program is compiled code. It is valid until the VM is reset.
type Program struct{ raw lib.TJSValue }

// CompileScript compiles strict global code, which may use await. Stack traces call it name.
func (vm *VM) CompileScript(name, code string) (Program, error) {
	return vm.compile(name, code, lib.MJS_EVAL_TYPE_GLOBAL|lib.MJS_EVAL_FLAG_STRICT|lib.MJS_EVAL_FLAG_ASYNC)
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

// Evaluate runs p. It gives a promise of its end, which for a script is {value}, the value of its last expression.
func (vm *VM) Evaluate(p Program) (Value, error) {
	vm.setTripwire()
	return checked(lib.XJS_EvalFunction(vm.tls, vm.ctx, vm.keep(p.raw).raw))
}

// Exports returns the namespace of a module that has been evaluated.
func (vm *VM) Exports(p Program) (Value, error) {
	if p.raw.Ftag != lib.EJS_TAG_MODULE {
		return Value{undefined()}, nil
	}
	return checked(lib.XJS_GetModuleNamespace(vm.tls, vm.ctx, *payload(&p.raw)))
}
