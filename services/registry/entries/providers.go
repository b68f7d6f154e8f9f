package entries

import (
	"context"
	"errors"
	"sync"
	"time"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/dispatch"
	"github.com/itx/itx/services/registry/live"
	"github.com/itx/itx/services/registry/tree"
)

// suspectFor is how long a client's session must be missing from the routing table before it is journaled as
// disconnected. Its replica may only be stalled, and by then has dropped the connection.
const suspectFor = 20 * time.Second

// ErrStale says that an entry changed, or moved to another replica, before a call reached it. Nothing was delivered.
var ErrStale error = errs.Unavailable.Errorf("the capability changed or moved before the call reached it; try again")

// Providers reaches the sessions that serve live entries, and journals the end of those that went with their replica.
type Providers struct {
	ctx      context.Context
	editor   *Editor
	suspects sync.Map // ids of the provisions whose sessions seem to have ended
}

// NewProviders returns a Providers whose background work ends with ctx.
func NewProviders(ctx context.Context, editor *Editor) *Providers {
	return &Providers{ctx: ctx, editor: editor}
}

// Deliver gives a call to one provider of a live entry. It goes to another only if it was not delivered.
func (ps *Providers) Deliver(ctx context.Context, home *tree.Node, entry *registryv1.Provision, path []string, args []value.Value) (value.Value, error) {
	providers, at := entry.GetProviders(), entry.GetProvided().GetPath()
	var turn uint64
	if len(providers) > 1 {
		turn = home.NextTurn()
	}
	for i := range uint64(len(providers)) {
		p := providers[(turn+i)%uint64(len(providers))]
		result, err := ps.editor.Sessions.Call(ctx, live.Target{Session: p.GetSession(), ProvisionID: p.GetProvisionId()}, path, args)
		if !errors.Is(err, live.ErrGone) {
			return result, err
		}
		if _, err := ps.check(ctx, home, at, p); err != nil {
			return "", err
		}
	}
	if home.Entry(at) != entry {
		return "", ErrStale
	}
	return "", errs.Unavailable.Errorf("the provider of %q is not connected; start it again, or remove the entry with revokeCapability({ path: %s }) on %s",
		dispatch.Dotted(at), value.Of(at), home.ID()).Because(errs.Offline)
}

// Check notes in ended whether each session that provides one of some entries of a context has ended.
func (ps *Providers) Check(ctx context.Context, n *tree.Node, ended map[string]bool, entries ...*registryv1.Provision) error {
	for _, entry := range entries {
		for _, p := range entry.GetProviders() {
			if hasEnded, known := ended[p.GetSession()]; known && !hasEnded {
				continue
			}
			alive, err := ps.check(ctx, n, entry.GetProvided().GetPath(), p)
			if err != nil {
				return err
			}
			ended[p.GetSession()] = !alive
		}
	}
	return nil
}

// check reports whether a provider's session exists. A session that went with its replica could not journal its
// own end, so check does.
func (ps *Providers) check(ctx context.Context, n *tree.Node, path []string, p *registryv1.Provider) (bool, error) {
	alive, err := ps.editor.Sessions.Alive(ctx, p.GetSession())
	if err != nil || alive {
		return alive, err
	}
	if p.GetSandboxed() {
		_, err := ps.Disconnect(ctx, disconnection(n, path, p))
		return false, err
	}
	if _, suspected := ps.suspects.LoadOrStore(p.GetProvisionId(), nil); !suspected {
		go func() {
			defer ps.suspects.Delete(p.GetProvisionId())
			if wait.For(ps.ctx, suspectFor) == nil {
				ps.editor.Sessions.ReportIfEnded(ps.ctx, p.GetSession(), disconnection(n, path, p))
			}
		}()
	}
	return false, nil
}

func disconnection(n *tree.Node, path []string, p *registryv1.Provider) *registryv1.DisconnectRequest {
	return &registryv1.DisconnectRequest{Context: n.ID(), Path: path, ProvisionId: p.GetProvisionId(), Dispose: p.GetSandboxed()}
}

// Disconnect implements [registryv1.AuthorityServiceServer].
func (ps *Providers) Disconnect(ctx context.Context, request *registryv1.DisconnectRequest) (*registryv1.DisconnectResponse, error) {
	n, err := ps.editor.Tree.Find(ctx, request.GetContext())
	if err != nil || n == nil {
		return &registryv1.DisconnectResponse{}, err
	}
	eventType := tree.CapabilityDisconnected
	if request.GetDispose() {
		eventType = tree.CapabilityRevoked
	}
	err = ps.editor.change(ctx, n, request.GetPath(), nil, func(before *registryv1.Provision, _ int) (*registryv1.Provision, *streamsv1.CommitRequest, error) {
		after := tree.AfterEnding(before, request.GetProvisionId(), request.GetDispose())
		if after == before {
			return nil, nil, nil
		}
		// The event is the platform's, and not that of the caller who happened to notice.
		return after, tree.EssentialCommit(ps.ctx, eventType, &registryv1.CapabilityRevoked{ProvisionId: request.GetProvisionId(), Path: request.GetPath()}), nil
	})
	return &registryv1.DisconnectResponse{}, err
}
