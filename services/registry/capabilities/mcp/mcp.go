// Package mcp makes an MCP server elsewhere a capability.
package mcp

import (
	"context"
	"crypto/sha256"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/cluster/resident"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/mcpclient"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capabilities/upstream"
	"github.com/itx/itx/services/registry/capability"
	"github.com/itx/itx/services/registry/catalog"
)

// Name is that of the default, and of the entrypoint that it mounts.
const Name = "mcp"

// How many sessions a replica remembers, and for how long.
const (
	maxSessions = 10_000
	sessionTTL  = 24 * time.Hour
)

// A server is the props of a mount.
type server struct {
	URL     string      `json:"url"`
	Headers [][2]string `json:"headers,omitzero"`
}

type mounts struct {
	mounter  capability.Mounter
	fetcher  capability.Fetcher
	sessions *resident.Memo[[sha256.Size]byte, *atomic.Pointer[mcpclient.Session]]
}

type options struct {
	capability.Provision
	URL     string      `json:"url"`
	Headers value.Value `json:"headers"`
}

// New returns the default, and the entrypoint that it mounts.
func New(mounter capability.Mounter, fetcher capability.Fetcher) (_, entrypoint capability.Capability) {
	m := mounts{mounter, fetcher, resident.NewMemo[[sha256.Size]byte, *atomic.Pointer[mcpclient.Session]](maxSessions, sessionTTL)}
	return upstream.NewDefault("{ name, url, headers? }", m.mount), m
}

func (m mounts) Call(ctx context.Context, call capability.Call) (value.Value, error) {
	offer, err := catalog.Data[mcpclient.Offer](call.Catalog)
	if err != nil {
		return "", err
	}
	var s server
	if err := call.Mount.Props.Decode(&s); err != nil {
		return "", err
	}
	return m.client(call.Mount, s, m.session(ctx, call.Mount)).Call(ctx, offer, call.Path, call.Args)
}

func (m mounts) mount(ctx context.Context, call capability.Call, o options) (value.Value, error) {
	if _, err := upstream.ParseURL("url", o.URL, "http", "https"); err != nil {
		return "", err
	}
	headers, err := upstream.ParseHeaders(o.Headers, mcpclient.OwnHeaders...)
	if err != nil {
		return "", err
	}
	s := server{o.URL, headers}
	return m.mounter.Mount(ctx, call, o.Provision, Name, func(mount *capability.Mount) (capability.Loaded, error) {
		mount.Props = value.Of(s)
		session := m.session(ctx, mount)
		session.Store(nil) // The server may have changed since an earlier mount.
		offer, err := m.client(mount, s, session).Discover(ctx)
		if err != nil {
			return capability.Loaded{}, err
		}
		return capability.Loaded{
			Props: mount.Props, Instructions: offer.Instructions, Catalog: &registryv1.Catalog{Members: offer.Members, Data: []byte(value.Of(offer))},
		}, nil
	})
}

// session returns the variable that holds a caller's MCP session. Each context has its own, as it may have its own secrets.
func (m mounts) session(ctx context.Context, mount *capability.Mount) *atomic.Pointer[mcpclient.Session] {
	caller := auth.From(ctx)
	key := sha256.Sum256([]byte(strings.Join([]string{
		mount.Home.GetContext(), mount.Installer.GetRoot().GetContext(), caller.GetOrigin().GetContext(), caller.GetAuthor().GetOrigin().GetContext(), string(mount.Props),
	}, "\n")))
	session, _ := m.sessions.Get(key, func() (*atomic.Pointer[mcpclient.Session], error) { return new(atomic.Pointer[mcpclient.Session]), nil }) // It cannot fail.
	return session
}

func (m mounts) client(mount *capability.Mount, s server, session *atomic.Pointer[mcpclient.Session]) mcpclient.Client {
	return mcpclient.Client{Session: session, Transport: mcpclient.HTTP(func(ctx context.Context, method string, headers [][2]string, body []byte) (*http.Response, error) {
		reply, content, err := upstream.Fetch(ctx, m.fetcher, mount, upstream.Request{Method: method, Base: s.URL, Headers: s.Headers, TextHeaders: headers, Body: body})
		if err != nil {
			return nil, err
		}
		response := &http.Response{StatusCode: reply.Status, Header: http.Header{}, Body: content}
		for _, header := range reply.Headers {
			response.Header.Add(header[0], header[1])
		}
		return response, nil
	})}
}
