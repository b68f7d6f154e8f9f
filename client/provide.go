package client

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/duplex"
)

// A ProvideOption describes a provision.
type ProvideOption func(*provideArgs)

type provideArgs struct {
	Path         []string `json:"path"`
	Capability   any      `json:"capability"`
	Instructions string   `json:"instructions,omitzero"`
	Types        string   `json:"types,omitzero"`
	Meta         any      `json:"meta,omitzero"`
	Members      []Member `json:"members,omitzero"`
	Group        string   `json:"group,omitzero"`
	Resumes      string   `json:"resumes,omitzero"`
	Ask          string   `json:"ask,omitzero"`
}

// WithInstructions gives a sentence or two for whoever finds the capability.
func WithInstructions(text string) ProvideOption {
	return func(a *provideArgs) { a.Instructions = text }
}

// WithTypes gives the capability's TypeScript declarations.
func WithTypes(text string) ProvideOption { return func(a *provideArgs) { a.Types = text } }

// WithMeta gives a JSON object that is listed with the capability.
func WithMeta(meta any) ProvideOption { return func(a *provideArgs) { a.Meta = meta } }

// A Member is one of the functions of a capability.
type Member struct {
	Name         string `json:"name"`
	Instructions string `json:"instructions,omitzero"`
	// Types is its signature in TypeScript, such as "(city: string): Promise<number>".
	Types string `json:"types,omitzero"`
	// ReadOnly says that it changes nothing. See [WithAsk].
	ReadOnly bool `json:"readOnly,omitzero"`
	// Schema is the JSON Schema of its one argument. A call is checked against it before it is held for approval.
	Schema JSON `json:"schema,omitzero"`
	// Spellings are other dotted names that it can be called at.
	Spellings []string `json:"spellings,omitzero"`
}

// WithAsk takes "writes" or "never", which is the default. With "writes", confined code waits for approval before it
// calls a member that is not read-only.
func WithAsk(what string) ProvideOption { return func(a *provideArgs) { a.Ask = what } }

// WithMembers lists all the capability's functions. Each can then be searched for, and called in camelCase too.
// No other can be called or gated.
func WithMembers(members ...Member) ProvideOption {
	return func(a *provideArgs) { a.Members = members }
}

// InGroup shares the calls among all who provide the name in that group. The entry works while one remains.
func InGroup(group string) ProvideOption { return func(a *provideArgs) { a.Group = group } }

// ErrReleased is the error of a provision that was revoked or replaced.
var ErrReleased error = NotFound.Errorf("the provision was revoked or replaced")

// A Provision is a capability that was provided.
type Provision struct {
	ctx     context.Context // ends with the provision
	end     context.CancelCauseFunc
	provide Capability
	args    provideArgs
	live    bool

	lock    chan struct{} // a mutex for the fields below, which a caller can stop waiting for
	session *duplex.Client
	handle  Capability
}

// Provide puts a target at a dotted name of the context, in place of any entry that was there. The target is
//
//   - a func([context.Context,] ARGS...) ([RESULT,] [error]), which is called with the decoded arguments;
//   - a value with exported methods of that form, each of which is a member: Add answers "Add" and "add";
//   - a map from names to targets;
//   - a [Handler], which gets every call under the name; or
//   - a [Handle], or a [Capability] under one, which is stored as an alias and outlives this client.
//
// Without [WithMembers], the methods of a value and the funcs of a map are declared as its members.
// Calls run concurrently. An error or a panic fails only its call, with [CapabilityError] unless it wraps
// an [Error]. After a reconnection the target is provided again, until the provision is revoked or replaced.
// ctx bounds only the providing.
func (h Handle) Provide(ctx context.Context, name string, target any, options ...ProvideOption) (*Provision, error) {
	_, alias := target.(Handle)
	if capability, ok := target.(Capability); alias || ok && capability.live == "" {
		return h.provide(ctx, name, target, nil, options)
	}
	handler, err := handlerOf(target)
	if err != nil {
		return nil, err
	}
	var given provideArgs
	for _, option := range options {
		option(&given)
	}
	if functions, members := declare(handler); functions != nil && len(given.Members) == 0 {
		handler, options = functions, append(slices.Clip(options), WithMembers(members...))
	}
	return h.ProvideHandler(ctx, name, handler, options...)
}

// ProvideHandler is [Handle.Provide] for a [Handler]. It lists no methods by reflection, so the linker can still drop
// the methods that a program does not use.
func (h Handle) ProvideHandler(ctx context.Context, name string, handler Handler, options ...ProvideOption) (*Provision, error) {
	return h.provide(ctx, name, nil, handler, options)
}

// provide provides a handler, or if that is nil an alias.
func (h Handle) provide(ctx context.Context, name string, alias any, handler Handler, options []ProvideOption) (*Provision, error) {
	p := &Provision{provide: h.At("provideCapability"), lock: make(chan struct{}, 1)}
	p.args = provideArgs{Path: strings.Split(name, "."), Capability: alias}
	for _, option := range options {
		option(&p.args)
	}
	p.ctx, p.end = context.WithCancelCause(h.client.ctx)
	if handler != nil {
		live := h.client.exports.add(handler, func() { p.end(ErrReleased) })
		p.args.Capability, p.live = live, true
		context.AfterFunc(p.ctx, live.Release)
	}
	if err := p.ensureProvided(ctx, nil); err != nil {
		p.end(err)
		return nil, err
	}
	if p.live {
		go p.reprovide(p.session)
	}
	return p, nil
}

// ensureProvided provides the target on the current session unless that has been done, and then runs next, if any.
// Only one call runs at a time.
func (p *Provision) ensureProvided(ctx context.Context, next func(*duplex.Client) error) error {
	s, err := p.provide.client.calls.get(ctx)
	if err != nil {
		return err
	}
	select {
	case p.lock <- struct{}{}:
		defer func() { <-p.lock }()
	case <-ctx.Done():
		return withCode(ctx, ctx.Err())
	}
	if p.ctx.Err() != nil {
		return context.Cause(p.ctx)
	}
	if p.session == nil || p.live && p.session != s {
		handle, err := decoded[Capability](p.provide.callOn(ctx, s, p.args))
		if err != nil {
			return err
		}
		p.session, p.handle = s, handle
		if p.args.Resumes == "" && len(handle.path) > 1 {
			p.args.Resumes = handle.path[1] // The provision's id.
		}
	}
	if next == nil {
		return nil
	}
	return next(s)
}

// reprovide provides the target again each time a session ends, until the provision ends or the server refuses it.
func (p *Provision) reprovide(s *duplex.Client) {
	delays := wait.Backoff(10*time.Millisecond, time.Second)
	for {
		select {
		case <-s.Context().Done():
		case <-p.ctx.Done():
			return
		}
		if wait.For(p.ctx, delays.NextBackOff()) != nil {
			return
		}
		switch err := p.ensureProvided(p.ctx, func(current *duplex.Client) error { s = current; return nil }); CodeOf(err) {
		case "":
			delays.Reset()
		case Unavailable, Timeout, LimitExceeded, Internal:
		case Conflict:
			p.end(ErrReleased)
		default:
			p.end(err)
		}
	}
}

// Revoke removes the entry, unless another has replaced it. No call that begins afterwards reaches it.
func (p *Provision) Revoke(ctx context.Context) error {
	if errors.Is(p.Err(), ErrReleased) {
		return nil
	}
	err := p.ensureProvided(ctx, func(s *duplex.Client) error {
		_, err := p.handle.At("revoke").callOn(ctx, s)
		if err == nil {
			p.end(ErrReleased)
		}
		return err
	})
	if errors.Is(err, ErrReleased) {
		return nil
	}
	return err
}

// Done is closed when the provision has ended for good. A lost connection does not end it.
func (p *Provision) Done() <-chan struct{} { return p.ctx.Done() }

// Err returns why the provision ended: [ErrReleased], [ErrClosed], or the server's refusal to take it again.
// It is nil until then.
func (p *Provision) Err() error { return context.Cause(p.ctx) }
