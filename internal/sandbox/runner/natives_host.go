package runner

import (
	"errors"
	"strings"

	"github.com/itx/itx/internal/sandbox/engine"
	"github.com/itx/itx/internal/sandbox/frame"
)

// hostNatives returns the functions by which the prelude reaches its run. js/host.js documents them.
func (m *machine) hostNatives(config Config) map[string]engine.Native {
	// sender returns a native that sends a frame: its ID, its Ref, and then its fields.
	sender := func(kind frame.Kind) engine.Native {
		return func(args engine.Args) (any, error) {
			f := frame.Frame{Kind: kind, ID: uint64(args.Int(0)), Ref: uint64(args.Int(1)), Fields: make([]string, max(args.Len()-2, 0))} //nolint:gosec // The parent checks ids.
			for i := range f.Fields {
				f.Fields[i] = args.Text(2 + i)
			}
			if f.Size() > config.MaxFrame() || !f.WellFormed() { // The parent would kill this process, and the other scripts in it.
				return nil, errors.New("a message to the host is malformed")
			}
			m.run.emit(f)
			return nil, nil
		}
	}
	return map[string]engine.Native{
		"sendCall":   sender(frame.Call),
		"sendAbort":  sender(frame.Abort),
		"sendReturn": sender(frame.Return),
		"sendThrow":  sender(frame.Throw),
		"log": func(args engine.Args) (any, error) {
			m.run.logs.log(args.Text(0), args.Text(1))
			return nil, nil
		},
		"limits": func(engine.Args) (any, error) {
			return []any{config.Value, Bytes(config.Value), config.Calls, config.NestedCalls}, nil
		},
		"byteLength": func(args engine.Args) (any, error) { return len(args.Text(0)), nil },
		"load":       func(args engine.Args) (any, error) { return m.vm.Import(args.Text(0)) },
		"compile":    m.compile,
		"evaluate":   func(engine.Args) (any, error) { return m.vm.Evaluate(m.run.program) },
		"exports":    func(engine.Args) (any, error) { return m.vm.Exports(m.run.program) },
	}
}

// compile lets the engine say which form the code has: a module does not parse as a script.
func (m *machine) compile(engine.Args) (form any, err error) {
	r := m.run
	if r.stored {
		r.program, err = m.vm.CompileModule(frame.ScriptName, r.code)
		r.code = ""
		return "module", err
	}
	if r.program, err = m.vm.CompileScript(frame.ScriptName, r.code); err == nil {
		return "script", nil
	}
	m.vm.Catch()
	if r.program, err = m.vm.CompileModule(frame.ScriptName, r.code); err != nil || strings.Contains(r.code, "default") {
		return "module", err
	}
	return "neither", nil
}

const (
	tagKey = "$itx"
	// longText is the size from which text that is on its way to the parent stays in UTF-8.
	longText = 4 << 10
)

// jsonNatives returns the functions that turn JSON into values and back. js/host.js documents them.
func (m *machine) jsonNatives(config Config) map[string]engine.Native {
	onTheWire := engine.Plain{MaxBytes: config.Value, Reserved: tagKey, Wire: true}
	return map[string]engine.Native{
		"received": m.received,
		"parse": func(args engine.Args) (any, error) {
			v, _, err := m.vm.ParseJSON(args.Text(0), "")
			return v, err
		},
		"stringify": func(args engine.Args) (result any, _ error) {
			args.PlainJSON(0, engine.Plain{MaxBytes: config.Value, Exact: args.Int(1) != 0}, func(text []byte) { result = string(text) })
			return result, nil
		},
		"encodePlain": func(args engine.Args) (result any, _ error) {
			args.PlainJSON(0, onTheWire, func(text []byte) {
				if len(text) < longText {
					result = string(text)
				} else {
					result = m.vm.Buffer(text)
				}
			})
			return result, nil
		},
		"returnPlain": func(args engine.Args) (any, error) {
			sent := false
			args.PlainJSON(1, onTheWire, func(text []byte) {
				m.run.emit(frame.Frame{Kind: frame.Return, ID: uint64(args.Int(0)), Fields: []string{string(text)}}) //nolint:gosec // The parent checks ids.
				sent = true
			})
			return sent, nil
		},
	}
}

// received parses a field of the turn's frame, without first copying it into the VM as a string.
func (m *machine) received(args engine.Args) (any, error) {
	i := args.Int(0)
	if i < 0 || i >= len(m.fields) || m.fields[i] == "" {
		return nil, nil
	}
	v, tagged, err := m.vm.ParseExact(m.fields[i], tagKey)
	if err != nil || !tagged || args.Len() < 2 {
		return v, err
	}
	return m.vm.Call(args.Value(1), v)
}
