// Package hooks is the door at /hooks: the webhooks of Slack, Telegram and email. A request has no token. Its body is
// passed on byte for byte, and the channel's connection verifies its signature.
package hooks

import (
	"net/http"
	"strings"

	"google.golang.org/grpc"

	"github.com/itx/itx/gateway/door"
	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
)

// maxHookBytes has room for a mail with attachments.
const maxHookBytes = 25 << 20

// New returns the door. Anyone can send to it, so it has a budget apart from the doors that take a token.
func New(conn grpc.ClientConnInterface) http.Handler {
	inlet, budget := agentsv1.NewInletServiceClient(conn), door.NewBudget(conn)
	text := func(s string) string { return strings.ToValidUTF8(s, "?") }
	return door.Handler(func(w http.ResponseWriter, r *http.Request) error {
		body, done, err := budget.Read(w, r, maxHookBytes, door.Named(r.PathValue("project")))
		defer done()
		if err != nil {
			return err
		}
		request := &agentsv1.HookRequest{Project: text(r.PathValue("project")), Kind: text(r.PathValue("kind")), Connection: text(r.PathValue("connection")), Body: body}
		for name := range r.Header {
			if name != "Cookie" && name != "Authorization" {
				request.Headers = append(request.Headers, &egressv1.Header{Name: name, Value: text(r.Header.Get(name))})
			}
		}
		reply, err := inlet.Hook(r.Context(), request)
		if err == nil {
			door.WriteText(w, []byte(reply.GetBody()))
		}
		return err
	})
}
