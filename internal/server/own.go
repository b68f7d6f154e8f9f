package server

import (
	"net"
	"net/netip"
	"slices"
)

// ownPorts knows where itx listens, so that egress never dials it.
type ownPorts struct {
	listeners []netip.AddrPort
}

func (o *ownPorts) has(address netip.AddrPort) bool {
	addr := address.Addr().WithZone("").Unmap()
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
