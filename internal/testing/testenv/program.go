package testenv

import (
	"context"
	"net"
	"syscall"
)

// A Program is any server that listens on one TCP port.
type Program struct{ server }

// StartProgram starts a server with the arguments that args makes of its address and its folder, and waits
// until it accepts a connection.
func StartProgram(ctx context.Context, program string, args func(addr, dir string) []string) (*Program, error) {
	p := new(Program)
	p.server = server{program: program, args: func() []string { return args(p.Addr(), p.dir) }, ready: p.accepts, abort: syscall.SIGKILL}
	if err := p.create(ctx, nil); err != nil {
		return nil, err
	}
	return p, nil
}

func (s *server) accepts(ctx context.Context) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.Addr())
	if err != nil {
		return err
	}
	return conn.Close()
}
