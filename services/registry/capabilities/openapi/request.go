package openapi

import (
	"cmp"
	"net/http"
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
	p = p.of(op)
	usual, err := op.takeHeaders(argument, p)
	if err != nil {
		return r, false, err
	}
	op.fillSelectors(argument)
	if err := a.check(op, argument, p.Unchecked); err != nil {
		return r, false, err
	}

	for _, place := range places {
		if err := checkFlatSize(place.member, argument.Get(place.member)); err != nil {
			return r, false, err
		}
	}

	r = upstream.Request{Method: op.Method, Base: cmp.Or(strings.TrimRight(p.BaseURL, "/"), op.Origin), Query: p.query}
	path, err := op.pathOf(argument.Get(inPath))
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
	return r, options.Response, a.checkRoute(op, r.Path, statementsOf(r, argument.Get(inBody)))
}

// usualHeaders returns the headers that any of a mount's operations may be given.
func (p props) usualHeaders() []string {
	if p.IdempotencyHeader == "" || slices.Contains(usualHeaders, p.IdempotencyHeader) {
		return usualHeaders
	}
	return append(slices.Clip(usualHeaders), p.IdempotencyHeader)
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
		case slices.Contains(p.usualHeaders(), name) && !slices.ContainsFunc(op.Parameters[inHeaders], func(p parameter) bool { return p.Name == name }):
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
	taken, given := statements{}, statements{}
	taken.addForm(fixed)
	given.addForm(query)
	for name := range given {
		if name != "" && taken[name] != nil {
			return errs.BadRequest.Errorf("the query's %.100q is set by the mount; leave it out", name)
		}
	}
	return nil
}

func (op *operation) setHeaders(r *upstream.Request, argument *schema.Datum, usual map[string]string, mount props) {
	if upstream.Header(mount.Headers, "accept") == "" {
		usual["accept"] = cmp.Or(usual["accept"], op.Accept)
	}
	for _, name := range mount.usualHeaders() {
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
