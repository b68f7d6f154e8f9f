package openapi

import (
	"cmp"
	"maps"
	"net/http"
	"slices"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/itx/itx/internal/wire/schema"
)

// bodies sets the kinds of body that an operation takes.
func (c *compiler) bodies(op *operation, d declared) {
	if d.RequestBody == nil || d.RequestBody.Value == nil {
		return
	}
	content := d.RequestBody.Value.Content
	for _, kind := range mediaTypes(content) {
		media := cmp.Or(content[kind], new(openapi3.MediaType))
		b := body{ContentType: kind, Schema: c.withoutCredential(op, c.requests.add(media.Schema))}
		c.parts += 1 + b.setFields(media)
		if c.parts > maxParts {
			return
		}
		switch s := c.requests.At(b.Schema); {
		case hasFields(b.ContentType):
			if s.Closed && len(s.Properties) == 0 {
				continue // It is how some documents say that there is none.
			}
			b.Schema = c.requests.Add(&schema.Schema{Textual: true, AllOf: []schema.ID{b.Schema}})
		case !isJSON(kind) && kind != "*/*" && !c.props.sendsData():
			b.Schema = c.requests.Add(&schema.Schema{Binary: true})
		}
		op.Bodies = append(op.Bodies, b)
	}
	op.NeedsBody = d.RequestBody.Value.Required && len(op.Bodies) > 0 && op.Method != http.MethodGet && op.Method != http.MethodHead
}

// withoutCredential returns the schema of a body in which the credential is optional, if the mount supplies it.
func (c *compiler) withoutCredential(op *operation, id schema.ID) schema.ID {
	s, mount := *c.requests.At(id), c.props.of(op)
	if !slices.ContainsFunc(s.Required, mount.supplies) {
		return id
	}
	s.Required = slices.DeleteFunc(slices.Clone(s.Required), mount.supplies)
	return c.requests.Add(&s)
}

// setFields sets how the fields of a form are written, if the body is one, and returns how many it looked at.
func (b *body) setFields(media *openapi3.MediaType) int {
	fields := fieldsOf(media.Schema, map[string]*openapi3.Schema{}, map[*openapi3.Schema]bool{})
	formData := false
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		field := fields[name]
		formData = formData || field.Extensions["x-formData-name"] != nil
		if isFile(field) || field.Items != nil && field.Items.Value != nil && isFile(field.Items.Value) {
			b.Files = append(b.Files, name)
		}
		encoding := cmp.Or(media.Encoding[name], new(openapi3.Encoding))
		p := parameter{Name: name, Reserved: encoding.AllowReserved, ContentType: cmp.Or(encoding.ContentType, field.ContentMediaType)}
		if encoding.Style != "" || encoding.Explode != nil || encoding.AllowReserved || field.Extensions[collectionFormat] != nil {
			p.setStyle(places[1].styles, encoding.Style, encoding.Explode, field.Extensions)
		}
		if p != (parameter{Name: name}) {
			b.Fields = append(b.Fields, p)
		}
	}
	// OpenAPI 2's formData parameters are sent as a form, whatever the document says that the operation consumes.
	if formData && !hasFields(b.ContentType) {
		b.ContentType = formType
		if len(b.Files) > 0 {
			b.ContentType = multipartType
		}
	}
	if !hasFields(b.ContentType) {
		b.Fields, b.Files = nil, nil
	}
	return len(fields)
}
