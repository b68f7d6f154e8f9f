package identity

import (
	"cmp"
	"context"
	"slices"
	"time"

	"golang.org/x/time/rate"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/cluster/resident"
	"github.com/itx/itx/internal/names/agentpath"
	"github.com/itx/itx/internal/names/weborigin"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/registry/tree"
)

// defaultChatRate is how many messages a chat token may send in a minute, unless its maker says otherwise.
const defaultChatRate = 20

// setChat makes a new token a chat token. It is rooted at its agent's context, and so ends when the agent is deleted.
func (t Tokens) setChat(ctx context.Context, n *tree.Node, created *registryv1.TokenCreated, request *registryv1.CreateTokenRequest) error {
	if request.GetAgent() == "" {
		return errs.BadRequest.Errorf(`a chat token needs its agent, as in { role: "chat", agent: "/agents/support" }`)
	}
	from, err := t.Keyrings.contextAt(ctx, n, request.GetContext())
	if err != nil {
		return err
	}
	token := created.GetToken()
	if token.Agent, err = agentpath.Resolve(request.GetAgent(), from.Scope().GetBase()); err != nil {
		return err
	}
	agent, err := t.Keyrings.tree.AtBase(ctx, n.Scope().GetProject(), token.GetAgent())
	if err != nil || agent == nil {
		return cmp.Or[error](err, errs.NotFound.Errorf("there is no agent %q; create it before its chat token", token.GetAgent()))
	}
	rootAt(created, agent.Scope())
	token.RatePerMinute = cmp.Or(request.GetRatePerMinute(), defaultChatRate)
	for _, text := range request.GetOrigins() {
		origin, ok := weborigin.Parse(text)
		if !ok {
			return errs.BadRequest.Errorf("%.200q is not an origin; write a scheme, a host and perhaps a port, as in https://app.example.com", text)
		}
		token.Origins = append(token.Origins, origin.String())
	}
	return nil
}

// chats admits the requests of chat tokens. Their rates are counted in memory, by the holder of their project.
type chats struct {
	keyrings *Keyrings
	rates    *resident.Memo[string, *rate.Limiter]
}

func newChats(keyrings *Keyrings) chats {
	return chats{keyrings, resident.NewMemo[string, *rate.Limiter](100_000, 24*time.Hour)}
}

// AdmitChat implements [registryv1.KeyringServiceServer].
func (c chats) AdmitChat(ctx context.Context, request *registryv1.AdmitChatRequest) (*registryv1.AdmitChatResponse, error) {
	ring, created, err := c.keyrings.named(ctx, request.GetToken())
	token, origin := created.GetToken(), request.GetOrigin()
	switch {
	case err != nil:
		return nil, err
	case !sameHash(hashOf(request.GetToken()), created.GetSha256()):
		return nil, errBadToken
	case token.GetKind() != auth.Chat:
		return nil, errs.Forbidden.Errorf(`this route takes only a chat token; tokens.create({ role: "chat", agent }) makes one`)
	case origin != "" && len(token.GetOrigins()) > 0 && !slices.Contains(token.GetOrigins(), origin):
		return nil, errs.Forbidden.Errorf("the token is not for pages at %.200q; name that among its origins", origin).Because("foreign-origin")
	}
	if perMinute := int(token.GetRatePerMinute()); request.GetSends() {
		bucket, err := c.rates.Get(token.GetId(), func() (*rate.Limiter, error) {
			return rate.NewLimiter(rate.Every(time.Minute/time.Duration(perMinute)), perMinute), nil
		})
		if err != nil || !bucket.Allow() {
			return nil, cmp.Or[error](err, errs.LimitExceeded.Errorf("the token is over its limit of %d messages a minute; wait a moment", perMinute).Because("rate"))
		}
	}
	return &registryv1.AdmitChatResponse{Grant: ring.grantOf(created)}, nil
}
