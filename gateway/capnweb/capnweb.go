// Package capnweb is the door at /api/itx/{ref}: Cap'n Web over a WebSocket, or as one HTTP batch. The main object
// is the handle of the ref. The protocol itself is in internal/wire/capnweb.
package capnweb

import (
	"bytes"
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/itx/itx/gateway/door"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/capnweb"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/rpc"
)

const (
	plainProtocol = "itx"
	// tokenProtocol starts the subprotocol that has the token of a browser, which cannot set a header.
	tokenProtocol = "bearer."
)

type server struct {
	door.Env
	sessions door.Sessions
}

// New returns the door.
func New(env door.Env, sessions door.Sessions) http.Handler {
	return door.Handler(server{env, sessions}.serve)
}

func (s server) serve(w http.ResponseWriter, r *http.Request) error {
	upgrades := r.Method == http.MethodGet && strings.EqualFold(r.Header.Get("Upgrade"), "websocket")
	if !upgrades && r.Method != http.MethodPost {
		return errs.BadRequest.Errorf("this route speaks Cap'n Web; open a WebSocket, or POST a batch")
	}
	authorization := r.Header.Get("Authorization")
	if token := door.Subprotocol(r, tokenProtocol); token != "" && authorization == "" {
		authorization = "Bearer " + token
	}
	authorization, err := s.sessions.Authorization(w, r, authorization)
	if err != nil {
		return err
	}
	ctx := door.CallContext(r, authorization)
	fromSDK := slices.Contains(door.Subprotocols(r), capnweb.NamesProtocol)
	config := capnweb.Config{SendNames: fromSDK, Batch: !upgrades}
	switch lifetime := r.URL.Query().Get("callbacks"); lifetime {
	case "", "connection":
	case "call":
		config.BriefCallbacks = true
	default:
		return errs.BadRequest.Errorf(`callbacks must be "call" or "connection", and not %.40q`, lifetime)
	}
	if text := r.Header.Get(capnweb.DepthHeader); text != "" {
		depth, err := strconv.ParseUint(text, 10, 16)
		if err != nil {
			return errs.BadRequest.Errorf("the header %s must be a small whole number", capnweb.DepthHeader)
		}
		ctx, config.SendNames = auth.WithDepth(ctx, uint16(depth)), true
	}
	ctx, release := wait.Either(ctx, s.Draining)
	defer release()

	session, err := openBridge(ctx, s.Conn, r.PathValue("ref"), config)
	switch {
	case err != nil && (!upgrades || !fromSDK):
		return err
	case !upgrades:
		return s.serveBatch(ctx, w, r, session)
	}
	// The SDK gets its socket even if it is refused. A browser hides the status of a handshake, and the SDK must
	// know whether to try again.
	if socket := accept(w, r); socket != nil {
		if err == nil {
			err = socket.serve(session)
			if s.Draining.Err() != nil {
				err = rpc.ErrDraining
			}
		}
		socket.abort(err)
	}
	return nil
}

var errBatchEnded error = errs.BadRequest.Errorf("the batch ended before a stream or a promise in it did; use a WebSocket")

// serveBatch answers the messages of a body, one to a line, once all their calls have ended.
func (s server) serveBatch(ctx context.Context, w http.ResponseWriter, r *http.Request, session *capnweb.Session) error {
	text, done, err := s.Budget.ReadText(ctx, w, r)
	defer done()
	if err != nil {
		return err
	}
	for line := range bytes.Lines(text) {
		if line = bytes.TrimSpace(line); len(line) == 0 {
			continue
		}
		if err := session.Receive(line); err != nil {
			return err
		}
	}
	session.EndInput(errBatchEnded)
	session.Drain()
	if err := context.Cause(session.Context()); err != nil {
		return err
	}
	door.WriteText(w, bytes.Join(session.Take(), []byte("\n")))
	return nil
}
