// Package remote makes a Cap'n Web server elsewhere a capability, or a context's parent.
//
// Each call has a request of its own, so that it meets the rules, the secrets and the shadow of `fetch` that
// stand when it is made, and shares no state at the server with another caller's.
package remote

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/itx/itx/internal/text/pastedkey"
	"github.com/itx/itx/internal/wire/capnweb"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capabilities/upstream"
	"github.com/itx/itx/services/registry/capability"
)

// A server is the props of a mount.
type server struct {
	URL     string      `json:"url"`
	Headers value.Value `json:"headers,omitzero"`
}

type options struct {
	capability.Provision
	server
}

// NewDefault returns the default `remote`.
func NewDefault(mounter capability.Mounter) capability.Capability {
	return upstream.NewDefault("{ name, url, headers? }", func(ctx context.Context, call capability.Call, o options) (value.Value, error) {
		if err := o.check(); err != nil {
			return "", err
		}
		return mounter.Mount(ctx, call, o.Provision, capability.RemoteParent, func(*capability.Mount) (capability.Loaded, error) {
			return capability.Loaded{Props: value.Of(o.server)}, nil
		})
	})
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
	return s.check()
}

// check returns an error unless s may be stored.
func (s server) check() error {
	request, err := s.request()
	return cmp.Or(err, pastedkey.CheckURL("url", s.URL), pastedkey.CheckHeaders(request.Headers))
}

// schemes gives the scheme of the request for each that a URL may have.
var schemes = map[string]string{"http": "http", "https": "https", "ws": "http", "wss": "https"}

func (s server) scheme() string {
	scheme, _, _ := strings.Cut(s.URL, "://")
	return strings.ToLower(scheme)
}

// request returns the URL and the headers of each request. Its errors quote neither, since they may hold a key.
func (s server) request() (request value.Request, err error) {
	if _, err := upstream.ParseURL("url", s.URL, slices.Sorted(maps.Keys(schemes))...); err != nil {
		return request, err
	}
	request.URL = schemes[s.scheme()] + s.URL[len(s.scheme()):]
	request.Headers, err = upstream.ParseHeaders(s.Headers, capnweb.DepthHeader)
	return request, err
}
