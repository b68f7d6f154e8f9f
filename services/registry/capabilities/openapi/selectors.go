package openapi

import (
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/itx/itx/internal/text/weburl"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/schema"
	"github.com/itx/itx/services/registry/capabilities/upstream"
)

// A selector is a parameter or a field that tells an operation from others at the same route, as AWS's "Action" does.
// It is enforced whether or not the mount validates.
type selector struct {
	// In is the member of the argument that it belongs in.
	In   string `json:"in"`
	Name string `json:"name"`
	// Values are those that it may have. With none, it need only be there.
	Values []string `json:"values,omitzero"`
}

// key is the same for all the spellings that a server may take for one. Many read the query and a form as one.
func (s selector) key() string {
	name := strings.TrimSuffix(strings.ToLower(strings.TrimSpace(s.Name)), "[]")
	if s.In == inHeaders {
		return "header " + strings.ReplaceAll(name, "_", "-")
	}
	return name
}

// statements has the values that a request gives, by [selector.key].
type statements map[string][]string

func (said statements) add(in, name, text string) {
	key := selector{In: in, Name: name}.key()
	said[key] = append(said[key], text)
}

func (said statements) addForm(form string) {
	for pair := range strings.SplitSeq(form, "&") {
		name, text, _ := strings.Cut(pair, "=")
		name, _ = url.QueryUnescape(name) // A server drops a pair whose escapes are malformed.
		text, _ = url.QueryUnescape(text)
		said.add(inQuery, name, text)
	}
}

// statementsOf reads the caller's part of a request. body is the argument's, and may be nil.
func statementsOf(r upstream.Request, body *schema.Datum) statements {
	said := statements{}
	said.addForm(r.TextQuery)
	for _, header := range r.TextHeaders {
		said.add(inHeaders, header[0], header[1])
	}
	if isForm(upstream.Header(slices.Concat(r.TextHeaders, r.Headers), "content-type")) {
		said.addForm(string(r.Body))
	} else if body != nil {
		for i, name := range body.Keys {
			said.add(inBody, name, body.Items[i].Text)
		}
	}
	return said
}

// overrides are the keys by which servers let a request name another method or path than its own.
var overrides = []string{
	"_method", "$httpmethod", "x-http-method-override", "header x-http-method-override", "header x-http-method", "header x-method-override",
	"header x-original-url", "header x-rewrite-url",
}

// checkSelectors returns an error if a request says that it is for something other than op.
func (op *operation) checkSelectors(said statements) error {
	allowed := map[string][]string{}
	for _, key := range overrides {
		allowed[key] = []string{op.Method, strings.ToLower(op.Method)}
	}
	for _, s := range op.Selectors {
		if allowed[s.key()] = s.Values; said[s.key()] == nil {
			return errs.BadRequest.Errorf("%s.%.100s is required, since it says which operation this is", s.In, s.Name).With("parameter", s.In+"."+s.Name)
		}
	}
	for key, values := range allowed {
		if len(values) > 0 && slices.ContainsFunc(said[key], func(text string) bool { return !slices.Contains(values, text) }) {
			return errs.BadRequest.Errorf("%.100q says which operation a request is, and here may only be %.200s; call the other operation", key, strings.Join(values, " or "))
		}
	}
	return nil
}

// selectedBy reports whether a request has all of an operation's selectors.
func (op *operation) selectedBy(said statements) bool {
	return !slices.ContainsFunc(op.Selectors, func(s selector) bool {
		return !slices.ContainsFunc(said[s.key()], func(text string) bool {
			return len(s.Values) == 0 || slices.ContainsFunc(s.Values, func(value string) bool { return strings.EqualFold(value, text) })
		})
	})
}

// selectsBeyond reports whether op has a selector that another operation lacks, or allows any value of.
func (op *operation) selectsBeyond(other *operation) bool {
	return slices.ContainsFunc(op.Selectors, func(s selector) bool {
		return !slices.ContainsFunc(other.Selectors, func(o selector) bool { return o.key() == s.key() && (len(o.Values) > 0 || len(s.Values) == 0) })
	})
}

// fillSelectors gives an argument each parameter that can have only one value, if the caller left it out.
func (op *operation) fillSelectors(argument *schema.Datum) {
	for _, s := range op.Selectors {
		declared := slices.ContainsFunc(op.Parameters[s.In], func(p parameter) bool { return p.Name == s.Name })
		if declared && len(s.Values) == 1 && argument.Get(s.In).Get(s.Name).Absent() {
			if argument.Get(s.In).Absent() {
				argument.Set(s.In, &schema.Datum{Kind: schema.Object})
			}
			argument.Get(s.In).Set(s.Name, &schema.Datum{Kind: schema.String, Text: s.Values[0]})
		}
	}
}

// selectorsOf sets an operation's selectors, and returns its parameters with any that only its key in the document names.
// That key may have a query, which is sent, and a fragment such as "#Action=List".
func (op *operation) selectorsOf(fragment string, all []*openapi3.Parameter) []*openapi3.Parameter {
	fixed, _ := url.ParseQuery(op.Query) // It returns all that it could read.
	for _, name := range slices.Sorted(maps.Keys(fixed)) {
		op.Selectors = append(op.Selectors, selector{inQuery, name, slices.DeleteFunc(fixed[name], func(text string) bool { return text == "" })})
	}
	named := map[string]string{}
	for pair := range strings.SplitSeq(fragment, "&") {
		name, text, _ := strings.Cut(pair, "=")
		declared := slices.ContainsFunc(all, func(p *openapi3.Parameter) bool { return strings.EqualFold(p.Name, name) })
		if named[strings.ToLower(name)] = text; declared || fixed.Has(name) {
			continue
		}
		// Any other fragment may be there only to make the key unique.
		if strings.EqualFold(name, "x-amz-target") && text != "" {
			all = append(all, openapi3.NewHeaderParameter(strings.ToLower(name)))
		} else if name == "Action" && text != "" {
			all = append(all, openapi3.NewQueryParameter(name))
		}
	}
	for _, p := range all {
		in := map[string]string{"query": inQuery, "header": inHeaders}[p.In]
		text, inKey := named[strings.ToLower(p.Name)]
		s := selector{In: in, Name: p.Name}
		if p.Schema != nil {
			s.Values = choicesOf(p.Schema.Value)
		}
		// AWS's fragment may be short for the one value, as "Scan" is for "DynamoDB_20120810.Scan".
		if text != "" && (len(s.Values) != 1 || !strings.HasSuffix(s.Values[0], text)) {
			s.Values = []string{text}
		}
		if in != "" && !fixed.Has(p.Name) && (inKey && (p.Required || text != "") || op.HasTwin && p.Required && len(s.Values) > 0) {
			op.Selectors = append(op.Selectors, s)
		}
	}
	return all
}

// addBodySelectors adds the fields of a body that have one value, as JSON-RPC's "method" has.
func (op *operation) addBodySelectors(table schema.Table) {
	if !op.HasTwin || !op.NeedsBody || len(op.Selectors) > 0 {
		return
	}
	for s := range table.Parts(op.Bodies[0].Schema) {
		for _, p := range s.Properties {
			var text string
			if only := table.At(p.ID).Enum; len(only) == 1 && only[0].Decode(&text) == nil && slices.Contains(s.Required, p.Name) {
				op.Selectors = append(op.Selectors, selector{inBody, p.Name, []string{text}})
			}
		}
	}
}

// choicesOf returns the values of an enum of scalars, as text.
func choicesOf(s *openapi3.Schema) (texts []string) {
	if s == nil || s.Type.Is(schema.Array) {
		return nil
	}
	for _, choice := range append(slices.Clip(s.Enum), s.Const) {
		if choice != nil {
			texts = append(texts, fmt.Sprint(choice))
		}
	}
	return texts
}

// readingAction matches the names of the actions that only read.
var readingAction = regexp.MustCompile(`^(Batch)?(Get|List|Describe|Search|Lookup|Query|Scan)`)

// readOnly reports whether an operation is known to change nothing. AWS takes any action by GET.
func (op *operation) readOnly() bool {
	return weburl.ReadOnly([]string{op.Method}) && !slices.ContainsFunc(op.Selectors, func(s selector) bool {
		return slices.Contains(overrides, s.key()) || s.Name == "Action" && slices.ContainsFunc(s.Values, func(action string) bool { return !readingAction.MatchString(action) })
	})
}
