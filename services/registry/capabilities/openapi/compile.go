package openapi

import (
	"cmp"
	"context"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/getkin/kin-openapi/openapi3"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/names/naming"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/schema"
)

const (
	maxOperations = 50_000
	// maxParts bounds the parameters, bodies and fields of all operations, which references could multiply.
	maxParts = 1 << 20
	// maxNamed bounds the parameters of one operation and the fields of one form, which each call looks through.
	maxNamed            = 2000
	compileTime         = 30 * time.Second
	maxDescriptionBytes = 1 << 10
)

var errTooManyParts error = errs.LimitExceeded.Errorf("the document's operations have too many parameters and fields in all; mount a part of it")

// A compiler turns a document into an api and the members of its catalog.
type compiler struct {
	doc            *document
	secrets        secretsByScheme
	location, base *url.URL // either may be nil
	props          props
	variables      map[string]string

	api     api
	members []*registryv1.Member
	// Only the schemas of requests are kept. The others are for signatures.
	requests, responses schemas
	used                map[string]bool // of the variables
	parts               int
}

// A declared is an operation as a document has it.
type declared struct {
	*openapi3.Operation
	item         *openapi3.PathItem
	method, path string
}

func (c *compiler) compile(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, compileTime, errTooManyParts)
	defer cancel()
	var all []declared
	items := c.doc.Paths.Map()
	for _, path := range slices.Sorted(maps.Keys(items)) {
		if items[path] == nil {
			continue
		}
		operations := items[path].Operations()
		for _, method := range slices.Sorted(maps.Keys(operations)) {
			if len(all) <= maxOperations {
				all = append(all, declared{operations[method], items[path], method, path})
			}
		}
	}
	switch {
	case len(all) == 0:
		return c.nothingLeft()
	case len(all) > maxOperations:
		return errs.LimitExceeded.Errorf("the document has more than %d operations; mount a part of it", maxOperations)
	}

	if err := c.doc.security.check(c.secrets); err != nil {
		return err
	}
	routes := map[string]int{}
	for _, d := range all {
		routes[d.route()]++
	}

	// Explicit operationIds are claimed first, so that a generated name never takes one.
	names, claimed := make([]string, len(all)), naming.Names{}
	for _, written := range []bool{true, false} {
		for i, d := range all {
			if (d.OperationID != "") == written {
				names[i] = claimed.Claim(cmp.Or(d.OperationID, naming.Camel(d.method+" "+template.ReplaceAllString(d.path, " by $1 "))))
			}
		}
	}
	c.api.Operations, c.used = make(map[string]*operation, len(all)), map[string]bool{}
	for i, d := range all {
		if err := c.add(names[i], d, routes[d.route()] > 1); errs.ReasonOf(err) == wrongOption {
			return err
		} else if err != nil {
			pointer := "/paths/" + pointerEscapes.Replace(d.path) + "/" + strings.ToLower(d.method)
			c.doc.warnings.add(&c.doc.warnings.lost, func() error {
				return errs.From(err).Prefixf("%.100s is left out: at #%.200s", names[i], pointer).With("pointer", pointer)
			})
		}
		if c.parts > maxParts {
			return errTooManyParts
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
	if len(c.members) == 0 {
		return c.nothingLeft()
	}
	for name := range c.variables {
		if !c.used[name] {
			return errs.BadRequest.Errorf("serverVariables.%.100s is no variable of a server that is used; with baseUrl, none is", name)
		}
	}
	c.api.Schemas = c.requests.Table
	return nil
}

// wrongOption is the reason of an error that is the caller's to fix, and so stops the mount.
const wrongOption errs.Reason = "wrong-option"

// nothingLeft returns the error of a document that has no usable operation.
func (c *compiler) nothingLeft() error {
	if lost := c.doc.warnings.lost; len(lost) > 0 {
		return errs.From(lost[0]).Prefixf("no operation of the document can be used")
	}
	return errs.BadRequest.Errorf("the document has no operations under #/paths")
}

// split returns the parts of the key under which a document has an operation. Some use a fragment to tell operations apart.
func (d declared) split() (path, query, fragment string) {
	path, fragment, _ = strings.Cut(d.path, "#")
	path, query, _ = strings.Cut(path, "?")
	return "/" + strings.TrimPrefix(path, "/"), query, fragment
}

// route is the same for operations that a server cannot tell apart by their methods and paths.
func (d declared) route() string {
	path, _, _ := d.split()
	return d.method + strings.ToLower(template.ReplaceAllString(path, "{}"))
}

// template matches a variable of a path or of a server's URL. A plus sign says that it may span segments.
var template = regexp.MustCompile(`\{\+?([^{}]*?)\+?\}`)

func (c *compiler) add(name string, d declared, hasTwin bool) (err error) {
	op := &operation{Method: d.method, HasTwin: hasTwin}
	op.Path, op.Query, _ = d.split()
	// What varies in a query is among the parameters.
	op.Query = strings.Join(slices.DeleteFunc(strings.Split(op.Query, "&"), template.MatchString), "&")
	if hasDotSegment(op.Path) {
		return errs.BadRequest.Errorf(`a path may have no segment "." or ".."`)
	}
	if op.Credentials, err = c.doc.security.credentials(d.method+" "+d.path, c.secrets); err != nil {
		return err
	}
	if c.base == nil {
		server, err := c.server(d)
		if err != nil {
			return err
		}
		op.Origin, op.BasePath = server.Scheme+"://"+server.Host, strings.TrimRight(server.EscapedPath(), "/")
	}
	shown, err := c.parameters(op, d)
	if err != nil {
		return err
	}
	c.bodies(op, d)
	op.addBodySelectors(c.requests.Table)
	if slices.ContainsFunc(op.Bodies, func(b body) bool { return max(len(b.Fields), len(b.Files)) > maxNamed }) {
		return errs.LimitExceeded.Errorf("its form has more than %d files, or fields with an encoding", maxNamed)
	}
	if len(op.Bodies) > 0 {
		shown.Properties = append(shown.Properties, schema.Property{Name: inBody, ID: op.Bodies[0].Schema})
		if op.NeedsBody {
			shown.Required = append(shown.Required, inBody)
		}
	}
	result := c.result(op, d)
	// The signature has a schema of its own, which is not kept.
	signature := c.requests.Signature(c.requests.Add(shown), result)
	c.requests.Table = c.requests.Table[:len(c.requests.Table)-1]

	c.api.Operations[name] = op
	c.members = append(c.members, &registryv1.Member{Name: name, Instructions: d.instructions(), Types: signature, ReadOnly: op.readOnly()})
	return nil
}

// server returns the URL of the first server that a document gives for an operation.
func (c *compiler) server(d declared) (*url.URL, error) {
	servers := slices.Concat(d.item.Servers, c.doc.Servers, openapi3.Servers{{URL: "/"}})
	if d.Servers != nil {
		servers = slices.Concat(*d.Servers, servers)
	}
	server := cmp.Or(servers...)
	var err error
	text := template.ReplaceAllStringFunc(server.URL, func(braced string) string {
		name := strings.Trim(braced, "{}")
		given, isGiven := c.variables[name]
		switch variable := server.Variables[name]; {
		case isGiven && variable != nil && len(variable.Enum) > 0 && !slices.Contains(variable.Enum, given):
			err = errs.BadRequest.Errorf("serverVariables.%.100s must be one of %.300s", name, strings.Join(variable.Enum, ", ")).Because(wrongOption)
		case !isGiven && variable == nil:
			err = errs.BadRequest.Errorf("the server's variable %.100q has no default; give serverVariables or baseUrl", name)
		case !isGiven:
			given = variable.Default
		}
		c.used[name] = true
		return given
	})
	if err != nil {
		return nil, err
	}
	address, err := url.Parse(text)
	if err == nil && c.location != nil {
		address = c.location.ResolveReference(address)
	}
	if err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Hostname() == "" {
		return nil, errs.BadRequest.Errorf("the document's server %.200q is not a whole http or https URL; give baseUrl", text)
	}
	return address, nil
}
