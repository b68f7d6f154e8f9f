package sql

import (
	"bytes"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

// A fault is what a proxy does to a request.
type fault int

const (
	loseRequest fault = iota // cut the connection instead of passing the request on
	loseReply                // pass the request on, and cut the connection when the reply comes
	freeze                   // pass on all but the request's last bytes, and then nothing
)

// A trap springs on the first request that contains its marker.
type trap struct {
	marker string
	fault  fault
	held   int // the bytes that freeze holds back
	sprung chan struct{}
}

// A proxy stands between a store and its database, on loopback.
type proxy struct {
	url      string
	listener net.Listener
	trap     atomic.Pointer[trap]
	rewrite  atomic.Pointer[func(request []byte) []byte]
	closed   atomic.Bool
	received atomic.Int64 // bytes from the database

	mu    sync.Mutex
	conns []net.Conn
}

func newProxy(t *testing.T, database string) *proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	var p proxy
	var target string
	p.url = editURL(t, database, func(u *url.URL) { target, u.Host = u.Host, listener.Addr().String() })
	p.listener = listener
	t.Cleanup(p.close)
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go p.serve(client, target)
		}
	}()
	return &p
}

// arm sets the trap, and returns a channel that closes when it has sprung.
func (p *proxy) arm(marker string, fault fault, held int) <-chan struct{} {
	next := &trap{marker, fault, held, make(chan struct{})}
	p.trap.Store(next)
	return next.sprung
}

// close cuts every connection and takes no more.
func (p *proxy) close() {
	p.closed.Store(true) // No request slips through while the others are cut.
	_ = p.listener.Close()
	p.cut()
}

// cut closes every connection so far.
func (p *proxy) cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.conns {
		_ = conn.Close()
	}
}

func (p *proxy) serve(client net.Conn, target string) {
	server, err := net.Dial("tcp", target)
	if err != nil {
		_ = client.Close()
		return
	}
	p.mu.Lock()
	p.conns = append(p.conns, client, server)
	p.mu.Unlock()

	var deaf atomic.Bool
	frozen := false
	go relay(server, client, func(reply []byte) ([]byte, bool) {
		p.received.Add(int64(len(reply)))
		return reply, !deaf.Load()
	})
	relay(client, server, func(request []byte) ([]byte, bool) {
		if frozen || p.closed.Load() {
			return nil, true
		}
		if rewrite := p.rewrite.Load(); rewrite != nil {
			request = (*rewrite)(request)
		}
		armed := p.trap.Load()
		if armed == nil || !bytes.Contains(request, []byte(armed.marker)) || !p.trap.CompareAndSwap(armed, nil) {
			return request, true
		}
		defer close(armed.sprung)
		deaf.Store(armed.fault == loseReply)
		frozen = armed.fault == freeze
		return request[:len(request)-armed.held], armed.fault != loseRequest
	})
}

// relay copies what filter lets through, until it says to stop or either side fails. Then it closes both.
func relay(from, to net.Conn, filter func([]byte) ([]byte, bool)) {
	defer func() { _, _ = from.Close(), to.Close() }()
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		data, ok := filter(buffer[:n])
		if !ok {
			return
		}
		if _, err := to.Write(data); err != nil {
			return
		}
	}
}
