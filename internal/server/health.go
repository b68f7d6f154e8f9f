package server

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	grpchealth "google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/itx/itx/gateway/grpcapi"
	"github.com/itx/itx/internal/cluster/routing"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/peerconn"
)

const (
	checkEvery   = time.Second
	checkTimeout = 2 * time.Second
)

var (
	errStarting = errors.New("the server is starting")
	errStopping = errors.New("the server is stopping")
)

// health says whether a process can serve. Anyone can read its errors, so they name no address.
type health struct {
	grpc    *grpchealth.Server
	holders []*shard.Holder
	checks  []func(context.Context) error
	// phase is errStarting or errStopping, and nil in between.
	phase atomic.Pointer[error]
}

func newHealth() *health {
	h := &health{grpc: grpchealth.NewServer()}
	h.phase.Store(&errStarting)
	h.publish(errStarting, errStarting)
	return h
}

func (h *health) needHolder(holder *shard.Holder) { h.holders = append(h.holders, holder) }

func (h *health) need(check func(context.Context) error) { h.checks = append(h.checks, check) }

func (h *health) needRedis(table routing.Table) {
	h.need(func(ctx context.Context) error {
		if table.Ping(ctx) != nil {
			return errors.New("the routing table in Redis does not answer")
		}
		return nil
	})
}

func (h *health) needPeer(service string, conn grpc.ClientConnInterface) {
	peer := grpc_health_v1.NewHealthClient(conn)
	h.need(func(ctx context.Context) error {
		reply, err := peer.Check(ctx, &grpc_health_v1.HealthCheckRequest{Service: peerconn.ReplicaHealth})
		if errs.Is(err, errs.Unauthenticated) {
			return fmt.Errorf("%s refuses this process's %s", service, clusterToken.Variable)
		}
		if reply.GetStatus() != grpc_health_v1.HealthCheckResponse_SERVING {
			return fmt.Errorf("no replica of %s can be reached", service)
		}
		return nil
	})
}

// replica returns an error unless the process can serve its peers.
func (h *health) replica() (err error) {
	if phase := h.phase.Load(); phase != nil {
		return *phase
	}
	for _, holder := range h.holders {
		err = errors.Join(err, holder.Ready())
	}
	return err
}

// ready returns an error unless the process and all that it depends on can serve users.
func (h *health) ready(ctx context.Context) error {
	if err := h.replica(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	faults := make([]error, len(h.checks))
	var checks sync.WaitGroup
	for i, check := range h.checks {
		checks.Go(func() { faults[i] = check(ctx) })
	}
	checks.Wait()
	return errors.Join(faults...)
}

func (h *health) publish(replica, ready error) {
	set := func(name string, err error) {
		status := grpc_health_v1.HealthCheckResponse_SERVING
		if err != nil {
			status = grpc_health_v1.HealthCheckResponse_NOT_SERVING
		}
		h.grpc.SetServingStatus(name, status)
	}
	set(peerconn.ReplicaHealth, replica)
	set("", ready)
	for _, desc := range grpcapi.Services() {
		set(desc.ServiceName, ready)
	}
}

func (h *health) start(ctx context.Context) {
	h.phase.Store(nil)
	h.publish(h.replica(), errStarting) // Peers that wait for this process need not wait for its checks.
	h.publish(h.replica(), h.ready(ctx))
}

// watch keeps the gRPC health service up to date until ctx ends.
func (h *health) watch(ctx context.Context) {
	for wait.For(ctx, checkEvery) == nil {
		h.publish(h.replica(), h.ready(ctx))
	}
}

func (h *health) stop() {
	h.phase.Store(&errStopping)
	h.grpc.Shutdown()
}

func serveAlive(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") }

func (h *health) serveReady(w http.ResponseWriter, r *http.Request) {
	if err := h.ready(r.Context()); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	serveAlive(w, r)
}

// healthService is the gRPC health service. Its watches end with draining, or they would hold up the stop.
type healthService struct {
	*grpchealth.Server
	draining context.Context
}

func (s healthService) Watch(request *grpc_health_v1.HealthCheckRequest, stream grpc_health_v1.Health_WatchServer) error {
	ctx, release := wait.Either(stream.Context(), s.draining)
	defer release()
	return s.Server.Watch(request, healthWatch{stream, ctx})
}

type healthWatch struct {
	grpc_health_v1.Health_WatchServer
	ctx context.Context
}

func (w healthWatch) Context() context.Context { return w.ctx }
