package setupfile

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

const namePattern = `[A-Za-z_][\w-]*`

// NameVariable is the variable that every template has: the name of the context.
const NameVariable = "name"

var reference = regexp.MustCompile(`\$\$\{|\$\{(?:\s*(` + namePattern + `)\s*\})?`)

// escape returns a text in which nothing is a variable.
func escape(text string) string { return strings.ReplaceAll(text, "${", "$${") }

// A scope says what "${NAME}" stands for. With a nil scope, it is only text.
type scope struct {
	values map[string]string
	// unset has the variables that were declared with no default and not given.
	unset []string
	// later has a template's own variables, if the text is in one. It is then filled in again, and keeps its escapes.
	later []string
	used  map[string]bool
}

// fill returns a text with its variables filled in. open says that it still has some, which are a template's.
func (s *scope) fill(text string) (filled string, open bool, err error) {
	if s == nil {
		return text, false, nil
	}
	keep := func(text string) string {
		if s.later != nil {
			return escape(text)
		}
		return text
	}
	filled = reference.ReplaceAllStringFunc(text, func(found string) string {
		name := reference.FindStringSubmatch(found)[1]
		given, known := s.values[name]
		switch {
		case found == "$${":
			return keep("${")
		case name == "":
			err = errors.New(`"${" must start a variable, such as ${region}; write "$${" for the text itself`)
		case slices.Contains(s.later, name):
			open = true
			return "${" + name + "}"
		case known:
			s.used[name] = true
		case slices.Contains(s.unset, name):
			err = fmt.Errorf("the variable %q has no default; give --var %s=VALUE", name, name)
		default:
			hint := Suggest(name, slices.Concat(slices.Collect(maps.Keys(s.values)), s.unset, s.later))
			err = fmt.Errorf("the variable %q is not set: declare it under vars, or give --var %s=VALUE%s", name, name, hint)
		}
		return keep(given)
	})
	return filled, open, err
}

// within returns the scope of a template that declares some variables.
func (s *scope) within(declared Object) *scope {
	inner := scope{}
	if s != nil {
		inner = *s
	}
	inner.later = append(slices.Collect(maps.Keys(declared)), NameVariable)
	return &inner
}

// newScope returns the scope of some declared variables, and of those that were given.
func newScope(declared Object, given map[string]string) *scope {
	s := &scope{values: map[string]string{}, used: map[string]bool{}}
	for name, initial := range declared {
		if text, ok := initial.(string); ok {
			s.values[name] = text
		} else if _, ok := given[name]; !ok {
			s.unset = append(s.unset, name)
		}
	}
	maps.Copy(s.values, given)
	return s
}
