package fetch

import (
	"context"
	"net/url"

	"github.com/itx/itx/internal/text/placeholder"
	"github.com/itx/itx/internal/text/weburl"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/schema"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
)

// A reading is a request as a gate's condition sees it.
type reading struct {
	Method string `json:"method"`
	// URL is normalised, and has secretMask for each placeholder. Origin, Host and Path are its parts.
	URL      string      `json:"url"`
	Origin   string      `json:"origin"`
	Host     string      `json:"host"`
	Path     string      `json:"path"`
	Headers  [][2]string `json:"headers"`
	Body     value.Value `json:"body,omitzero"`
	Redirect string      `json:"redirect,omitzero"`
}

const secretMask = "{secret}"

// Argument implements [capability.Typed].
func (fetch) Argument(capability.Call) (table schema.Table, _ schema.ID, _ error) {
	request := new(schema.Schema)
	for _, name := range []string{"method", "url", "origin", "host", "path", "headers", "body", "redirect"} {
		request.Properties = append(request.Properties, schema.Property{Name: name})
	}
	id := table.Add(request)
	return table, id, nil
}

// Read implements [capability.Reader]. There is a reading for each method and each path that a server may take the request for.
func (f fetch) Read(ctx context.Context, args []value.Value) (canonical, readings []value.Value, err error) {
	request, err := requestOf(args)
	if err != nil {
		return nil, nil, err
	}
	// A gate must not take a body that streams for none. A member's upload may be of any size, and so stays as it is.
	if auth.IsConfined(auth.Author(auth.From(ctx)).GetGrant()) && isStreamed(request) {
		if request, err = f.buffered(ctx, request); err != nil {
			return nil, nil, err
		}
	}
	body, err := wholeBody(request)
	if err != nil {
		return nil, nil, err
	}
	masked, err := placeholder.Rewrite(placeholder.Request{URL: request.URL}, func(placeholder.Placeholder) (string, error) { return secretMask, nil })
	if err != nil {
		return nil, nil, err
	}
	to, err := weburl.Parse(masked.URL)
	if err != nil {
		return nil, nil, err
	}
	if masked.URL == request.URL {
		request.URL = to.String()
	}
	shown := reading{Origin: weburl.Origin(to), Host: to.Hostname(), Headers: request.Headers, Redirect: request.Redirect}
	if isStreamed(request) {
		shown.Body = value.Null
	} else if body != nil {
		shown.Body = value.OfBody(body)
	}
	for _, to := range pathReadings(to) {
		shown.URL, shown.Path = to.String(), to.Path
		for _, shown.Method = range weburl.Methods(request.Method, request.URL, request.Headers, body) {
			readings = append(readings, value.Array(value.Of(shown)))
		}
	}
	return []value.Value{request.Value()}, readings, nil
}

// pathReadings returns a URL, and if that differs, the URL as a server reads it that undoes escapes, takes a backslash
// for a slash, and drops parameters and empty segments.
func pathReadings(u *url.URL) []*url.URL {
	loose := *u
	loose.Path, loose.RawPath = weburl.LoosePath(u), ""
	if loose.String() == u.String() {
		return []*url.URL{u}
	}
	return []*url.URL{u, &loose}
}
