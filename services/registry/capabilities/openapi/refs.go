package openapi

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"net/url"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/schema"
)

// A spot is a node of a file, which may be nil.
type spot struct {
	*yaml.Node
	file *file
}

type file struct {
	root     *yaml.Node
	location *url.URL // may be nil
	// name is empty for the document itself.
	name string
	// err is why it could not be read.
	err error
}

func (s spot) get(key string) spot { return spot{memberOf(s.Node, key), s.file} }

func (s spot) is(kind yaml.Kind) bool { return s.Node != nil && s.Kind == kind }

// absent reports whether there is nothing at s, or null.
func (s spot) absent() bool { return s.Node == nil || s.Tag == nullTag }

func (s spot) members() iter.Seq2[string, spot] {
	return func(yield func(string, spot) bool) {
		for key, child := range members(s.Node) {
			if !yield(key, spot{child, s.file}) {
				return
			}
		}
	}
}

// An oddity is something wrong at a spot.
type oddity struct {
	spot
	problem string
}

func (s spot) odd(format string, args ...any) *oddity {
	return &oddity{s, fmt.Sprintf(format, args...)}
}

// misplaced is the oddity of a value of the wrong kind.
func (s spot) misplaced() *oddity {
	switch s.Kind {
	case yaml.MappingNode:
		return s.odd("it may not be an object")
	case yaml.SequenceNode:
		return s.odd("it may not be an array")
	}
	return s.odd("it may not be %.80s", appendJSON(nil, s.Node))
}

// named returns the error of an oddity, with its place.
func (o *oddity) named() *errs.Error {
	pointer, _ := pointerTo(o.file.root, o.Column)
	return errs.BadRequest.Errorf("at %.100s#%.200s, line %d: %s", o.file.name, pointer, o.Line, o.problem).With("pointer", pointer).With("line", o.Line)
}

// files follows references, within a document and to the files beside it.
type files struct {
	main  spot
	read  func(*url.URL) ([]byte, error)
	byURL map[string]*file
	index map[*yaml.Node]map[string]*yaml.Node
	// failure is an error that is not the document's fault, or a limit. It stops the mount.
	failure error
}

func newFiles(root *yaml.Node, location *url.URL, read func(*url.URL) ([]byte, error)) *files {
	f := &files{main: spot{root, &file{root: root, location: location}}, read: read, byURL: map[string]*file{}, index: map[*yaml.Node]map[string]*yaml.Node{}}
	if location != nil {
		f.byURL[location.String()] = f.main.file
	}
	return f
}

// sections has what each part of a document holds, so that a reference to the wrong one is noticed.
var sections = map[string]string{
	"schemas": "schema", "definitions": "schema", "parameters": "parameter", "responses": "response", "requestBodies": "request body",
	"headers": "header", "examples": "example", "securitySchemes": "security scheme", "pathItems": "path",
}

// follow returns the object that s is or refers to. kind says what that should be, as [sections] names it.
func (f *files) follow(s spot, kind string) (spot, *oddity) {
	const maxHops = 32
	for range maxHops {
		ref := s.get("$ref")
		switch {
		case !s.is(yaml.MappingNode):
			return s, s.misplaced()
		case !ref.is(yaml.ScalarNode):
			return s, nil
		}
		address, fragment, _ := strings.Cut(ref.Value, "#")
		in := f.open(s.file, address)
		if in.err != nil {
			return s, ref.odd("%v", in.err)
		}
		tokens, ok := schema.Pointer("#" + fragment)
		if s = (spot{f.find(in.root, tokens), in}); !ok || s.Node == nil {
			return s, ref.odd("the document has nothing at %.200q", ref.Value)
		}
		if len(tokens) > 0 && tokens[0] == "components" {
			tokens = tokens[1:]
		}
		if len(tokens) == 2 && cmp.Or(sections[tokens[0]], kind) != kind {
			return s, ref.odd("%.200q is not a %s", ref.Value, kind)
		}
	}
	return s, s.odd("its references go round in a circle")
}

func (f *files) find(n *yaml.Node, tokens []string) *yaml.Node {
	for _, token := range tokens {
		if f.index[n] == nil {
			f.index[n] = maps.Collect(members(n))
		}
		n = f.index[n][token]
	}
	return n
}

// open returns the file at an address, which is relative to another file and empty for that one.
func (f *files) open(from *file, address string) *file {
	if address == "" {
		return from
	}
	location, err := url.Parse(address)
	if err != nil {
		return &file{err: fmt.Errorf("%.200q is not a URL", address)}
	}
	if from.location != nil {
		location = from.location.ResolveReference(location)
	}
	opened := f.byURL[location.String()]
	if opened == nil && f.failure == nil {
		opened = &file{location: location, name: location.Path}
		var text []byte
		if text, opened.err = f.read(location); opened.err == nil {
			opened.root, opened.err = parse(text)
		}
		if opened.err != nil && !errs.Is(opened.err, errs.BadRequest) && !errs.Is(opened.err, errs.CapabilityError) {
			f.failure = opened.err
		}
		f.byURL[location.String()] = opened
	}
	return cmp.Or(opened, &file{err: f.failure})
}
