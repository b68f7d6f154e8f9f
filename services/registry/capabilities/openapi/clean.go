package openapi

import (
	"cmp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/itx/itx/internal/names/naming"
	"github.com/itx/itx/internal/wire/schema"
)

// A cleaner copies from a document only what requests and signatures depend on, in the form that the parser takes.
// So what is wrong elsewhere stops nothing, and what is wrong in an operation costs at most that operation.
// The copy's only references are to its own schemas.
type cleaner struct {
	swagger bool
	doc     *document
	files   *files
	// operation names the one that is being copied.
	operation string

	// cleaned has the copies of what references lead to, apart from schemas, which hoisted names.
	cleaned map[*yaml.Node]cleaned
	hoisted map[*yaml.Node]string
	pending []pendingSchema
	// nodes counts those of the copy, with each shared part as often as it is used.
	nodes int
}

type cleaned struct {
	node  *yaml.Node
	nodes int
	odd   *oddity
}

// collectionFormat names the extension that keeps how OpenAPI 2 sends a list, which the conversion partly loses.
const collectionFormat = "x-itx-collection-format"

var methods = []string{"get", "put", "post", "delete", "options", "head", "patch"} // Egress does not send TRACE.

// put adds a member to an object of the copy, unless its value is nil.
func (c *cleaner) put(object *yaml.Node, key string, child *yaml.Node) {
	if child != nil {
		object.Content, c.nodes = append(object.Content, stringNode(key), child), c.nodes+2
	}
}

// copyOf returns a new object with those members of s that are of some types.
func (c *cleaner) copyOf(s spot, types map[string]valueType) *yaml.Node {
	object := objectNode()
	for key, child := range s.members() {
		if read := types[key]; read != nil && !child.absent() {
			copied := read(child.Node)
			if copied == nil {
				c.loosen(child.misplaced())
			}
			c.put(object, key, copied)
		}
	}
	return object
}

func (c *cleaner) loosen(odd *oddity) {
	c.doc.warnings.add(&c.doc.warnings.loose, func() error { return odd.named().Prefixf("a part of %s is not checked or shown", c.operation) })
}

func (c *cleaner) lose(odd *oddity) {
	c.doc.warnings.add(&c.doc.warnings.lost, func() error { return odd.named().Prefixf("%s is left out", c.operation) })
}

func (c *cleaner) document(root spot) (*yaml.Node, error) {
	c.operation = "the document"
	clean, paths := c.copyOf(root, topTypes), objectNode()
	c.put(clean, "info", c.copyOf(root.get("info"), infoTypes))
	c.doc.security = readSecurity(c.files, root)
	if odd := c.putServers(clean, root); odd != nil {
		return nil, odd.named().Prefixf("the document is not valid")
	}
	for path, item := range root.get("paths").members() {
		if !strings.HasPrefix(path, "x-") && !item.absent() {
			c.put(paths, path, c.pathItem(path, item))
		}
		if c.nodes > maxNodes {
			return nil, errTooManyParts
		}
	}
	c.put(clean, "paths", paths)
	schemas, err := c.hoistedSchemas()
	if c.swagger {
		c.put(clean, "definitions", schemas)
	} else {
		c.put(clean, "components", objectNode(stringNode("schemas"), schemas))
	}
	return clean, cmp.Or(c.files.failure, err)
}

func (c *cleaner) putServers(object *yaml.Node, s spot) *oddity {
	given, servers := s.get("servers"), listNode()
	if given.absent() || c.swagger {
		return nil
	}
	if !given.is(yaml.SequenceNode) {
		return given.misplaced()
	}
	for _, server := range given.members() {
		if !server.get("url").is(yaml.ScalarNode) {
			return server.odd(`a server needs a "url"`)
		}
		clean, variables := c.copyOf(server, map[string]valueType{"url": asText}), objectNode()
		for name, variable := range server.get("variables").members() {
			c.put(variables, name, c.copyOf(variable, map[string]valueType{"default": asText, "enum": asTexts}))
		}
		c.put(clean, "variables", variables)
		servers.Content = append(servers.Content, clean)
	}
	c.put(object, "servers", servers)
	return nil
}

func (c *cleaner) pathItem(path string, s spot) *yaml.Node {
	c.operation = naming.Clip(path, 100)
	s, odd := c.files.follow(s, "path")
	item := objectNode()
	if odd == nil {
		c.put(item, "summary", asText(memberOf(s.Node, "summary")))
		odd = c.putServers(item, s)
	}
	if odd != nil {
		c.lose(odd)
		return nil
	}
	for _, method := range methods {
		if op := s.get(method); !op.absent() {
			route := strings.ToUpper(method) + " " + path
			c.operation = naming.Clip(cmp.Or(textAt(op.Node, "operationId"), route), 100)
			if clean, odd := c.operationOf(op, s); odd != nil {
				c.lose(odd)
			} else {
				c.put(item, method, clean)
				c.doc.security.require(route, op)
			}
		}
	}
	return item
}

// operationOf copies an operation, with the parameters of its path among its own.
func (c *cleaner) operationOf(s, item spot) (*yaml.Node, *oddity) {
	if !s.is(yaml.MappingNode) {
		return nil, s.misplaced()
	}
	op, parameters, seen, bodies := c.copyOf(s, operationTypes), listNode(), map[[2]string]bool{}, map[string]int{}
	for _, list := range []spot{s.get("parameters"), item.get("parameters")} {
		if !list.absent() && !list.is(yaml.SequenceNode) {
			return nil, list.misplaced()
		}
		for _, given := range list.members() {
			p, odd := c.shared(given, "parameter", c.parameter)
			if odd != nil {
				return nil, odd
			}
			if in := textAt(p, "in"); !seen[[2]string{in, textAt(p, "name")}] {
				parameters.Content, seen[[2]string{in, textAt(p, "name")}] = append(parameters.Content, p), true
				bodies[in]++
			}
		}
	}
	if c.swagger && bodies["body"]+min(bodies["formData"], 1) > 1 {
		return nil, s.odd("it has more than one body")
	}
	c.put(op, "parameters", parameters)
	if given := s.get("requestBody"); !given.absent() && !c.swagger {
		body, odd := c.shared(given, "request body", c.payload)
		if odd != nil {
			return nil, odd
		}
		c.put(op, "requestBody", body)
	}
	responses := objectNode()
	for status, given := range s.get("responses").members() {
		if !strings.HasPrefix(status, "x-") && !given.absent() {
			response, odd := c.shared(given, "response", c.payload)
			if odd != nil {
				c.loosen(odd)
			}
			c.put(responses, status, response)
		}
	}
	c.put(op, "responses", responses)
	return op, c.putServers(op, s)
}

// shared returns the copy of what s is or refers to. Each is made once.
func (c *cleaner) shared(s spot, kind string, clean func(spot) (*yaml.Node, *oddity)) (*yaml.Node, *oddity) {
	s, odd := c.files.follow(s, kind)
	if odd != nil {
		return nil, odd
	}
	made, known := c.cleaned[s.Node]
	if known {
		c.nodes += made.nodes
	} else {
		before := c.nodes
		made.node, made.odd = clean(s)
		made.nodes = c.nodes - before
		c.cleaned[s.Node] = made
	}
	return made.node, made.odd
}

func (c *cleaner) parameter(s spot) (*yaml.Node, *oddity) {
	p, in := c.copyOf(s, parameterTypes), textAt(s.Node, "in")
	isBody := c.swagger && (in == "body" || in == "formData")
	if textAt(p, "name") == "" || !isBody && !slices.ContainsFunc(places, func(p place) bool { return p.in == in }) {
		return nil, s.odd(`a parameter needs a "name", and an "in" that is path, query, header or cookie`)
	}
	if !c.swagger || in == "body" {
		if c.swagger && s.get("schema").absent() {
			c.put(p, "schema", objectNode())
		}
		return p, c.putContent(p, s)
	}
	// In OpenAPI 2, such a parameter is its own schema.
	for key, child := range members(c.copyOf(s, scalarTypes)) {
		c.put(p, key, child)
	}
	if textAt(s.Node, "type") == schema.Array {
		c.put(p, "items", cmp.Or(c.schema(s.get("items")), objectNode()))
		c.put(p, collectionFormat, stringNode(cmp.Or(textAt(s.Node, "collectionFormat"), "csv")))
	}
	return p, nil
}

// payload copies a request's body or a response.
func (c *cleaner) payload(s spot) (*yaml.Node, *oddity) {
	clean := c.copyOf(s, map[string]valueType{"required": asBool})
	if odd := c.putContent(clean, s); odd != nil {
		return nil, odd
	}
	return clean, nil
}

// putContent copies the members "schema" and "content".
func (c *cleaner) putContent(object *yaml.Node, s spot) *oddity {
	c.put(object, "schema", c.schema(s.get("schema")))
	given, content := s.get("content"), objectNode()
	if given.absent() || c.swagger {
		return nil
	}
	if !given.is(yaml.MappingNode) {
		return given.misplaced()
	}
	for kinds, from := range given.members() {
		media, encodings := objectNode(), objectNode()
		c.put(media, "schema", c.schema(from.get("schema")))
		for field, encoding := range from.get("encoding").members() {
			c.put(encodings, field, c.copyOf(encoding, encodingTypes))
		}
		c.put(media, "encoding", encodings)
		kind, _, _ := strings.Cut(kinds, ",") // Some list several.
		c.put(content, strings.TrimSpace(kind), media)
	}
	c.put(object, "content", lastWins(content))
	return nil
}
