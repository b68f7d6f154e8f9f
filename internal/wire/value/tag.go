package value

import (
	"bytes"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/itx/itx/internal/wire/errs"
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
	if v.text().Kind() != '{' || !v.mayHaveTags() {
		return ""
	}
	name := v.member(tagKey)
	if name.Type != gjson.String {
		return ""
	}
	kind, _ := jsontext.AppendUnquote(make([]byte, 0, 16), name.Raw) // It reports, and replaces, half a surrogate pair.
	return Kind(kind)
}

// member finds a member of the object v, and copies none of it. Of two with one name it finds the later, as
// JavaScript does.
func (v Value) member(name string) (found gjson.Result) {
	for key, member := range gjson.Parse(string(v)).ForEach {
		if key.Str == name {
			found = member
		}
	}
	return found
}

// IsUndefined reports whether v is absent or the undefined tag.
func (v Value) IsUndefined() bool {
	const spaced = 64 // The tag with any usual white space is shorter, and a longer value is not worth reading.
	return v == "" || v == undefined || len(v) < spaced && v.Kind() == KindUndefined
}

func (v Value) defined() Value {
	if v == "" {
		return undefined
	}
	return v
}

// tagged returns the members of the struct x as an object of the given kind.
func tagged(kind Kind, x any) Value {
	members := Of(x)[1:]
	if members != "}" {
		members = "," + members
	}
	return `{"$itx":"` + Value(kind) + `"` + members
}

// untag reads the members of v, which must be of the given kind, into the struct at x.
func (v Value) untag(kind Kind, x any) error {
	if v.Kind() != kind {
		return errs.BadRequest.Errorf("expected a %s value", kind)
	}
	if err := json.Unmarshal(v.text(), x, Lenient); err != nil {
		return errs.From(Malformed(err)).Prefixf("in a %s value", kind)
	}
	return nil
}

// Rewrite returns v with each tagged object replaced by what replace returns for it. All other text
// stays byte for byte. It looks inside escaped objects, but not inside other tagged objects.
func (v Value) Rewrite(replace func(Kind, Value) (Value, error)) (Value, error) {
	return v.replaceTagged(func(kind Kind, tag Value) (Value, error) {
		if kind != KindObject {
			return replace(kind, tag)
		}
		entries := tag.member("entries")
		rewritten, err := Value(entries.Raw).Rewrite(replace)
		return tag[:entries.Index] + rewritten + tag[entries.Index+len(entries.Raw):], err
	})
}

type wrapped struct {
	Value Value `json:"value"`
}

// maxTagDepth bounds the nesting of tagged objects, since each level is read once more.
const maxTagDepth = 64

// replaceTagged replaces the outermost objects that have the tag key, in one pass over v.
func (v Value) replaceTagged(replace func(Kind, Value) (Value, error)) (Value, error) {
	spans, err := v.taggedSpans()
	if err != nil || len(spans) == 0 {
		return v, err
	}
	var b strings.Builder
	var done int64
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

type span struct {
	start, end int64
	tagged     bool
	plain      bool // it is of KindJSON, so what is within is never read
	depth      int  // of the tagged objects within, and itself
}

func (v Value) taggedSpans() ([]span, error) {
	if !v.mayHaveTags() {
		return nil, nil
	}
	decoder := jsontext.NewDecoder(bytes.NewBuffer(v.text()), Lenient)
	var open, found []span
	for atKind := false; ; {
		token, err := decoder.ReadToken()
		if err != nil {
			return nil, Malformed(err)
		}
		if atKind {
			open[len(open)-1].plain, atKind = token.Kind() == '"' && token.String() == string(KindJSON), false
		}
		switch token.Kind() {
		case '{':
			open = append(open, span{start: decoder.InputOffset() - 1})
		case '"':
			if within, n := decoder.StackIndex(decoder.StackDepth()); within == '{' && n%2 == 1 && token.String() == tagKey {
				open[len(open)-1].tagged, atKind = true, true
			}
		case '}':
			s := open[len(open)-1]
			open = open[:len(open)-1]
			if !s.tagged {
				break
			}
			for len(found) > 0 && found[len(found)-1].start > s.start {
				if !s.plain {
					s.depth = max(s.depth, found[len(found)-1].depth)
				}
				found = found[:len(found)-1]
			}
			s.end, s.depth = decoder.InputOffset(), s.depth+1
			found = append(found, s)
		}
		if decoder.StackDepth() == 0 {
			return found, checkTagDepth(found)
		}
	}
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
		offsets[i] = s.start
	}
	return offsets, err
}
