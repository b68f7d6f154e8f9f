package setupfile

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	"go.yaml.in/yaml/v4"

	"github.com/itx/itx/internal/wire/value"
)

// Bounds on a document once its aliases are expanded.
const (
	maxNodes = 1_000_000
	maxBytes = 64 << 20
	maxDepth = 200
)

type nodeKind int

const (
	null nodeKind = iota
	// A plain scalar has no quotes, so the field that it is in decides whether it is a string.
	plain
	quoted
	sequence
	mapping
)

// A node is a value of YAML or JSON that is yet to be checked.
type node struct {
	kind nodeKind
	text string
	// numeric says that YAML takes a plain scalar for a number.
	numeric bool
	line    int
	// A mapping has a key for each item.
	keys, items []*node
}

func (n *node) scalar() bool { return n.kind == plain || n.kind == quoted }

// get returns the value of a mapping's key, or nil.
func (n *node) get(key string) *node {
	if i := slices.IndexFunc(n.keys, func(k *node) bool { return k.text == key }); i >= 0 {
		return n.items[i]
	}
	return nil
}

func fromJSON(v value.Value) *node { return fromResult(gjson.Parse(string(v))) }

func fromResult(r gjson.Result) *node {
	switch r.Type {
	case gjson.Null:
		return &node{}
	case gjson.String:
		return &node{kind: quoted, text: r.Str}
	case gjson.JSON:
		n := &node{kind: sequence}
		if r.IsObject() {
			n.kind = mapping
		}
		for key, item := range r.ForEach {
			if n.items = append(n.items, fromResult(item)); n.kind == mapping {
				n.keys = append(n.keys, &node{kind: quoted, text: key.Str})
			}
		}
		return n
	default:
		return &node{kind: plain, text: strings.TrimSpace(r.Raw)}
	}
}

func fromYAML(text string) (*node, *Problem) {
	var document, second yaml.Node
	decoder := yaml.NewDecoder(strings.NewReader(text))
	err := decoder.Decode(&document)
	if errors.Is(err, io.EOF) {
		return &node{}, nil
	}
	for err == nil {
		if err = decoder.Decode(&second); err == nil && second.Content[0].ShortTag() != "!!null" {
			return nil, &Problem{Line: second.Line, Message: "a second document starts here; the file has one, so remove the ---"}
		}
	}
	if !errors.Is(err, io.EOF) {
		return nil, syntaxProblem(text, err)
	}
	return new(expander).expand(document.Content[0], nil)
}

// noBreak matches a no-break space where YAML needs a space, as text from a web page has it.
var noBreak = regexp.MustCompile(`(^ *|:|^ *-)\x{a0}`)

const noBreakHint = "the line has a no-break space (U+00A0); replace it with a space"

// hints explain the commonest syntax errors, by what the line looks like.
var hints = []struct {
	line *regexp.Regexp
	hint string
}{
	{regexp.MustCompile(`^ *\t`), "indent with spaces, and not with tabs"},
	{regexp.MustCompile("^```"), "remove the code fence"},
	{noBreak, noBreakHint},
	{regexp.MustCompile(`[{\[,:]\s*\*[.@,\]\s]|- \*([.@]|\s*$)`), "put quotes around a value that starts with *"},
	{regexp.MustCompile(`(: |- )[{\[].*(\$\{|\w\[)`), "within { } or [ ], put quotes around a value that has ${…} or brackets"},
	{regexp.MustCompile(`: [^{"'].*: `), `put quotes around a value that has ": "`},
}

func syntaxProblem(text string, err error) *Problem {
	problem := &Problem{Message: "the YAML is not valid: " + err.Error()}
	failure, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return problem
	}
	problem.Line, problem.Message = failure.Mark.Line, "the YAML is not valid: "+failure.Message
	if lines := strings.Split(text, "\n"); problem.Line > 0 && problem.Line <= len(lines) {
		for _, h := range hints {
			if h.line.MatchString(lines[problem.Line-1]) {
				problem.Message += "; " + h.hint
				break
			}
		}
	}
	return problem
}

// An expander follows aliases and merges, within bounds.
type expander struct{ nodes, bytes int }

func (e *expander) expand(y *yaml.Node, at Place) (*node, *Problem) {
	refuse := func(format string, args ...any) (*node, *Problem) {
		return nil, &Problem{At: at[:min(len(at), 12)], Line: y.Line, Message: fmt.Sprintf(format, args...)}
	}
	if e.nodes, e.bytes = e.nodes+1, e.bytes+len(y.Value); e.nodes > maxNodes || e.bytes > maxBytes || len(at) > maxDepth {
		return refuse("with its aliases the file is past the limit of %d values, %d MiB or %d levels", maxNodes, maxBytes>>20, maxDepth)
	}
	if y.Kind == yaml.AliasNode {
		return e.expand(y.Alias, at)
	}
	n, tag := &node{line: y.Line, text: y.Value}, y.ShortTag()
	switch {
	case !strings.HasPrefix(tag, "!!") || tag == "!!binary":
		return refuse("YAML reads a value that starts with ! as a tag; put quotes around it")
	case y.Style == 0 && noBreak.MatchString(y.Value):
		return refuse(noBreakHint)
	case y.Kind == yaml.MappingNode:
		n.kind = mapping
		return n, e.entries(y, n, at)
	case y.Kind == yaml.SequenceNode:
		n.kind = sequence
		for i, item := range y.Content {
			expanded, problem := e.expand(item, at.Index(i))
			if problem != nil {
				return nil, problem
			}
			n.items = append(n.items, expanded)
		}
	case tag == "!!null":
	case y.Style == 0 || tag != "!!str":
		n.kind, n.numeric = plain, tag == "!!int" || tag == "!!float"
	default:
		n.kind = quoted
	}
	return n, nil
}

// entries adds a mapping's own keys to n, and then those that it merges in with "<<".
func (e *expander) entries(y *yaml.Node, n *node, at Place) *Problem {
	var merged []*node
	lines := map[string]int{}
	for pair := range slices.Chunk(y.Content, 2) {
		key, problem := e.expand(pair[0], at.Field("?"))
		if problem != nil {
			return problem
		}
		item, problem := e.expand(pair[1], at.Field(key.text))
		switch first, seen := lines[key.text]; {
		case problem != nil:
			return problem
		case key.kind == sequence || key.kind == mapping:
			return &Problem{At: at, Line: key.line, Message: "a key must be a string; put quotes around a value that starts with { or ["}
		case seen:
			return &Problem{At: at.Field(key.text), Line: key.line, Message: fmt.Sprintf("the key is already on line %d", first)}
		case key.kind == plain && key.text == "<<" && item.kind == sequence:
			merged = item.items
		case key.kind == plain && key.text == "<<":
			merged = []*node{item}
		default:
			n.keys, n.items = append(n.keys, key), append(n.items, item)
		}
		lines[key.text] = key.line
	}
	for _, from := range merged {
		if from.kind != mapping {
			return &Problem{At: at, Line: lines["<<"], Message: "<< takes a mapping, or a list of them"}
		}
		for i, key := range from.keys {
			if _, seen := lines[key.text]; !seen {
				n.keys, n.items, lines[key.text] = append(n.keys, key), append(n.items, from.items[i]), key.line
			}
		}
	}
	return nil
}
