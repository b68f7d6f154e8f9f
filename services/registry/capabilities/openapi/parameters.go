package openapi

import (
	"cmp"
	"net/url"
	"regexp"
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

// declaredParameters returns an operation's parameters, with one for each variable of its key that the document forgot.
func declaredParameters(op *operation, d declared) (all []*openapi3.Parameter) {
	refs, variables := slices.Clip(d.Parameters), map[string]bool{}
	for _, found := range template.FindAllStringSubmatch(op.Path, -1) {
		refs, variables[found[1]] = append(refs, &openapi3.ParameterRef{Value: openapi3.NewPathParameter(found[1])}), true
	}
	_, query, fragment := d.split()
	for pair := range strings.SplitSeq(query, "&") {
		if name, text, _ := strings.Cut(pair, "="); template.MatchString(text) && !template.MatchString(name) {
			refs = append(refs, &openapi3.ParameterRef{Value: openapi3.NewQueryParameter(name)})
		}
	}
	seen := map[[2]string]bool{}
	for _, ref := range refs {
		p := *ref.Value
		if p.In == "header" {
			p.Name = strings.ToLower(p.Name)
		}
		if key := [2]string{p.In, p.Name}; !seen[key] && (p.In != "path" || variables[p.Name]) {
			all, seen[key] = append(all, &p), true
		}
	}
	return op.selectorsOf(fragment, all[:min(len(all), maxNamed+1)])
}

// fixes reports whether a mount sets a parameter, which a caller then cannot.
func (mount props) fixes(op *operation, in, name string) bool {
	switch in {
	case "header":
		return upstream.IsReserved(name) || name == "accept" || name == "content-type" || upstream.Header(mount.Headers, name) != ""
	case "query":
		fixed, _ := url.ParseQuery(op.Query + "&" + mount.query) // It returns all that it could read.
		return fixed.Has(name)
	case "cookie":
		return strings.Contains("; "+upstream.Header(mount.Headers, "cookie"), "; "+name+"=")
	}
	return false
}

var (
	// afterVersion matches a path whose first variable follows only the API's version.
	afterVersion = regexp.MustCompile(`^(?:/[^/{]+)?/(?:v\d[^/{]*|alpha|beta)/\{([^{}]+)\}`)
	// characterClass matches those of a pattern, which say nothing of how many segments a value has.
	characterClass = regexp.MustCompile(`\[(?:\\.|[^]\\])*\]`)
)

// spansSegments reports whether a variable of a path keeps its slashes. Google's documents do not say so, and there it
// is the one that stands for a whole resource name. AWS's patterns have slashes that it wants escaped.
func (c *compiler) spansSegments(op *operation, p *openapi3.Parameter, pattern string) bool {
	if p.Extensions["x-multi-segment"] == true || p.Extensions["x-ms-skip-url-encoding"] == true ||
		strings.Contains(op.Path, "{+"+p.Name+"}") || strings.Contains(op.Path, "{"+p.Name+"+}") {
		return true
	}
	from := func(domain string) bool {
		return c.doc.Info != nil && c.doc.Info.Extensions["x-providerName"] == domain ||
			slices.ContainsFunc(c.doc.Servers, func(s *openapi3.Server) bool { return strings.Contains(s.URL, "."+domain) })
	}
	if first := afterVersion.FindStringSubmatch(op.Path); first != nil && first[1] == p.Name && from("googleapis.com") {
		return true
	}
	return strings.Contains(characterClass.ReplaceAllString(pattern, ""), "/") && !strings.Contains(pattern, ":") && !from("amazonaws.com")
}

// parameters sets those of an operation, and returns the schema of its argument as a signature shows it.
func (c *compiler) parameters(op *operation, d declared) (shown *schema.Schema, _ error) {
	all, mount := declaredParameters(op, d), c.props.of(op)
	op.Selectors = slices.DeleteFunc(op.Selectors, func(s selector) bool { // A caller cannot change these.
		return s.In == inHeaders && mount.fixes(op, "header", s.Name) || s.In == inQuery && mount.fixes(new(operation), "query", s.Name)
	})
	c.parts += len(all)
	if len(all) > maxNamed {
		return nil, errs.LimitExceeded.Errorf("it has more than %d parameters", maxNamed)
	}
	op.Parameters, shown = map[string][]parameter{}, new(schema.Schema)
	argument := &schema.Schema{Closed: true, Properties: []schema.Property{{Name: inBody}}}
	for _, place := range places {
		group := &schema.Schema{Types: []string{schema.Object}, Closed: true, Textual: true}
		for _, from := range all {
			if from.In != place.in || mount.fixes(op, from.In, from.Name) {
				continue
			}
			p, ref := parameter{Name: from.Name, Reserved: from.AllowReserved}, from.Schema
			p.setStyle(place.styles, from.Style, from.Explode, from.Extensions)
			if from.In == "path" {
				var pattern string
				if ref != nil {
					pattern = ref.Value.Pattern
				}
				if p.Reserved = p.Reserved || c.spansSegments(op, from, pattern); p.Reserved {
					p.Pattern = pattern
				}
			}
			if kinds := mediaTypes(from.Content); len(kinds) > 0 && from.Content[kinds[0]] != nil {
				p.ContentType, ref = kinds[0], from.Content[kinds[0]].Schema
			}
			op.Parameters[place.member] = append(op.Parameters[place.member], p)
			group.Properties = append(group.Properties, schema.Property{Name: p.Name, ID: c.requests.add(ref), Description: withoutMarkup(from.Description)})
			filled := slices.ContainsFunc(op.Selectors, func(s selector) bool { return s.In == place.member && s.Name == p.Name && len(s.Values) == 1 })
			if from.In == "path" || from.Required && !filled && !mount.supplies(p.Name) {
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

// setStyle sets how a parameter is written. The first of the styles is the default, and stands for one that cannot be used here.
func (p *parameter) setStyle(styles []string, style string, explode *bool, extensions map[string]any) {
	if p.Style = style; !slices.Contains(styles, style) {
		p.Style = styles[0]
	}
	p.Explode = p.Style == "form" || p.Style == "cookie"
	if explode != nil {
		p.Explode = *explode
	}
	if format, ok := extensions[collectionFormat].(string); ok {
		p.Style = cmp.Or(map[string]string{"ssv": "spaceDelimited", "tsv": "tabDelimited", "pipes": "pipeDelimited"}[format], styles[0])
		p.Explode = format == "multi"
	}
}
