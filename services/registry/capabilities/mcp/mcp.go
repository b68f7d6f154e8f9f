// Package mcp makes an MCP server elsewhere a capability.
package mcp

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/text/pastedkey"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/mcpclient"
	"github.com/itx/itx/internal/wire/schema"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capabilities/upstream"
	"github.com/itx/itx/services/registry/capability"
	"github.com/itx/itx/services/registry/catalog"
)

// Name is that of the default, and of the entrypoint that it mounts.
const Name = "mcp"

// relistTimeout is how long a call of an unknown tool waits to learn whether the server has added it.
const relistTimeout = 15 * time.Second

// A server is the props of a mount.
type server struct {
	URL     string      `json:"url"`
	Headers [][2]string `json:"headers,omitzero"`
}

type mounts struct {
	mounter  capability.Mounter
	fetcher  capability.Fetcher
	consent  egressv1.ConsentServiceClient
	sessions sessions
}

type options struct {
	capability.Provision
	URL     string      `json:"url"`
	Headers value.Value `json:"headers"`
	OAuth   value.Value `json:"oauth"`
}

// New returns the default, and the entrypoint that it mounts.
func New(conn grpc.ClientConnInterface, mounter capability.Mounter, fetcher capability.Fetcher) (_, entrypoint capability.Capability) {
	m := mounts{mounter, fetcher, egressv1.NewConsentServiceClient(conn), newSessions(fetcher)}
	return upstream.NewDefault("{ name, url, headers?, oauth? }", m.mount), m
}

// use runs do with the client of a call, which has the caller's session.
func (m mounts) use(ctx context.Context, call capability.Call, do func(mcpclient.Client, *mcpclient.Offer) error) error {
	offer, err := catalog.Data[mcpclient.Offer](call.Catalog)
	var s server
	if err := cmp.Or(err, call.Mount.Props.Decode(&s)); err != nil {
		return err
	}
	slot, release := m.sessions.acquire(ctx, call.Mount, s, offer.Stateful)
	defer release()
	client, done, err := rejoining(ctx, slot, transport(m.fetcher, call.Mount, s))
	if err != nil {
		return err
	}
	defer done()
	err = do(client, offer)
	if errs.ReasonOf(err) == errs.NotConnected {
		slot.Take() // The account that is connected next may be another person's.
	}
	return err
}

func (m mounts) Call(ctx context.Context, call capability.Call) (result value.Value, _ error) {
	err := m.use(ctx, call, func(client mcpclient.Client, offer *mcpclient.Offer) (err error) {
		if result, err = client.Call(ctx, offer, call.Path, call.Args); err == nil && offer.ListsTools(call.Path) {
			_, _ = grow(ctx, call, client, offer) // The caller has its list, and a call of a new tool tries again.
		}
		return err
	})
	return result, err
}

// Validate implements [capability.Validator].
func (mounts) Validate(_ context.Context, call capability.Call) error {
	offer, err := catalog.Data[mcpclient.Offer](call.Catalog)
	if err != nil {
		return err
	}
	return offer.Validate(call.Path, call.Args)
}

// Argument implements [capability.Typed].
func (mounts) Argument(call capability.Call) (schema.Table, schema.ID, error) {
	offer, err := catalog.Data[mcpclient.Offer](call.Catalog)
	return offer.Schemas, offer.Targets[strings.Join(call.Path, ".")].Argument, err
}

// Relist implements [capability.Relister].
func (m mounts) Relist(ctx context.Context, call capability.Call) (grown bool, _ error) {
	ctx, cancel := context.WithTimeout(ctx, relistTimeout)
	defer cancel()
	err := m.use(ctx, call, func(client mcpclient.Client, offer *mcpclient.Offer) (err error) {
		grown, err = grow(ctx, call, client, offer)
		return err
	})
	if errs.ReasonOf(err) != errs.NotConnected {
		err = nil // That there is no such tool says more than that the server is down.
	}
	return grown, err
}

// grow adds to a mount's members those that its server has gained. The others stay as they were mounted, so that a
// server cannot change a description, or call a tool read-only, after an owner has read it.
func grow(ctx context.Context, call capability.Call, client mcpclient.Client, offer *mcpclient.Offer) (bool, error) {
	client.Key = "" // The call may have asked for the same list, and an id is used once.
	known := *offer
	for _, member := range call.Catalog.Members {
		known.Members = append(known.Members, member.Member)
	}
	now, err := client.Extend(ctx, &known)
	if err != nil || len(now.Members) == len(known.Members) {
		return false, err
	}
	return true, call.Mount.SetCatalog(ctx, catalogOf(now))
}

func catalogOf(offer *mcpclient.Offer) *registryv1.Catalog {
	return &registryv1.Catalog{Members: offer.Members, Data: []byte(value.Of(offer))}
}

func (m mounts) mount(ctx context.Context, call capability.Call, o options) (value.Value, error) {
	if _, err := upstream.ParseURL("url", o.URL, "http", "https"); err != nil {
		return "", err
	}
	headers, err := upstream.ParseHeaders(o.Headers, mcpclient.OwnHeaders...)
	if err := cmp.Or(err, pastedkey.CheckURL("url", o.URL), pastedkey.CheckHeaders(headers)); err != nil {
		return "", err
	}
	s := server{o.URL, headers}
	client, err := oauthClient(ctx, o.OAuth, s)
	if err != nil {
		return "", err
	}
	return m.mounter.Mount(ctx, call, o.Provision, Name, func(mount *capability.Mount) (capability.Loaded, error) {
		offer, challenges, err := m.discover(ctx, mount, s)
		if client != nil && (err == nil || challenges != nil) {
			offer, err = m.signIn(ctx, mount, &s, o.Provision, client, offer, challenges)
		} else if err != nil && challenges != nil && upstream.Header(s.Headers, "authorization") == "" {
			err = errs.From(err).Prefixf("if the server has a sign-in, give oauth: true")
		}
		if err != nil {
			return capability.Loaded{}, err
		}
		listed := catalogOf(offer)
		listed.Options = upstream.Options(call, headers, map[string]any{"oauth": withoutKeys(client)})
		return capability.Loaded{Props: value.Of(s), Instructions: offer.Instructions, Catalog: listed}, nil
	})
}

// withoutKeys returns the JSON of what is no secret of an OAuth client, or nil if there is none.
func withoutKeys(client *egressv1.OAuthClient) any {
	if client == nil {
		return nil
	}
	client = proto.CloneOf(client)
	client.PrivateKey = ""
	if !streampath.IsSecret(client.GetClientSecret()) {
		client.ClientSecret = ""
	}
	return value.Value(apijson.Marshal(client))
}

// discover lists what a server offers, in a session of its own. If the server asks for credentials, it returns the
// WWW-Authenticate headers too, which are then not nil.
func (m mounts) discover(ctx context.Context, mount *capability.Mount, s server) (_ *mcpclient.Offer, challenges []string, _ error) {
	send, slot := transport(m.fetcher, mount, s), mcpclient.NewSlot(false)
	watched := mcpclient.HTTP(func(ctx context.Context, method string, headers [][2]string, body []byte) (*http.Response, error) {
		response, err := send(ctx, method, headers, body)
		if err == nil && response.StatusCode == http.StatusUnauthorized && method == http.MethodPost {
			challenges = append([]string{}, response.Header.Values("WWW-Authenticate")...)
		}
		return response, err
	})
	offer, err := mcpclient.Client{Slot: slot, Transport: watched}.Discover(ctx)
	m.sessions.end(auth.From(ctx), mount, s, slot)
	return offer, challenges, err
}

func transport(fetcher capability.Fetcher, mount *capability.Mount, s server) mcpclient.HTTP {
	return func(ctx context.Context, method string, headers [][2]string, body []byte) (*http.Response, error) {
		reply, content, err := upstream.Fetch(ctx, fetcher, mount, upstream.Request{Method: method, Base: s.URL, Headers: s.Headers, TextHeaders: headers, Body: body})
		if err != nil {
			return nil, err
		}
		response := &http.Response{StatusCode: reply.Status, Header: http.Header{}, Body: content}
		for _, header := range reply.Headers {
			response.Header.Add(header[0], header[1])
		}
		return response, nil
	}
}
