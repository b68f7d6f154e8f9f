package setupfile

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/itx/itx/internal/names/naming"
	"github.com/itx/itx/internal/wire/errs"
)

// A Place is the way from the top of a file to one of its values.
type Place []string

// Field returns the place of a mapping's value.
func (p Place) Field(names ...string) Place { return slices.Concat(p, names) }

// Index returns the place of a list's item.
func (p Place) Index(i int) Place { return p.Field("[" + strconv.Itoa(i) + "]") }

// String returns a place such as "contexts.acme.gates[0].path".
func (p Place) String() string { return strings.ReplaceAll(strings.Join(p, "."), ".[", "[") }

// A Problem is one thing that is wrong with a set-up.
type Problem struct {
	At Place `json:"at"`
	// Line is zero if it is not known.
	Line    int    `json:"line,omitzero"`
	Message string `json:"message"`
}

// Problems are those of one set-up.
type Problems []Problem

// How many problems an error lists, and among how many a repeated one is looked for.
const (
	maxProblems = 50
	maxCounted  = 1000
)

// Add adds a problem, unless it is there already, as one of a template is for each context that uses it.
func (problems *Problems) Add(at Place, format string, args ...any) {
	p := Problem{At: at, Message: fmt.Sprintf(format, args...)}
	same := func(other Problem) bool { return other.Message == p.Message && slices.Equal(other.At, at) }
	if len(*problems) >= maxCounted || !slices.ContainsFunc(*problems, same) {
		*problems = append(*problems, p)
	}
}

// Err returns nil, or an error that has a line for each problem, and has them as the detail "problems". file may be "".
func (problems Problems) Err(code errs.Code, file string) error {
	if len(problems) == 0 {
		return nil
	}
	shown := problems[:min(len(problems), maxProblems)]
	var lines []string
	for _, p := range shown {
		where := file
		if p.Line > 0 {
			where += ":" + strconv.Itoa(p.Line)
		}
		parts := []string{where, naming.Clip(p.At.String(), 300), p.Message}
		lines = append(lines, strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ": "))
	}
	if more := len(problems) - len(shown); more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	return code.Errorf("%s", strings.Join(lines, "\n")).With("problems", shown)
}

// ProblemsOf returns the problems of an error that [Problems.Err] made, perhaps on a server.
func ProblemsOf(err error) Problems {
	var body struct {
		Details struct {
			Problems Problems `json:"problems"`
		} `json:"details"`
	}
	_ = json.Unmarshal(errs.From(err).JSON(), &body) // Another error has none.
	return body.Details.Problems
}

// A fieldError is what a mapping's check says of one of its fields.
type fieldError struct {
	field string
	error
}

// Suggest ends a message about a name that is not among some: with the nearest of them, or else with all.
func Suggest(name string, names []string) string {
	names = slices.Sorted(slices.Values(names))
	if nearest := naming.Nearest(names, name); nearest != "" {
		return fmt.Sprintf("; did you mean %q?", nearest)
	}
	if len(names) == 0 {
		return ""
	}
	return "; choose from " + naming.Clip(strings.Join(names, ", "), 400)
}
