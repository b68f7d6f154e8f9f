// Package mcpclient makes the tools, resources and prompts of an MCP server the members of a capability.
//
// It speaks the protocol's stateless revision, and the earlier ones that begin with `initialize`. A session is plain data,
// with no goroutine. Each request runs under its own caller's context, and results stay JSON text.
package mcpclient

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// The newest revision of each kind.
const (
	stateless = "2026-07-28"
	stateful  = "2025-11-25"
)

// A Session is what a client and a server have agreed. It is immutable.
type Session struct {
	Version, ID  string
	Instructions string
	// Capabilities are the server's, such as "tools".
	Capabilities map[string]value.Value
}

// A Request is a request, or with no id a notification.
type Request struct {
	*jsonrpc.Request
	Session *Session
	// Headers mirror some of the parameters, in the stateless revision over HTTP.
	Headers [][2]string
}

// A Transport carries requests to a server, concurrently.
type Transport interface {
	// Exchange returns a request's result, and the id of any session that the server began for it. A server's own
	// error is a [*jsonrpc.Error].
	Exchange(ctx context.Context, request Request) (result value.Value, sessionID string, err error)
}

// A Refusal says that a server rejected a request without running it, as it does when it has forgotten a session.
type Refusal struct{ error }

func (r Refusal) Unwrap() error { return r.error }

// A Client calls a server. Clients that have the same slot share one session.
type Client struct {
	Transport Transport
	Slot      *Slot
	// Key, if set, names a call that may be made again. Its requests then have the same ids each time.
	Key string
}

var lastID atomic.Int64

// request returns a request's result. It sends it again only if the server refused it because the session had ended.
func (c Client) request(ctx context.Context, method string, params map[string]any, headers ...[2]string) (value.Value, error) {
	for again := false; ; again = true {
		session, fresh, err := c.session(ctx)
		if err != nil {
			return "", err
		}
		result, _, err := c.send(ctx, session, method, params, headers...)
		if _, refused := errors.AsType[Refusal](err); !refused {
			return result, visible(err)
		}
		c.Slot.current.CompareAndSwap(session, nil)
		if fresh || again {
			return "", visible(err)
		}
	}
}

func (c Client) send(ctx context.Context, session *Session, method string, params map[string]any, headers ...[2]string) (value.Value, string, error) {
	request := Request{Request: &jsonrpc.Request{Method: method}, Session: session}
	delete(params, "_meta")
	if session.Version == stateless {
		params["_meta"] = map[string]any{
			mcp.MetaKeyProtocolVersion: stateless, mcp.MetaKeyClientInfo: clientInfo, mcp.MetaKeyClientCapabilities: struct{}{},
		}
		request.Headers = append([][2]string{{"mcp-method", method}}, headers...)
	}
	request.Params = []byte(value.Of(params))
	request.ID, _ = jsonrpc.MakeID(c.idOf(request)) // It fails only for a type that is not a number or a string.
	result, sessionID, err := c.Transport.Exchange(ctx, request)
	return validText(string(result)), sessionID, err
}

// validText returns a server's JSON as a value, which must be UTF-8.
func validText(text string) value.Value {
	if !utf8.ValidString(text) {
		text = strings.ToValidUTF8(text, "\uFFFD")
	}
	return value.Value(text)
}

// cancellation returns the notification that a request is no longer wanted.
func (r Request) cancellation() Request {
	params := value.Of(map[string]any{"requestId": r.ID.Raw()})
	return Request{Request: &jsonrpc.Request{Method: "notifications/cancelled", Params: []byte(params)}, Session: r.Session}
}

// answer returns the response to a server's own request. This client has no feature but ping.
func answer(request *jsonrpc.Request) *jsonrpc.Response {
	if request.Method == "ping" {
		return &jsonrpc.Response{ID: request.ID, Result: []byte("{}")}
	}
	return &jsonrpc.Response{ID: request.ID, Error: &jsonrpc.Error{Code: jsonrpc.CodeMethodNotFound, Message: "this client has no such feature"}}
}

// decode reads a server's result, and ignores what is unknown in it.
func decode(result value.Value, into any) error {
	if err := json.Unmarshal([]byte(result), into, value.Lenient); err != nil {
		return errs.CapabilityError.Errorf("the MCP server's reply is not as the protocol has it: %v", value.Malformed(err))
	}
	return nil
}

// visible returns a server's error as a caller sees it.
func visible(err error) error {
	theirs, ok := errors.AsType[*jsonrpc.Error](err)
	if !ok {
		return err
	}
	failure := errs.CapabilityError.Errorf("the MCP server answered: %.2000s", theirs.Message).With("rpcCode", theirs.Code)
	if len(theirs.Data) > 0 && len(theirs.Data) <= maxDetailBytes {
		failure = failure.With("data", validText(string(theirs.Data)))
	}
	return failure
}

// maxDetailBytes bounds what an error keeps of a server's reply.
const maxDetailBytes = 4 << 10
