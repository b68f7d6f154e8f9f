package openapi

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi2"
	"github.com/getkin/kin-openapi/openapi2conv"
	"github.com/getkin/kin-openapi/openapi3"
	"go.yaml.in/yaml/v4"

	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/schema"
)

// load reads a document of any version as one of OpenAPI 3, with its references resolved.
func load(text []byte, location *url.URL, read func(*url.URL) ([]byte, error)) (doc *openapi3.T, err error) {
	root, err := parse(text)
	if err != nil {
		return nil, err
	}
	version := textAt(root, "openapi")
	t := &sanitizer{root: root, swagger: strings.HasPrefix(textAt(root, "swagger"), "2")}
	if !t.swagger && !strings.HasPrefix(version, "3.") {
		return nil, errs.BadRequest.Errorf(`the document is not one of OpenAPI 2 or 3: its top must have "openapi": "3.x.y" or "swagger": "2.0"`)
	}
	if err := t.sanitize(); err != nil {
		return nil, err
	}

	defer func() {
		if panicked := recover(); panicked != nil { // The parser trusts some of its input.
			doc, err = nil, errs.BadRequest.Errorf("the document is not valid: %.200s", fmt.Sprint(panicked))
		}
	}()
	loader := openapi3.NewLoader()
	loader.ReadFromURIFunc = func(_ *openapi3.Loader, file *url.URL) ([]byte, error) {
		if location != nil && sameOrigin(file, location) && file.Path == location.Path {
			return appendJSON(nil, root), nil
		}
		text, err := read(file)
		if err != nil {
			return nil, err
		}
		sibling, err := parse(text)
		if err != nil {
			return nil, errs.From(err).Prefixf("%.200s", file.Path)
		}
		text = appendJSON(nil, sibling)
		if len(text) > maxSiblingBytes {
			return nil, errDocumentTooLarge
		}
		return text, nil
	}
	var from *url.URL
	if t.refersOut {
		from = location
	}
	if t.swagger {
		doc, err = convert(root, loader, from)
	} else if err = decode(root, &doc); err == nil {
		err = loader.ResolveRefsIn(doc, from)
	}
	if known, ok := errors.AsType[*errs.Error](err); ok {
		return nil, known
	} else if err != nil {
		return nil, errs.BadRequest.Errorf("the document is not valid: %.500s", err.Error())
	}
	return doc, nil
}

func decode(root *yaml.Node, doc **openapi3.T) error {
	err := root.Decode(doc)
	if all, ok := errors.AsType[*yaml.LoadErrors](err); ok && len(all.Errors) > 0 {
		column := all.Errors[0].Mark.Column
		if _, n := pointerTo(root, column); n != nil {
			return invalidAt(root, column, "it may not be %s", describe(n))
		}
	}
	return err
}

func describe(n *yaml.Node) string {
	switch n.Kind {
	case yaml.MappingNode:
		return "an object"
	case yaml.SequenceNode:
		return "an array"
	}
	return fmt.Sprintf("%.80s", appendJSON(nil, n))
}

// convert reads a document of OpenAPI 2.
func convert(root *yaml.Node, loader *openapi3.Loader, location *url.URL) (*openapi3.T, error) {
	var doc openapi2.T
	err := doc.UnmarshalJSON(appendJSON(nil, root))
	if err == nil {
		return openapi2conv.ToV3WithLoader(&doc, loader, location)
	}
	// The error has no place, so find the part that gives it.
	for section, part := range map[string]interface{ UnmarshalJSON([]byte) error }{
		"paths": new(openapi2.PathItem), "definitions": new(openapi2.SchemaRef), "parameters": new(openapi2.Parameter), "responses": new(openapi2.Response),
	} {
		for _, n := range members(memberOf(root, section)) {
			if err := part.UnmarshalJSON(appendJSON(nil, n)); err != nil {
				return nil, invalidAt(root, n.Column, "%.300s", strings.TrimPrefix(err.Error(), "json: "))
			}
		}
	}
	return nil, err
}

// A sanitizer removes from a document what no request depends on, so that an error there stops no mount. It checks
// the references in what is left.
type sanitizer struct {
	root      *yaml.Node
	swagger   bool
	refersOut bool
	refs      []*yaml.Node
}

var (
	// mapKeys hold objects whose own keys are names that the author chose.
	mapKeys = []string{
		"paths", "content", "encoding", "variables", "responses", "headers", "parameters", "requestBodies", "pathItems",
		"schemas", "definitions", "$defs", "properties", "patternProperties", "dependentSchemas", "dependentRequired",
	}
	unused = []string{
		"example", "examples", "callbacks", "links", "webhooks", "x-webhooks", "externalDocs", "xml", "discriminator",
		"security", "securitySchemes", "securityDefinitions", "contact", "license",
	}
	// dataKeys hold literal data, in which no key is a keyword.
	dataKeys = []string{"default", "enum", "const"}
	// textKeys hold strings, even where YAML reads a number.
	textKeys = []string{"openapi", "swagger", "version", "title", "summary", "description", "name", "operationId", "pattern"}
)

// collectionFormat names the extension that keeps how OpenAPI 2 sends a list, which the conversion partly loses.
const collectionFormat = "x-itx-collection-format"

// maxChain bounds how deep references could lead, which the parser follows on its stack.
const maxChain = 200_000

func (t *sanitizer) sanitize() error {
	t.walk(t.root, "", false)
	chain, seen, index := 0, map[string]bool{}, map[*yaml.Node]map[string]*yaml.Node{}
	for _, ref := range t.refs {
		tokens, local := schema.Pointer(ref.Value)
		t.refersOut = t.refersOut || !strings.HasPrefix(ref.Value, "#")
		if !local || seen[ref.Value] {
			continue
		}
		seen[ref.Value] = true
		n := t.root
		for _, token := range tokens {
			if index[n] == nil {
				index[n] = map[string]*yaml.Node{}
				for key, child := range members(n) {
					index[n][key] = child
				}
			}
			n = index[n][token]
			if n == nil {
				return invalidAt(t.root, ref.Column, "the document has nothing at %.200q", ref.Value)
			}
		}
		chain += height(n)
		if chain > maxChain {
			return errs.LimitExceeded.Errorf("the document refers to too many of its own parts; mount a part of it")
		}
	}
	return nil
}

// walk sanitizes the node that is under a key. named says that the key is the author's, and no keyword.
func (t *sanitizer) walk(n *yaml.Node, key string, named bool) {
	if n.Kind == yaml.SequenceNode {
		for _, item := range n.Content {
			t.walk(item, key, true)
		}
	}
	if n.Kind != yaml.MappingNode {
		return
	}
	if !named && slices.Contains(mapKeys, key) {
		for name, child := range members(n) {
			if key != "paths" && key != "responses" || !strings.HasPrefix(name, "x-") {
				t.walk(child, key, true)
			}
		}
		return
	}
	isSchema := key == "schema" || key == "items" || key == "properties" || key == "schemas" || key == "definitions"
	keep(n, func(key string, child *yaml.Node) bool {
		// Many documents say `required: true` in a schema, where it means nothing.
		return !slices.Contains(unused, key) && (!isSchema || key != "required" || child.Tag != boolTag)
	})
	for key, child := range members(n) {
		switch {
		case key == "$ref":
			t.refs = append(t.refs, child)
		case child.Kind == yaml.ScalarNode && child.Tag != nullTag && (slices.Contains(textKeys, key) || key == "default" && memberOf(n, "type") == nil && !isSchema):
			child.Tag, child.Style = strTag, yaml.DoubleQuotedStyle
		case !slices.Contains(dataKeys, key) && !strings.HasPrefix(key, "x-"):
			t.walk(child, key, false)
		}
	}
	if t.swagger && key == "parameters" && textAt(n, "type") == schema.Array {
		n.Content = append(n.Content, stringNode(collectionFormat), stringNode(cmp.Or(textAt(n, "collectionFormat"), "csv")))
	}
}
