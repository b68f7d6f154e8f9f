// Package outbound makes connections to the outside, and reads what comes back over them.
package outbound

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/egress/address"
)

// AddressRefused is the reason of the error for a host that resolves to where egress may not connect.
const AddressRefused errs.Reason = "address-not-allowed"

const (
	connectTimeout = 30 * time.Second
	maxHeaderBytes = 256 << 10
)

// NeverConnected reports whether err is a failure to connect, before which nothing of a request can have left.
func NeverConnected(err error) bool {
	failed, ok := errors.AsType[*net.OpError](err)
	return ok && failed.Op == "dial"
}

// IsOwn reports whether itx itself listens at an address.
type IsOwn func(context.Context, netip.AddrPort) (bool, error)

// A Network has the connections of all projects. Projects share them only if they have the same allowances.
type Network struct {
	allow []address.Allowance
	isOwn IsOwn

	mu     sync.Mutex
	routes map[string]*Route // by a mask of the allowances that apply
}

// A Route leads to the addresses that a project may reach. It uses no proxy, follows no redirect and
// decodes no body.
type Route struct {
	// Pooled keeps connections open. If it finds one closed, it may send an idempotent request again.
	Pooled *http.Transport
	// Once makes a connection for each request, and so sends none twice.
	Once *http.Transport
}

// NewNetwork returns a network that reaches public addresses and the allowed ones, but none for which isOwn,
// which may be nil, is true.
func NewNetwork(allow []address.Allowance, isOwn IsOwn) *Network {
	return &Network{allow: allow, isOwn: isOwn, routes: map[string]*Route{}}
}

// Route returns the route of the project that has an id and a slug.
func (n *Network) Route(id, slug string) *Route {
	applies := make([]byte, len(n.allow))
	for i, a := range n.allow {
		if a.Project == "" || a.Project == id || a.Project == slug {
			applies[i] = 1
		}
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	route := n.routes[string(applies)]
	if route == nil {
		var allowed []netip.Prefix
		for i, a := range n.allow {
			if applies[i] == 1 {
				allowed = append(allowed, a.Range)
			}
		}
		route = &Route{Pooled: n.transport(allowed), Once: n.transport(allowed)}
		route.Once.DisableKeepAlives = true
		n.routes[string(applies)] = route
	}
	return route
}

// Close closes the idle connections.
func (n *Network) Close() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, route := range n.routes {
		route.Pooled.CloseIdleConnections()
	}
}

func (n *Network) transport(allowed []netip.Prefix) *http.Transport {
	// ControlContext sees each address that a name resolves to, just before the connection to it is made.
	dialer := &net.Dialer{Timeout: connectTimeout, ControlContext: func(ctx context.Context, _, resolved string, _ syscall.RawConn) error {
		to, err := netip.ParseAddrPort(resolved)
		switch {
		case err != nil:
			return err
		case !address.Permitted(to.Addr(), allowed):
			return errs.Forbidden.Errorf("the host has a private, loopback or link-local address; the operator can allow its range with --egress-allow").Because(AddressRefused)
		case n.isOwn == nil:
			return nil
		}
		own, err := n.isOwn(ctx, to)
		if own {
			return errs.Forbidden.Errorf("itx itself listens there, and no request may reach its ports").Because(AddressRefused)
		}
		return err
	}}
	return &http.Transport{
		DialContext:       dialer.DialContext,
		ForceAttemptHTTP2: true, DisableCompression: true,
		TLSHandshakeTimeout: connectTimeout, MaxResponseHeaderBytes: maxHeaderBytes,
		MaxIdleConns: 1024, MaxIdleConnsPerHost: 256, IdleConnTimeout: 55 * time.Second,
		HTTP2: &http.HTTP2Config{SendPingTimeout: time.Minute},
	}
}
