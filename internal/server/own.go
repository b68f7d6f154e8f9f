package server

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/errs"
	"github.com/itx/itx/internal/ident"
	"github.com/itx/itx/internal/rpc"
	"github.com/itx/itx/internal/store"
	"github.com/itx/itx/internal/wait"
)

const (
	// portsService is the name under which the store lists the processes' addresses.
	portsService = "ports"
	portsTTL     = time.Minute
)

// ownPorts knows where itx listens, so that egress never dials it. In a cluster, each process tells a
// replica of egress, and those tell one another through the store.
type ownPorts struct {
	listeners []netip.AddrPort
	leases    store.Leases
	announced atomic.Pointer[[]netip.AddrPort]
}

func (o *ownPorts) has(address netip.AddrPort) bool {
	addr := address.Addr().WithZone("").Unmap()
	if all := o.announced.Load(); all != nil && slices.Contains(*all, netip.AddrPortFrom(addr, address.Port())) {
		return true
	}
	return slices.ContainsFunc(o.listeners, func(l netip.AddrPort) bool {
		return l.Port() == address.Port() &&
			(l.Addr() == addr || l.Addr().IsUnspecified() && (addr.IsLoopback() || slices.Contains(hostAddresses(), addr)))
	})
}

func hostAddresses() (addrs []netip.Addr) {
	found, _ := net.InterfaceAddrs() // A host that cannot list them has loopback left to go by.
	for _, a := range found {
		if prefix, err := netip.ParsePrefix(a.String()); err == nil {
			addrs = append(addrs, prefix.Addr().Unmap())
		}
	}
	return addrs
}

func (o *ownPorts) rpc(leases store.Leases) rpc.Service {
	o.leases = leases
	anywhere := func(context.Context, proto.Message) (string, error) { return "", nil }
	return rpc.Service{Desc: &itxv1.PortsService_ServiceDesc, Impl: portsServer{own: o}, Internal: true, Route: anywhere}
}

type portsServer struct {
	itxv1.UnsafePortsServiceServer
	own *ownPorts
}

// Announce implements [itxv1.PortsServiceServer].
func (s portsServer) Announce(ctx context.Context, request *itxv1.AnnounceRequest) (*itxv1.AnnounceResponse, error) {
	process := store.Replica{ID: request.GetProcess(), Address: strings.Join(request.GetAddresses(), " ")}
	processes, err := s.own.leases.Announce(ctx, portsService, process, portsTTL)
	if err != nil {
		return nil, errPortsUnrecorded
	}
	var all []netip.AddrPort
	for _, process := range processes {
		for text := range strings.FieldsSeq(process.Address) {
			if address, err := netip.ParseAddrPort(text); err == nil {
				all = append(all, address)
			}
		}
	}
	s.own.announced.Store(&all)
	return &itxv1.AnnounceResponse{}, nil
}

var errPortsUnrecorded error = errs.Unavailable.Errorf("egress has not recorded where this process listens")

// sharePorts keeps this process's addresses announced, and makes it unready until they first are. A replica
// of egress learns the others' by the same call, so it makes that often.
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
			if pause = portsTTL / 6; err != nil || s.egress != nil {
				pause = checkEvery
			}
		}
	})
}
