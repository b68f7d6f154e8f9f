package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/itx/itx/gateway"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/rpc"
	"github.com/itx/itx/internal/wire/tail"
)

// ports are where a process listens. Any but grpc may be nil.
type ports struct {
	http, grpc, cluster net.Listener
	advertised          string

	httpServer *http.Server
	// grpcServer has only users, and is nil if they share the port of clusterServer.
	grpcServer, clusterServer *grpc.Server
}

// URL returns the base of the HTTP routes, for a client on this machine.
func (s *Server) URL() string {
	switch {
	case s.http == nil:
		return ""
	case s.tls != nil:
		return "https://" + local(s.http)
	}
	return "http://" + local(s.http)
}

// GRPC returns the address of the gRPC port, for a client on this machine.
func (s *Server) GRPC() string { return local(s.grpc) }

func addressOf(l net.Listener) netip.AddrPort {
	address := l.Addr().(*net.TCPAddr).AddrPort()
	return netip.AddrPortFrom(address.Addr().Unmap(), address.Port())
}

func local(l net.Listener) string {
	address := addressOf(l)
	if address.Addr().IsUnspecified() {
		return fmt.Sprintf("127.0.0.1:%d", address.Port())
	}
	return address.String()
}

func (s *Server) listen(ctx context.Context) (err error) {
	s.own = new(ownPorts)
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
		s.onClose(func(context.Context) error {
			_ = listener.Close() // Its server has, if it got one.
			return nil
		})
		return listener
	}
	if s.config.GRPC == "" {
		return errors.New("--grpc must be HOST:PORT")
	}
	s.http, s.grpc = open("--http", s.config.HTTP), open("--grpc", s.config.GRPC)
	forPeers := s.grpc
	if s.config.Store != "" && s.config.Cluster != "" {
		s.cluster = open("--cluster", s.config.Cluster)
		forPeers = s.cluster
	}
	if err != nil {
		return err
	}
	if s.advertised = s.config.Advertise; s.advertised == "" {
		if s.config.Store != "" && addressOf(forPeers).Addr().IsUnspecified() {
			return errors.New("this replica listens on all addresses; say at which the others reach it, with --advertise HOST:PORT")
		}
		s.advertised = local(forPeers)
	}
	if _, _, err := net.SplitHostPort(s.advertised); err != nil {
		return fmt.Errorf("--advertise must be HOST:PORT, not %q", s.advertised)
	}
	return nil
}

// serve answers on every port. Users' calls wait until the services have started.
func (s *Server) serve(context.Context) error {
	users := afterStart{tail.Resuming(s.channel), s.started}
	var public []*grpc.ServiceDesc
	if s.config.runs(Gateway) {
		public = gateway.Services()
	}
	finish := func(server *grpc.Server, reflects bool) *grpc.Server {
		grpc_health_v1.RegisterHealthServer(server, s.health.service(s.draining))
		if reflects {
			gateway.Reflect(server)
		}
		return server
	}
	if s.config.Store != "" && s.cluster == nil {
		s.clusterServer = finish(s.channel.NewSharedServer(s.draining, users, s.tls, public...), public != nil)
		s.run(func() error { return s.clusterServer.Serve(s.grpc) })
	} else {
		s.grpcServer = finish(rpc.NewPublicServer(s.draining, users, s.tls, public...), public != nil)
		s.run(func() error { return s.grpcServer.Serve(s.grpc) })
	}
	if s.cluster != nil {
		s.clusterServer = finish(s.channel.NewClusterServer(s.draining, s.tls), false)
		s.run(func() error { return s.clusterServer.Serve(s.cluster) })
	}
	if s.http == nil {
		return nil
	}
	return s.serveHTTP(users, finish(rpc.NewPublicServer(s.draining, users, nil, public...), public != nil))
}

// serveHTTP answers REST, the operator's routes and gRPC on one port, so that one URL suits every client.
func (s *Server) serveHTTP(users grpc.ClientConnInterface, grpcHandler http.Handler) (err error) {
	var api http.Handler = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		gateway.WriteError(w, errs.NotFound.Errorf("this process runs no gateway, and has only /healthz, /readyz and /metrics"))
	})
	if s.config.runs(Gateway) {
		if api, err = gateway.New(gateway.Config{Conn: users, Draining: s.draining, PublicURL: s.config.PublicURL, Version: s.config.Version, Log: s.config.Log}); err != nil {
			return err
		}
	}
	operator := map[string]http.Handler{
		"/healthz": http.HandlerFunc(serveAlive), "/readyz": http.HandlerFunc(s.health.serveReady), "/metrics": s.telemetry.Handler(),
	}
	s.httpServer = &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.ProtoMajor == 2 && strings.HasPrefix(r.Header.Get("Content-Type"), "application/grpc") {
				grpcHandler.ServeHTTP(w, r)
			} else if route := operator[r.URL.Path]; route != nil {
				route.ServeHTTP(w, r)
			} else {
				api.ServeHTTP(w, r)
			}
		}),
		TLSConfig:         s.tls.Clone(),
		ReadHeaderTimeout: 30 * time.Second,
		IdleTimeout:       10 * time.Minute,
		Protocols:         new(http.Protocols),
		// The pings notice a silent provider as soon as the gRPC port's do.
		HTTP2:    &http.HTTP2Config{MaxConcurrentStreams: 4096, SendPingTimeout: 5 * time.Second, PingTimeout: 7 * time.Second},
		ErrorLog: slog.NewLogLogger(s.config.Log.Handler(), slog.LevelWarn),
	}
	if s.config.runs(Gateway) {
		s.httpServer.Handler = gateway.Ingress(gateway.Config{Conn: users, Draining: s.draining}, s.apps, s.httpServer.Handler)
	}
	s.httpServer.Protocols.SetHTTP1(true)
	s.httpServer.Protocols.SetHTTP2(true)
	s.httpServer.Protocols.SetUnencryptedHTTP2(true)
	s.run(func() error {
		if s.tls != nil {
			return s.httpServer.ServeTLS(s.http, "", "")
		}
		return s.httpServer.Serve(s.http)
	})
	return nil
}

func (s *Server) run(serve func() error) {
	go func() {
		if err := serve(); err != nil && !errors.Is(err, http.ErrServerClosed) && !errors.Is(err, grpc.ErrServerStopped) {
			select {
			case s.failed <- err:
			default:
			}
		}
	}()
}

// closePublic closes the users' ports, and waits for their calls until ctx ends.
func (s *Server) closePublic(ctx context.Context) {
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		stopGRPC(ctx, s.grpcServer)
	}()
	if s.httpServer != nil && s.httpServer.Shutdown(ctx) != nil {
		_ = s.httpServer.Close() // Its listener is closed already.
	}
	<-stopped
}

func stopGRPC(ctx context.Context, server *grpc.Server) {
	if server != nil {
		defer context.AfterFunc(ctx, server.Stop)()
		server.GracefulStop()
	}
}
