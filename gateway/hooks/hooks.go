// Package hooks is the door at /hooks: the webhooks of channels, and those that owners create. A request has no token.
// Its body is passed on byte for byte, and the service behind the door verifies its signature.
package hooks

import (
	"cmp"
	"net/http"

	"google.golang.org/grpc"

	"github.com/itx/itx/gateway/door"
	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	"github.com/itx/itx/internal/names/ident"
)

// maxHookBytes has room for a mail with attachments.
const maxHookBytes = 25 << 20

// New returns the door, for a route with {project}, {kind} and {connection}, or with {context} and {name}. Anyone can
// send to it, so it has a budget apart from the doors that take a token.
func New(conn grpc.ClientConnInterface) http.Handler {
	channels, created, budget := agentsv1.NewInletServiceClient(conn), egressv1.NewHookInletServiceClient(conn), door.NewBudget(conn)
	return door.Handler(func(w http.ResponseWriter, r *http.Request) error {
		part := func(name string) string { return door.ValidText(r.PathValue(name)) }
		body, done, err := budget.Read(w, r, maxHookBytes, door.Named(cmp.Or(part("project"), ident.Parse(part("context")).Project())))
		defer done()
		if err != nil {
			return err
		}
		var headers []*egressv1.Header
		for name := range r.Header {
			if name != "Cookie" && name != "Authorization" {
				headers = append(headers, &egressv1.Header{Name: name, Value: door.ValidText(r.Header.Get(name))})
			}
		}
		var reply interface{ GetBody() string }
		if part("context") != "" {
			reply, err = created.ReceiveHook(r.Context(), &egressv1.ReceiveHookRequest{Context: part("context"), Name: part("name"), Headers: headers, Body: body})
		} else {
			reply, err = channels.Hook(r.Context(), &agentsv1.HookRequest{Project: part("project"), Kind: part("kind"), Connection: part("connection"), Headers: headers, Body: body})
		}
		if err == nil {
			door.WriteText(w, []byte(reply.GetBody()))
		}
		return err
	})
}
