package outbound

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/coder/websocket"

	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/chunked"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

const maxMessageBytes = 16 << 20

// A WebSocket is a round trip that upgrades. After a response of 101, each line of either body is a message.
type WebSocket struct {
	Transport http.RoundTripper
	// Messages is what to send. It is read only once the server has upgraded, and its end does not close
	// the socket: closing the response's body does.
	Messages io.Reader
	// OnPong is called each time that the server answers a ping.
	OnPong       func()
	PingInterval time.Duration
	// Outgoing, if set, rewrites each message that is sent, and its error ends the socket. Incoming must then be set
	// too, and rewrites each message and error that comes back.
	Outgoing func(message []byte) ([]byte, error)
	Incoming func(text string) string
}

// RoundTrip implements [http.RoundTripper]. A response other than 101 is returned as it came.
func (w WebSocket) RoundTrip(request *http.Request) (*http.Response, error) {
	header := request.Header.Clone()
	protocols := strings.Fields(strings.ReplaceAll(strings.Join(header.Values("Sec-WebSocket-Protocol"), " "), ",", " "))
	header.Del("Sec-WebSocket-Extensions")
	attempt := &handshake{transport: w.Transport}
	conn, response, err := websocket.Dial(request.Context(), request.URL.String(), &websocket.DialOptions{
		HTTPClient: &http.Client{Transport: attempt}, HTTPHeader: header, Subprotocols: protocols,
	})
	if attempt.declined != nil || attempt.err != nil {
		return attempt.declined, attempt.err
	}
	if err != nil {
		return nil, err
	}
	conn.SetReadLimit(maxMessageBytes)
	s := &socket{conn: conn, outgoing: w.Outgoing, incoming: w.Incoming}
	if w.Outgoing == nil {
		s.outgoing, s.incoming = func(message []byte) ([]byte, error) { return message, nil }, func(text string) string { return text }
	}
	s.ctx, s.fail = context.WithCancelCause(request.Context())
	go s.send(w.Messages)
	go func() {
		for wait.For(s.ctx, w.PingInterval) == nil && conn.Ping(s.ctx) == nil {
			w.OnPong()
		}
	}()
	response.Body, response.ContentLength = &chunked.Reader{Next: s.receive, Stop: s.close}, -1
	return response, nil
}

// A handshake hides failed upgrades from the WebSocket library, which would put the URL, with any secret in
// it, in its error, and truncate the body of a refusal.
type handshake struct {
	transport http.RoundTripper
	declined  *http.Response
	err       error
}

func (h *handshake) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := h.transport.RoundTrip(request)
	if err == nil && response.StatusCode == http.StatusSwitchingProtocols {
		return response, nil
	}
	h.declined, h.err = response, err
	return nil, errors.New("not upgraded")
}

// A socket turns lines into messages, and messages into lines.
type socket struct {
	conn *websocket.Conn
	ctx  context.Context
	fail context.CancelCauseFunc

	outgoing func([]byte) ([]byte, error)
	incoming func(string) string
}

func (s *socket) send(messages io.Reader) {
	lines := bufio.NewScanner(messages)
	lines.Buffer(nil, maxMessageBytes)
	for lines.Scan() && lines.Err() == nil { // After an error, the last line is not whole.
		message, err := s.outgoing(lines.Bytes())
		if err != nil {
			s.fail(err)
			return
		}
		if s.conn.Write(s.ctx, websocket.MessageText, message) != nil {
			return // receive reports it.
		}
	}
	if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
		s.fail(errs.LimitExceeded.Errorf("a WebSocket message is over the limit of %d MiB", maxMessageBytes>>20))
	} else if err != nil {
		s.fail(err)
	}
}

// receive returns the next message as a line.
func (s *socket) receive() ([]byte, error) {
	_, message, err := s.conn.Read(s.ctx)
	switch status := websocket.CloseStatus(err); {
	case status == websocket.StatusNormalClosure || status == websocket.StatusNoStatusRcvd:
		return nil, io.EOF
	case s.ctx.Err() != nil:
		return nil, context.Cause(s.ctx)
	case errors.Is(err, io.EOF):
		return nil, io.ErrUnexpectedEOF
	case status != -1:
		return nil, errors.New(s.incoming(err.Error())) // It quotes the server's reason for closing.
	case err != nil:
		return nil, err
	}
	message = bytes.TrimSuffix([]byte(s.incoming(string(message))), []byte("\n"))
	if bytes.Contains(message, []byte("\n")) {
		if value.Value(message).Check() != nil {
			return nil, errs.CapabilityError.Errorf("a WebSocket message has several lines and is not JSON, so it cannot be passed on as one line")
		}
		message = bytes.ReplaceAll(message, []byte("\n"), []byte(" "))
	}
	return append(message, '\n'), nil
}

func (s *socket) close() {
	s.fail(nil)
	_ = s.conn.CloseNow() // It fails only if the connection has ended already.
}
