package setupfile

import (
	"strconv"

	"github.com/itx/itx/internal/wire/value"
)

// apiName returns what the API calls a field.
func (f field) apiName() string {
	if f.form == durationForm {
		return f.name + "Ms"
	}
	return f.name
}

// ToAPI returns a copy of a checked object as the API takes it, with durations in milliseconds.
func (s *Shape) ToAPI(o Object) Object {
	converted := Object{}
	for _, f := range s.fields {
		switch v := o[f.name]; {
		case v == nil:
		case f.form == durationForm:
			converted[f.apiName()], _ = Milliseconds(o.Text(f.name))
		case f.form == objectForm:
			converted[f.name] = f.ToAPI(o.Object(f.name))
		default:
			converted[f.name] = v
		}
	}
	return converted
}

// FromAPI returns what a file would say of an object of the API's. It leaves out the fields that the shape lacks and
// those that say nothing, so two objects that mean the same are the [Same].
func (s *Shape) FromAPI(plain value.Value) Object {
	o, _ := s.fromAPI(fromJSON(plain)).(Object)
	return o
}

// Tidy returns a copy of a checked object that can be compared with what [Shape.FromAPI] returns.
func (s *Shape) Tidy(o Object) Object { return s.FromAPI(value.Of(s.ToAPI(o))) }

func (s *Shape) fromAPI(n *node) any {
	switch s.form {
	case objectForm:
		o := Object{}
		for _, f := range s.fields {
			if given := n.get(f.apiName()); given != nil && given.kind != null && (!f.orTrue || given.text != "false") {
				if v := f.fromAPI(given); !f.saysNothing(v) {
					o[f.name] = v
				}
			}
		}
		return o
	case mapForm:
		o := Object{}
		for i, key := range n.keys {
			o[key.text] = s.item.fromAPI(n.items[i])
		}
		return o
	case listForm:
		items := []any{}
		for _, item := range n.items {
			items = append(items, s.item.fromAPI(item))
		}
		return items
	case durationForm:
		ms, _ := strconv.ParseInt(n.text, 10, 64) // The API wrote it.
		return formatDuration(ms)
	default:
		bare := Shape{form: s.form} // What is stored need not pass the file's checks.
		return new(checker).value(&bare, n, nil, nil)
	}
}

func (s *Shape) saysNothing(v any) bool {
	text := value.Of(v)
	empty := s.form != jsonForm && (text == `""` || text == "[]" || text == "{}")
	return v == nil || empty && !s.keepEmpty && !s.required || s.unset != nil && Same(v, s.unset)
}
