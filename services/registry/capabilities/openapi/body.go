package openapi

import (
	"bytes"
	"cmp"
	"mime"
	"mime/multipart"
	"net/textproto"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/schema"
	"github.com/itx/itx/services/registry/capabilities/upstream"
)

// bodyOf returns the body of a call, and its type. wanted is the type that the caller gave, if any.
func (a *api) bodyOf(op *operation, d *schema.Datum, wanted string, p props) (contentType string, _ []byte, _ error) {
	if d == nil && op.NeedsBody && a.takesEmpty(op.Bodies[0]) {
		d = &schema.Datum{Kind: schema.Object}
	}
	switch {
	case d == nil && op.NeedsBody && !p.Unchecked:
		return "", nil, errs.BadRequest.Errorf("body is required").With("parameter", inBody)
	case d == nil, len(op.Bodies) == 0 && (d.Absent() || d.Kind == schema.Object && len(d.Items) == 0):
		return "", nil, nil
	case len(op.Bodies) == 0 && !p.Unchecked:
		return "", nil, errs.BadRequest.Errorf("body is given, and the operation takes none").With("parameter", inBody)
	}
	b, err := op.choose(d, wanted)
	if err != nil {
		return "", nil, err
	}
	if own := upstream.Header(p.Headers, "content-type"); wanted == "" && b.yieldsTo(own, d) {
		b.ContentType = own
	}
	if !p.Unchecked && d.Kind != schema.Bytes {
		if err := a.Schemas.CheckAt(inBody, b.Schema, b.checked(d)); err != nil {
			return "", nil, err
		}
	}
	fields := hasFields(b.ContentType)
	if fields {
		if err := checkFlatSize(inBody, d); err != nil {
			return "", nil, err
		}
	}
	switch {
	case fields && d.Kind != schema.Object:
		return "", nil, errs.BadRequest.Errorf("body must be an object, with a member for each field").With("parameter", inBody)
	case isForm(b.ContentType):
		return b.ContentType, b.form(d), nil
	case fields:
		return b.multipart(d)
	case d.Kind == schema.Bytes && isJSON(b.ContentType) && !a.Schemas.At(b.Schema).Binary:
		// A gate's condition could not have read it.
		return "", nil, errs.BadRequest.Errorf("body is bytes, and the operation takes JSON; give the data itself").With("parameter", inBody)
	case isJSON(b.ContentType) && d.Kind != schema.Bytes:
		return b.ContentType, []byte(d.JSON()), nil
	case !d.Nests():
		return b.ContentType, []byte(d.Text), nil
	}
	return "", nil, errs.BadRequest.Errorf("body must be a string or bytes, since it is sent as %s", b.ContentType).With("parameter", inBody)
}

// takesEmpty reports whether a body is an object that needs no member, as a form is whose only required field is the mount's credential.
func (a *api) takesEmpty(b body) bool {
	return (hasFields(b.ContentType) || isJSON(b.ContentType) && essence(b.ContentType) != jsonType) && a.Schemas.Check(b.Schema, &schema.Datum{Kind: schema.Object}) == nil
}

// sendsData reports whether a mount's own content type is one that an object can be sent as.
func (p props) sendsData() bool {
	own := upstream.Header(p.Headers, "content-type")
	return isJSON(own) || isForm(own)
}

// yieldsTo reports whether a body is sent with a mount's own content type: if that is JSON of another name than the
// document's plain one, or if the document's type could not hold the datum.
func (b body) yieldsTo(own string, d *schema.Datum) bool {
	structured := isJSON(b.ContentType) || hasFields(b.ContentType)
	return own != "" && (essence(own) == essence(b.ContentType) && !isMultipart(own) || isJSON(own) && essence(b.ContentType) == jsonType ||
		!structured && d.Kind == schema.Object && (isJSON(own) || isForm(own)))
}

// checked returns a body as its schema sees it. In a multipart one, a named file is its content.
func (b body) checked(d *schema.Datum) *schema.Datum {
	if !isMultipart(b.ContentType) || !d.Nests() {
		return d
	}
	seen := &schema.Datum{Kind: d.Kind, Keys: d.Keys}
	for _, item := range d.Items {
		if isNamedFile(item) {
			item = &schema.Datum{Kind: schema.Bytes}
		}
		seen.Items = append(seen.Items, b.checked(item))
	}
	return seen
}

// choose returns the kind of body that the caller wants, or else the first that suits the datum.
func (op *operation) choose(d *schema.Datum, wanted string) (body, error) {
	bodies := op.Bodies
	if len(bodies) == 0 {
		bodies = []body{{ContentType: "*/*"}}
	}
	at := max(0, slices.IndexFunc(bodies, func(b body) bool {
		switch structured := isJSON(b.ContentType) || hasFields(b.ContentType); {
		case d.Kind == schema.Bytes || d.Kind == schema.String:
			return !structured
		case hasFile(d):
			return isMultipart(b.ContentType)
		}
		return true
	}))
	if wanted != "" {
		var kinds []string
		for _, b := range bodies {
			kinds = append(kinds, essence(b.ContentType))
		}
		at = slices.Index(kinds, essence(wanted))
		if at < 0 {
			at = slices.IndexFunc(kinds, func(kind string) bool {
				matches, _ := path.Match(kind, essence(wanted)) // A malformed range matches nothing.
				return matches
			})
		}
		if at < 0 && isJSON(wanted) {
			at = slices.IndexFunc(kinds, isJSON)
		}
		if at < 0 {
			return body{}, errs.BadRequest.Errorf("headers.content-type must be one of %.300s", strings.Join(kinds, ", "))
		}
	}
	b := bodies[at]
	if isForm(b.ContentType) && slices.ContainsFunc(d.Items, isNamedFile) { // Only multipart can carry one.
		b.ContentType = multipartType
	}
	b.ContentType = cmp.Or(wanted, b.ContentType)
	if strings.Contains(essence(b.ContentType), "*") {
		b.ContentType = cmp.Or(map[string]string{schema.Bytes: bytesType, schema.String: "text/plain; charset=utf-8"}[d.Kind], jsonType)
	}
	return b, nil
}

func hasFile(d *schema.Datum) bool {
	return d.Kind == schema.Bytes || isNamedFile(d) || slices.ContainsFunc(d.Items, hasFile)
}

func isNamedFile(d *schema.Datum) bool {
	content := d.Get("content")
	return d.Get("filename") != nil && content != nil && !content.Nests() && (len(d.Keys) == 2 || len(d.Keys) == 3 && d.Get("contentType") != nil)
}

func (b body) field(name string) parameter {
	if i := slices.IndexFunc(b.Fields, func(p parameter) bool { return p.Name == name }); i >= 0 {
		return b.Fields[i]
	}
	return parameter{Name: name}
}

// valuesOf returns what a field with no style is sent as: each item of a list, unless the whole is JSON.
func (p parameter) valuesOf(d *schema.Datum) []*schema.Datum {
	if d.Kind == schema.Array && !isJSON(p.ContentType) {
		return d.Items
	}
	return []*schema.Datum{d}
}

func (b body) form(d *schema.Datum) []byte {
	var pairs [][2]string
	for i, name := range d.Keys {
		p := b.field(name)
		if p.Style != "" {
			p.ContentType = ""
			pairs = append(pairs, p.pairs(d.Items[i], p.escaper(reservedInQuery))...)
			continue
		}
		for _, item := range p.valuesOf(d.Items[i]) {
			pairs = append(pairs, [2]string{name, strict(scalarText(item))})
		}
	}
	return []byte(joinPairs(pairs, "&"))
}

func (b body) multipart(d *schema.Datum) (contentType string, _ []byte, _ error) {
	var out bytes.Buffer
	w := multipart.NewWriter(&out)
	write := func(name, filename, contentType, content string) {
		disposition := `form-data; name="` + inQuotes(name) + `"`
		if filename != "" {
			disposition += `; filename="` + inQuotes(filename) + `"`
		}
		header := textproto.MIMEHeader{"Content-Disposition": {disposition}}
		if contentType != "" {
			header.Set("Content-Type", contentType)
		}
		part, _ := w.CreatePart(header) // A buffer takes everything.
		_, _ = part.Write([]byte(content))
	}
	for i, name := range d.Keys {
		p := b.field(name)
		if p.Style != "" && !hasFile(d.Items[i]) {
			p.ContentType = ""
			for _, pair := range p.pairs(d.Items[i], verbatim) {
				write(pair[0], "", "", pair[1])
			}
			continue
		}
		declared, _, _ := strings.Cut(p.ContentType, ",")
		if _, _, err := mime.ParseMediaType(declared); err != nil || strings.Contains(declared, "*") {
			declared = ""
		}
		for _, item := range p.valuesOf(d.Items[i]) {
			file, content := slices.Contains(b.Files, name), item.Get("content")
			switch {
			case item.Absent():
			case content != nil && !content.Nests() && (file || content.Kind == schema.Bytes || isNamedFile(item)):
				given := item.Get("contentType").Str()
				if strings.ContainsFunc(given, unicode.IsControl) {
					return "", nil, errs.BadRequest.Errorf("body.%.100s.contentType has a line break or another control character", name)
				}
				write(name, cmp.Or(item.Get("filename").Str(), name), cmp.Or(given, declared, bytesType), content.Text)
			case file && item.Nests():
				return "", nil, errs.BadRequest.Errorf("body.%.100s must be bytes, a string, or { filename, contentType?, content }", name)
			case file || item.Kind == schema.Bytes:
				write(name, name, cmp.Or(declared, bytesType), item.Text)
			case item.Nests():
				write(name, "", cmp.Or(declared, jsonType), scalarText(item))
			default:
				write(name, "", declared, item.Text)
			}
		}
	}
	err := w.Close()
	return essence(b.ContentType) + "; boundary=" + w.Boundary(), out.Bytes(), err
}

// inQuotes escapes the name of a field or a file, as browsers do.
var inQuotes = strings.NewReplacer(`"`, "%22", "\r", "%0D", "\n", "%0A", `\`, `\\`).Replace
