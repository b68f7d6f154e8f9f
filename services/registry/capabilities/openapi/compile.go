package openapi

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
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
	doc            *openapi3.T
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
			if len(all) <= maxOperations && method != http.MethodTrace && method != http.MethodConnect { // Egress sends neither.
				all = append(all, declared{operations[method], items[path], method, path})
			}
		}
	}
	switch {
	case len(all) == 0:
		return errs.BadRequest.Errorf("the document has no operations under #/paths")
	case len(all) > maxOperations:
		return errs.LimitExceeded.Errorf("the document has more than %d operations; mount a part of it", maxOperations)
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
		if err := c.add(names[i], d); err != nil {
			pointer := "/paths/" + pointerEscapes.Replace(d.path) + "/" + strings.ToLower(d.method)
			return errs.From(err).Prefixf("at #%.300s (%s %.300s)", pointer, d.method, d.path).With("pointer", pointer)
		}
		if c.parts > maxParts {
			return errTooManyParts
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
	for name := range c.variables {
		if !c.used[name] {
			return errs.BadRequest.Errorf("serverVariables.%.100s is no variable of a server that is used; with baseUrl, none is", name)
		}
	}
	c.api.Schemas = c.requests.Table
	return nil
}

// template matches a variable of a path or of a server's URL. A plus sign says that it may span segments.
var template = regexp.MustCompile(`\{\+?([^{}]*?)\+?\}`)

// link matches a Markdown link, whose address is of no use to a search or to a model.
var link = regexp.MustCompile(`\[([^][]*)\]\([^()\s]*\)`)

func (c *compiler) add(name string, d declared) error {
	op := &operation{Method: d.method}
	op.Path, _, _ = strings.Cut(d.path, "#") // Some documents use a fragment to tell operations apart.
	op.Path, op.Query, _ = strings.Cut(op.Path, "?")
	// What varies in a query is among the parameters.
	op.Query = strings.Join(slices.DeleteFunc(strings.Split(op.Query, "&"), template.MatchString), "&")
	if !strings.HasPrefix(op.Path, "/") || hasDotSegment(op.Path) {
		return errs.BadRequest.Errorf(`a path must start with "/", and have no segment "." or ".."`)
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

	title := strings.Join(strings.Fields(cmp.Or(d.Summary, d.item.Summary)), " ")
	description := link.ReplaceAllString(naming.Clip(strings.TrimSpace(d.Description), 4*maxDescriptionBytes), "$1")
	if title == "" {
		title, description, _ = strings.Cut(description, "\n")
	}
	if d.Deprecated {
		title = strings.TrimSpace(title + " (deprecated)")
	}
	lines := []string{naming.Clip(title, maxDescriptionBytes), naming.Clip(d.method+" "+d.path, maxDescriptionBytes), naming.Clip(description, maxDescriptionBytes)}
	c.api.Operations[name] = op
	c.members = append(c.members, &registryv1.Member{Name: name, Instructions: strings.TrimSpace(strings.Join(lines, "\n")), Types: signature})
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
			err = errs.BadRequest.Errorf("serverVariables.%.100s must be one of %.300s", name, strings.Join(variable.Enum, ", "))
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

// result sets what an operation accepts, and returns the type of what it gives.
func (c *compiler) result(op *operation, d declared) string {
	responses := d.Responses.Map()
	statuses := slices.DeleteFunc(slices.Sorted(maps.Keys(responses)), func(status string) bool { return !strings.HasPrefix(status, "2") })
	for _, status := range statuses {
		response := responses[status]
		if response == nil || response.Value == nil || len(response.Value.Content) == 0 {
			continue
		}
		kind := mediaTypes(response.Value.Content)[0]
		op.Accept = kind + ", */*;q=0.1"
		if strings.Contains(kind, "*") {
			op.Accept = "application/json, */*;q=0.1"
		}
		switch media := response.Value.Content[kind]; {
		case isJSON(kind) || kind == "*/*":
			if media == nil {
				return "any"
			}
			id := c.responses.add(media.Schema)
			return c.responses.Result(id)
		case isText(kind):
			return "string"
		}
		return "Uint8Array"
	}
	if slices.Equal(statuses, []string{"204"}) {
		return "void"
	}
	return "any"
}

// instructions names no operation, so that they stay short.
func (c *compiler) instructions() string {
	title, about := "An HTTP API", ""
	if info := c.doc.Info; info != nil {
		title, about = cmp.Or(strings.Join(strings.Fields(info.Title), " "), title), naming.Clip(info.Description, 500)
	}
	return strings.TrimSpace(fmt.Sprintf("%s: %d operations, which search() finds. Each takes { path?, query?, headers?, body? } and returns the decoded body.\n%s",
		naming.Clip(title, 100), len(c.members), about))
}
