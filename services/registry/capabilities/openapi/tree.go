package openapi

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v4"

	"github.com/itx/itx/internal/text/textfile"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// The limits of a document, with its aliases written out.
const (
	maxNodes = 3 << 20
	maxDepth = 128
)

var errDocumentTooLarge error = errs.LimitExceeded.Errorf("the document has more than %d values or %d MiB, or is nested more than %d deep", maxNodes, maxDocumentBytes>>20, maxDepth)

// The tags of JSON's values.
const (
	strTag, intTag, floatTag, boolTag, nullTag = "!!str", "!!int", "!!float", "!!bool", "!!null"
	mapTag, seqTag                             = "!!map", "!!seq"
)

// parse reads JSON or YAML as a tree that has only what JSON can, and no key twice.
func parse(text []byte) (*yaml.Node, error) {
	text = textfile.Decode(text)
	b := &builder{text: text, line: 1, decoder: jsontext.NewDecoder(bytes.NewBuffer(text), value.Lenient)}
	var notJSON error
	if b.decoder.PeekKind() == '{' { // The YAML parser would read it too, at a fifth of the speed.
		root, err := b.fromJSON(0)
		if _, trailing := b.decoder.ReadToken(); err == nil && !errors.Is(trailing, io.EOF) {
			err = errors.New("more text follows its end")
		}
		if err == nil || errors.Is(err, errDocumentTooLarge) {
			return root, err
		}
		if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
			b.line, err = 1+bytes.Count(text[:min(int(syntax.ByteOffset), len(text))], []byte("\n")), fmt.Errorf("in %.200s: %w", syntax.JSONPointer, syntax.Err)
		}
		notJSON = errs.BadRequest.Errorf("the document is not valid JSON, at line %d: %v", b.line, err)
	}
	// The YAML parser has no bound of its own, and builds the whole tree. Each value stands beside one of these.
	marks := 0
	for _, mark := range []byte(",:-?[{") {
		marks += bytes.Count(text, []byte{mark})
	}
	if marks > maxNodes {
		return nil, cmp.Or(notJSON, errDocumentTooLarge)
	}
	var document yaml.Node
	switch err := yaml.Unmarshal(text, &document); {
	case err != nil && notJSON != nil:
		return nil, notJSON
	case err != nil:
		return nil, errs.BadRequest.Errorf("the document is neither JSON nor valid YAML: %.300s", strings.TrimPrefix(err.Error(), "yaml: "))
	case len(document.Content) == 0:
		return nil, errs.BadRequest.Errorf("the document is empty")
	}
	return new(builder).fromYAML(document.Content[0], 0)
}

type builder struct {
	nodes, size int

	text    []byte
	decoder *jsontext.Decoder
	// line is that of the text at offset.
	line, offset int
}

// node returns a node whose Column is a serial number. A warning finds the node's place by it.
func (b *builder) node(kind yaml.Kind, tag, text string, line, depth int) (*yaml.Node, error) {
	b.nodes, b.size = b.nodes+1, b.size+len(text)
	if b.nodes > maxNodes || b.size > maxDocumentBytes || depth > maxDepth {
		return nil, errDocumentTooLarge
	}
	n := &yaml.Node{Kind: kind, Tag: tag, Value: text, Line: line, Column: b.nodes}
	if tag == strTag {
		n.Style = yaml.DoubleQuotedStyle
	}
	return n, nil
}

func (b *builder) fromJSON(depth int) (*yaml.Node, error) {
	token, err := b.decoder.ReadToken()
	if err != nil {
		return nil, err
	}
	at := int(b.decoder.InputOffset())
	b.line, b.offset = b.line+bytes.Count(b.text[b.offset:at], []byte("\n")), at
	kind, tag := yaml.SequenceNode, seqTag
	switch token.Kind() {
	case '"':
		return b.node(yaml.ScalarNode, strTag, token.String(), b.line, depth)
	case '0':
		return b.node(yaml.ScalarNode, numberTag(token.String()), token.String(), b.line, depth)
	case 't', 'f':
		return b.node(yaml.ScalarNode, boolTag, token.String(), b.line, depth)
	case 'n':
		return b.node(yaml.ScalarNode, nullTag, "null", b.line, depth)
	case '{':
		kind, tag = yaml.MappingNode, mapTag
	}
	n, err := b.node(kind, tag, "", b.line, depth)
	for end := b.decoder.PeekKind(); err == nil && end != '}' && end != ']'; end = b.decoder.PeekKind() {
		var child *yaml.Node
		child, err = b.fromJSON(depth + 1)
		n.Content = append(n.Content, child)
	}
	if err != nil {
		return nil, err
	}
	_, err = b.decoder.ReadToken()
	return lastWins(n), err
}

func numberTag(text string) string {
	if _, err := strconv.ParseInt(text, 10, 64); err == nil {
		return intTag
	}
	return floatTag
}

func (b *builder) fromYAML(from *yaml.Node, depth int) (*yaml.Node, error) {
	if from.Kind == yaml.AliasNode {
		return b.fromYAML(from.Alias, depth+1)
	}
	if from.Kind == yaml.ScalarNode {
		tag, text := scalarOf(from)
		return b.node(yaml.ScalarNode, tag, text, from.Line, depth)
	}
	tag := seqTag
	if from.Kind == yaml.MappingNode {
		tag = mapTag
	}
	n, err := b.node(from.Kind, tag, "", from.Line, depth)
	if err != nil {
		return nil, err
	}
	var merged []*yaml.Node
	for i, original := range from.Content {
		child, err := b.fromYAML(original, depth+1)
		switch {
		case err != nil:
			return nil, err
		case tag == mapTag && i%2 == 0:
			child.Kind, child.Tag, child.Style, child.Content = yaml.ScalarNode, strTag, yaml.DoubleQuotedStyle, nil // A status may be a number.
		case tag == mapTag && from.Content[i-1].ShortTag() == "!!merge":
			for _, source := range append([]*yaml.Node{child}, child.Content...) {
				if source.Kind == yaml.MappingNode && (source == child || child.Kind == yaml.SequenceNode) {
					merged = append(source.Content[:len(source.Content):len(source.Content)], merged...)
				}
			}
			n.Content = n.Content[:len(n.Content)-1]
			continue
		}
		n.Content = append(n.Content, child)
	}
	n.Content = append(merged, n.Content...)
	return lastWins(n), nil
}

// scalarOf returns a scalar as JSON has it. A date, and whatever else JSON lacks, is a string.
func scalarOf(n *yaml.Node) (tag, text string) {
	switch tag = n.ShortTag(); tag {
	case nullTag:
		return tag, "null"
	case boolTag:
		return tag, strconv.FormatBool(strings.EqualFold(n.Value, "true"))
	case intTag, floatTag:
		var number any
		text = n.Value
		if !jsontext.Value(text).IsValid() && n.Decode(&number) == nil {
			text = fmt.Sprint(number)
		}
		if jsontext.Value(text).IsValid() && jsontext.Value(text).Kind() == '0' {
			return numberTag(text), text
		}
	}
	return strTag, n.Value
}

// lastWins returns a node that keeps only the last of the members that have one key.
func lastWins(n *yaml.Node) *yaml.Node {
	if n.Kind != yaml.MappingNode || len(n.Content) <= 2 {
		return n
	}
	last := make(map[string]*yaml.Node, 8)
	for key, child := range members(n) {
		last[key] = child
	}
	if 2*len(last) < len(n.Content) {
		keep(n, func(key string, child *yaml.Node) bool { return last[key] == child })
	}
	return n
}
