package openapi

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/schema"
)

// The characters, beside letters and digits, that percent-encoding leaves as they are.
const (
	unreserved = "-._~"
	// These are for a parameter that allows reserved characters. Those that would start another are not among them.
	reservedInQuery = unreserved + ":/?@!$'()*,"
	reservedInPath  = unreserved + ":/@!$'()*,=&+"
)

func escape(text, kept string) string {
	const digits = "0123456789ABCDEF"
	var out strings.Builder
	for _, c := range []byte(text) {
		if 'a' <= c|0x20 && c|0x20 <= 'z' || '0' <= c && c <= '9' || strings.IndexByte(kept, c) >= 0 {
			out.WriteByte(c)
		} else {
			out.Write([]byte{'%', digits[c>>4], digits[c&15]})
		}
	}
	return out.String()
}

// An escaper makes a text safe for a place.
type escaper func(string) string

func verbatim(text string) string { return text }

func strict(text string) string { return escape(text, unreserved) }

func (p parameter) escaper(reserved string) escaper {
	if !p.Reserved {
		return strict
	}
	return func(text string) string { return escape(text, reserved) }
}

// scalarText returns a datum as one text. No style says how to write a list in a list, so that is JSON.
func scalarText(d *schema.Datum) string {
	switch {
	case d.Nests():
		return string(d.JSON())
	case d.Absent():
		return ""
	}
	return d.Text
}

// content returns a datum as it is written, which for a parameter that has a content type is one text.
func (p parameter) content(d *schema.Datum) *schema.Datum {
	if p.Style != "" && isJSON(p.ContentType) {
		return &schema.Datum{Kind: schema.String, Text: string(d.JSON())}
	}
	return d
}

// parts returns the items of a list, or an object's keys and values: by turns, or if it explodes, as key=value.
func parts(d *schema.Datum, explode bool, e escaper) (parts []string) {
	if !d.Nests() {
		return []string{e(scalarText(d))}
	}
	for i, item := range d.Items {
		switch text := e(scalarText(item)); {
		case item.Absent():
		case d.Kind == schema.Array:
			parts = append(parts, text)
		case explode:
			parts = append(parts, e(d.Keys[i])+"="+text)
		default:
			parts = append(parts, e(d.Keys[i]), text)
		}
	}
	return parts
}

func (p parameter) delimiter(e escaper) string {
	return cmp.Or(e(map[string]string{"spaceDelimited": " ", "tabDelimited": "\t", "pipeDelimited": "|"}[p.Style]), ",")
}

// inline returns a parameter of a path or a header.
func (p parameter) inline(d *schema.Datum, e escaper) string {
	d = p.content(d)
	items, separator := parts(d, p.Explode, e), p.delimiter(e)
	switch name := ";" + e(p.Name); {
	case p.Style == "label" && p.Explode:
		return "." + strings.Join(items, ".")
	case p.Style == "label":
		return "." + strings.Join(items, separator)
	case p.Style != "matrix":
		return strings.Join(items, separator)
	case strings.Join(items, "") == "":
		return name
	case p.Explode && d.Kind == schema.Object:
		return ";" + strings.Join(items, ";")
	case p.Explode:
		return name + "=" + strings.Join(items, name+"=")
	default:
		return name + "=" + strings.Join(items, separator)
	}
}

// pairs returns a parameter of a query, a form or a cookie. The names are as they were, and the values escaped.
func (p parameter) pairs(d *schema.Datum, e escaper) (pairs [][2]string) {
	d = p.content(d)
	switch {
	case p.Style == "deepObject":
		return deep(nil, p.Name, d, e)
	case d.Nests() && len(d.Items) == 0:
		return nil
	case !d.Nests() || !p.Explode:
		return [][2]string{{p.Name, strings.Join(parts(d, false, e), p.delimiter(e))}}
	}
	for i, item := range d.Items {
		name, values := p.Name, []*schema.Datum{item}
		if d.Kind == schema.Object {
			name = d.Keys[i]
			if item.Kind == schema.Array {
				values = item.Items
			}
		}
		for _, v := range values {
			if !v.Absent() {
				pairs = append(pairs, [2]string{name, e(scalarText(v))})
			}
		}
	}
	return pairs
}

// maxFlatBytes bounds the names in a query or a form, where each value repeats those above it.
const maxFlatBytes = 16 << 20

// checkFlatSize returns an error if a member of an argument would be too large once it is written as pairs or parts.
func checkFlatSize(member string, d *schema.Datum) error {
	const pairBytes = 16
	if d != nil && flatNameBytes(d, pairBytes) > maxFlatBytes {
		return errs.LimitExceeded.Errorf("%s would be over %d MiB with a name before each value; send fewer values", member, maxFlatBytes>>20)
	}
	return nil
}

// flatNameBytes returns the total size of the names of a datum's leaves, given the size of the prefix that they share.
func flatNameBytes(d *schema.Datum, nameBytes int) (total int) {
	for i, item := range d.Items {
		if d.Kind == schema.Object {
			total += flatNameBytes(item, nameBytes+len(d.Keys[i]))
		} else {
			total += flatNameBytes(item, nameBytes)
		}
	}
	return max(total, nameBytes)
}

// maxDeepName bounds what each leaf repeats. What lies under a longer name is JSON.
const maxDeepName = 256

// deep appends the leaves of a datum, named as in "a[b][0]". What is null or empty has an empty value.
func deep(pairs [][2]string, name string, d *schema.Datum, e escaper) [][2]string {
	if d.Nests() && len(d.Items) == 0 {
		return append(pairs, [2]string{name, ""})
	}
	if !d.Nests() || len(name) > maxDeepName {
		return append(pairs, [2]string{name, e(scalarText(d))})
	}
	for i, item := range d.Items {
		key := strconv.Itoa(i)
		if d.Kind == schema.Object {
			key = d.Keys[i]
		}
		pairs = deep(pairs, name+"["+key+"]", item, e)
	}
	return pairs
}

// joinPairs returns pairs as a query, a form or cookies.
func joinPairs(pairs [][2]string, separator string) string {
	texts := make([]string, len(pairs))
	for i, pair := range pairs {
		texts[i] = strict(pair[0]) + "=" + pair[1]
	}
	return strings.Join(texts, separator)
}
