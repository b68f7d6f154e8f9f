package openapi

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/itx/itx/internal/text/placeholder"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/schema"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capabilities/upstream"
	"github.com/itx/itx/services/registry/capability"
)

// request returns the request that a call of an operation stands for, and whether the caller wants the whole response.
func (a *api) request(name string, p props, args []value.Value) (r upstream.Request, whole bool, err error) {
	var options struct {
		Response bool `json:"response"`
	}
	if err := capability.Arg(args, 1).Decode(&options); err != nil || len(args) > 2 {
		return r, false, errs.BadRequest.Errorf("it takes { path?, query?, headers?, body? }, and then perhaps { response: true }")
	}
	argument, err := schema.OneObject(args[:min(len(args), 1)])
	if err != nil {
		return r, false, err
	}
	op := a.Operations[name]
	usual, err := op.takeHeaders(argument, p)
	if err != nil {
		return r, false, err
	}
	if err := a.check(op, argument, p.Unchecked); err != nil {
		return r, false, err
	}

	for _, place := range places {
		if err := checkFlatSize(place.member, argument.Get(place.member)); err != nil {
			return r, false, err
		}
	}

	r = upstream.Request{Method: op.Method, Base: op.Origin}
	if p.BaseURL != "" {
		address, _, _ := strings.Cut(p.BaseURL, "#")
		address, r.Query, _ = strings.Cut(address, "?")
		r.Base = strings.TrimRight(address, "/")
	}
	path, err := a.pathOf(op, argument.Get(inPath))
	if err != nil {
		return r, false, err
	}
	r.Path = op.BasePath + path
	r.TextQuery = op.queryOf(argument.Get(inQuery))
	if usual["content-type"], r.Body, err = a.bodyOf(op, argument.Get(inBody), usual["content-type"], p); err != nil {
		return r, false, err
	}
	if op.Method == http.MethodGet && isForm(usual["content-type"]) {
		r.TextQuery, r.Body, usual["content-type"] = strings.Trim(r.TextQuery+"&"+string(r.Body), "&"), nil, ""
	}
	if err := checkUnset(r.TextQuery, r.Query+"&"+op.Query); err != nil {
		return r, false, err
	}
	r.TextQuery = strings.Trim(op.Query+"&"+r.TextQuery, "&")
	op.setHeaders(&r, argument, usual, p)
	return r, options.Response, nil
}

// takeHeaders puts the names of an argument's headers in lower case, and takes from it those that any operation
// may be given.
func (op *operation) takeHeaders(argument *schema.Datum, p props) (usual map[string]string, _ error) {
	usual = map[string]string{}
	given := argument.Get(inHeaders)
	if given == nil || given.Kind != schema.Object {
		return usual, nil
	}
	declared, seen := schema.Datum{Kind: schema.Object}, map[string]bool{}
	for i, key := range given.Keys {
		name := strings.ToLower(key)
		switch item := given.Items[i]; {
		case seen[name]:
			return nil, errs.BadRequest.Errorf("headers.%.100s is given twice", name)
		case name != "accept" && name != "content-type" && upstream.Header(p.Headers, name) != "":
			return nil, errs.BadRequest.Errorf("headers.%s is set by the mount; leave it out", name)
		case slices.Contains(usualHeaders, name) && !slices.ContainsFunc(op.Parameters[inHeaders], func(p parameter) bool { return p.Name == name }):
			usual[name] = scalarText(item)
		default:
			declared.Keys, declared.Items = append(declared.Keys, name), append(declared.Items, item)
		}
		seen[name] = true
	}
	*given = declared
	return usual, nil
}

// check returns an error unless an argument's parameters are right. Unchecked, they need only be declared.
func (a *api) check(op *operation, argument *schema.Datum, unchecked bool) error {
	if !unchecked {
		return a.Schemas.Check(op.Argument, argument)
	}
	var table schema.Table
	top := &schema.Schema{Closed: true, Properties: []schema.Property{{Name: inBody}}}
	for _, place := range places {
		group := &schema.Schema{Types: []string{schema.Object}, Closed: true, Textual: true}
		for _, p := range op.Parameters[place.member] {
			group.Properties = append(group.Properties, schema.Property{Name: p.Name})
		}
		top.Properties = append(top.Properties, schema.Property{Name: place.member, ID: table.Add(group)})
	}
	id := table.Add(top)
	return table.Check(id, argument)
}

// queryOf returns a call's own part of the query.
func (op *operation) queryOf(given *schema.Datum) string {
	var pairs [][2]string
	for _, p := range op.Parameters[inQuery] {
		if d := given.Get(p.Name); !d.Absent() {
			pairs = append(pairs, p.pairs(d, p.escaper(reservedInQuery))...)
		}
	}
	return joinPairs(pairs, "&")
}

// checkUnset returns an error if a call's query repeats a name in the mount's fixed query, as an exploded object could.
func checkUnset(query, fixed string) error {
	taken, _ := url.ParseQuery(fixed) // It returns all that it could read.
	for pair := range strings.SplitSeq(query, "&") {
		escaped, _, _ := strings.Cut(pair, "=")
		if name, err := url.QueryUnescape(escaped); err == nil && taken.Has(name) {
			return errs.BadRequest.Errorf("the query's %.100q is set by the mount; leave it out", name)
		}
	}
	return nil
}

func (op *operation) setHeaders(r *upstream.Request, argument *schema.Datum, usual map[string]string, mount props) {
	if upstream.Header(mount.Headers, "accept") == "" {
		usual["accept"] = cmp.Or(usual["accept"], op.Accept)
	}
	for _, name := range usualHeaders {
		if usual[name] != "" {
			r.TextHeaders = append(r.TextHeaders, [2]string{name, usual[name]})
		}
	}
	r.Headers = slices.DeleteFunc(slices.Clone(mount.Headers), func(header [2]string) bool { return usual[header[0]] != "" })
	for _, p := range op.Parameters[inHeaders] {
		if d := argument.Get(inHeaders).Get(p.Name); !d.Absent() {
			r.TextHeaders = append(r.TextHeaders, [2]string{p.Name, p.inline(d, verbatim)})
		}
	}
	var cookies [][2]string
	for _, p := range op.Parameters[inCookies] {
		if d := argument.Get(inCookies).Get(p.Name); !d.Absent() {
			cookies = append(cookies, p.pairs(d, strict)...)
		}
	}
	if len(cookies) == 0 {
		return
	}
	// A request has one such header. The escaping has left no parenthesis in it, and so no placeholder.
	text := joinPairs(cookies, "; ")
	if i := slices.IndexFunc(r.Headers, func(header [2]string) bool { return header[0] == "cookie" }); i >= 0 {
		r.Headers[i][1] += "; " + placeholder.Quote(text)
	} else {
		r.TextHeaders = append(r.TextHeaders, [2]string{"cookie", text})
	}
}

// pathOf fills in an operation's path. It refuses arguments that would lead to any other operation.
func (a *api) pathOf(op *operation, given *schema.Datum) (string, error) {
	var path strings.Builder
	done := 0
	for _, at := range template.FindAllStringSubmatchIndex(op.Path, -1) {
		name := op.Path[at[2]:at[3]]
		p := op.Parameters[inPath][slices.IndexFunc(op.Parameters[inPath], func(p parameter) bool { return p.Name == name })]
		d := given.Get(name)
		if d.Absent() {
			return "", wrongPath(name, "is required")
		}
		text := p.inline(d, p.escaper(reservedInPath))
		if text == "" || strings.Contains("/"+text+"/", "//") {
			return "", wrongPath(name, "may not be empty, or have an empty segment")
		}
		path.WriteString(literal(op.Path[done:at[0]]) + text)
		done = at[1]
		// What follows it in its segment counts too.
		if rest, _, _ := strings.Cut(op.Path[done:], "/"); hasDotSegment(path.String() + rest) {
			return "", wrongPath(name, `may not have a segment "." or ".."`)
		}
	}
	filled := path.String() + literal(op.Path[done:])
	if done == 0 {
		return filled, nil
	}
	// Some servers route without regard to case, and some take an escaped slash for one.
	lower := strings.ToLower(filled)
	segments, decoded := strings.Split(lower, "/"), strings.Split(strings.ReplaceAll(lower, "%2f", "/"), "/")
	for name, other := range a.Operations {
		sameServer := other.Origin == op.Origin && other.BasePath == op.BasePath && other.Query == op.Query
		if other.Method == op.Method && sameServer && (other.claims(segments, op) || len(decoded) > len(segments) && other.claims(decoded, op)) {
			return "", errs.BadRequest.Errorf("with these path parameters, the request would be that of the operation %q; call that one", name)
		}
	}
	return filled, nil
}

func wrongPath(name, problem string) error {
	return errs.BadRequest.Errorf("path.%s %s", name, problem).With("parameter", "path."+name)
}

// literal returns a part of a template that is no variable, as a URL has it.
func literal(text string) string { return escape(text, reservedInPath+";%") }

// hasDotSegment reports whether a server could take a segment of a path for "." or "..", however it decodes it.
func hasDotSegment(path string) bool {
	for range 3 {
		if decoded, err := url.PathUnescape(path); err == nil {
			path = decoded
		}
		for segment := range strings.FieldsFuncSeq(path, func(r rune) bool { return r == '/' || r == '\\' }) {
			if segment, _, _ = strings.Cut(segment, ";"); segment == "." || segment == ".." {
				return true
			}
		}
	}
	return false
}

// claims reports whether a server would route a path that was made for another operation to op, because op's template
// is more specific. The call would then have skipped any gate on op.
func (op *operation) claims(segments []string, other *operation) bool {
	if op == other || strings.Count(op.Path, "/")+1 != len(segments) {
		return false
	}
	i := 0
	for segment := range strings.SplitSeq(strings.ToLower(op.Path), "/") {
		prefix, _, varies := strings.Cut(segment, "{")
		suffix := segment[strings.LastIndexByte(segment, '}')+1:]
		actual := segments[i]
		if decoded, err := url.PathUnescape(actual); err == nil {
			actual = decoded
		}
		i++
		if !varies && actual != segment ||
			varies && (len(actual) <= len(prefix)+len(suffix) || !strings.HasPrefix(actual, prefix) || !strings.HasSuffix(actual, suffix)) {
			return false
		}
	}
	// As in routers, the first segment in which they differ decides.
	mine, theirs := strings.Split(template.ReplaceAllString(op.Path, ""), "/"), strings.Split(template.ReplaceAllString(other.Path, ""), "/")
	return slices.CompareFunc(mine, theirs, func(a, b string) int { return len(a) - len(b) }) > 0
}
