package mcpclient

import (
	"context"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// discoverTime is how long to wait for an answer to `server/discover`. Some older servers never answer it.
const discoverTime = 5 * time.Second

// Stdio is the transport to a program.
type Stdio struct {
	conn    mcp.Connection
	ended   context.Context
	waiting sync.Map // jsonrpc.ID to chan *jsonrpc.Response
}

// NewStdio returns a transport that reads conn until it ends.
func NewStdio(conn mcp.Connection) *Stdio {
	ended, end := context.WithCancelCause(context.Background())
	s := &Stdio{conn: conn, ended: ended}
	go func() {
		for {
			message, err := conn.Read(ended)
			if err != nil {
				end(errs.Unavailable.Errorf("the MCP server has exited, or wrote something that is not MCP: %v", err))
				return
			}
			switch message := message.(type) {
			case *jsonrpc.Response:
				if waiter, ok := s.waiting.LoadAndDelete(message.ID); ok {
					waiter.(chan *jsonrpc.Response) <- message
				}
			case *jsonrpc.Request:
				if message.IsCall() {
					go conn.Write(ended, answer(message)) //nolint:errcheck // If the server has gone, the next read says so.
				}
			}
		}
	}()
	return s
}

// Ended returns a context that ends when the program's output does, with the reason.
func (s *Stdio) Ended() context.Context { return s.ended }

// Exchange implements [Transport].
func (s *Stdio) Exchange(ctx context.Context, request Request) (value.Value, string, error) {
	if !request.IsCall() {
		return "", "", s.conn.Write(ctx, request.Request)
	}
	replies := make(chan *jsonrpc.Response, 1)
	s.waiting.Store(request.ID, replies)
	defer s.waiting.Delete(request.ID)
	if err := s.conn.Write(ctx, request.Request); err != nil {
		return "", "", errs.Unavailable.Errorf("the MCP server has exited, or takes no input: %v", err)
	}
	var silence <-chan time.Time
	if request.Method == "server/discover" {
		silence = time.After(discoverTime)
	}
	select {
	case reply := <-replies:
		return value.Value(reply.Result), "", reply.Error
	case <-silence:
		return "", "", errs.Timeout.Errorf("the MCP server did not answer")
	case <-s.ended.Done():
		return "", "", context.Cause(s.ended)
	case <-ctx.Done():
		go s.conn.Write(s.ended, request.cancellation().Request) //nolint:errcheck // No one waits for it.
		return "", "", context.Cause(ctx)
	}
}
