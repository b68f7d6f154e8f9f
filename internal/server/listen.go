package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/itx/itx/internal/names/apphost"
)

// DefaultHTTPPort is where `itx serve` answers unless it is told otherwise.
const DefaultHTTPPort = 7410

// listeners are where a process listens. Any but grpc may be nil.
type listeners struct {
	http, grpc, cluster net.Listener
	// advertised is the address at which the other replicas reach this one.
	advertised string
}

// URL returns the base of the HTTP routes, for a client on this machine.
func (s *Server) URL() string {
	if s.http == nil {
		return ""
	}
	return s.scheme() + "://" + local(s.http)
}

func (s *Server) scheme() string {
	if s.tls != nil {
		return "https"
	}
	return "http"
}

// GRPC returns the address of the gRPC port, for a client on this machine.
func (s *Server) GRPC() string { return local(s.grpc) }

func addressOf(l net.Listener) netip.AddrPort {
	address := l.Addr().(*net.TCPAddr).AddrPort()
	return netip.AddrPortFrom(address.Addr().Unmap(), address.Port())
}

// local returns the address at which a client on this machine reaches a listener.
func local(l net.Listener) string {
	address := addressOf(l)
	if address.Addr().IsUnspecified() {
		return fmt.Sprintf("127.0.0.1:%d", address.Port())
	}
	return address.String()
}

func (s *Server) listen(ctx context.Context) (err error) {
	open := func(flag, address string) net.Listener {
		if err != nil || address == "" {
			return nil
		}
		listener, listenErr := new(net.ListenConfig).Listen(ctx, "tcp", address)
		if listenErr != nil {
			err = fmt.Errorf("%w; choose another HOST:PORT with %s", listenErr, flag)
			return nil
		}
		s.own.listeners = append(s.own.listeners, addressOf(listener))
		s.onClose(func(context.Context) { _ = listener.Close() }) // Its server, if it got one, has closed it already.
		return listener
	}
	if s.config.GRPC == "" {
		return errors.New("--grpc must be HOST:PORT")
	}
	s.http, s.grpc = open("--http", s.config.HTTP), open("--grpc", s.config.GRPC)
	if s.config.Store != "" && s.config.Cluster != "" {
		s.cluster = open("--cluster", s.config.Cluster)
	}
	if err != nil {
		return err
	}
	forPeers := cmp.Or(s.cluster, s.grpc)
	if s.config.Advertise == "" && s.config.Store != "" && addressOf(forPeers).Addr().IsUnspecified() {
		return errors.New("this replica listens on all addresses; say at which the others reach it, with --advertise HOST:PORT")
	}
	s.advertised = cmp.Or(s.config.Advertise, local(forPeers))
	if _, _, err := net.SplitHostPort(s.advertised); err != nil {
		return fmt.Errorf("--advertise must be HOST:PORT, not %q", s.advertised)
	}
	return nil
}

// findApps works out where exposed capabilities are served. Without --apps-url, only a gateway has a default.
func (s *Server) findApps(context.Context) (err error) {
	pattern := s.config.AppsURL
	if pattern == "" && s.config.runs(Gateway) {
		port := uint16(DefaultHTTPPort)
		if s.http != nil {
			port = addressOf(s.http).Port()
		}
		pattern = fmt.Sprintf("%s://*.localhost:%d", s.scheme(), port)
	}
	if pattern == "" {
		return nil
	}
	if s.apps, err = apphost.Parse(pattern); err != nil {
		return fmt.Errorf("--apps-url: %w", err)
	}
	return nil
}
