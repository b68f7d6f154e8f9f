package server

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/itx/itx/gateway"
	"github.com/itx/itx/gateway/door"
	"github.com/itx/itx/gateway/grpcapi"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/rpc"
	"github.com/itx/itx/internal/wire/tail"
)

// maxPorts counts the ports for HTTP, for gRPC and for the cluster.
const maxPorts = 3

// servers answer on a process's listeners. Any may be nil.
type servers struct {
	http *http.Server
	// public has only users, and is nil if they share the port of cluster.
	public, cluster *grpc.Server
	// failed has room for the error that ends each of them.
	failed chan error
}

// serve answers on every port. Users' calls wait until the services have started.
func (s *Server) serve(context.Context) error {
	users := afterStart{tail.Resuming(s.channel), s.started}
	var public []*grpc.ServiceDesc
	if s.config.runs(Gateway) {
		public = grpcapi.Services()
	}
	withHealth := func(server *grpc.Server) *grpc.Server {
		grpc_health_v1.RegisterHealthServer(server, healthService{s.health.grpc, s.draining})
		return server
	}
	forUsers := func(server *grpc.Server) *grpc.Server {
		if public != nil {
			grpcapi.Reflect(server)
		}
		return withHealth(server)
	}
	if s.config.Store != "" && s.cluster == nil {
		s.servers.cluster = forUsers(s.channel.NewSharedServer(s.draining, users, s.tls, public...))
		go s.servers.run(s.servers.cluster.Serve, s.grpc)
	} else {
		s.servers.public = forUsers(rpc.NewPublicServer(s.draining, users, s.tls, public...))
		go s.servers.run(s.servers.public.Serve, s.grpc)
	}
	if s.cluster != nil {
		s.servers.cluster = withHealth(s.channel.NewClusterServer(s.draining, s.tls))
		go s.servers.run(s.servers.cluster.Serve, s.cluster)
	}
	if s.http == nil {
		return nil
	}
	handler, err := s.httpHandler(users, forUsers(rpc.NewPublicServer(s.draining, users, nil, public...)))
	if err == nil {
		s.servers.serveHTTP(s.http, handler, s.tls, s.config.Log)
	}
	return err
}

// httpHandler serves the gateway's doors, the operator's routes and gRPC on one port, so that one URL suits every client.
func (s *Server) httpHandler(users grpc.ClientConnInterface, grpcHandler http.Handler) (http.Handler, error) {
	operator := map[string]http.Handler{
		"/healthz": http.HandlerFunc(serveAlive), "/readyz": http.HandlerFunc(s.health.serveReady), "/metrics": s.telemetry.Handler(),
	}
	ownRoutes := func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.ProtoMajor == 2 && strings.HasPrefix(r.Header.Get("Content-Type"), "application/grpc") {
				grpcHandler.ServeHTTP(w, r)
			} else if route := operator[r.URL.Path]; route != nil {
				route.ServeHTTP(w, r)
			} else {
				next.ServeHTTP(w, r)
			}
		})
	}
	if !s.config.runs(Gateway) {
		return ownRoutes(door.Handler(func(http.ResponseWriter, *http.Request) error {
			return errs.NotFound.Errorf("this process runs no gateway, and has only /healthz, /readyz and /metrics")
		})), nil
	}
	return gateway.New(gateway.Config{
		Conn: users, Draining: s.draining, PublicURL: s.config.PublicURL, OIDC: s.config.OIDC, Apps: s.apps, Middleware: ownRoutes, Version: s.config.Version, Log: s.config.Log,
	})
}

// serveHTTP starts the HTTP server, which serves TLS unless config is nil.
func (s *servers) serveHTTP(listener net.Listener, handler http.Handler, config *tls.Config, log *slog.Logger) {
	s.http = &http.Server{
		Handler:           handler,
		TLSConfig:         config.Clone(),
		ReadHeaderTimeout: 30 * time.Second,
		IdleTimeout:       10 * time.Minute,
		Protocols:         new(http.Protocols),
		// The pings notice a silent provider as soon as the gRPC port's do.
		HTTP2:    &http.HTTP2Config{MaxConcurrentStreams: 4096, SendPingTimeout: 5 * time.Second, PingTimeout: 7 * time.Second},
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	s.http.Protocols.SetHTTP1(true)
	s.http.Protocols.SetHTTP2(true)
	s.http.Protocols.SetUnencryptedHTTP2(true)
	serve := s.http.Serve
	if config != nil {
		serve = func(l net.Listener) error { return s.http.ServeTLS(l, "", "") }
	}
	go s.run(serve, listener)
}

// run serves a listener, and reports the error that ends that, unless the server was stopped.
func (s *servers) run(serve func(net.Listener) error, listener net.Listener) {
	if err := serve(listener); err != nil && !errors.Is(err, http.ErrServerClosed) && !errors.Is(err, grpc.ErrServerStopped) {
		s.failed <- err
	}
}

// closePublic closes the users' ports, and waits for their calls until ctx ends.
func (s *servers) closePublic(ctx context.Context) {
	var stopping sync.WaitGroup
	stopping.Go(func() { stopGRPC(ctx, s.public) })
	if s.http != nil && s.http.Shutdown(ctx) != nil {
		_ = s.http.Close() // Its listener is closed already.
	}
	stopping.Wait()
}

func stopGRPC(ctx context.Context, server *grpc.Server) {
	if server != nil {
		defer context.AfterFunc(ctx, server.Stop)()
		server.GracefulStop()
	}
}
