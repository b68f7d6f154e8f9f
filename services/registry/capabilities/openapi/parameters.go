package openapi

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/schema"
	"github.com/itx/itx/services/registry/capabilities/upstream"
)

// A place is where parameters go.
type place struct {
	in, member string
	styles     []string // the first is the default
}

var places = []place{
	{"path", inPath, []string{"simple", "label", "matrix"}},
	{"query", inQuery, []string{"form", "spaceDelimited", "pipeDelimited", "deepObject"}},
	{"header", inHeaders, []string{"simple"}},
	{"cookie", inCookies, []string{"form", "cookie"}},
}

// usualHeaders are those that a caller may set though the document does not declare them. Any other could change
// whom a request acts as, or which operation it is.
var usualHeaders = []string{"accept", "accept-language", "content-type", "idempotency-key", "if-match", "if-modified-since", "if-none-match", "if-unmodified-since", "prefer", "range"}

// declaredParameters returns an operation's parameters with those of its path, and one for each variable of the
// path that the document forgot.
func declaredParameters(op *operation, d declared) (all []*openapi3.Parameter, _ error) {
	seen := map[[2]string]bool{}
	refs := slices.Concat(d.Parameters, d.item.Parameters)
	variables := map[string]bool{}
	for _, found := range template.FindAllStringSubmatch(op.Path, -1) {
		refs, variables[found[1]] = append(refs, &openapi3.ParameterRef{Value: openapi3.NewPathParameter(found[1])}), true
	}
	for i, ref := range refs {
		if ref == nil || ref.Value == nil || ref.Value.Name == "" || !slices.ContainsFunc(places, func(p place) bool { return p.in == ref.Value.In }) {
			return nil, errs.BadRequest.Errorf(`parameter %d needs a "name", and an "in" that is path, query, header or cookie`, i)
		}
		p := *ref.Value
		if p.In == "header" {
			p.Name = strings.ToLower(p.Name)
		}
		if key := [2]string{p.In, p.Name}; !seen[key] && (p.In != "path" || variables[p.Name]) {
			all, seen[key] = append(all, &p), true
		}
	}
	return all, nil
}

// fixed reports whether the mount sets a parameter, which a caller then cannot.
func (c *compiler) fixed(op *operation, p *openapi3.Parameter) bool {
	switch p.In {
	case "header":
		return upstream.IsReserved(p.Name) || p.Name == "accept" || p.Name == "content-type" || upstream.Header(c.props.Headers, p.Name) != ""
	case "query":
		inPath, _ := url.ParseQuery(op.Query) // It returns all that it could read.
		return inPath.Has(p.Name) || c.base != nil && c.base.Query().Has(p.Name)
	case "cookie":
		return strings.Contains("; "+upstream.Header(c.props.Headers, "cookie"), "; "+p.Name+"=")
	}
	return false
}

// parameters sets those of an operation, and returns the schema of its argument as a signature shows it.
func (c *compiler) parameters(op *operation, d declared) (shown *schema.Schema, _ error) {
	all, err := declaredParameters(op, d)
	if err != nil {
		return nil, err
	}
	c.parts += len(all)
	if len(all) > maxNamed {
		return nil, errs.LimitExceeded.Errorf("it has %d parameters, and the limit is %d", len(all), maxNamed)
	}
	op.Parameters, shown = map[string][]parameter{}, new(schema.Schema)
	argument := &schema.Schema{Closed: true, Properties: []schema.Property{{Name: inBody}}}
	for _, place := range places {
		group := &schema.Schema{Types: []string{schema.Object}, Closed: true, Textual: true}
		for _, from := range all {
			if from.In != place.in || c.fixed(op, from) {
				continue
			}
			p, ref := parameter{Name: from.Name, Reserved: from.AllowReserved}, from.Schema
			if err := p.setStyle(place.styles, from.Style, from.Explode, from.Extensions); err != nil {
				return nil, err
			}
			if from.In == "path" {
				p.Reserved = p.Reserved || from.Extensions["x-multi-segment"] == true || from.Extensions["x-ms-skip-url-encoding"] == true ||
					strings.Contains(op.Path, "{+"+p.Name+"}") || strings.Contains(op.Path, "{"+p.Name+"+}")
			}
			if kinds := mediaTypes(from.Content); len(kinds) > 0 && from.Content[kinds[0]] != nil {
				p.ContentType, ref = kinds[0], from.Content[kinds[0]].Schema
			}
			op.Parameters[place.member] = append(op.Parameters[place.member], p)
			group.Properties = append(group.Properties, schema.Property{Name: p.Name, ID: c.requests.add(ref), Description: from.Description})
			if from.Required || from.In == "path" {
				group.Required = append(group.Required, p.Name)
			}
		}
		property := schema.Property{Name: place.member, ID: c.requests.Add(group)}
		argument.Properties = append(argument.Properties, property)
		if len(group.Properties) > 0 {
			shown.Properties = append(shown.Properties, property)
		}
		if len(group.Required) > 0 {
			argument.Required, shown.Required = append(argument.Required, place.member), append(shown.Required, place.member)
		}
	}
	op.Argument = c.requests.Add(argument)
	return shown, nil
}

// setStyle sets how a parameter is written. The first of the styles is the default.
func (p *parameter) setStyle(styles []string, style string, explode *bool, extensions map[string]any) error {
	p.Style = cmp.Or(style, styles[0])
	if !slices.Contains(styles, p.Style) {
		return errs.BadRequest.Errorf("the style of %.100q is %.40q, and must be one of %s", p.Name, style, strings.Join(styles, ", "))
	}
	p.Explode = p.Style == "form" || p.Style == "cookie"
	if explode != nil {
		p.Explode = *explode
	}
	if format, ok := extensions[collectionFormat].(string); ok {
		p.Style = cmp.Or(map[string]string{"ssv": "spaceDelimited", "tsv": "tabDelimited", "pipes": "pipeDelimited"}[format], styles[0])
		p.Explode = format == "multi"
	}
	return nil
}

// bodies sets the kinds of body that an operation takes.
func (c *compiler) bodies(op *operation, d declared) {
	if d.RequestBody == nil || d.RequestBody.Value == nil {
		return
	}
	content := d.RequestBody.Value.Content
	for _, kind := range mediaTypes(content) {
		media := cmp.Or(content[kind], new(openapi3.MediaType))
		b := body{ContentType: kind, Schema: c.requests.add(media.Schema)}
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
		case !isJSON(kind) && kind != "*/*":
			b.Schema = c.requests.Add(&schema.Schema{Binary: true})
		}
		op.Bodies = append(op.Bodies, b)
	}
	op.NeedsBody = d.RequestBody.Value.Required && len(op.Bodies) > 0 && op.Method != http.MethodGet && op.Method != http.MethodHead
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
			if p.setStyle(places[1].styles, encoding.Style, encoding.Explode, field.Extensions) != nil {
				p.Style = "form"
			}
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
