package mcpclient

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// probeTime is how long to wait for an answer to `server/discover` before trying `initialize`. Some older servers never answer it.
const probeTime = 5 * time.Second

// A Slot holds the session that some clients share. The first request begins it.
type Slot struct {
	current   atomic.Pointer[Session]
	beginning chan struct{} // a mutex that a caller can stop waiting for
	// stateful says to try `initialize` first.
	stateful bool
}

// NewSlot returns an empty slot. stateful says that the server is known to need a session, so it is not probed first.
func NewSlot(stateful bool) *Slot {
	return &Slot{beginning: make(chan struct{}, 1), stateful: stateful}
}

// Open reports whether the server keeps a session for the slot, which [HTTP.End] should end.
func (s *Slot) Open() bool {
	session := s.current.Load()
	return session != nil && session.ID != ""
}

// Take empties the slot, so that the next request begins a new session. It returns the one that was open, or nil.
func (s *Slot) Take() *Session {
	if session := s.current.Swap(nil); session != nil && session.ID != "" {
		return session
	}
	return nil
}

func (c Client) session(ctx context.Context) (_ *Session, fresh bool, err error) {
	if known := c.Slot.current.Load(); known != nil {
		return known, false, nil
	}
	select {
	case c.Slot.beginning <- struct{}{}:
		defer func() { <-c.Slot.beginning }()
	case <-ctx.Done():
		return nil, false, context.Cause(ctx)
	}
	session := c.Slot.current.Load()
	if session == nil {
		if session, err = c.begin(ctx); err != nil {
			return nil, false, visible(err)
		}
		c.Slot.current.Store(session)
	}
	return session, true, nil
}

// begin agrees on a revision. The stateless one is asked for first, unless the server is known to be older.
func (c Client) begin(ctx context.Context) (*Session, error) {
	// If a request was cancelled, or egress refused it, the next would fail too.
	hopeless := func(err error) bool { return ctx.Err() != nil || errs.Is(err, errs.Forbidden) }
	probed := false
	if !c.Slot.stateful {
		probing, cancel := context.WithTimeout(ctx, probeTime)
		session, err := c.probe(probing)
		probed = probing.Err() == nil
		cancel()
		if err == nil || hopeless(err) {
			return session, err
		}
	}
	session, err := c.initialize(ctx)
	if _, refused := errors.AsType[Refusal](err); !probed && !hopeless(err) && (refused || errors.As(err, new(*jsonrpc.Error))) {
		// The server was only slow to start, or has moved to the stateless revision.
		probing, cancel := context.WithTimeout(ctx, probeTime)
		defer cancel()
		if session, err := c.probe(probing); err == nil {
			return session, nil
		}
	}
	return session, err
}

var clientInfo = map[string]string{"name": "itx", "version": "1"}

// A greeting is the result of `server/discover` or `initialize`.
type greeting struct {
	SupportedVersions []string               `json:"supportedVersions"`
	ProtocolVersion   string                 `json:"protocolVersion"`
	Capabilities      map[string]value.Value `json:"capabilities"`
	Instructions      string                 `json:"instructions"`
}

func (c Client) greet(ctx context.Context, session *Session, method string, params map[string]any) (g greeting, sessionID string, _ error) {
	result, sessionID, err := c.send(ctx, session, method, params)
	if err == nil {
		err = decode(result, &g)
	}
	return g, sessionID, err
}

func (c Client) probe(ctx context.Context) (*Session, error) {
	g, _, err := c.greet(ctx, &Session{Version: stateless}, "server/discover", map[string]any{})
	if err != nil {
		return nil, err
	}
	if !slices.Contains(g.SupportedVersions, stateless) {
		return nil, errors.ErrUnsupported
	}
	return &Session{Version: stateless, Instructions: g.Instructions, Capabilities: g.Capabilities}, nil
}

func (c Client) initialize(ctx context.Context) (*Session, error) {
	g, id, err := c.greet(ctx, new(Session), "initialize", map[string]any{"protocolVersion": stateful, "capabilities": struct{}{}, "clientInfo": clientInfo})
	if err != nil {
		return nil, err
	}
	if !slices.Contains(mcp.SupportedProtocolVersions(), g.ProtocolVersion) {
		return nil, errs.CapabilityError.Errorf("the MCP server speaks the revision %.40q, which this one does not", g.ProtocolVersion)
	}
	session := &Session{Version: g.ProtocolVersion, ID: id, Instructions: g.Instructions, Capabilities: g.Capabilities}
	_, _, err = c.Transport.Exchange(ctx, Request{Request: &jsonrpc.Request{Method: "notifications/initialized"}, Session: session})
	return session, err
}

// End tells a server that a session is no longer needed. One that cannot be told lets it expire.
func (h HTTP) End(ctx context.Context, session *Session) {
	ctx, cancel := context.WithTimeout(ctx, cancelTime)
	defer cancel()
	if response, err := h.do(ctx, http.MethodDelete, session, nil); err == nil {
		_ = response.Body.Close() // It was only read.
	}
}
