package runner

import (
	"github.com/itx/itx/internal/sandbox/engine"
	"github.com/itx/itx/internal/sandbox/frame"
)

const (
	tagKey = "$itx"
	// longText is the size from which text that is on its way to the parent stays in UTF-8.
	longText = 4 << 10
)

// jsonNatives returns the functions that turn JSON into values and back. js/host.js documents them.
func (m *machine) jsonNatives(config Config) map[string]engine.Native {
	onTheWire := engine.Plain{MaxBytes: config.Value, Reserved: tagKey}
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
	v, tagged, err := m.vm.ParseJSON(m.fields[i], tagKey)
	if err != nil || !tagged || args.Len() < 2 {
		return v, err
	}
	return m.vm.Call(args.Value(1), v)
}
