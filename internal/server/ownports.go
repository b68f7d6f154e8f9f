package server

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/store"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/rpc"
)

const (
	// portsService is the name under which the store lists the processes' addresses.
	portsService = "ports"
	portsTTL     = time.Minute
)

// ownPorts knows where itx listens, so that egress never dials it. In a cluster, each process has a replica of
// egress record its addresses in the store.
type ownPorts struct {
	itxv1.UnsafePortsServiceServer
	listeners []netip.AddrPort
	leases    store.Leases
}

// has reports whether any process of the deployment listens at an address. It asks the store each time, since a
// cached list could miss a process that has just become ready.
func (o *ownPorts) has(ctx context.Context, address netip.AddrPort) (bool, error) {
	addr := address.Addr().WithZone("").Unmap()
	if slices.ContainsFunc(o.listeners, func(l netip.AddrPort) bool {
		return l.Port() == address.Port() &&
			(l.Addr() == addr || l.Addr().IsUnspecified() && (addr.IsLoopback() || slices.Contains(hostAddresses(), addr)))
	}) {
		return true, nil
	}
	processes, err := o.leases.Replicas(ctx, portsService)
	text := netip.AddrPortFrom(addr, address.Port()).String()
	return slices.ContainsFunc(processes, func(process store.Replica) bool {
		return slices.Contains(strings.Fields(process.Address), text)
	}), err
}

func hostAddresses() (addrs []netip.Addr) {
	found, _ := net.InterfaceAddrs() // If they cannot be listed, loopback is still recognised.
	for _, a := range found {
		if prefix, err := netip.ParsePrefix(a.String()); err == nil {
			addrs = append(addrs, prefix.Addr().Unmap())
		}
	}
	return addrs
}

// rpc returns the service by which the other processes announce their addresses, and sets where those are kept.
func (o *ownPorts) rpc(leases store.Leases) rpc.Service {
	o.leases = leases
	return rpc.Service{Desc: &itxv1.PortsService_ServiceDesc, Impl: o, Internal: true, Route: rpc.Anywhere}
}

// Announce implements [itxv1.PortsServiceServer].
func (o *ownPorts) Announce(ctx context.Context, request *itxv1.AnnounceRequest) (*itxv1.AnnounceResponse, error) {
	process := store.Replica{ID: request.GetProcess(), Address: strings.Join(request.GetAddresses(), " ")}
	if o.leases.Announce(ctx, portsService, process, portsTTL) != nil {
		return nil, errPortsUnrecorded
	}
	return &itxv1.AnnounceResponse{}, nil
}

var errPortsUnrecorded error = errs.Unavailable.Errorf("egress has not recorded where this process listens")

// sharePorts keeps this process's addresses announced, and makes it unready until they first are.
func (s *Server) sharePorts() {
	request := &itxv1.AnnounceRequest{Process: ident.New("")}
	for _, l := range s.own.listeners {
		addrs := []netip.Addr{l.Addr()}
		if l.Addr().IsUnspecified() {
			addrs = hostAddresses()
		}
		for _, addr := range addrs {
			request.Addresses = append(request.Addresses, netip.AddrPortFrom(addr, l.Port()).String())
		}
	}
	var recorded atomic.Bool
	s.health.need(func(context.Context) error {
		if !recorded.Load() {
			return errPortsUnrecorded
		}
		return nil
	})
	ports := itxv1.NewPortsServiceClient(s.channel)
	s.background.Go(func() {
		for pause := time.Duration(0); wait.For(s.running, pause) == nil; {
			ctx, cancel := context.WithTimeout(s.running, checkTimeout)
			_, err := ports.Announce(ctx, request)
			cancel()
			recorded.CompareAndSwap(false, err == nil)
			pause = portsTTL / 6
			if err != nil {
				pause = checkEvery
			}
		}
	})
}
