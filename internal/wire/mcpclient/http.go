package mcpclient

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"mime"
	"net/http"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/limits"
	"github.com/itx/itx/internal/wire/sse"
	"github.com/itx/itx/internal/wire/value"
)

// OwnHeaders are those that the transport sets.
var OwnHeaders = []string{"accept", "content-type", "last-event-id", "mcp-method", "mcp-name", "mcp-protocol-version", "mcp-session-id"}

// Unauthorized is the reason of the error for a server that wants credentials, or other ones.
const Unauthorized errs.Reason = "unauthorized"

// HTTP is the streamable HTTP transport. As a function, it makes one request to the server's URL.
type HTTP func(ctx context.Context, method string, headers [][2]string, body []byte) (*http.Response, error)

const (
	cancelTime = 5 * time.Second
	// maxResumes is how often in a row a stream is opened again without bringing an event.
	maxResumes = 5
	minRetry   = 50 * time.Millisecond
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
		refused := errs.CapabilityError.Errorf("the MCP server refused the mount's credentials, with the status %d: %.200q", status, text).With("status", status)
		if status == http.StatusUnauthorized {
			return refused.Because(Unauthorized)
		}
		return refused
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
	stream := &sse.Reader{MaxBytes: limits.MountReplyBytes, Retry: time.Second}
	for idle := 0; ; idle++ {
		before := stream.LastID
		if reply, err := h.readEvents(ctx, session, id, stream, body); reply != nil || err != nil {
			return reply, err
		}
		if stream.LastID != before {
			idle = 0
		}
		if stream.LastID == "" || idle >= maxResumes || wait.For(ctx, max(stream.Retry, minRetry)) != nil {
			return nil, cmp.Or(context.Cause(ctx), errHungUp)
		}
		response, err := h.do(ctx, http.MethodGet, session, nil, [2]string{"last-event-id", stream.LastID})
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

// readEvents reads and closes one body of a stream, and answers the server's requests in it. It returns the response
// with an id, or nil if the body ends or breaks first.
func (h HTTP) readEvents(ctx context.Context, session *Session, id jsonrpc.ID, stream *sse.Reader, body io.ReadCloser) (*jsonrpc.Response, error) {
	defer body.Close() //nolint:errcheck // It is only read.
	for data, err := range stream.Events(body) {
		if errors.Is(err, sse.ErrTooLong) {
			return nil, errTooLarge
		}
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
	return nil, nil
}
