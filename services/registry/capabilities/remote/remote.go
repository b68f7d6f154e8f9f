// Package remote makes a Cap'n Web server elsewhere a capability, or a context's parent.
//
// Each call has a request of its own, so that it meets the rules, the secrets and the shadow of `fetch` that
// stand when it is made, and shares no state at the server with another caller's.
package remote

import (
	"context"
	"maps"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/itx/itx/internal/capnweb"
	"github.com/itx/itx/internal/errs"
	"github.com/itx/itx/internal/value"
	"github.com/itx/itx/services/registry/capability"
)

const (
	maxURLBytes     = 8 << 10
	maxHeadersBytes = 32 << 10
)

// A server is the props of a mount.
type server struct {
	URL     string      `json:"url"`
	Headers value.Value `json:"headers,omitzero"`
}

// NewDefault returns the default `remote`.
func NewDefault(host capability.Host) capability.Capability { return mounter{host} }

type mounter struct{ host capability.Host }

func (m mounter) Call(ctx context.Context, call capability.Call) (value.Value, error) {
	return capability.Methods{"mount": func(ctx context.Context, _ capability.Target, args []value.Value) (value.Value, error) {
		var options struct {
			capability.Provision
			server
		}
		if err := capability.Arg(args, 0).Decode(&options); err != nil {
			return "", errs.From(err).Prefixf("mount takes { name, url, headers? }")
		}
		if _, err := options.request(); err != nil {
			return "", err
		}
		return m.host.Provide(ctx, call, options.Provision, capability.RemoteParent, value.Of(options.server))
	}}.Call(ctx, call)
}

// CheckProps implements [capability.PropsChecker].
func (*entrypoint) CheckProps(_ context.Context, props value.Value) error {
	var members map[string]value.Value
	if props.Decode(&members) == nil && members["type"] != "" {
		return errs.BadRequest.Errorf("this server takes no address of the type %.80s; give { url, headers? } of a Cap'n Web server", members["type"])
	}
	var s server
	if err := props.Decode(&s); err != nil {
		return err
	}
	_, err := s.request()
	return err
}

// ownHeaders are set for each request, and are not the mount's to choose.
var ownHeaders = []string{"connection", "content-length", "host", "transfer-encoding", "upgrade", capnweb.DepthHeader, capability.LiteralBody}

// schemes gives the scheme of the request for each that a URL may have.
var schemes = map[string]string{"http": "http", "https": "https", "ws": "http", "wss": "https"}

func (s server) scheme() string {
	scheme, _, _ := strings.Cut(s.URL, "://")
	return strings.ToLower(scheme)
}

// request returns the URL and the headers of each request. Its errors quote neither, since they may hold a key.
func (s server) request() (request value.Request, err error) {
	address, err := url.Parse(s.URL)
	switch {
	case len(s.URL) > maxURLBytes:
		return request, errs.LimitExceeded.Errorf("url is over the limit of %d KiB", maxURLBytes>>10)
	case err != nil || schemes[s.scheme()] == "" || address.Hostname() == "":
		return request, errs.BadRequest.Errorf(`url must be a URL such as "wss://example.com/api", whose scheme is one of %s`,
			strings.Join(slices.Sorted(maps.Keys(schemes)), ", "))
	case address.User != nil:
		return request, errs.BadRequest.Errorf("url has a user or a password; put them in a header, as a secret")
	case len(s.Headers) > maxHeadersBytes:
		return request, errs.LimitExceeded.Errorf("headers are over the limit of %d KiB", maxHeadersBytes>>10)
	}
	request.URL = schemes[s.scheme()] + s.URL[len(s.scheme()):]
	if request.Headers, err = capability.Headers(s.Headers); err != nil {
		return request, err
	}
	for i, header := range request.Headers {
		name := strings.ToLower(header[0])
		switch request.Headers[i][0] = name; {
		case !httpguts.ValidHeaderFieldName(name):
			return request, errs.BadRequest.Errorf("%.40q is not a header's name", header[0])
		case !httpguts.ValidHeaderFieldValue(header[1]):
			return request, errs.BadRequest.Errorf("the header %s has a line break or another control character", name)
		case slices.Contains(ownHeaders, name):
			return request, errs.BadRequest.Errorf("the header %s is set for each request; leave it out", name)
		}
	}
	return request, nil
}
