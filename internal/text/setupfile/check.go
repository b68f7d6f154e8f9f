package setupfile

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/itx/itx/internal/wire/value"
)

// A checker turns nodes into the values of their shapes, and collects all that is wrong with them.
type checker struct {
	files    Files          // nil where no file can be read
	lines    map[string]int // nil where there are none
	problems Problems
	// open counts the values that are not known until a template is used.
	open int
}

func (c *checker) refuse(at Place, line int, format string, args ...any) {
	c.problems = append(c.problems, Problem{At: at, Line: line, Message: fmt.Sprintf(format, args...)})
}

func (c *checker) locate(at Place, line int) {
	if c.lines != nil {
		c.lines[at.String()] = line
	}
}

// declared returns the variables that a file or a template declares.
func (c *checker) declared(n *node, at Place, vars *scope) (declared Object) {
	if given := n.get("vars"); given != nil {
		declared, _ = c.value(Project.Field("vars"), given, at.Field("vars"), vars).(Object)
	}
	return declared
}

// value returns what a node stands for, or nil if that is nothing or is wrong.
func (c *checker) value(s *Shape, n *node, at Place, vars *scope) (v any) {
	if s.verbatim {
		vars = nil
	}
	problems, open := len(c.problems), c.open
	switch collection := s.form == listForm || s.form == mapForm; {
	case s.form == jsonForm:
		v = c.json(n, at, vars)
	case n.kind == null && (s.nullable || collection && !s.keepEmpty):
		return nil
	case n.kind == null && s == Context:
		v = Object{}
	case n.kind == null && s.form == listForm:
		c.refuse(at, n.line, "has no value; write [] for an empty list")
	case n.kind == null:
		c.refuse(at, n.line, "has no value; put quotes around one that starts with #")
	case s.orTrue && n.scalar() && n.text == "false":
		return nil
	case s.orTrue && n.scalar() && n.text == "true":
		v = Object{}
	case s.form == listForm && n.kind == sequence:
		v = c.list(s, n, at, vars)
	case s.form == pathForm && n.kind == sequence:
		var segments []string
		for _, segment := range c.list(texts(""), n, at, vars) {
			text, _ := segment.(string)
			segments = append(segments, text)
		}
		v = segments
	case s.form == mapForm && n.kind == mapping:
		v = c.entries(s, n, at, vars)
	case s.form == objectForm && n.kind == mapping:
		v = c.object(s, n, at, vars)
	case s.form < jsonForm && n.scalar():
		v = c.scalar(s, n, at, vars)
	default:
		c.refuse(at, n.line, "must be %s", expected[s.form])
	}
	if len(c.problems) == problems && s.check != nil && (c.open == open || !n.scalar()) {
		c.report(s.check(v), n, at)
	}
	if len(c.problems) > problems {
		return nil
	}
	return v
}

func (c *checker) report(err error, n *node, at Place) {
	if about, ok := errors.AsType[fieldError](err); ok {
		if at = at.Field(about.field); n.get(about.field) != nil {
			n = n.get(about.field)
		}
	}
	if err != nil {
		c.refuse(at, n.line, "%v", err)
	}
}

func (c *checker) scalar(s *Shape, n *node, at Place, vars *scope) any {
	text, open, err := vars.fill(n.text)
	var v any = text
	if open {
		c.open++
	} else if err == nil {
		v, err = s.parse(text)
	}
	c.report(err, n, at)
	return v
}

func (c *checker) list(s *Shape, n *node, at Place, vars *scope) []any {
	items := []any{}
	for i, item := range n.items {
		c.locate(at.Index(i), item.line)
		items = append(items, c.value(s.item, item, at.Index(i), vars))
	}
	return items
}

func (c *checker) entries(s *Shape, n *node, at Place, vars *scope) Object {
	all := Object{}
	for i, key := range n.keys {
		name, ok := c.value(s.key, key, at.Field(key.text), vars).(string)
		if _, seen := all[name]; seen && ok {
			c.refuse(at.Field(name), key.line, "the key is given twice")
		} else if name == "" && ok {
			c.refuse(at, key.line, "a name is empty")
		} else if ok {
			c.locate(at.Field(name), key.line)
			all[name] = c.value(s.item, n.items[i], at.Field(name), vars)
		}
	}
	return all
}

func (c *checker) object(s *Shape, n *node, at Place, vars *scope) Object {
	o, problems := Object{}, len(c.problems)
	if s == Template {
		if declared := c.declared(n, at, vars); declared != nil {
			o["vars"] = declared
		}
		if _, has := o.Object("vars")[NameVariable]; has {
			c.refuse(at.Field("vars", NameVariable), n.get("vars").line, "every template has this variable, which is the context's name")
		}
		vars = vars.within(o.Object("vars"))
	}
	for i, key := range n.keys {
		f, here := s.Field(key.text), at.Field(key.text)
		c.locate(here, key.line)
		switch {
		case s == Project && strings.HasPrefix(key.text, "x-"): // A place for anchors.
		case key.text == "vars" && (s == Template || s == Project && vars != nil): // They were read first.
		case key.text == "vars" && s == Project:
			c.refuse(here, key.line, "only the command line fills in a file's variables")
		case f == nil:
			c.refuse(here, key.line, "%s", unknownField(s, key.text))
		default:
			if v := c.value(f, n.items[i], here, vars); v != nil {
				o[key.text] = v
			}
		}
	}
	if len(c.problems) > problems {
		return nil
	}
	for _, f := range s.fields {
		_, given := o[f.name].(string)
		switch {
		case f.required && o[f.name] == nil:
			c.refuse(at, n.line, "%s is missing", f.name)
		case given && f.load != nil:
			c.report(c.load(s, f, o, vars), n.get(f.name), at.Field(f.name))
		}
	}
	if len(c.problems) == problems {
		c.report(checkOneOf(o, s.oneOf), n, at)
	}
	return o
}

// load replaces the name of a file with the fields that the file gives.
func (c *checker) load(s *Shape, f field, o Object, vars *scope) error {
	if c.files == nil {
		return errors.New("only the command line reads files; give the text itself")
	}
	loaded, err := f.load(c.files, o.Text(f.name), o)
	delete(o, f.name)
	for name, v := range loaded {
		if text, ok := v.(string); ok && vars != nil && vars.later != nil && !s.Field(name).verbatim {
			v = escape(text)
		}
		if o[name] == nil {
			o[name] = v
		}
	}
	return err
}

func unknownField(s *Shape, name string) string {
	switch {
	case s.Field("env") != nil && slices.Contains([]string{"material", "value", "secret", "token", "key"}, name):
		return "a secret's material never goes in the file; name the environment variable that has it with env"
	case s.Field(strings.TrimSuffix(name, "Ms")) != nil:
		return fmt.Sprintf("there is no such field; did you mean %q, with a duration such as 24h?", strings.TrimSuffix(name, "Ms"))
	case s != Project && s.Field("contexts") != nil && Project.Field(name) != nil:
		return "it is the whole project's, and goes at the top of the file"
	}
	return "there is no such field" + Suggest(name, s.fieldNames())
}

func checkOneOf(o Object, fields []string) error {
	given := slices.DeleteFunc(slices.Clone(fields), func(name string) bool { return o[name] == nil || o[name] == false })
	switch {
	case len(given) > 1:
		return fmt.Errorf("give only one of %s", strings.Join(given, " and "))
	case len(given) == 0 && len(fields) == 1:
		return fmt.Errorf("%s is missing", fields[0])
	case len(given) == 0 && len(fields) > 1:
		return fmt.Errorf("give one of %s", strings.Join(fields, ", "))
	}
	return nil
}

// json returns free JSON. Its keys keep their order, and its numbers their digits.
func (c *checker) json(n *node, at Place, vars *scope) value.Value {
	switch {
	case n.kind == null:
		return value.Null
	case n.kind == plain && jsonNumber.MatchString(n.text):
		return value.Value(n.text)
	case n.kind == plain && isBoolean(n.text):
		return value.Value(strings.ToLower(n.text))
	case n.numeric:
		c.refuse(at, n.line, "%.40s could be a number or a string; put quotes around it, or write it as JSON does", n.text)
		return value.Null
	case n.scalar():
		return value.Of(c.scalar(text(""), n, at, vars))
	}
	var parts []string
	for i, item := range n.items {
		if n.kind == sequence {
			parts = append(parts, string(c.json(item, at.Index(i), vars)))
			continue
		}
		parts = append(parts, string(value.Of(c.scalar(text(""), n.keys[i], at, vars))+":"+c.json(item, at.Field(n.keys[i].text), vars)))
	}
	if n.kind == sequence {
		return value.Value("[" + strings.Join(parts, ",") + "]")
	}
	return value.Value("{" + strings.Join(parts, ",") + "}")
}
