package gateway

import (
	"net/http"
	"strings"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
)

// maxHookBytes has room for a mail with attachments.
const maxHookBytes = 25 << 20

// hooks is the door of Slack, Telegram and email. A request has no token: its connection verifies it, byte for byte.
type hooks struct{ Config }

func (h hooks) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, done, err := h.uploads.read(w, r, maxHookBytes, func() (string, error) { return r.PathValue("project"), nil })
	defer done()
	if err != nil {
		WriteError(w, err)
		return
	}
	text := func(s string) string { return strings.ToValidUTF8(s, "?") }
	request := &agentsv1.HookRequest{Project: text(r.PathValue("project")), Kind: text(r.PathValue("kind")), Connection: text(r.PathValue("connection")), Body: body}
	for name := range r.Header {
		if name != "Cookie" && name != "Authorization" {
			request.Headers = append(request.Headers, &egressv1.Header{Name: name, Value: text(r.Header.Get(name))})
		}
	}
	reply, err := agentsv1.NewInletServiceClient(h.Conn).Hook(r.Context(), request)
	if err != nil {
		WriteError(w, err)
		return
	}
	w.Header().Set("X-Content-Type-Options", "nosniff")
	page("text/plain; charset=utf-8", []byte(reply.GetBody()))(w, r)
}
