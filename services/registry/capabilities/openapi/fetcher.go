package openapi

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strings"

	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/registry/capabilities/upstream"
	"github.com/itx/itx/services/registry/capability"
)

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
	count, room := 0, maxSiblingBytes
	return func(file *url.URL) ([]byte, error) {
		if location == nil || !sameOrigin(file, location) {
			return nil, errs.BadRequest.Errorf("the document refers to %.200q, and may refer only to files on the origin of specUrl; bundle it into one file", file.Redacted())
		}
		path := "/" + strings.TrimPrefix(file.EscapedPath(), "/")
		text, err := f.get(ctx, upstream.Request{Base: location.Scheme + "://" + location.Host, Path: path}, maxSiblingBytes)
		count, room = count+1, room-len(text)
		if room < 0 || count > maxSiblings {
			return nil, errs.LimitExceeded.Errorf("the document refers to more than %d files or %d MiB; bundle it into one file", maxSiblings, maxSiblingBytes>>20)
		}
		return text, err
	}
}
