package capability

import (
	"maps"
	"slices"

	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// Headers reads HTTP headers that are given as an object or as a list of pairs.
func Headers(v value.Value) (pairs [][2]string, err error) {
	var fields map[string]string
	if v.IsObject() {
		err = v.Decode(&fields)
	} else {
		err = v.Decode(&pairs)
	}
	if err != nil {
		return nil, errs.BadRequest.Errorf("headers must be an object of strings, or a list of [name, value]")
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		pairs = append(pairs, [2]string{name, fields[name]})
	}
	return pairs, nil
}
