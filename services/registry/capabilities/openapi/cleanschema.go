package openapi

import (
	"cmp"
	"iter"
	"math"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/itx/itx/internal/wire/errs"
)

// A valueType returns a member's value as the parser takes it, or nil if it cannot be read so.
type valueType func(*yaml.Node) *yaml.Node

func asText(n *yaml.Node) *yaml.Node {
	if n == nil || n.Kind != yaml.ScalarNode || n.Tag == nullTag {
		return nil
	}
	return stringNode(n.Value)
}

// asTexts takes a list of texts, or one for a list of one.
func asTexts(n *yaml.Node) *yaml.Node {
	items := n.Content
	if n.Kind != yaml.SequenceNode {
		items = []*yaml.Node{n}
	}
	list := listNode()
	for _, item := range items {
		if item.Kind != yaml.ScalarNode {
			return nil
		}
		list.Content = append(list.Content, stringNode(item.Value))
	}
	return list
}

func asBool(n *yaml.Node) *yaml.Node {
	if text := strings.ToLower(n.Value); text == "true" || text == "false" {
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: boolTag, Value: text}
	}
	return nil
}

func asNumber(n *yaml.Node) *yaml.Node {
	if number, err := strconv.ParseFloat(n.Value, 64); err == nil && !math.IsInf(number, 0) && !math.IsNaN(number) {
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: floatTag, Value: strconv.FormatFloat(number, 'e', -1, 64)}
	}
	return nil
}

func asCount(n *yaml.Node) *yaml.Node {
	if number, err := strconv.ParseFloat(n.Value, 64); err == nil && number >= 0 {
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: intTag, Value: strconv.FormatInt(int64(min(number, 1<<53)), 10)}
	}
	return nil
}

func asList(n *yaml.Node) *yaml.Node {
	if n.Kind != yaml.SequenceNode {
		return nil
	}
	return n
}

func asIs(n *yaml.Node) *yaml.Node { return n }

// The members that are read of each kind of object, apart from those that hold other objects.
var (
	topTypes = map[string]valueType{
		"openapi": asText, "swagger": asText, "host": asText, "basePath": asText, "schemes": asTexts, "consumes": asTexts, "produces": asTexts,
	}
	infoTypes      = map[string]valueType{"title": asText, "description": asText, "x-providerName": asText}
	operationTypes = map[string]valueType{
		"operationId": asText, "summary": asText, "description": asText, "deprecated": asBool, "consumes": asTexts, "produces": asTexts,
	}
	parameterTypes = map[string]valueType{
		"name": asText, "in": asText, "description": asText, "required": asBool, "style": asText, "explode": asBool, "allowReserved": asBool,
		"x-multi-segment": asBool, "x-ms-skip-url-encoding": asBool,
	}
	encodingTypes = map[string]valueType{"contentType": asText, "style": asText, "explode": asBool, "allowReserved": asBool}
	scalarTypes   = map[string]valueType{
		"type": asTexts, "format": asText, "enum": asList, "pattern": asText, "minimum": asNumber, "maximum": asNumber,
		"minLength": asCount, "maxLength": asCount, "minItems": asCount, "maxItems": asCount,
	}
	annotationTypes = map[string]valueType{
		"description": asText, "nullable": asBool, "x-nullable": asBool, "readOnly": asBool, "const": asIs, "contentMediaType": asText, "contentEncoding": asText,
	}
)

// A pendingSchema is one that a reference leads to, and that is yet to be copied.
type pendingSchema struct {
	spot
	operation string
}

// schema copies a schema, or returns nil if there is none. What cannot be read of it allows anything.
func (c *cleaner) schema(s spot) *yaml.Node {
	switch {
	case s.absent():
		return nil
	case s.Tag == boolTag:
		return objectNode()
	case !s.is(yaml.MappingNode):
		c.loosen(s.misplaced())
		return objectNode()
	}
	clean := c.copyOf(s, annotationTypes)
	if s.get("$ref").is(yaml.ScalarNode) {
		ref := c.reference(s)
		if len(clean.Content) == 0 {
			return ref
		}
		c.put(clean, "allOf", listNode(ref))
		return clean
	}
	clean.Content = append(clean.Content, c.copyOf(s, scalarTypes).Content...)
	var choices []*yaml.Node
	for key, child := range s.members() {
		switch key {
		case "required":
			if child.is(yaml.SequenceNode) { // Many documents say `required: true` in a schema, where it means nothing.
				c.put(clean, key, asTexts(child.Node))
			}
		case "items":
			if s.get("prefixItems").absent() {
				c.put(clean, key, c.schema(child))
			}
		case "additionalProperties":
			if s.get("patternProperties").absent() && !child.absent() {
				c.put(clean, key, cmp.Or(asBool(child.Node), c.schema(child)))
			}
		case "properties":
			properties := objectNode()
			for name, property := range c.membersOf(child, yaml.MappingNode) {
				c.put(properties, name, cmp.Or(c.schema(property), objectNode()))
			}
			c.put(clean, key, properties)
		case "allOf":
			c.put(clean, key, listNode(c.schemas(child)...))
		case "anyOf", "oneOf":
			choices = append(choices, c.schemas(child)...)
		}
	}
	if len(choices) > 0 && !c.swagger { // The conversion has no place for them.
		c.put(clean, "anyOf", listNode(choices...))
	}
	return clean
}

// membersOf yields the members of s if it is of a kind, and otherwise warns.
func (c *cleaner) membersOf(s spot, kind yaml.Kind) iter.Seq2[string, spot] {
	if !s.absent() && !s.is(kind) {
		c.loosen(s.misplaced())
		s.Node = nil
	}
	return s.members()
}

func (c *cleaner) schemas(list spot) (all []*yaml.Node) {
	for _, item := range c.membersOf(list, yaml.SequenceNode) {
		all, c.nodes = append(all, cmp.Or(c.schema(item), objectNode())), c.nodes+1
	}
	return all
}

// reference returns a reference to the copy of the schema that s refers to.
func (c *cleaner) reference(s spot) *yaml.Node {
	target, odd := c.files.follow(s, "schema")
	if odd != nil {
		c.loosen(odd)
		return objectNode()
	}
	name, known := c.hoisted[target.Node]
	if !known {
		name = strconv.Itoa(len(c.hoisted))
		c.hoisted[target.Node], c.pending = name, append(c.pending, pendingSchema{target, c.operation})
	}
	section := "#/components/schemas/s"
	if c.swagger {
		section = "#/definitions/s"
	}
	return objectNode(stringNode("$ref"), stringNode(section+name))
}

// maxChain bounds how deep references could lead, which the parser follows on its stack.
const maxChain = 200_000

// hoistedSchemas copies all the schemas that references lead to, each under its name.
func (c *cleaner) hoistedSchemas() (*yaml.Node, error) {
	all, chain := objectNode(), 0
	for i := 0; i < len(c.pending); i++ { //nolint:intrange // It grows meanwhile.
		c.operation = c.pending[i].operation
		clean := c.schema(c.pending[i].spot)
		c.put(all, "s"+strconv.Itoa(i), clean)
		if chain += height(clean); chain > maxChain || c.nodes > maxNodes {
			return all, errs.LimitExceeded.Errorf("the document refers to too many of its own parts; mount a part of it")
		}
	}
	return all, nil
}
