// Package upstream is what the mounts of HTTP servers share: the checking of their options, and their requests.
//
// Only the URL and the headers that a mount was given may name secrets. Whatever its callers or its server put
// in a request is quoted, so that egress takes none of it for a placeholder.
package upstream

import (
	"context"
	"io"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/itx/itx/internal/text/placeholder"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
)

const (
	maxURLBytes     = 8 << 10
	maxHeadersBytes = 32 << 10
)

// NewDefault returns a default whose only method is `mount`, which takes one object. usage lists its members.
func NewDefault[O any](usage string, mount func(context.Context, capability.Call, O) (value.Value, error)) capability.Capability {
	return capability.Func(func(ctx context.Context, call capability.Call) (value.Value, error) {
		return capability.Methods{"mount": func(ctx context.Context, _ capability.Target, args []value.Value) (value.Value, error) {
			var options O
			if err := capability.Arg(args, 0).Decode(&options); err != nil {
				return "", errs.From(err).Prefixf("mount takes %s", usage)
			}
			return mount(ctx, call, options)
		}}.Call(ctx, call)
	})
}

// ParseURL checks an option that is a URL with one of some schemes. Its errors do not quote it: it may hold a key.
func ParseURL(option, text string, schemes ...string) (*url.URL, error) {
	address, err := url.Parse(text)
	switch {
	case len(text) > maxURLBytes:
		return nil, errs.LimitExceeded.Errorf("%s is over the limit of %d KiB", option, maxURLBytes>>10)
	case err != nil || !slices.Contains(schemes, address.Scheme) || address.Hostname() == "":
		return nil, errs.BadRequest.Errorf(`%s must be a URL such as "https://example.com/api", whose scheme is one of %s`, option, strings.Join(schemes, ", "))
	case address.User != nil:
		return nil, errs.BadRequest.Errorf("%s has a user or a password; put them in a header, as a secret", option)
	}
	return address, nil
}

// IsReserved reports whether a header, in lower case, is one that itx sets for each request.
func IsReserved(name string) bool {
	return slices.Contains([]string{"connection", "content-length", "host", "transfer-encoding", "upgrade", capability.LiteralBody}, name)
}

// ParseHeaders checks a mount's headers, and returns them with their names in lower case. reserved are further
// names to refuse. Its errors quote no value.
func ParseHeaders(v value.Value, reserved ...string) ([][2]string, error) {
	if len(v) > maxHeadersBytes {
		return nil, errs.LimitExceeded.Errorf("headers are over the limit of %d KiB", maxHeadersBytes>>10)
	}
	headers, err := capability.Headers(v)
	for i, header := range headers {
		name := strings.ToLower(header[0])
		headers[i][0] = name
		switch {
		case !httpguts.ValidHeaderFieldName(name):
			return nil, errs.BadRequest.Errorf("%.40q is not a header's name", header[0])
		case !httpguts.ValidHeaderFieldValue(header[1]):
			return nil, errs.BadRequest.Errorf("the header %s has a line break or another control character", name)
		case IsReserved(name) || slices.Contains(reserved, name):
			return nil, errs.BadRequest.Errorf("the header %s is set for each request; leave it out", name)
		}
	}
	return headers, err
}

// Header returns the first value of a header whose name is given in lower case.
func Header(headers [][2]string, name string) string {
	for _, header := range headers {
		if strings.EqualFold(header[0], name) {
			return header[1]
		}
	}
	return ""
}

// A Request is a mount's request. Base, Query and Headers are the mount's own, and may name secrets. The rest may not.
type Request struct {
	Method string
	// Base starts the URL, and Query is its first parameters.
	Base, Query string
	Headers     [][2]string

	// Path follows Base. It and TextQuery are percent-encoded.
	Path, TextQuery string
	TextHeaders     [][2]string
	Body            []byte
}

// Fetch makes a request, and returns its response with the body, which must be closed.
func Fetch(ctx context.Context, fetcher capability.Fetcher, mount *capability.Mount, r Request) (value.Response, io.ReadCloser, error) {
	path, query := placeholder.Quote(r.Path), placeholder.Quote(r.TextQuery)
	text := placeholder.Request{URL: path + "?" + query}
	for _, header := range r.TextHeaders {
		if !httpguts.ValidHeaderFieldValue(header[1]) {
			return value.Response{}, nil, errs.BadRequest.Errorf("headers.%s has a line break or another control character", header[0])
		}
		text.Headers = append(text.Headers, [2]string{header[0], placeholder.Quote(header[1])})
	}
	// Quoting misses a placeholder that is encoded, in Basic auth or in percent escapes.
	if _, err := placeholder.Rewrite(text, func(placeholder.Placeholder) (string, error) { return "", errNamesSecret }); err != nil {
		return value.Response{}, nil, errNamesSecret
	}

	request := value.Request{Method: r.Method, URL: r.Base + path, Headers: slices.Concat(r.Headers, text.Headers)}
	if query := strings.Trim(r.Query+"&"+query, "&"); query != "" {
		request.URL += "?" + query
	}
	if len(r.Body) > 0 {
		request.Body = value.OfBody(r.Body)
	}
	return fetcher.Fetch(ctx, mount, request)
}

var errNamesSecret error = errs.BadRequest.Errorf("an argument has an encoded placeholder, and only the mount's own URL and headers may name a secret")

// ReadAll reads and closes a body that has at most limit bytes.
func ReadAll(body io.ReadCloser, limit int) ([]byte, error) {
	defer body.Close() //nolint:errcheck // It is only read.
	data, err := io.ReadAll(io.LimitReader(body, int64(limit)+1))
	if err == nil && len(data) > limit {
		err = errs.LimitExceeded.Errorf("the server's reply is over the limit of %d MiB", limit>>20)
	}
	return data, err
}
