package gateway

import (
	"bytes"
	"context"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/propagation"

	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/capnweb"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/rpc"
)

const (
	plainProtocol = "itx"
	// tokenProtocol starts the subprotocol that has the token of a browser, which cannot set a header.
	tokenProtocol = "bearer."
)

// door serves Cap'n Web, over a WebSocket or as one HTTP batch. The main object is the handle of the ref.
type door struct {
	Config
	sessions *sessions
}

func (d door) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	upgrades := r.Method == http.MethodGet && strings.EqualFold(r.Header.Get("Upgrade"), "websocket")
	if !upgrades && r.Method != http.MethodPost {
		WriteError(w, errs.BadRequest.Errorf("this route speaks Cap'n Web; open a WebSocket, or POST a batch"))
		return
	}
	protocols := strings.Fields(strings.ReplaceAll(strings.Join(r.Header.Values("Sec-WebSocket-Protocol"), " "), ",", " "))
	authorization := r.Header.Get("Authorization")
	for _, protocol := range protocols {
		if token, ok := strings.CutPrefix(protocol, tokenProtocol); ok && authorization == "" {
			authorization = "Bearer " + token
		}
	}
	authorization, err := d.sessions.authorization(w, r, authorization)
	if err != nil {
		WriteError(w, err)
		return
	}
	ctx := rpc.WithAuthorization(propagation.TraceContext{}.Extract(r.Context(), propagation.HeaderCarrier(r.Header)), authorization)
	fromSDK := slices.Contains(protocols, capnweb.NamesProtocol)
	config := capnweb.Config{SendNames: fromSDK, Batch: !upgrades}
	switch lifetime := r.URL.Query().Get("callbacks"); lifetime {
	case "", "connection":
	case "call":
		config.BriefCallbacks = true
	default:
		WriteError(w, errs.BadRequest.Errorf(`callbacks must be "call" or "connection", and not %.40q`, lifetime))
		return
	}
	if text := r.Header.Get(capnweb.DepthHeader); text != "" {
		depth, err := strconv.ParseUint(text, 10, 16)
		if err != nil {
			WriteError(w, errs.BadRequest.Errorf("the header %s must be a small whole number", capnweb.DepthHeader))
			return
		}
		ctx, config.SendNames = rpc.WithDepth(ctx, uint16(depth)), true
	}
	ctx, release := wait.Either(ctx, d.Draining)
	defer release()

	session, err := openBridge(ctx, d.Conn, r.PathValue("ref"), config)
	switch {
	case err != nil && upgrades && fromSDK:
		// A browser shows no status of a handshake, and the SDK must know whether to try again.
		if socket := accept(w, r); socket != nil {
			socket.abort(err)
		}
	case err != nil:
		WriteError(w, err)
	case !upgrades:
		d.serveBatch(ctx, w, r, session)
	default:
		if socket := accept(w, r); socket != nil {
			if err = socket.serve(session); d.Draining.Err() != nil {
				err = rpc.ErrDraining
			}
			socket.abort(err)
		}
	}
}

var errBatchEnded error = errs.BadRequest.Errorf("the batch ended before a stream or a promise in it did; use a WebSocket")

// serveBatch answers the messages of a body, one to a line, once all their calls have ended.
func (d door) serveBatch(ctx context.Context, w http.ResponseWriter, r *http.Request, session *capnweb.Session) {
	content, done, err := d.uploads.readBody(ctx, w, r)
	defer done()
	if err != nil {
		WriteError(w, err)
		return
	}
	for line := range bytes.Lines(content.text) {
		if line = bytes.TrimSpace(line); len(line) == 0 {
			continue
		}
		if err := session.Receive(line); err != nil {
			WriteError(w, err)
			return
		}
	}
	session.EndInput(errBatchEnded)
	session.Drain()
	if err := context.Cause(session.Context()); err != nil {
		WriteError(w, err)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	_, _ = w.Write(bytes.Join(session.Take(), []byte("\n"))) //nolint:gosec // It is text, and says so.
}
