package runner

import (
	"maps"

	"github.com/itx/itx/internal/sandbox/engine"
)

// libraryNatives returns the functions behind the standard library. js/globals.js documents them.
func (m *machine) libraryNatives(config Config) map[string]engine.Native {
	natives := map[string]engine.Native{
		"uncallable": func(engine.Args) (any, error) { return m.vm.Uncallable(), nil },
		"holdCommits": func(args engine.Args) (any, error) {
			err := m.run.commit()
			m.run.storage.held = args.Int(0) != 0
			return nil, err
		},
		"parseExact": func(args engine.Args) (any, error) {
			v, _, err := m.vm.ParseExact(args.Text(0), "")
			return v, err
		},
		"stringifyExact": func(args engine.Args) (result any, _ error) {
			args.PlainJSON(0, engine.Plain{MaxBytes: config.Value, Wire: true}, func(text []byte) { result = string(text) })
			return result, nil
		},
	}
	maps.Copy(natives, webNatives())
	maps.Copy(natives, m.workNatives(config))
	return natives
}
