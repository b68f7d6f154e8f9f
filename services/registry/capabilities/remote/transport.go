package remote

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"

	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/capnweb"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

const (
	// chunkBytes is the most that one read of the request's body gives.
	chunkBytes = 256 << 10
	// refusalBytes is how much of a refusal is read.
	refusalBytes = 64 << 10
)

// errWantsSocket says that a server takes no batch, and so has run nothing of it.
var errWantsSocket = errors.New("the server takes only WebSockets")

// post sends what the session has as one batch, and gives it the reply.
func (d dialer) post(ctx context.Context, session *capnweb.Session) error {
	request := d.request
	request.Method, request.Redirect = http.MethodPost, "manual" // A redirect could turn it into a GET, or send it twice.
	request.Body = value.OfBody(bytes.Join(session.Take(), []byte("\n")))
	response, body, err := d.fetch(ctx, request)
	if err != nil {
		return err
	}
	defer body.Close() //nolint:errcheck // It is only read.
	if response.Status != http.StatusOK {
		return refusal(response, body, http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusUpgradeRequired)
	}
	session.EndInput(cmp.Or(feed(session, body), error(errs.CapabilityError.Errorf(
		"the remote server's batch ended before its answer did; if that streams, use a ws:// or wss:// URL"))))
	return nil
}

// upgrade opens a WebSocket that carries the session until either ends.
func (d dialer) upgrade(session *capnweb.Session) error {
	ctx := session.Context()
	request := d.request
	request.Method, request.Headers = http.MethodGet, append(slices.Clip(request.Headers), [2]string{"upgrade", "websocket"})
	request.Body = d.sessions.Export(ctx, outgoing(session)).Value()
	response, body, err := d.fetch(ctx, request)
	if err != nil {
		return err
	}
	if response.Status != http.StatusSwitchingProtocols {
		defer body.Close() //nolint:errcheck // It is only read.
		return refusal(response, body)
	}
	go func() {
		defer body.Close() //nolint:errcheck // It is only read.
		err := cmp.Or(feed(session, body), error(errs.Unavailable.Errorf("the remote server disconnected; a call in flight may or may not have taken effect")))
		session.EndInput(err)
	}()
	return nil
}

func (d dialer) fetch(ctx context.Context, request value.Request) (value.Response, io.ReadCloser, error) {
	depth := strconv.Itoa(int(auth.From(ctx).GetDepth()))
	request.Headers = append(slices.Clip(request.Headers), [2]string{capnweb.DepthHeader, depth})
	return d.fetcher.Fetch(ctx, d.call.Mount, request)
}

// outgoing serves a streamed body that has the session's messages, one to a line.
func outgoing(session *capnweb.Session) capnweb.Serve {
	turn := make(chan struct{}, 1)
	var unread []byte
	return func(ctx context.Context, path []string, _ []value.Value) (value.Value, error) {
		if len(path) != 1 || path[0] != "read" {
			return "", nil
		}
		select {
		case turn <- struct{}{}:
			defer func() { <-turn }()
		case <-ctx.Done():
			return "", context.Cause(ctx)
		}
		if len(unread) == 0 {
			messages, err := session.Next(ctx)
			if session.Context().Err() != nil {
				return value.Null, nil
			}
			if err != nil {
				return "", err
			}
			unread = append(bytes.Join(messages, []byte("\n")), '\n')
		}
		chunk := unread[:min(len(unread), chunkBytes)]
		unread = unread[len(chunk):]
		return value.OfBytes(chunk), nil
	}
}

// feed gives the session each line of a body. It returns nil at the body's end.
func feed(session *capnweb.Session, body io.Reader) error {
	lines := bufio.NewScanner(body)
	lines.Buffer(nil, capnweb.MaxMessageBytes+1)
	for lines.Scan() && lines.Err() == nil { // After an error, the last line is not whole.
		if len(bytes.TrimSpace(lines.Bytes())) == 0 {
			continue
		}
		if err := session.Receive(lines.Bytes()); errs.Is(err, errs.BadRequest) {
			return errs.CapabilityError.Errorf("the remote server's reply is %s", errs.From(err).Message)
		} else if err != nil {
			return err
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return capnweb.ErrTooLarge
	}
	return lines.Err()
}

// refusal returns the error of a response that is not Cap'n Web. That of another itx keeps its code.
func refusal(response value.Response, body io.Reader, wantsSocket ...int) error {
	text, _ := io.ReadAll(io.LimitReader(body, refusalBytes)) // The status says enough.
	var known errs.Error
	if value.Value(text).Decode(&known) == nil && known.Code.Known() && known.Code.HTTPStatus() == response.Status {
		return known.Prefixf("the remote server")
	}
	if slices.Contains(wantsSocket, response.Status) {
		return errWantsSocket
	}
	code := errs.CapabilityError
	switch response.Status {
	case http.StatusUnauthorized:
		code = errs.Unauthenticated
	case http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		code = errs.Unavailable
	}
	return code.Errorf("the remote server answered with the status %d, and not with Cap'n Web: %.200q", response.Status, text).With("status", response.Status)
}
