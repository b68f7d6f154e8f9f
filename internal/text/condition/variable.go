package condition

import (
	"io"
	"strconv"
	"strings"
	"sync"

	"cel.dev/cel-go/common/types"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/itx/itx/internal/wire/value"
)

// Variables are what an expression reads, by name. Each is made by [JSON], and any number of expressions may share it.
type Variables map[string]any

// JSON returns a variable whose text is made and parsed only when it is first used. Malformed text is null.
func JSON(text func() value.Value) any {
	return sync.OnceValue(func() any {
		decoder := jsontext.NewDecoder(strings.NewReader(string(text())), value.Lenient)
		parsed, err := read(decoder)
		if _, end := decoder.ReadToken(); err != nil || end != io.EOF || parsed == nil { //nolint:errorlint // It is not wrapped.
			return types.NullValue
		}
		return parsed
	})
}

// read returns the next value, with integers exact. Of two equal keys the last counts.
func read(decoder *jsontext.Decoder) (any, error) {
	token, err := decoder.ReadToken()
	switch token.Kind() {
	case '"':
		return token.String(), nil
	case 't', 'f':
		return token.Bool(), nil
	case '0':
		return number(token.String()), nil
	case '[':
		items := []any{}
		for decoder.PeekKind() != ']' {
			item, err := read(decoder)
			if err != nil {
				return nil, err
			}
			items = append(items, item)
		}
		_, err = decoder.ReadToken()
		return items, err
	case '{':
		members := map[string]any{}
		for {
			if token, err = decoder.ReadToken(); err != nil || token.Kind() == '}' {
				return members, err
			}
			key := token.String()
			if members[key], err = read(decoder); err != nil {
				return nil, err
			}
		}
	}
	return nil, err
}

func number(text string) any {
	if !strings.ContainsAny(text, ".eE") {
		if whole, err := strconv.ParseInt(text, 10, 64); err == nil {
			return whole
		}
	}
	fraction, _ := strconv.ParseFloat(text, 64) // Past the range, it is infinite.
	return fraction
}
