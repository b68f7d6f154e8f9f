package testenv

import (
	"errors"
	"math/rand/v2"
	"net"
	"strconv"
)

// These lie below the kernel's ephemeral ports, so no connection or listener on port 0 takes one while its server is down.
const (
	firstPort = 12000
	lastPort  = 32000
)

// A Port is a loopback TCP port that is reserved for one server, across its restarts. It holds the UDP
// port of the same number, which keeps ReservePort in any process on this machine from choosing it again.
type Port struct {
	number int
	claim  net.PacketConn
}

// ReservePort returns a port on which nothing listens.
func ReservePort() (_ *Port, err error) {
	for range 100 {
		p := &Port{number: firstPort + rand.IntN(lastPort-firstPort)} //nolint:gosec // No secret.
		if p.claim, err = net.ListenPacket("udp", p.Addr()); err != nil {
			continue
		}
		var probe net.Listener
		if probe, err = net.Listen("tcp", p.Addr()); err == nil {
			return p, probe.Close()
		}
		p.Release()
	}
	return nil, errors.Join(errors.New("no loopback port is free"), err)
}

// Addr returns the host and port.
func (p *Port) Addr() string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(p.number)) }

// Release ends the reservation. It may be called more than once.
func (p *Port) Release() { _ = p.claim.Close() }
