package value

import (
	"cmp"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/jsonscan"
)

// A Kind names what a tagged object stands for.
type Kind string

// The kinds.
const (
	KindUndefined Kind = "undefined"
	KindNumber    Kind = "number"
	KindBigInt    Kind = "bigint"
	KindDate      Kind = "date"
	KindBytes     Kind = "bytes"
	KindError     Kind = "error"
	KindRequest   Kind = "request"
	KindResponse  Kind = "response"
	KindHandle    Kind = "handle"
	KindLive      Kind = "live"
	KindObject    Kind = "object"
	KindJSON      Kind = "json"
)

const (
	tagKey          = "$itx"
	undefined Value = `{"$itx":"undefined"}`
)

// mayHaveTags reports false only if no key of v is the tag key, in any spelling.
func (v Value) mayHaveTags() bool {
	return strings.Contains(string(v), tagKey) || strings.Contains(string(v), `\u00`)
}

// Kind returns the kind of a tagged object, and "" for any other value.
func (v Value) Kind() Kind {
	if !v.IsObject() || !v.mayHaveTags() {
		return ""
	}
	name, _ := v.member(tagKey)
	if !name.IsString() {
		return ""
	}
	return Kind(jsonscan.Unquote(string(name)))
}

// member returns a member of the object v, without copying it, and its offset. If a name is repeated it returns
// the last, as JavaScript does.
func (v Value) member(name string) (found Value, offset int) {
	in := jsonscan.Scanner{Text: string(v)}
	for in.Token(); in.More(); {
		if key, member := in.Value(), in.Value(); jsonscan.IsString(key, name) {
			found, offset = Value(member), in.At-len(member)
		}
	}
	return found, offset
}

// IsNullish reports whether v is null or undefined.
func (v Value) IsNullish() bool { return v == Null || v.IsUndefined() }

// IsUndefined reports whether v is absent or the undefined tag.
func (v Value) IsUndefined() bool {
	const spaced = 64 // Room for the tag and any usual white space. Longer values are not scanned.
	return v == "" || v == undefined || len(v) < spaced && v.Kind() == KindUndefined
}

func (v Value) defined() Value { return cmp.Or(v, undefined) }

// tagged returns the members of the struct x, which has at least one, as an object of the given kind.
func tagged(kind Kind, x any) Value { return `{"$itx":"` + Value(kind) + `",` + Of(x)[1:] }

// untag returns the members of v, which must be of the given kind, as the struct T.
func untag[T any](v Value, kind Kind) (members T, _ error) {
	if v.Kind() != kind {
		return members, errs.BadRequest.Errorf("expected a %s value", kind)
	}
	if err := json.Unmarshal(v.text(), &members, Lenient); err != nil {
		return members, errs.From(Malformed(err)).Prefixf("in a %s value", kind)
	}
	return members, nil
}

// Rewrite returns v with each tagged object replaced by what replace returns for it. All other text
// stays byte for byte. It looks inside escaped objects, but not inside other tagged objects.
func (v Value) Rewrite(replace func(Kind, Value) (Value, error)) (Value, error) {
	return v.replaceTagged(func(kind Kind, tag Value) (Value, error) {
		if kind != KindObject {
			return replace(kind, tag)
		}
		entries, at := tag.member("entries")
		rewritten, err := entries.Rewrite(replace)
		return tag[:at] + rewritten + tag[at+len(entries):], err
	})
}

// maxTagDepth bounds the nesting of tagged objects, because each level scans its content again.
const maxTagDepth = 64

// replaceTagged replaces the outermost objects that have the tag key, in one pass over v.
func (v Value) replaceTagged(replace func(Kind, Value) (Value, error)) (Value, error) {
	spans, err := v.taggedSpans()
	if err != nil || len(spans) == 0 {
		return v, err
	}
	var b strings.Builder
	done := 0
	for _, s := range spans {
		tag := v[s.start:s.end]
		replacement, err := replace(tag.Kind(), tag)
		if err != nil {
			return "", err
		}
		b.WriteString(string(v[done:s.start]))
		b.WriteString(string(replacement))
		done = s.end
	}
	b.WriteString(string(v[done:]))
	return Value(b.String()), nil
}

// A span is where an object lies in a text.
type span struct {
	start, end int
	tagged     bool
	plain      bool // it is of KindJSON, so its content is never read
	depth      int  // how deep tagged objects nest in it, itself included
}

// taggedSpans returns the outermost tagged objects of v, in order. It fails if v may have one and is malformed.
func (v Value) taggedSpans() ([]span, error) {
	if !v.mayHaveTags() {
		return nil, nil
	}
	if !v.text().IsValid(Lenient) {
		return nil, v.syntaxError()
	}
	var open, found []span
	for in := (jsonscan.Scanner{Text: string(v)}); ; {
		switch kind, start := in.Token(); kind {
		case 0:
			return found, checkTagDepth(found)
		case '{':
			open = append(open, span{start: start})
		case '"':
			if jsonscan.IsString(in.Text[start:in.At], tagKey) && in.AfterKey() {
				ahead, s := in, &open[len(open)-1]
				s.tagged, s.plain = true, ahead.Peek() == '"' && jsonscan.IsString(ahead.Value(), string(KindJSON))
			}
		case '}':
			s := open[len(open)-1]
			open = open[:len(open)-1]
			if s.tagged {
				s.end = in.At
				found = enclose(found, s)
			}
		}
	}
}

// enclose adds a span that has just ended to found, in place of those that lie within it.
func enclose(found []span, s span) []span {
	for len(found) > 0 && found[len(found)-1].start > s.start {
		if !s.plain {
			s.depth = max(s.depth, found[len(found)-1].depth)
		}
		found = found[:len(found)-1]
	}
	s.depth++
	return append(found, s)
}

func checkTagDepth(spans []span) error {
	for _, s := range spans {
		if s.depth > maxTagDepth {
			return errs.LimitExceeded.Errorf("objects with a %q key are nested more than %d deep", tagKey, maxTagDepth)
		}
	}
	return nil
}

// TagOffsets returns where each outermost tagged object of v starts, in order.
func (v Value) TagOffsets() ([]int64, error) {
	spans, err := v.taggedSpans()
	offsets := make([]int64, len(spans))
	for i, s := range spans {
		offsets[i] = int64(s.start)
	}
	return offsets, err
}
