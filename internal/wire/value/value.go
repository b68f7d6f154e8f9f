// Package value is the codec for arguments and results.
//
// A [Value] is JSON text, passed on byte for byte. What JSON lacks is an object with the key
// "$itx", which names a kind:
//
//	{"$itx":"undefined"}
//	{"$itx":"number","value":"NaN"}                     also "Infinity" and "-Infinity"
//	{"$itx":"bigint","value":"9007199254740993"}
//	{"$itx":"date","value":"2027-01-01T00:00:00.000Z"}  null for an invalid date
//	{"$itx":"bytes","base64":"AAE="}
//	{"$itx":"error","name":"TypeError","message":"…","code":"NOT_FOUND","details":{}}
//	{"$itx":"request","method":"GET","url":"…","headers":[["a","b"]],"redirect":"follow","body":BODY}
//	{"$itx":"response","status":200,"statusText":"OK","url":"…","redirected":false,"headers":[],"body":BODY}
//	{"$itx":"handle","context":"ctx_…","path":["streams","/x"],"disposable":true}
//	{"$itx":"live","id":"SESSION.SECRET"}
//
// Two more kinds escape user data that has a "$itx" key:
//
//	{"$itx":"object","entries":[["$itx",1]]}  an object; the second item of each entry is a Value
//	{"$itx":"json","value":…}                 plain JSON, not interpreted at any depth
//
// JavaScript reads a plain integer past 2^53 as a bigint, and the sandbox writes such a bigint as plain digits.
//
// A BODY is absent, a string (UTF-8 text), bytes, or a live value that streams: calling its "read"
// gives the next chunk as bytes, or null at the end, and calling its "cancel" discards the rest.
//
// A live id is a session's id, a dot, and 128 random bits that the session chose. Knowing the id is
// the right to call it, so it is never journaled.
//
// Package valuetest has the cases that every codec of this format is tested against.
package value

import (
	"errors"
	"io"
	"strings"
	"unicode/utf8"
	"unsafe"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/jsonscan"
)

// A Value is JSON text. The empty Value is undefined.
type Value string

// Null is JSON's null.
const Null Value = "null"

// Lenient are the options for reading users' JSON, which may repeat a key or escape half of a
// surrogate pair, as JavaScript's may.
var Lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// Check returns an error that names the fault unless v is one well-formed JSON value in UTF-8.
func (v Value) Check() error {
	if !utf8.ValidString(string(v)) {
		return errs.BadRequest.Errorf("malformed JSON: the text is not valid UTF-8")
	}
	if v.text().IsValid(Lenient) {
		return nil
	}
	return v.syntaxError()
}

// syntaxError says what is wrong with v, which is not valid JSON.
func (v Value) syntaxError() error {
	decoder := jsontext.NewDecoder(strings.NewReader(string(v)), Lenient)
	err := decoder.SkipValue()
	switch {
	case err == nil:
		return errs.BadRequest.Errorf("malformed JSON: more text follows the value that ends at byte %d", decoder.InputOffset())
	case errors.Is(err, io.EOF):
		return errs.BadRequest.Errorf("malformed JSON: the text is empty")
	}
	return Malformed(err)
}

// CheckDepth returns an error if the well-formed v nests more than limit arrays and objects.
func (v Value) CheckDepth(limit int) error {
	if len(v) <= 2*limit || strings.Count(string(v), "{")+strings.Count(string(v), "[") <= limit {
		return nil
	}
	in := jsonscan.Scanner{Text: string(v)}
	for depth := 0; depth <= limit; {
		switch kind, _ := in.Token(); kind {
		case 0:
			return nil
		case '[', '{':
			depth++
		case ']', '}':
			depth--
		}
	}
	return errs.LimitExceeded.Errorf("the JSON is nested more than %d deep", limit)
}

// IsObject reports whether v is a JSON object.
func (v Value) IsObject() bool { return v.text().Kind() == '{' }

// IsString reports whether v is a JSON string.
func (v Value) IsString() bool { return v.text().Kind() == '"' }

// text returns v's bytes without copying them. They must not be changed.
func (v Value) text() jsontext.Value {
	return unsafe.Slice(unsafe.StringData(string(v)), len(v)) //nolint:gosec // Read only; values reach megabytes.
}
