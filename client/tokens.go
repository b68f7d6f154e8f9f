package client

import (
	"context"
	"iter"
	"time"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
)

type (
	// TokenInfo is all that can be read of a token.
	TokenInfo = registryv1.Token
	// TokenDetails are a token, with what it made and installed.
	TokenDetails = registryv1.GetTokenResponse
	// Made counts the tokens and the shared links that came from a token or a person.
	Made = registryv1.Made
	// A Person is a person or a group, with their role in a project.
	Person = registryv1.Person
)

// TokenOptions describe a token. By default it is a member of the project, and does not expire before its maker.
type TokenOptions struct {
	Name string
	// Context confines it to that context, by id or name, and its descendants.
	Context string
	// Approver lets it only see and decide approvals: those of Context, or else of the handle's, and of its descendants.
	Approver bool
	TTL      time.Duration
	// Projects lists the projects that it is a member of. It applies to a token that is made at "global".
	Projects []string
	// Person makes it stand for the person with this email, with their role.
	Person string
	// Chat makes it a chat token, which can only talk to the agent with this path or name.
	Chat string
	// Origins are those of the pages that may use a chat token. By default any may.
	Origins []string
	// RatePerMinute bounds a chat token's messages. The default is 20.
	RatePerMinute int32
}

// A Token is a token that was just made. Its Text is not shown again.
type Token struct {
	ID, Text string
	// Context is what the token is limited to, if anything.
	Context string
	// ExpiresAt is zero if it never does.
	ExpiresAt time.Time
}

func (h Handle) identities() registryv1.IdentityServiceClient {
	return registryv1.NewIdentityServiceClient(h.client.untilClose)
}

// CreateToken makes a token. Only the admin or a member may.
func (h Handle) CreateToken(ctx context.Context, o TokenOptions) (Token, error) {
	request := &registryv1.CreateTokenRequest{
		Ref: h.ref, Name: o.Name, Context: o.Context, TtlSeconds: units(o.TTL, time.Second), Projects: o.Projects,
		Person: o.Person, Agent: o.Chat, Origins: o.Origins, RatePerMinute: o.RatePerMinute,
	}
	if o.Approver {
		request.Role = "approver"
	} else if o.Chat != "" {
		request.Role = "chat"
	}
	reply, err := once(ctx, h.client.registry.CreateToken, request)
	token := Token{ID: reply.GetId(), Text: reply.GetToken(), Context: reply.GetContext()}
	if reply.GetExpiresAt() != nil {
		token.ExpiresAt = reply.GetExpiresAt().AsTime()
	}
	return token, err
}

// Tokens iterates over the project's tokens, by id.
func (h Handle) Tokens(ctx context.Context) iter.Seq2[*TokenInfo, error] { return h.tokens(ctx, false) }

// ExpiredTokens iterates over the members' and confined tokens that have expired, and can still be revoked.
func (h Handle) ExpiredTokens(ctx context.Context) iter.Seq2[*TokenInfo, error] {
	return h.tokens(ctx, true)
}

func (h Handle) tokens(ctx context.Context, expired bool) iter.Seq2[*TokenInfo, error] {
	return pages((*TokenInfo).GetId, func(after string) ([]*TokenInfo, error) {
		reply, err := repeat(ctx, h.client.registry.ListTokens, &registryv1.ListTokensRequest{Ref: h.ref, After: after, Limit: pageSize, Expired: expired})
		return reply.GetTokens(), err
	})
}

// GetToken returns what a token or a person, by id, made and installed.
func (h Handle) GetToken(ctx context.Context, id string) (*TokenDetails, error) {
	return repeat(ctx, h.identities().GetToken, &registryv1.GetTokenRequest{Ref: h.ref, Id: id})
}

// RevokeOptions say what ends with a token or a person.
type RevokeOptions struct {
	// Installed also removes what a member installed.
	Installed bool
	// KeepTokens has the caller take over the tokens and the links that it made.
	KeepTokens bool
}

// RevokeToken ends a token, with the tokens and the links that it made. Calls that are using them stop within 5 seconds.
func (h Handle) RevokeToken(ctx context.Context, id string) error {
	_, err := h.RevokeTokenWith(ctx, id, RevokeOptions{})
	return err
}

// RevokeTokenWith is RevokeToken with options. It returns what ended with the token.
func (h Handle) RevokeTokenWith(ctx context.Context, id string, o RevokeOptions) (*Made, error) {
	reply, err := once(ctx, h.client.registry.RevokeToken, &registryv1.RevokeTokenRequest{Ref: h.ref, Id: id, Installed: o.Installed, KeepTokens: o.KeepTokens})
	return reply.GetEnded(), err
}

// PersonOptions describe a person, by Email, or a Group of the sign-in provider's.
type PersonOptions struct {
	Email, Group string
	// Role is "member" or "approver".
	Role string
	// Context limits an approver to that context, by id or name, and its descendants.
	Context             string
	SlackID, TelegramID string
}

// AddPerson gives a person or a group a role in the project, in place of any that they have.
func (h Handle) AddPerson(ctx context.Context, o PersonOptions) (*Person, error) {
	reply, err := repeat(ctx, h.identities().AddPerson, &registryv1.AddPersonRequest{
		Ref: h.ref, Email: o.Email, Group: o.Group, Role: o.Role, Context: o.Context, SlackId: o.SlackID, TelegramId: o.TelegramID,
	})
	return reply.GetPerson(), err
}

// People iterates over the project's people and groups, by email or name.
func (h Handle) People(ctx context.Context) iter.Seq2[*Person, error] {
	return pages(func(p *Person) string { return p.GetEmail() + p.GetGroup() }, func(after string) ([]*Person, error) {
		reply, err := repeat(ctx, h.identities().ListPeople, &registryv1.ListPeopleRequest{Ref: h.ref, After: after, Limit: pageSize})
		return reply.GetPeople(), err
	})
}

// RemovePerson ends the role, the sessions and the tokens of a person or a group. It returns what ended with them.
func (h Handle) RemovePerson(ctx context.Context, emailOrGroup string, o RevokeOptions) (*Made, error) {
	reply, err := once(ctx, h.identities().RemovePerson, &registryv1.RemovePersonRequest{Ref: h.ref, Name: emailOrGroup, Installed: o.Installed, KeepTokens: o.KeepTokens})
	return reply.GetEnded(), err
}
