package schema

import (
	"bytes"
	"encoding/base64"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// maxParts bounds the number of values in one datum.
const maxParts = 1 << 20

// The kinds of datum. All but Bytes are also JSON Schema's types.
const (
	Null    = "null"
	Boolean = "boolean"
	Number  = "number"
	String  = "string"
	Array   = "array"
	Object  = "object"
	Bytes   = "bytes"
)

// A Datum is an argument, with its members in order and its numbers as they were written. nil is undefined.
type Datum struct {
	Kind string
	// Text is the content of a string or of bytes, or else the JSON of a number or a boolean.
	Text  string
	Keys  []string // of an object: one for each item
	Items []*Datum
}

// Argument reads a value as data. A key may not be repeated, so that a gate's condition and a server read the same.
func Argument(v value.Value) (*Datum, error) {
	d, err := Parse(v)
	if err != nil || d == nil {
		return nil, err
	}
	return d.untagged()
}

// Parse reads plain JSON.
func Parse(v value.Value) (*Datum, error) { return parse(v, false) }

// ParseTop is [Parse] for the top level alone. A nested array or object has no Items, and its Text is its JSON.
func ParseTop(v value.Value) (*Datum, error) { return parse(v, true) }

func parse(v value.Value, topOnly bool) (*Datum, error) {
	if v == "" {
		return nil, nil
	}
	p := parser{decoder: jsontext.NewDecoder(bytes.NewBufferString(string(v)), jsontext.AllowInvalidUTF8(true)), topOnly: topOnly}
	d, err := p.next()
	if err != nil {
		return nil, value.Malformed(err)
	}
	return d, nil
}

type parser struct {
	decoder *jsontext.Decoder
	topOnly bool
	count   int
}

var kinds = map[jsontext.Kind]string{'n': Null, 't': Boolean, 'f': Boolean, '0': Number, '"': String, '[': Array, '{': Object}

func (p *parser) next() (*Datum, error) {
	p.count++
	if p.count > maxParts {
		return nil, errs.LimitExceeded.Errorf("the JSON has more than %d values", maxParts)
	}
	d := &Datum{Kind: kinds[p.decoder.PeekKind()]}
	if p.topOnly && p.count > 1 && d.Nests() {
		text, err := p.decoder.ReadValue()
		d.Text = string(text)
		return d, err
	}
	token, err := p.decoder.ReadToken()
	if err != nil {
		return nil, err
	}
	if !d.Nests() {
		d.Text = token.String()
		return d, nil
	}
	for end := p.decoder.PeekKind(); end != ']' && end != '}'; end = p.decoder.PeekKind() {
		if d.Kind == Object {
			if token, err = p.decoder.ReadToken(); err != nil {
				return nil, err
			}
			d.Keys = append(d.Keys, token.String())
		}
		item, err := p.next()
		if err != nil {
			return nil, err
		}
		d.Items = append(d.Items, item)
	}
	_, err = p.decoder.ReadToken()
	return d, err
}

// untagged replaces the tagged objects in d as JSON.stringify would, except that it keeps bytes and bigints.
func (d *Datum) untagged() (*Datum, error) {
	if tag := d.Get("$itx"); tag != nil {
		switch value.Kind(tag.Text) {
		case value.KindUndefined:
			return nil, nil
		case value.KindBytes:
			data, err := d.JSON().Bytes()
			return &Datum{Kind: Bytes, Text: string(data)}, err
		case value.KindHandle, value.KindLive, value.KindRequest, value.KindResponse:
			return nil, errs.BadRequest.Errorf("an argument has a function, a handle, a Request or a Response, and can have only data; await it, or read its body")
		}
		plain, err := d.JSON().Plain()
		if err != nil {
			return nil, err
		}
		return Parse(plain)
	}
	kept := 0
	for i, item := range d.Items {
		item, err := item.untagged()
		switch {
		case err != nil:
			return nil, err
		case item == nil && d.Kind == Object:
			continue
		case item == nil:
			item = &Datum{Kind: Null, Text: Null}
		case d.Kind == Object:
			d.Keys[kept] = d.Keys[i]
		}
		d.Items[kept] = item
		kept++
	}
	d.Items, d.Keys = d.Items[:kept], d.Keys[:min(kept, len(d.Keys))]
	return d, nil
}

// Get returns an object's member, or nil.
func (d *Datum) Get(key string) *Datum {
	if d != nil {
		if i := slices.Index(d.Keys, key); i >= 0 {
			return d.Items[i]
		}
	}
	return nil
}

// Set gives an object a member. It does nothing to any other datum.
func (d *Datum) Set(key string, item *Datum) {
	if i := slices.Index(d.Keys, key); i >= 0 {
		d.Items[i] = item
	} else if d.Kind == Object {
		d.Keys, d.Items = append(d.Keys, key), append(d.Items, item)
	}
}

// Absent reports whether d is undefined or null.
func (d *Datum) Absent() bool { return d == nil || d.Kind == Null }

// Nests reports whether d is an array or an object.
func (d *Datum) Nests() bool { return d.Kind == Array || d.Kind == Object }

// IsTrue reports whether d is the boolean true.
func (d *Datum) IsTrue() bool { return d != nil && d.Kind == Boolean && d.Text == "true" }

// Str returns the text of a string, and "" for anything else.
func (d *Datum) Str() string {
	if d == nil || d.Kind != String {
		return ""
	}
	return d.Text
}

// List returns the items of an array or an object, if d is one.
func (d *Datum) List() []*Datum {
	if d == nil {
		return nil
	}
	return d.Items
}

// JSON returns d as plain JSON, in which bytes are a string in base64.
func (d *Datum) JSON() value.Value { return value.Value(d.appendJSON(nil)) }

func (d *Datum) appendJSON(out []byte) []byte {
	switch d.Kind {
	case String:
		out, _ = jsontext.AppendQuote(out, d.Text) // The error only says that invalid UTF-8 was replaced.
		return out
	case Bytes:
		return append(base64.StdEncoding.AppendEncode(append(out, '"'), []byte(d.Text)), '"')
	case Array, Object:
		brackets := "[]"
		if d.Kind == Object {
			brackets = "{}"
		}
		out = append(out, brackets[0])
		for i, item := range d.Items {
			if i > 0 {
				out = append(out, ',')
			}
			if d.Kind == Object {
				out, _ = jsontext.AppendQuote(out, d.Keys[i]) // Likewise.
				out = append(out, ':')
			}
			out = item.appendJSON(out)
		}
		return append(out, brackets[1])
	}
	return append(out, d.Text...)
}

// OneObject reads the arguments of a function that takes one object, which may be left out.
func OneObject(args []value.Value) (*Datum, error) {
	var d *Datum
	var err error
	if len(args) > 0 {
		d, err = Argument(args[0])
	}
	switch {
	case err != nil:
		return nil, err
	case len(args) > 1 && !args[1].IsUndefined(), !d.Absent() && d.Kind != Object:
		return nil, errs.BadRequest.Errorf("it takes one object, with a member for each parameter")
	case d.Absent():
		return &Datum{Kind: Object}, nil
	}
	return d, nil
}
