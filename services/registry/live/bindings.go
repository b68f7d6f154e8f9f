package live

import (
	"context"
	"time"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
)

// A binding tells a session which of its live values a provision stands for.

// reportTimeout bounds what a table does for a session in the background.
const reportTimeout = 15 * time.Second

// Bind makes or ends a binding, and reports whether the session is that of a script or of stored code.
func (t *Table) Bind(ctx context.Context, request *registryv1.BindLiveRequest) (sandboxed bool, _ error) {
	if s := t.local(request.GetSession()); s != nil {
		return s.owner.Sandboxed, s.bind(request)
	}
	reply, err := remotely(ctx, t, request.GetSession(), request, registryv1.AuthorityServiceClient.BindLive)
	return reply.GetSandboxed(), err
}

// BindLive implements [registryv1.AuthorityServiceServer], for another replica's Bind.
func (t *Table) BindLive(_ context.Context, request *registryv1.BindLiveRequest) (*registryv1.BindLiveResponse, error) {
	s := t.local(request.GetSession())
	if s == nil {
		return &registryv1.BindLiveResponse{Gone: true}, nil
	}
	return &registryv1.BindLiveResponse{Gone: s.bind(request) != nil, Sandboxed: s.owner.Sandboxed}, nil
}

// Unbind tells sessions that their provisions have ended. No call can find those any more, so it does not wait.
func (t *Table) Unbind(providers []*registryv1.Provider) {
	for _, p := range providers {
		go t.endBinding(p, false)
	}
}

// Withdraw ends the binding of a provision that could not be made. Its value is not released, so it can be tried again.
func (t *Table) Withdraw(p *registryv1.Provider) { t.endBinding(p, true) }

func (t *Table) endBinding(p *registryv1.Provider, withdrawn bool) {
	ctx, cancel := context.WithTimeout(t.own.ctx, reportTimeout)
	defer cancel()
	_, _ = t.Bind(ctx, &registryv1.BindLiveRequest{Session: p.GetSession(), ProvisionId: p.GetProvisionId(), Withdrawn: withdrawn}) // The session may have ended.
}

// ReportIfEnded journals the disconnection of a provision, if no replica has its session.
func (t *Table) ReportIfEnded(ctx context.Context, session string, provision *registryv1.DisconnectRequest) {
	if alive, err := t.Alive(ctx, session); err == nil && !alive {
		t.report(provision)
	}
}

// report journals that a provision's session has ended. If that fails, the next call or description does it.
func (t *Table) report(provision *registryv1.DisconnectRequest) {
	ctx, cancel := context.WithTimeout(t.own.ctx, reportTimeout)
	defer cancel()
	if ctx.Err() != nil {
		return
	}
	if _, err := t.config.Authority.Disconnect(ctx, provision); err != nil {
		t.config.Log.Debug("could not journal the end of a session", "context", provision.GetContext(), "error", err)
	}
}
