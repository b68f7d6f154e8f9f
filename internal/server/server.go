// Package server assembles one process of itx: all services on a data folder, or any of them on a SQL store.
package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/itx/itx/internal/cluster/budget"
	"github.com/itx/itx/internal/names/apphost"
	"github.com/itx/itx/internal/server/telemetry"
	"github.com/itx/itx/internal/wire/peerconn"
	"github.com/itx/itx/internal/wire/rpc"
)

const (
	// scriptGrace is how long a server that is stopping waits for scripts, and callGrace for all calls.
	scriptGrace = 10 * time.Second
	callGrace   = scriptGrace + 2*time.Second
	// closeGrace is how long the services then have to save what they have.
	closeGrace = 5 * time.Second
)

// A Server is a running process.
type Server struct {
	config    Config
	keys      keys
	tls       *tls.Config
	telemetry *telemetry.Telemetry
	peers     *peerconn.Pool
	channel   *rpc.Channel
	budget    *budget.Budget
	own       ownPorts
	apps      *apphost.Pattern

	services
	listeners
	servers servers
	health  *health

	// draining ends when long calls, such as tails, must end. running ends later, and stops the background work.
	draining, running context.Context
	drain, halt       context.CancelFunc
	background        sync.WaitGroup
	started           chan struct{}
	// closers undo what has been opened, and are called last first. The store is closed after them.
	closers []func(context.Context)
}

// Start returns a server once it can serve. In a cluster that waits for the streams service, for as long
// as ctx lasts, and /healthz answers meanwhile.
func Start(ctx context.Context, config Config) (*Server, error) {
	if err := config.Check(); err != nil {
		return nil, err
	}
	s := &Server{config: config, health: newHealth(), started: make(chan struct{}), servers: servers{failed: make(chan error, maxPorts)}}
	s.draining, s.drain = context.WithCancel(context.Background())
	s.running, s.halt = context.WithCancel(context.Background())
	for _, step := range []func(context.Context) error{s.prepare, s.listen, s.findApps, s.openStore, s.assemble, s.serve, s.startServices, s.announce} {
		if err := step(ctx); err != nil {
			now, cancel := context.WithCancel(ctx)
			cancel()
			_ = s.Stop(now) // The error of the step matters more.
			return nil, err
		}
	}
	return s, nil
}

// prepare reads the certificates and the keys, and makes the channel that the services will be put on.
func (s *Server) prepare(ctx context.Context) (err error) {
	s.budget = budget.New(cmp.Or(int64(s.config.Limits.Memory)<<20, budget.Default()))
	debug.SetMemoryLimit(min(s.budget.Heap, debug.SetMemoryLimit(-1))) // A lower GOMEMLIMIT stands.
	var calling *tls.Config
	if s.tls, calling, err = loadTLS(&s.config); err != nil {
		return err
	}
	if s.keys, err = readKeys(&s.config); err != nil {
		return err
	}
	name := "itx"
	if len(s.config.Services) == 1 {
		name += "-" + s.config.Services[0]
	}
	if s.telemetry, err = telemetry.New(ctx, name, s.config.Version, s.config.Log); err != nil {
		return err
	}
	s.peers = peerconn.NewPool(s.keys.cluster, calling)
	s.channel = rpc.NewChannel(s.peers, s.telemetry.Observe, s.config.Log)
	s.channel.LimitRate(s.config.Limits.MaxRate)
	s.onClose(func(ctx context.Context) {
		s.peers.Close()
		if err := s.telemetry.Close(ctx); err != nil {
			s.config.Log.Warn("the last traces were not exported", "error", err)
		}
	})
	return nil
}

func (s *Server) onClose(f func(context.Context)) { s.closers = append(s.closers, f) }

// announce lets users in, and publishes the addresses in the log and the data folder.
func (s *Server) announce(ctx context.Context) error {
	close(s.started)
	s.health.start(ctx)
	attrs := []any{"services", strings.Join(s.config.Services, ","), "http", s.URL(), "grpc", s.GRPC()}
	if s.config.Data == nil {
		s.background.Go(func() { s.health.watch(s.running) })
		s.config.Log.Info("serving", append(attrs, "advertise", s.advertised)...)
		return nil
	}
	var certificate string
	if s.tls != nil {
		certificate, _ = filepath.Abs(s.config.TLS.Cert) // It has been read, so there is a working directory.
	}
	if err := s.config.Data.Publish(s.URL(), s.GRPC(), certificate); err != nil {
		return err
	}
	s.config.Log.Info("serving", append(attrs, "data", s.config.Data.Dir)...)
	return nil
}

// Failed delivers the error of a port that can serve no more.
func (s *Server) Failed() <-chan error { return s.servers.failed }

// Stop takes no more calls, waits for those under way, hands the shards over and closes the store.
// If ctx ends, it stops waiting and still closes all. The data folder stays the caller's.
func (s *Server) Stop(ctx context.Context) (err error) {
	s.health.stop()
	if s.config.Data != nil {
		err = s.config.Data.Publish("", "", "")
	}
	calls, cancelCalls := context.WithTimeout(ctx, callGrace)
	defer cancelCalls()
	var doors sync.WaitGroup
	doors.Go(func() { s.servers.closePublic(calls) })
	s.drainServices(calls)
	s.drain()
	doors.Wait()
	if s.egress != nil {
		s.egress.DrainRenewals(ctx)
	}
	stopGRPC(calls, s.servers.cluster)
	s.halt()
	s.background.Wait()

	closing, cancelClosing := context.WithTimeout(context.WithoutCancel(ctx), closeGrace)
	defer cancelClosing()
	for _, undo := range slices.Backward(s.closers) {
		undo(closing)
	}
	if s.store != nil {
		err = errors.Join(err, s.store.Close())
	}
	return err
}
