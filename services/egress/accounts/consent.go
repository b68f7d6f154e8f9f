package accounts

import (
	"cmp"
	"context"
	"net/url"
	"time"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/egress/secrets"
)

// onConnectTimeout is how long the page that says "connected" waits for a mount to list its tools.
const onConnectTimeout = 10 * time.Second

// A visit is a browser's use of a link that still stands.
type visit struct {
	*secrets.Invitation
	ticket  secrets.Ticket
	project *secrets.Project
}

// visit checks the link that a text names, and that all who made it could still do so.
func (s *Server) visit(ctx context.Context, read func(string) (secrets.Ticket, error), text, browser string) (v visit, err error) {
	if v.ticket, err = read(text); err != nil {
		return v, err
	}
	if v.project, err = s.config.Project(ctx, v.ticket.Project); err != nil {
		return v, err
	}
	if v.Invitation, err = v.project.Invitation(ctx, v.ticket, browser); err != nil {
		return v, err
	}
	for _, maker := range v.Link.GetMakers() {
		ref := cmp.Or(maker.GetGrant().GetRoot(), maker.GetOrigin()).GetContext()
		_, err := s.authority.Admit(ctx, &registryv1.AdmitRequest{Grant: maker.GetGrant(), Ref: ref, CheckToken: true})
		if errs.IsTransient(err) {
			return v, err
		} else if err != nil {
			return v, errs.Forbidden.Errorf("this link has been withdrawn; ask for a new one").Because(errs.Revoked)
		}
	}
	return v, nil
}

func (v visit) origin() *itxv1.Scope { return v.Link.GetMakers()[0].GetOrigin() }

// asProject returns a context whose calls are those of code that a member installed.
func (v visit) asProject(ctx context.Context) context.Context {
	return auth.With(ctx, &itxv1.Envelope{Grant: auth.Installed(nil, v.ticket.Project)})
}

// consent says whose account goes where.
func (s *Server) consent(ctx context.Context, v visit) *egressv1.Consent {
	c := &egressv1.Consent{
		Scopes: v.Link.GetScopes(), Project: cmp.Or(v.origin().GetSlug(), v.ticket.Project), Path: v.Info.GetPath(), Origins: v.Info.GetOrigins(), Replaces: v.Replaces,
	}
	if provider, err := url.Parse(v.Info.GetAccount().GetAuthorizeUrl()); err == nil {
		c.Provider = provider.Host
	}
	if id := v.Info.GetContext(); id != "" && id != v.ticket.Project {
		found, _ := s.registry.GetContext(v.asProject(ctx), &registryv1.GetContextRequest{Ref: v.ticket.Project, Id: id}) // The id will do.
		c.Context = cmp.Or(found.GetContext().GetName(), id)
	}
	return c
}

// OpenLink implements [egressv1.ConsentServiceServer].
func (s *Server) OpenLink(ctx context.Context, request *egressv1.OpenLinkRequest) (*egressv1.OpenLinkResponse, error) {
	v, err := s.visit(ctx, s.config.Store.ReadLink, request.GetLink(), request.GetBrowser())
	if err != nil {
		return nil, err
	}
	return &egressv1.OpenLinkResponse{Consent: s.consent(ctx, v)}, nil
}

// BeginConsent implements [egressv1.ConsentServiceServer].
func (s *Server) BeginConsent(ctx context.Context, request *egressv1.BeginConsentRequest) (*egressv1.BeginConsentResponse, error) {
	v, err := s.visit(ctx, s.config.Store.ReadLink, request.GetLink(), request.GetBrowser())
	if err != nil {
		return nil, err
	}
	address, err := v.project.BeginConsent(ctx, v.ticket, request.GetBrowser())
	return &egressv1.BeginConsentResponse{AuthorizeUrl: address}, err
}

// FinishConsent implements [egressv1.ConsentServiceServer].
func (s *Server) FinishConsent(ctx context.Context, request *egressv1.FinishConsentRequest) (*egressv1.FinishConsentResponse, error) {
	v, err := s.visit(ctx, s.config.Store.ReadState, request.GetState(), request.GetBrowser())
	if err != nil {
		return nil, err
	}
	// A browser that leaves now must not lose the tokens that its code was spent on.
	if err := v.project.FinishConsent(context.WithoutCancel(ctx), s.transport(v.origin()), v.ticket, request); err != nil {
		return nil, err
	}
	if path := v.Info.GetAccount().GetOnConnect(); len(path) > 0 {
		calling, cancel := context.WithTimeout(v.asProject(ctx), onConnectTimeout)
		defer cancel()
		_, _ = s.registry.Invoke(calling, &registryv1.InvokeRequest{Ref: v.Info.GetContext(), Path: path}) // If it fails, the mount's next call does the same.
	}
	return &egressv1.FinishConsentResponse{Consent: s.consent(ctx, v)}, nil
}
