// Package chat is the door at /chat: an agent's conversation, for the holder of a chat token. It speaks the AI SDK's
// UI messages and their stream, so that a page's useChat can call it from another origin.
package chat

import (
	"context"
	"mime"
	"net/http"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/itx/itx/gateway/door"
	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/admission"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/limits"
)

// fileRoute, with an id, is where a file of the conversation is.
const fileRoute = "/chat/file?id="

type chat struct {
	door.Env
	conversations agentsv1.ConversationServiceClient
	keyring       registryv1.KeyringServiceClient
}

// An exchange is a request that has a token.
type exchange struct {
	w      http.ResponseWriter
	r      *http.Request
	caller *agentsv1.ChatCaller
}

// Handle adds the door's routes.
func Handle(mux *http.ServeMux, env door.Env) {
	c := chat{env, agentsv1.NewConversationServiceClient(env.Conn), registryv1.NewKeyringServiceClient(env.Conn)}
	mux.Handle("POST /chat", crossOrigin(c.send))
	mux.Handle("GET /chat", crossOrigin(c.read))
	mux.Handle("GET /chat/{id}/stream", crossOrigin(c.resume))
	mux.Handle("POST /chat/stop", crossOrigin(c.stop))
	mux.Handle("GET /chat/file", crossOrigin(c.file))
	for _, path := range []string{"/chat", "/chat/{id}/stream", "/chat/stop", "/chat/file"} {
		mux.HandleFunc("OPTIONS "+path, preflight)
	}
}

// preflight lets any page send a request. A preflight has no token, so it is the request that is held to the
// token's origins.
func preflight(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Access-Control-Allow-Origin", "*")
	w.Header().Set("Access-Control-Allow-Methods", "GET, POST")
	w.Header().Set("Access-Control-Allow-Headers", r.Header.Get("Access-Control-Request-Headers"))
	w.Header().Set("Access-Control-Max-Age", "7200")
	w.Header().Set("Vary", "Access-Control-Request-Headers")
	w.WriteHeader(http.StatusNoContent)
}

// crossOrigin lets the page that sent a request read the reply, unless the token is not for that page.
func crossOrigin(serve func(context.Context, exchange) error) door.Handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		ctx, origin := door.CallContext(r, r.Header.Get("Authorization")), r.Header.Get("Origin")
		w.Header().Set("Vary", "Origin")
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		if origin != "" {
			w.Header().Set("Access-Control-Allow-Origin", origin)
			w.Header().Set("Access-Control-Expose-Headers", "ETag")
		}
		if auth.Token(ctx) == "" {
			return auth.ErrNoToken
		}
		err := serve(ctx, exchange{w, r, &agentsv1.ChatCaller{Token: door.ValidText(auth.Token(ctx)), Origin: door.ValidText(origin)}})
		if errs.ReasonOf(err) == "foreign-origin" {
			w.Header().Del("Access-Control-Allow-Origin")
		}
		return err
	}
}

func (c chat) send(ctx context.Context, x exchange) error {
	sent, err := c.sendLast(ctx, x)
	if err != nil {
		return err
	}
	return c.stream(ctx, x, sent.GetReply())
}

// sendLast sends the last message of a request's body. A bad token's body is not read.
func (c chat) sendLast(ctx context.Context, x exchange) (*agentsv1.SendChatResponse, error) {
	admitted, err := c.keyring.AdmitChat(ctx, &registryv1.AdmitChatRequest{Token: x.caller.GetToken(), Origin: x.caller.GetOrigin()})
	if err != nil {
		return nil, err
	}
	if x.r.ContentLength > maxBodyBytes {
		return nil, errTooLarge
	}
	done, err := c.Budget.Reserve(ctx, x.r.ContentLength, limits.MessageBytes, func() (admission.Share, error) {
		// End users are strangers, so each has a share of its own.
		return admission.Share{Project: admission.ShareOf(admitted.GetGrant()).Project, Root: admitted.GetGrant().GetTokenId()}, nil
	})
	defer done()
	if err != nil {
		return nil, err
	}
	lift := door.LimitReadTime(x.w, door.UploadTime)
	request, err := readLast(x.r.Body)
	lift()
	if err != nil {
		return nil, err
	}
	request.Caller = x.caller
	return c.conversations.SendChat(ctx, request)
}

// resume ignores the chat's id in the path, since a token has one conversation.
func (c chat) resume(ctx context.Context, x exchange) error { return c.stream(ctx, x, "") }

func (c chat) read(ctx context.Context, x exchange) error {
	ctx, release := wait.Either(ctx, c.Draining)
	defer release()
	query := x.r.URL.Query()
	known := door.ValidText(strings.Trim(strings.TrimPrefix(x.r.Header.Get("If-None-Match"), "W/"), `"`))
	page, err := c.conversations.ReadChat(ctx, &agentsv1.ReadChatRequest{Caller: x.caller, Before: door.ValidText(query.Get("before")), Version: known, Wait: query.Has("wait")})
	if err != nil {
		return err
	}
	x.w.Header().Set("ETag", strconv.Quote(page.GetVersion()))
	if page.GetVersion() == known {
		x.w.WriteHeader(http.StatusNotModified)
		return nil
	}
	x.w.Header().Set("Content-Type", "application/json")
	_ = json.MarshalWrite(x.w, uiMessages(page.GetMessages())) // A client that has gone needs no answer.
	return nil
}

func (c chat) stop(ctx context.Context, x exchange) error {
	_, err := c.conversations.StopChat(ctx, &agentsv1.StopChatRequest{Caller: x.caller})
	if err == nil {
		x.w.WriteHeader(http.StatusNoContent)
	}
	return err
}

func (c chat) file(ctx context.Context, x exchange) error {
	found, err := c.conversations.GetChatFile(ctx, &agentsv1.GetChatFileRequest{Caller: x.caller, Id: door.ValidText(x.r.URL.Query().Get("id"))})
	if err != nil {
		return err
	}
	x.w.Header().Set("Content-Type", found.GetFile().GetMediaType())
	x.w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": found.GetFile().GetName()}))
	_, _ = x.w.Write(found.GetFile().GetData()) // A client that has gone needs no answer.
	return nil
}
