package openapi

import (
	"iter"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v4"
)

// members yields the members of a mapping, or the items of a sequence by their indexes.
func members(n *yaml.Node) iter.Seq2[string, *yaml.Node] {
	return func(yield func(string, *yaml.Node) bool) {
		for i := 0; n != nil && i < len(n.Content); i++ {
			var key string
			if n.Kind == yaml.MappingNode {
				key, i = n.Content[i].Value, i+1
			} else {
				key = strconv.Itoa(i)
			}
			if !yield(key, n.Content[i]) {
				return
			}
		}
	}
}

func memberOf(n *yaml.Node, name string) *yaml.Node {
	for key, child := range members(n) {
		if key == name {
			return child
		}
	}
	return nil
}

// textAt returns the text of a member that is a scalar, or "".
func textAt(n *yaml.Node, name string) string {
	if child := memberOf(n, name); child != nil {
		return child.Value
	}
	return ""
}

// keep removes the members of a mapping that are not wanted.
func keep(n *yaml.Node, wanted func(key string, child *yaml.Node) bool) {
	kept := n.Content[:0]
	for i := 0; i < len(n.Content); i += 2 {
		if wanted(n.Content[i].Value, n.Content[i+1]) {
			kept = append(kept, n.Content[i], n.Content[i+1])
		}
	}
	n.Content = kept
}

func stringNode(text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: strTag, Style: yaml.DoubleQuotedStyle, Value: text}
}

// objectNode returns an object with some keys and values, by turns.
func objectNode(content ...*yaml.Node) *yaml.Node {
	return &yaml.Node{Kind: yaml.MappingNode, Tag: mapTag, Content: content}
}

func listNode(items ...*yaml.Node) *yaml.Node {
	return &yaml.Node{Kind: yaml.SequenceNode, Tag: seqTag, Content: items}
}

func height(n *yaml.Node) (h int) {
	for _, child := range n.Content {
		h = max(h, height(child))
	}
	return h + 1
}

func appendJSON(out []byte, n *yaml.Node) []byte {
	if n.Kind == yaml.ScalarNode {
		if n.Tag != strTag {
			return append(out, n.Value...)
		}
		out, _ = jsontext.AppendQuote(out, n.Value) // It reports, and replaces, invalid UTF-8.
		return out
	}
	brackets, separators := "[]", ",,"
	if n.Kind == yaml.MappingNode {
		brackets, separators = "{}", ",:"
	}
	out = append(out, brackets[0])
	for i, child := range n.Content {
		if i > 0 {
			out = append(out, separators[i%2])
		}
		out = appendJSON(out, child)
	}
	return append(out, brackets[1])
}

var pointerEscapes = strings.NewReplacer("~", "~0", "/", "~1")

// pointerTo finds a node under n by its Column, which [builder.node] made unique, and returns it with its JSON Pointer.
func pointerTo(n *yaml.Node, column int) (string, *yaml.Node) {
	if n.Column == column {
		return "", n
	}
	for key, child := range members(n) {
		if rest, found := pointerTo(child, column); found != nil {
			return "/" + pointerEscapes.Replace(key) + rest, found
		}
	}
	return "", nil
}
