package client

import (
	"context"
	"iter"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// An OAuthClient is a client of an OAuth provider. Its Params and TokenParams are JSON objects of strings.
type OAuthClient = egressv1.OAuthClient

// An Account is a secret that a person fills, by signing in to a provider.
type Account struct {
	// Path names it, such as "/secrets/google", or "~/google" for the handle's context alone.
	Path string
	// Origins and SharedWith are as in [Secret].
	Origins, SharedWith []string
	OAuth               *OAuthClient
}

// ConnectAccount returns the link at which a person connects an account. Only the admin or a member may.
func (h Handle) ConnectAccount(ctx context.Context, a Account) (link string, _ error) {
	request := &egressv1.ConnectSecretRequest{Ref: h.ref, Path: a.Path, Origins: a.Origins, SharedWith: a.SharedWith, Oauth: a.OAuth}
	reply, err := once(ctx, egressv1.NewAccountServiceClient(h.client.untilClose).ConnectSecret, request)
	return reply.GetUrl(), err
}

// ConnectURL returns the link in the error of a call that needs an account which is not connected, or else "".
func ConnectURL(err error) (link string) {
	if errs.ReasonOf(err) == errs.NotConnected {
		_ = value.Value(errs.From(err).Details["connectUrl"]).Decode(&link) // Without one, it stays empty.
	}
	return link
}

// A Hook turns a third party's webhooks into events.
type Hook = egressv1.Hook

// A Verification says how a hook's sender signs, and with which secret.
type Verification = egressv1.Verification

func (h Handle) hooks() egressv1.HookServiceClient {
	return egressv1.NewHookServiceClient(h.client.untilClose)
}

// CreateHook makes or replaces a hook that appends to a stream. Only the admin or a member may.
func (h Handle) CreateHook(ctx context.Context, name, stream string, verify *Verification) (*Hook, error) {
	reply, err := once(ctx, h.hooks().CreateHook, &egressv1.CreateHookRequest{Ref: h.ref, Name: name, Stream: stream, Verify: verify})
	return reply.GetHook(), err
}

// Hooks iterates over the context's own hooks, by name.
func (h Handle) Hooks(ctx context.Context) iter.Seq2[*Hook, error] {
	return pages((*Hook).GetName, func(after string) ([]*Hook, error) {
		reply, err := repeat(ctx, h.hooks().ListHooks, &egressv1.ListHooksRequest{Ref: h.ref, After: after, Limit: pageSize})
		return reply.GetHooks(), err
	})
}

// DeleteHook removes a hook. Only the admin or a member may.
func (h Handle) DeleteHook(ctx context.Context, name string) error {
	_, err := once(ctx, h.hooks().DeleteHook, &egressv1.DeleteHookRequest{Ref: h.ref, Name: name})
	return err
}
