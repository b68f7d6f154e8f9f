package mcpclient

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"iter"
	"mime"
	"net/http"
	"strconv"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/limits"
	"github.com/itx/itx/internal/wire/value"
)

// OwnHeaders are those that the transport sets.
var OwnHeaders = []string{"accept", "content-type", "last-event-id", "mcp-method", "mcp-name", "mcp-protocol-version", "mcp-session-id"}

// HTTP is the streamable HTTP transport. As a function, it makes one request to the server's URL.
type HTTP func(ctx context.Context, method string, headers [][2]string, body []byte) (*http.Response, error)

const (
	cancelTime = 5 * time.Second
	// maxResumes is how often in a row a stream is opened again without bringing an event.
	maxResumes = 5
)

var (
	errTooLarge error = errs.LimitExceeded.Errorf("the MCP server's reply is over the limit of %d MiB", limits.MountReplyBytes>>20)
	errHungUp   error = errs.Unavailable.Errorf("the MCP server hung up before it answered; the call may or may not have taken effect")
)

func (h HTTP) do(ctx context.Context, method string, session *Session, message jsonrpc.Message, headers ...[2]string) (_ *http.Response, err error) {
	var body []byte
	all := append([][2]string{{"accept", "application/json, text/event-stream"}}, headers...)
	if message != nil {
		if body, err = jsonrpc.EncodeMessage(message); err != nil {
			return nil, err
		}
		all = append(all, [2]string{"content-type", "application/json"})
	}
	for _, header := range [][2]string{{"mcp-protocol-version", session.Version}, {"mcp-session-id", session.ID}} {
		if header[1] != "" {
			all = append(all, header)
		}
	}
	return h(ctx, method, all, body)
}

// notify sends a message that expects no response.
func (h HTTP) notify(ctx context.Context, session *Session, message jsonrpc.Message) error {
	response, err := h.do(ctx, http.MethodPost, session, message)
	if err != nil {
		return err
	}
	return response.Body.Close()
}

// Exchange implements [Transport].
func (h HTTP) Exchange(ctx context.Context, request Request) (result value.Value, sessionID string, err error) {
	if !request.IsCall() {
		return "", "", h.notify(ctx, request.Session, request.Request)
	}
	if request.Session.ID != "" { // Without a session, closing the request cancels it.
		defer context.AfterFunc(ctx, func() {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cancelTime)
			defer cancel()
			_ = h.notify(ctx, request.Session, request.cancellation().Request) // No one waits for it.
		})()
	}
	response, err := h.do(ctx, http.MethodPost, request.Session, request.Request, request.Headers...)
	if err != nil {
		return "", "", err
	}
	defer response.Body.Close() //nolint:errcheck // It is only read.
	if response.StatusCode/100 != 2 {
		return "", "", failureOf(response, request.Session)
	}
	session := *request.Session
	session.ID = cmp.Or(session.ID, response.Header.Get("Mcp-Session-Id"))
	var reply *jsonrpc.Response
	if mediaType, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type")); mediaType == "text/event-stream" {
		reply, err = h.await(ctx, &session, request.ID, response.Body)
	} else {
		reply, err = readReply(response.Body)
	}
	if err != nil {
		return "", "", err
	}
	return value.Value(reply.Result), session.ID, reply.Error
}

func readReply(body io.Reader) (*jsonrpc.Response, error) {
	text, err := io.ReadAll(io.LimitReader(body, limits.MountReplyBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > limits.MountReplyBytes {
		return nil, errTooLarge
	}
	message, _ := jsonrpc.DecodeMessage(text) // What is malformed is no response.
	if reply, ok := message.(*jsonrpc.Response); ok {
		return reply, nil
	}
	return nil, errs.CapabilityError.Errorf("the server's reply is not MCP: %.200q", text)
}

// failureOf returns the error of a response whose status is not a success.
func failureOf(response *http.Response, session *Session) error {
	status := response.StatusCode
	text, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10)) // The status says enough.
	var err error = errs.CapabilityError.Errorf("the server answered with the status %d, and not with MCP over streamable HTTP: %.200q", status, text).With("status", status)
	var theirs *jsonrpc.Error
	if reply, _ := readReply(bytes.NewReader(text)); reply != nil && errors.As(reply.Error, &theirs) {
		err = theirs
	}
	switch status {
	case http.StatusUnauthorized, http.StatusForbidden:
		return errs.CapabilityError.Errorf("the MCP server refused the mount's credentials, with the status %d: %.200q", status, text).With("status", status)
	case http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return errs.Unavailable.Errorf("the MCP server answered with the status %d", status).With("status", status)
	case http.StatusNotFound, http.StatusBadRequest:
		// The protocol has 404 for a session that has ended, and many servers say 400. A server that has changed
		// its revision uses either status to reject the old one, or to say that it now needs a session.
		if session.ID != "" || theirs == nil || theirs.Code == mcp.CodeUnsupportedProtocolVersion || theirs.Code == -32000 {
			return Refusal{err}
		}
	}
	return err
}

// await reads events until one is the response with an id. If the server ends the stream early, it is resumed.
func (h HTTP) await(ctx context.Context, session *Session, id jsonrpc.ID, body io.ReadCloser) (*jsonrpc.Response, error) {
	s := &stream{retry: time.Second}
	for idle := 0; ; idle++ {
		before := s.lastID
		for data := range s.events(body) {
			switch message, _ := jsonrpc.DecodeMessage(data); message := message.(type) { // An event may be empty.
			case *jsonrpc.Response:
				if message.ID == id {
					return message, nil
				}
			case *jsonrpc.Request:
				if message.IsCall() {
					_ = h.notify(ctx, session, answer(message)) // The server says if it cannot go on.
				}
			}
		}
		if s.lastID != before {
			idle = 0
		}
		switch {
		case errors.Is(s.err, bufio.ErrTooLong):
			return nil, errTooLarge
		case s.lastID == "" || idle >= maxResumes || wait.For(ctx, s.retry) != nil:
			return nil, cmp.Or(context.Cause(ctx), errHungUp)
		}
		response, err := h.do(ctx, http.MethodGet, session, nil, [2]string{"last-event-id", s.lastID})
		if err != nil {
			return nil, err
		}
		body = response.Body
		if response.StatusCode != http.StatusOK {
			_ = body.Close() // It was only read.
			return nil, errHungUp
		}
	}
}

// A stream is the state of server-sent events that lasts from one response to the next.
type stream struct {
	lastID string
	retry  time.Duration
	err    error
}

// events yields the data of each event, and then closes the body.
func (s *stream) events(body io.ReadCloser) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		defer body.Close() //nolint:errcheck // It is only read.
		lines := bufio.NewScanner(body)
		lines.Buffer(nil, limits.MountReplyBytes)
		var data []byte
		for id := s.lastID; lines.Scan(); {
			field, text, _ := bytes.Cut(lines.Bytes(), []byte(":"))
			text = bytes.TrimPrefix(text, []byte(" "))
			switch {
			case len(lines.Bytes()) == 0:
				s.lastID = id
				if !yield(data) {
					return
				}
				data = nil
			case string(field) == "data":
				data = append(append(data, text...), '\n')
				if len(data) > limits.MountReplyBytes {
					s.err = bufio.ErrTooLong
					return
				}
			case string(field) == "id":
				id = string(text)
			case string(field) == "retry":
				if ms, err := strconv.ParseUint(string(text), 10, 16); err == nil {
					s.retry = max(time.Duration(ms)*time.Millisecond, 50*time.Millisecond)
				}
			}
		}
		s.err = lines.Err()
	}
}
