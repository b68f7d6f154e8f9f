// Package openapi makes an HTTP API a capability, from its OpenAPI document.
//
// Mounting compiles the document into an [api], which is stored beside the entry. A call reads only that.
package openapi

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/sync/semaphore"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/text/pastedkey"
	"github.com/itx/itx/internal/text/textfile"
	"github.com/itx/itx/internal/text/weburl"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/schema"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capabilities/upstream"
	"github.com/itx/itx/services/registry/capability"
	"github.com/itx/itx/services/registry/catalog"
)

// Name is that of the default, and of the entrypoint that it mounts.
const Name = "openapi"

const (
	maxDocumentBytes = 32 << 20
	// compilingBytes bounds the documents that a replica compiles at once, each of which takes many times its size.
	compilingBytes = 64 << 20
)

// props are what a mount was given for its requests. They alone may name secrets.
type props struct {
	BaseURL   string      `json:"baseUrl,omitzero"`
	Headers   [][2]string `json:"headers,omitzero"`
	Unchecked bool        `json:"unchecked,omitzero"`
	// IdempotencyHeader is the header, in lower case, by which the server knows a request that it has seen before.
	IdempotencyHeader string `json:"idempotencyHeader,omitzero"`

	// query is the part of the query that the mount sets.
	query string
}

// of returns the props as they are for one operation.
func (p props) of(op *operation) props {
	address, _, _ := strings.Cut(p.BaseURL, "#")
	p.BaseURL, p.query, _ = strings.Cut(address, "?")
	return p.withCredentials(op)
}

type options struct {
	capability.Provision
	Spec              value.Value       `json:"spec"`
	SpecURL           string            `json:"specUrl"`
	BaseURL           string            `json:"baseUrl"`
	Headers           value.Value       `json:"headers"`
	ServerVariables   map[string]string `json:"serverVariables"`
	Validate          *bool             `json:"validate"`
	Secret            value.Value       `json:"secret"`
	IdempotencyHeader string            `json:"idempotencyHeader"`
}

type mounts struct {
	mounter   capability.Mounter
	fetcher   capability.Fetcher
	compiling *semaphore.Weighted
}

// New returns the default, and the entrypoint that it mounts.
func New(mounter capability.Mounter, fetcher capability.Fetcher) (_, entrypoint capability.Capability) {
	m := mounts{mounter, fetcher, semaphore.NewWeighted(compilingBytes)}
	return upstream.NewDefault("{ name, spec or specUrl, baseUrl?, secret?, headers? }", m.mount), m
}

// requestOf returns the request that a call stands for, and whether the caller wants the whole response.
func requestOf(ctx context.Context, call capability.Call) (r upstream.Request, whole bool, _ error) {
	compiled, err := catalog.Data[api](call.Catalog)
	var p props
	if err := cmp.Or(err, call.Mount.Props.Decode(&p)); err != nil {
		return r, false, err
	}
	name := strings.Join(call.Path, ".")
	if compiled.Operations[name] == nil {
		return r, false, errs.BadRequest.Errorf("an API is not a function; call one of its operations, which itx.search finds")
	}
	if r, whole, err = compiled.request(name, p, call.Args); err != nil {
		return r, false, call.Catalog.Find(call.Path).Refusal(err)
	}
	// A resumed run makes the call again under the same key, so the server can tell that it has seen it.
	key := strings.TrimRight(auth.From(ctx).GetCallKey(), "+")
	if p.IdempotencyHeader != "" && key != "" && !weburl.ReadOnly([]string{r.Method}) && upstream.Header(r.TextHeaders, p.IdempotencyHeader) == "" {
		r.TextHeaders = append(r.TextHeaders, [2]string{p.IdempotencyHeader, fmt.Sprintf("%.16x", sha256.Sum256([]byte(key)))})
	}
	return r, whole, nil
}

func (m mounts) Call(ctx context.Context, call capability.Call) (value.Value, error) {
	request, whole, err := requestOf(ctx, call)
	if err != nil {
		return "", err
	}
	response, body, err := upstream.Fetch(ctx, m.fetcher, call.Mount, request)
	if err != nil {
		return "", err
	}
	return resultOf(strings.Join(call.Path, "."), response, body, whole)
}

// Validate implements [capability.Validator].
func (mounts) Validate(ctx context.Context, call capability.Call) error {
	_, _, err := requestOf(ctx, call)
	return err
}

// Deduplicates implements [capability.Deduplicator].
func (mounts) Deduplicates(given value.Value) bool {
	var p props
	return given.Decode(&p) == nil && p.IdempotencyHeader != ""
}

// Argument implements [capability.Typed].
func (mounts) Argument(call capability.Call) (schema.Table, schema.ID, error) {
	compiled, err := catalog.Data[api](call.Catalog)
	op := compiled.Operations[strings.Join(call.Path, ".")]
	if err != nil || op == nil {
		return nil, 0, err
	}
	table, whole, body := slices.Clip(compiled.Schemas), *compiled.Schemas.At(op.Argument), new(schema.Schema)
	for _, b := range op.Bodies {
		body.AnyOf = append(body.AnyOf, b.Schema)
	}
	// The body is checked apart, and the headers that any operation takes are not declared.
	whole.Properties = slices.DeleteFunc(slices.Clone(whole.Properties), func(p schema.Property) bool { return p.Name == inBody || p.Name == inHeaders })
	whole.Properties = append(whole.Properties, schema.Property{Name: inBody, ID: table.Add(body)}, schema.Property{Name: inHeaders})
	id := table.Add(&whole)
	return table, id, nil
}

func (m mounts) mount(ctx context.Context, call capability.Call, o options) (value.Value, error) {
	if o.Spec.IsUndefined() == (o.SpecURL == "") {
		return "", errs.BadRequest.Errorf("give either spec, which is the document or its text, or specUrl")
	}
	p := props{BaseURL: o.BaseURL, Unchecked: o.Validate != nil && !*o.Validate, IdempotencyHeader: strings.ToLower(o.IdempotencyHeader)}
	if name := p.IdempotencyHeader; name != "" && (!httpguts.ValidHeaderFieldName(name) || upstream.IsReserved(name)) {
		return "", errs.BadRequest.Errorf(`idempotencyHeader must be the name of a header, such as "Idempotency-Key"`)
	}
	secrets, err := readSecrets(o.Secret)
	if err != nil {
		return "", err
	}
	var base, location *url.URL
	if o.BaseURL != "" {
		if base, err = upstream.ParseURL("baseUrl", o.BaseURL, "http", "https"); err != nil {
			return "", err
		}
	}
	if o.SpecURL != "" {
		if location, err = upstream.ParseURL("specUrl", o.SpecURL, "http", "https"); err != nil {
			return "", err
		}
		location.RawQuery, location.Fragment = "", ""
	}
	p.Headers, err = upstream.ParseHeaders(o.Headers, p.IdempotencyHeader)
	if err := cmp.Or(err, pastedkey.CheckURL("baseUrl", o.BaseURL), pastedkey.CheckHeaders(p.Headers)); err != nil {
		return "", err
	}

	return m.mounter.Mount(ctx, call, o.Provision, Name, func(mount *capability.Mount) (loaded capability.Loaded, err error) {
		f := fetcher{via: m.fetcher, mount: mount}
		if location != nil && (base == nil || sameOrigin(base, location)) {
			f.headers = p.Headers
		}
		var text []byte
		if location != nil {
			text, err = f.get(ctx, upstream.Request{Base: o.SpecURL}, maxDocumentBytes)
		} else {
			text, err = textOf(o.Spec)
		}
		if err != nil {
			return loaded, err
		}
		if !m.compiling.TryAcquire(int64(len(text))) {
			return loaded, errs.LimitExceeded.Errorf("this server is reading too many other documents; try again")
		}
		defer m.compiling.Release(int64(len(text)))
		doc, err := load(text, location, f.siblings(ctx, location))
		if err != nil {
			return loaded, err
		}
		c := &compiler{doc: doc, location: location, base: base, props: p, variables: o.ServerVariables, secrets: secrets}
		if err := c.compile(ctx); err != nil {
			return loaded, err
		}
		listed := &registryv1.Catalog{Members: c.members, Data: []byte(value.Of(c.api)), Options: o.kept(call, p, text)}
		return capability.Loaded{Props: value.Of(p), Instructions: c.instructions(), Warnings: doc.warnings.texts(), Catalog: listed}, nil
	})
}

// kept returns the options as they are kept for an export. A document whose URL has a key is kept in place of that URL.
func (o options) kept(call capability.Call, p props, document []byte) string {
	changed := map[string]any{}
	if o.Spec.Kind() == value.KindBytes || o.SpecURL != "" && pastedkey.CheckURL("specUrl", o.SpecURL) != nil {
		changed["specUrl"], changed["spec"] = nil, string(textfile.Decode(document))
	}
	return upstream.Options(call, p.Headers, changed)
}

func textOf(spec value.Value) ([]byte, error) {
	if spec.IsString() || spec.Kind() == value.KindBytes {
		return spec.Bytes()
	}
	plain, err := spec.Plain()
	return []byte(plain), err
}

func sameOrigin(a, b *url.URL) bool { return a.Scheme == b.Scheme && strings.EqualFold(a.Host, b.Host) }
