package setupfile

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/itx/itx/internal/wire/value"
)

// Write returns the YAML that [Read] reads as a checked set-up.
func Write(setup Object) (string, error) {
	text, err := yaml.Dump(Project.write(setup, true), yaml.WithIndent(2), yaml.WithLineWidth(-1))
	return string(text), err
}

// write returns the YAML of a checked value. escaping says that "${" in it is only text.
func (s *Shape) write(v any, escaping bool) *yaml.Node {
	escaping = escaping && !s.verbatim
	switch v := v.(type) {
	case nil:
		return literal("null")
	case bool:
		return literal(strconv.FormatBool(v))
	case string:
		return stringNode(v, escaping)
	case []string:
		if dotted := strings.Join(v, "."); slices.Equal(strings.Split(dotted, "."), v) && !slices.Contains(v, "") {
			return stringNode(dotted, escaping)
		}
		return writeJSON(fromJSON(value.Of(v)), escaping)
	case []any:
		list := &yaml.Node{Kind: yaml.SequenceNode}
		for _, item := range v {
			list.Content = append(list.Content, s.item.write(item, escaping))
		}
		return compact(list)
	case Object:
		return s.writeObject(v, escaping)
	default:
		return writeJSON(fromJSON(value.Of(v)), escaping)
	}
}

func (s *Shape) writeObject(o Object, escaping bool) *yaml.Node {
	written := &yaml.Node{Kind: yaml.MappingNode}
	if s.form == mapForm {
		for _, key := range slices.Sorted(maps.Keys(o)) {
			written.Content = append(written.Content, stringNode(key, escaping), s.item.write(o[key], escaping))
		}
	}
	for _, f := range s.fields {
		if o[f.name] != nil {
			// A template has its escapes already, but for those of its defaults.
			written.Content = append(written.Content, stringNode(f.name, false), f.write(o[f.name], escaping && (s != Template || f.name == "vars")))
		}
	}
	return written
}

func writeJSON(n *node, escaping bool) *yaml.Node {
	switch n.kind {
	case null:
		return literal("null")
	case plain:
		return literal(n.text)
	case quoted:
		return stringNode(n.text, escaping)
	default:
		written := &yaml.Node{Kind: yaml.SequenceNode}
		if n.kind == mapping {
			written.Kind = yaml.MappingNode
		}
		for i, item := range n.items {
			if n.kind == mapping {
				written.Content = append(written.Content, stringNode(n.keys[i].text, escaping))
			}
			written.Content = append(written.Content, writeJSON(item, escaping))
		}
		return compact(written)
	}
}

// compact puts a short list of scalars on one line.
func compact(n *yaml.Node) *yaml.Node {
	long := func(item *yaml.Node) bool { return item.Kind != yaml.ScalarNode || len(item.Value) > 40 }
	if n.Kind == yaml.SequenceNode && len(n.Content) <= 6 && !slices.ContainsFunc(n.Content, long) {
		n.Style = yaml.FlowStyle
	}
	return n
}

func literal(text string) *yaml.Node { return &yaml.Node{Kind: yaml.ScalarNode, Value: text} }

func stringNode(text string, escaping bool) *yaml.Node {
	if escaping {
		text = escape(text)
	}
	n := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
	// A block that starts with white space does not always read back as it was.
	if jsonNumber.MatchString(text) || text == "<<" || strings.TrimLeft(text, " \t\n") != text || strings.ContainsAny(text, "\r\u0085\u2028\u2029") {
		n.Style = yaml.DoubleQuotedStyle
	}
	return n
}
