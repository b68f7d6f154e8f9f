// Package openapi makes an HTTP API a capability, from its OpenAPI document.
//
// Mounting compiles the document into an [api], which is stored beside the entry. A call reads only that.
package openapi

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strings"

	"golang.org/x/sync/semaphore"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wire/errs"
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
}

type options struct {
	capability.Provision
	Spec            value.Value       `json:"spec"`
	SpecURL         string            `json:"specUrl"`
	BaseURL         string            `json:"baseUrl"`
	Headers         value.Value       `json:"headers"`
	ServerVariables map[string]string `json:"serverVariables"`
	Validate        *bool             `json:"validate"`
}

type mounts struct {
	mounter   capability.Mounter
	fetcher   capability.Fetcher
	compiling *semaphore.Weighted
}

// New returns the default, and the entrypoint that it mounts.
func New(mounter capability.Mounter, fetcher capability.Fetcher) (_, entrypoint capability.Capability) {
	m := mounts{mounter, fetcher, semaphore.NewWeighted(compilingBytes)}
	return upstream.NewDefault("{ name, spec or specUrl, baseUrl?, headers? }", m.mount), m
}

func (m mounts) Call(ctx context.Context, call capability.Call) (value.Value, error) {
	compiled, err := catalog.Data[api](call.Catalog)
	if err != nil {
		return "", err
	}
	name := strings.Join(call.Path, ".")
	if compiled.Operations[name] == nil {
		return "", errs.BadRequest.Errorf("an API is not a function; call one of its operations, which search() finds")
	}
	var p props
	if err := call.Mount.Props.Decode(&p); err != nil {
		return "", err
	}
	request, whole, err := compiled.request(name, p, call.Args)
	if err != nil {
		return "", errs.From(err).Prefixf("%s", name)
	}
	response, body, err := upstream.Fetch(ctx, m.fetcher, call.Mount, request)
	if err != nil {
		return "", err
	}
	return resultOf(name, response, body, whole)
}

func (m mounts) mount(ctx context.Context, call capability.Call, o options) (value.Value, error) {
	if o.Spec.IsUndefined() == (o.SpecURL == "") {
		return "", errs.BadRequest.Errorf("give either spec, which is the document or its text, or specUrl")
	}
	p := props{BaseURL: o.BaseURL, Unchecked: o.Validate != nil && !*o.Validate}
	var base, location *url.URL
	var err error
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
	if p.Headers, err = upstream.ParseHeaders(o.Headers); err != nil {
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
		c := &compiler{doc: doc, location: location, base: base, props: p, variables: o.ServerVariables}
		if err := c.compile(ctx); err != nil {
			return loaded, err
		}
		return capability.Loaded{Props: value.Of(p), Instructions: c.instructions(), Catalog: &registryv1.Catalog{Members: c.members, Data: []byte(value.Of(c.api))}}, nil
	})
}

func textOf(spec value.Value) ([]byte, error) {
	if spec.IsString() || spec.Kind() == value.KindBytes {
		return spec.Bytes()
	}
	plain, err := spec.Plain()
	return []byte(plain), err
}

func sameOrigin(a, b *url.URL) bool { return a.Scheme == b.Scheme && strings.EqualFold(a.Host, b.Host) }

// A fetcher gets a document and the files that it refers to.
type fetcher struct {
	via   capability.Fetcher
	mount *capability.Mount
	// headers are the API's, if the document may be behind them.
	headers [][2]string
}

// get sends the headers only to a server that asks for credentials.
func (f fetcher) get(ctx context.Context, request upstream.Request, limit int) ([]byte, error) {
	request.Method = http.MethodGet
	response, body, err := upstream.Fetch(ctx, f.via, f.mount, request)
	if status := response.Status; err == nil && len(f.headers) > 0 && (status == http.StatusUnauthorized || status == http.StatusForbidden || status == http.StatusNotFound) {
		_ = body.Close() // It was only read.
		request.Headers = f.headers
		response, body, err = upstream.Fetch(ctx, f.via, f.mount, request)
	}
	if err != nil {
		return nil, err
	}
	text, err := upstream.ReadAll(body, limit)
	if response.Status != http.StatusOK {
		return nil, errs.CapabilityError.Errorf("the server answered the request for %.200s with the status %d", cmp.Or(request.Path, "specUrl"), response.Status).With("status", response.Status)
	}
	return text, err
}

// The limits of all the files that a document refers to.
const (
	maxSiblings     = 500
	maxSiblingBytes = 4 << 20
)

// siblings returns the function that reads another file of the document at a location. It reads no local file,
// and nothing of another origin.
func (f fetcher) siblings(ctx context.Context, location *url.URL) func(*url.URL) ([]byte, error) {
	read, room := map[string][]byte{}, maxSiblingBytes
	return func(file *url.URL) ([]byte, error) {
		if location == nil || !sameOrigin(file, location) {
			return nil, errs.BadRequest.Errorf("the document refers to %.200q, and may refer only to files on the origin of specUrl; bundle it into one file", file.Redacted())
		}
		path := "/" + strings.TrimPrefix(file.EscapedPath(), "/")
		if text, ok := read[path]; ok {
			return text, nil
		}
		text, err := f.get(ctx, upstream.Request{Base: location.Scheme + "://" + location.Host, Path: path}, maxSiblingBytes)
		room -= len(text)
		if room < 0 || len(read) >= maxSiblings {
			return nil, errs.LimitExceeded.Errorf("the document refers to more than %d files or %d MiB; bundle it into one file", maxSiblings, maxSiblingBytes>>20)
		}
		if err == nil {
			read[path] = text
		}
		return text, err
	}
}
