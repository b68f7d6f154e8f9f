package topology

import (
	"errors"
	"math/rand/v2"
	"net"
	"strconv"
)

// The kernel gives out no port of this range by itself, so one stays free while its process restarts.
const (
	firstPort = 12000
	lastPort  = 32000
)

// reserve returns a free loopback address. Until the deployment stops, it holds the UDP port with the
// same number, which keeps other deployments on this machine from choosing it.
func (d *Deployment) reserve() (address string, err error) {
	for range 100 {
		address = net.JoinHostPort("127.0.0.1", strconv.Itoa(firstPort+rand.IntN(lastPort-firstPort))) //nolint:gosec // No secret.
		var claim net.PacketConn
		if claim, err = net.ListenPacket("udp", address); err != nil {
			continue
		}
		d.ports = append(d.ports, claim)
		var listener net.Listener
		if listener, err = net.Listen("tcp", address); err == nil {
			return address, listener.Close()
		}
	}
	return "", errors.Join(errors.New("no loopback port is free"), err)
}
