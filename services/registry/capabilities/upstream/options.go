package upstream

import (
	"maps"

	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
)

// Options returns the JSON of the options of a call of `mount`, as they are kept for an export: with no name or path,
// with the headers as [ParseHeaders] returned them, and with some fields changed. A nil one is left out.
func Options(call capability.Call, headers [][2]string, changed map[string]any) string {
	var options map[string]value.Value
	plain, err := capability.Arg(call.Args, 0).Plain()
	if err != nil || plain.Decode(&options) != nil {
		return ""
	}
	options["headers"] = value.Of(headers)
	for name, v := range changed {
		options[name] = value.Of(v)
	}
	maps.DeleteFunc(options, func(name string, v value.Value) bool { return name == "name" || name == "path" || v == value.Null })
	return string(value.Of(options))
}
