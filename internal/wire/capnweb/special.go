package capnweb

import (
	"encoding/base64"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/itx/itx/internal/wire/value"
)

var numbers = map[string]value.Value{"inf": `"Infinity"`, "-inf": `"-Infinity"`, "nan": `"NaN"`}

// special reads the rest of an array that stands for something else.
func (d *decoder) special(kind string) {
	switch kind {
	case "undefined":
		d.emit(undefined)
	case "inf", "-inf", "nan":
		d.emit(`{"$itx":"number","value":` + numbers[kind] + "}")
	case "bigint":
		bigint := `{"$itx":"bigint","value":` + value.Of(d.text()) + "}"
		_, err := bigint.Plain()
		d.emitOr(bigint, err)
	case "date":
		var ms *float64
		d.into(&ms)
		d.emit(`{"$itx":"date","value":` + dateText(ms) + "}")
	case "bytes":
		data, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(d.text(), "="))
		if err != nil {
			d.malformed("bytes are not in base64")
		}
		d.emit(value.OfBytes(data))
	case "url":
		d.url(d.text())
	case "headers":
		var pairs [][2]string
		d.into(&pairs)
		d.emit(value.Of(pairs))
	case "error":
		d.error()
	case "request":
		d.request()
	case "response":
		d.response()
	case "blob":
		d.blob()
	case "import", "pipeline":
		d.pipeline()
	case "remap":
		d.remap()
	case "export", "writable", "promise", "readable":
		d.imported(kind, d.integer())
	default:
		d.malformed("a value of the unknown type %.40q", kind)
	}
}

// dateText returns what toJSON gives for a date.
func dateText(ms *float64) value.Value {
	if ms == nil || math.Abs(*ms) > 8.64e15 {
		return value.Null
	}
	at := time.UnixMilli(int64(*ms)).UTC()
	year := "%04d"
	if at.Year() < 0 || at.Year() > 9999 {
		year = "%+07d"
	}
	return value.Of(fmt.Sprintf(year, at.Year()) + at.Format("-01-02T15:04:05.000Z"))
}

// url reads a name, or else a URL as its text.
func (d *decoder) url(text string) {
	readName := d.session.config.ReadName
	if readName == nil || !strings.HasPrefix(text, scheme) {
		d.emit(value.Of(text))
	} else if name, err := parseName(text); err != nil {
		d.emitOr("", err)
	} else {
		d.emitOr(readName(name))
	}
}
