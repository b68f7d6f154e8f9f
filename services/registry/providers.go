package registry

import (
	"context"
	"errors"
	"strings"
	"time"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/live"
	"github.com/itx/itx/services/registry/stored"
)

const (
	// suspectFor is how long a client's session must be missing from the routing table before it is
	// journaled as gone. Its replica may only be stalled, and by then has dropped the connection.
	suspectFor = 20 * time.Second
	// reportTime bounds what the registry does for a session in the background.
	reportTime = 15 * time.Second
)

// isScript reports whether a session is in the sandbox, where what is provided ends with its code.
func isScript(session string) bool {
	return strings.HasPrefix(session, runPrefix) || strings.HasPrefix(session, stored.SessionPrefix)
}

// callProviders gives a call to one provider of a live entry. It goes to another only if it was not delivered.
func (s *Service) callProviders(ctx context.Context, m match, path []string, args []value.Value) (value.Value, error) {
	providers := m.entry.GetProviders()
	var turn uint64
	if len(providers) > 1 {
		turn = m.home.turns.Add(1)
	}
	for i := range uint64(len(providers)) {
		p := providers[(turn+i)%uint64(len(providers))]
		result, err := s.live.Call(ctx, live.Target{Session: p.GetSession(), ProvisionID: p.GetProvisionId()}, path, args)
		if !errors.Is(err, live.ErrGone) {
			return result, err
		}
		if _, err := s.checkProvider(ctx, m.home, m.entry, p); err != nil {
			return "", err
		}
	}
	entry := m.entry.GetProvided().GetPath()
	if m.home.entry(keyOf(entry)) != m.entry {
		return "", errStale
	}
	return "", errs.Unavailable.Errorf("the provider of %q is not connected; start it again, or remove the entry with revokeCapability({ path: %s }) on %s",
		dotted(entry), value.Of(entry), m.home.scope.GetContext()).Because("offline")
}

// checkProviders notes in gone whether each session that provides in a context has gone.
func (s *Service) checkProviders(ctx context.Context, n *node, gone map[string]bool) error {
	for _, entry := range n.provisions(0) {
		for _, p := range entry.GetProviders() {
			if isGone, known := gone[p.GetSession()]; known && !isGone {
				continue
			}
			alive, err := s.checkProvider(ctx, n, entry, p)
			if err != nil {
				return err
			}
			gone[p.GetSession()] = !alive
		}
	}
	return nil
}

// checkProvider reports whether a provider's session is there. If it went with its replica, and so could
// not say so itself, this does.
func (s *Service) checkProvider(ctx context.Context, n *node, entry *registryv1.Provision, p *registryv1.Provider) (bool, error) {
	alive, err := s.live.Alive(ctx, p.GetSession())
	if err != nil || alive {
		return alive, err
	}
	binding := &registryv1.BindLiveRequest{Session: p.GetSession(), ProvisionId: p.GetProvisionId(), Context: n.scope.GetContext(), Path: entry.GetProvided().GetPath()}
	if isScript(p.GetSession()) {
		return false, s.disconnect(ctx, n, disconnection(binding))
	}
	if _, suspected := s.suspects.LoadOrStore(p.GetProvisionId(), nil); !suspected {
		go func() {
			defer s.suspects.Delete(p.GetProvisionId())
			if wait.For(s.ctx, suspectFor) != nil {
				return
			}
			if alive, err := s.live.Alive(s.ctx, p.GetSession()); err == nil && !alive {
				s.orphaned(binding)
			}
		}()
	}
	return false, nil
}

func disconnection(binding *registryv1.BindLiveRequest) *registryv1.DisconnectRequest {
	return &registryv1.DisconnectRequest{
		Context: binding.GetContext(), Path: binding.GetPath(), ProvisionId: binding.GetProvisionId(), Dispose: isScript(binding.GetSession()),
	}
}

// orphaned journals that a provision's session has ended. If that fails, the next call or description does.
func (s *Service) orphaned(binding *registryv1.BindLiveRequest) {
	ctx, cancel := context.WithTimeout(s.ctx, reportTime)
	defer cancel()
	if ctx.Err() != nil {
		return
	}
	if _, err := s.authority.Disconnect(ctx, disconnection(binding)); err != nil {
		s.log.Debug("could not journal the end of a session", "context", binding.GetContext(), "error", err)
	}
}

func (s *Service) disconnect(ctx context.Context, n *node, request *registryv1.DisconnectRequest) error {
	eventType := capabilityDisconnected
	if request.GetDispose() {
		eventType = capabilityRevoked
	}
	return s.change(ctx, n, request.GetPath(), func(before *registryv1.Provision, _ int) (*registryv1.Provision, *streamsv1.CommitRequest, error) {
		after := afterEnding(before, request.GetProvisionId(), request.GetDispose())
		if after == before {
			return nil, nil, nil
		}
		return after, commitOf(s.ctx, eventType, &registryv1.CapabilityRevoked{ProvisionId: request.GetProvisionId(), Path: request.GetPath()}), nil
	})
}

// unbind tells sessions that their provisions have ended. No call can find those any more, so it need not wait.
func (s *Service) unbind(providers ...*registryv1.Provider) {
	for _, p := range providers {
		go s.endBinding(p, false)
	}
}

func (s *Service) endBinding(p *registryv1.Provider, withdrawn bool) {
	ctx, cancel := context.WithTimeout(s.ctx, reportTime)
	defer cancel()
	_ = s.live.Bind(ctx, &registryv1.BindLiveRequest{Session: p.GetSession(), ProvisionId: p.GetProvisionId(), Withdrawn: withdrawn}) // The session may have gone.
}
