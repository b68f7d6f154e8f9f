package setupfile

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/itx/itx/internal/wire/value"
)

// Files reads what a set-up names.
type Files interface {
	Text(name string) (string, error)
	// Script returns a script with its imports.
	Script(name string) (string, error)
	// Module returns the fields of stored code that a module gives. export is "" for the default one.
	Module(name, export string) (Object, error)
}

// A File is an itx.yaml that has been read.
type File struct {
	// Setup has no variables and no names of files left, but for the templates' own variables.
	Setup Object
	// Environment has the names of the variables that it takes secrets from.
	Environment []string

	lines map[string]int
}

// Read checks a file's text, fills in its variables and reads the files that it names.
func Read(text string, vars map[string]string, files Files) (*File, Problems) {
	top, problem := fromYAML(text)
	switch {
	case problem != nil:
		return nil, Problems{*problem}
	case top.kind == null:
		return nil, Problems{{Message: "the file is empty; `itx init` writes one to start from, and {} declares nothing"}}
	}
	c := &checker{files: files, lines: map[string]int{}}
	declared := c.declared(top, nil, nil)
	s := newScope(declared, vars)
	setup, _ := c.value(Project, top, nil, s).(Object)
	for _, name := range slices.Sorted(maps.Keys(vars)) {
		if _, known := declared[name]; !known && !s.used[name] && len(c.problems) == 0 {
			c.problems = append(c.problems, Problem{Message: fmt.Sprintf("--var sets %q, and the file has no such variable%s", name, Suggest(name, slices.Collect(maps.Keys(declared))))})
		}
	}
	slices.SortStableFunc(c.problems, func(a, b Problem) int { return cmp.Compare(a.Line, b.Line) })
	file := &File{Setup: setup, lines: c.lines}
	if len(c.problems) > 0 {
		return file, c.problems
	}
	project, problems := Expand(setup)
	file.Environment = project.environment()
	return file, file.Locate(problems)
}

// Locate gives each problem its line, and sorts them by it.
func (f *File) Locate(problems Problems) Problems {
	for i := range problems {
		problems[i].Line = f.line(problems[i].At)
	}
	slices.SortStableFunc(problems, func(a, b Problem) int { return cmp.Compare(a.Line, b.Line) })
	return problems
}

// line returns the line of a place, or of the nearest one above it that the file has.
func (f *File) line(at Place) int {
	for ; len(at) > 0; at = at[:len(at)-1] {
		if line := f.lines[at.String()]; line > 0 {
			return line
		}
	}
	return 0
}

// Check checks JSON that has a shape of the format. Only in a template is "${" special there.
func (s *Shape) Check(plain value.Value, at Place) (Object, Problems) {
	c := new(checker)
	checked, _ := c.value(s, fromJSON(plain), at, nil).(Object)
	return checked, c.problems
}
