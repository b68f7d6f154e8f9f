package capnweb

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/coder/websocket"

	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/capnweb"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/limits"
)

const (
	pingEvery = 4 * time.Second
	// idleTimeout is how long a peer may send nothing, not even a pong, before it counts as gone.
	idleTimeout = 12 * time.Second
	// frameBytes cuts a large message into frames, between which a ping can go.
	frameBytes   = 64 << 10
	abortTimeout = time.Second
)

var (
	errPeerGone   error = errs.Unavailable.Errorf("the provider disconnected during the call, which may or may not have taken effect")
	errPeerSilent error = errs.Unavailable.Errorf("the peer answered no ping for %v", idleTimeout)
)

// A socket carries a Cap'n Web session.
type socket struct {
	conn *websocket.Conn
	idle *time.Timer
}

// accept returns nil if the handshake is faulty, and has then answered it.
func accept(w http.ResponseWriter, r *http.Request) *socket {
	conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{
		Subprotocols: []string{capnweb.NamesProtocol, plainProtocol},
		// A page of any origin may connect with a token that it has. The origin of a cookie has been checked.
		InsecureSkipVerify: true,
	})
	if err != nil {
		return nil
	}
	conn.SetReadLimit(-1) // receive has the limit, so that the peer is told of it.
	return &socket{conn: conn}
}

// serve returns why the session ended. The socket's own operations have no context, since the end of one
// would close the socket before the peer is told why.
func (s *socket) serve(session *capnweb.Session) error {
	ctx := session.Context()
	s.idle = time.AfterFunc(idleTimeout, func() { session.Close(errPeerSilent) })
	defer s.idle.Stop()
	go func() {
		for wait.For(ctx, pingEvery) == nil && s.conn.Ping(context.Background()) == nil {
			s.idle.Reset(idleTimeout)
		}
	}()
	go func() {
		err := s.receive(session)
		session.EndInput(errPeerGone)
		session.Close(err)
	}()
	go s.send(session)
	<-ctx.Done()
	return context.Cause(ctx)
}

func (s *socket) receive(session *capnweb.Session) error {
	var message bytes.Buffer
	for {
		_, r, err := s.conn.Reader(context.Background())
		if err == nil {
			_, err = message.ReadFrom(io.LimitReader(progress{r, s.idle}, limits.MessageBytes+1))
		}
		if err != nil {
			return errPeerGone
		}
		if err := session.Receive(message.Bytes()); err != nil {
			return err
		}
		message.Reset()
		if message.Cap() > frameBytes {
			message = bytes.Buffer{}
		}
	}
}

// progress counts each part of a message as a sign of life, since a pong may be stuck behind the rest.
type progress struct {
	io.Reader
	idle *time.Timer
}

func (p progress) Read(into []byte) (int, error) {
	n, err := p.Reader.Read(into[:min(len(into), frameBytes)])
	if n > 0 {
		p.idle.Reset(idleTimeout)
	}
	return n, err
}

// send goes on until the session ends. If a write fails, receive finds the socket closed.
func (s *socket) send(session *capnweb.Session) {
	for {
		messages, err := session.Next(context.Background())
		for i := 0; err == nil && i < len(messages); i++ {
			err = s.write(messages[i])
		}
		if err != nil {
			return
		}
	}
}

func (s *socket) write(message []byte) error {
	if len(message) <= frameBytes {
		return s.conn.Write(context.Background(), websocket.MessageText, message)
	}
	w, err := s.conn.Writer(context.Background(), websocket.MessageText)
	if err != nil {
		return err
	}
	for frame := range slices.Chunk(message, frameBytes) {
		if _, err := w.Write(frame); err != nil {
			return err
		}
	}
	return w.Close()
}

// abort tells the peer why its session ends, if it still listens, and closes the socket.
func (s *socket) abort(cause error) {
	ctx, stop := context.WithTimeout(context.Background(), abortTimeout)
	defer stop()
	if s.conn.Write(ctx, websocket.MessageText, capnweb.Abort(cause)) == nil {
		_ = s.conn.Close(websocket.StatusNormalClosure, "") // It waits a few seconds for the peer to have read all.
	}
	_ = s.conn.CloseNow() // It fails only if the socket is closed already.
}
