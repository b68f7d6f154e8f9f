package live

import (
	"context"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/sandbox"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// An Owner is what is at the far end of a session. Only Call is required.
type Owner struct {
	// Own returns the owner's name for the live value with an id, and false if the id is not one of its own.
	// The other functions take that name.
	Own func(liveID string) (string, bool)
	// Call calls one of the owner's live values.
	Call func(ctx context.Context, liveID string, path []string, args []value.Value) (value.Value, error)
	// Released is told of a live value whose last provision was revoked or replaced. It must not block.
	Released func(liveID string)
	// Hold stops the owner's clock while it waits for an approval. callKey is that of the held call's envelope.
	Hold func(approvalID, callKey string) (resume func(), err error)
	// Sandboxed says that the owner is a script or stored code, whose end revokes what it provided.
	Sandboxed bool
}

// A Session is one owner's place in a table.
type Session struct {
	id    string
	table *Table
	owner Owner
	ctx   context.Context
	end   context.CancelFunc

	announcing sync.Mutex
	announced  bool

	mu         sync.RWMutex
	provisions map[string]*registryv1.BindLiveRequest // by provision id
	uses       map[string]int                         // the number of provisions of each live value
}

// Open adds a session, which other replicas cannot find until it is announced. Close it when ctx ends, or before.
func (t *Table) Open(ctx context.Context, id string, owner Owner) *Session {
	s := &Session{id: id, table: t, owner: owner}
	s.ctx, s.end = context.WithCancel(ctx)
	t.sessions.Store(id, s)
	return s
}

// Announce lets other replicas find the session. Only the first call costs anything.
func (s *Session) Announce() {
	s.announcing.Lock()
	defer s.announcing.Unlock()
	if !s.announced && s.ctx.Err() == nil {
		s.announced = true
		_ = s.table.config.Routes.Add(s.ctx, s.id) // It fails only as the session or the replica ends.
	}
}

// Close ends the session, and returns once its provisions have been reported. It may be called again.
func (s *Session) Close() {
	s.end()
	s.mu.Lock()
	provisions := s.provisions
	s.provisions = nil
	s.mu.Unlock()
	s.table.sessions.Delete(s.id)

	var reports sync.WaitGroup
	slots := make(chan struct{}, 16)
	for _, provision := range provisions {
		slots <- struct{}{}
		reports.Go(func() {
			s.table.report(&registryv1.DisconnectRequest{
				Context: provision.GetContext(), Path: provision.GetPath(), ProvisionId: provision.GetProvisionId(), Dispose: s.owner.Sandboxed,
			})
			<-slots
		})
	}
	reports.Wait()

	s.announcing.Lock()
	defer s.announcing.Unlock()
	if s.announced {
		s.announced = false
		go s.table.config.Routes.Remove(context.Background(), s.id) //nolint:errcheck // The record expires with the replica.
	}
}

// CallFrom returns a call that sandboxed code made. If it lends a value, other replicas must be able to find the session.
func (s *Session) CallFrom(call sandbox.Call) Call {
	if slices.ContainsFunc(call.Args, value.Value.MayHaveLive) {
		s.Announce()
	}
	return Call{Session: s.id, Ref: call.Context, Live: call.Live, Path: call.Path, Args: call.Args, Cause: call.Cause}
}

func (s *Session) own(liveID string) (string, bool) {
	if s.owner.Own == nil {
		return liveID, true
	}
	return s.owner.Own(liveID)
}

func (s *Session) call(ctx context.Context, target Target, path []string, args []value.Value) (value.Value, error) {
	var id string
	var known bool
	if target.ProvisionID != "" {
		s.mu.RLock()
		bound := s.provisions[target.ProvisionID]
		s.mu.RUnlock()
		id, known = bound.GetLiveId(), bound != nil
	} else {
		id, known = s.own(target.LiveID)
	}
	if !known || s.ctx.Err() != nil {
		return "", ErrGone
	}
	result, err := s.owner.Call(ctx, id, path, args)
	if errs.Is(err, errs.Unauthenticated) {
		// The caller would take it that its own token had ended.
		return "", errs.CapabilityError.Errorf("%s", errs.From(err).Message)
	}
	return result, err
}

func (s *Session) hold(ctx context.Context, approvalID string) (resume func(), err error) {
	if s.owner.Hold == nil {
		return func() {}, nil
	}
	return s.owner.Hold(approvalID, auth.From(ctx).GetCallKey())
}

func (s *Session) bind(request *registryv1.BindLiveRequest) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return ErrGone
	}
	switch bound := s.provisions[request.GetProvisionId()]; {
	case bound == nil && request.GetLiveId() != "":
		id, known := s.own(request.GetLiveId())
		if !known {
			return ErrGone
		}
		if s.provisions == nil {
			s.provisions, s.uses = map[string]*registryv1.BindLiveRequest{}, map[string]int{}
		}
		bound = proto.CloneOf(request)
		bound.LiveId = id
		s.provisions[request.GetProvisionId()] = bound
		s.uses[id]++
	case bound != nil && request.GetLiveId() == "":
		delete(s.provisions, request.GetProvisionId())
		s.uses[bound.GetLiveId()]--
		if s.uses[bound.GetLiveId()] == 0 {
			delete(s.uses, bound.GetLiveId())
			if s.owner.Released != nil && !request.GetWithdrawn() {
				s.owner.Released(bound.GetLiveId())
			}
		}
	}
	return nil
}

// Announce lets other replicas find a session, if it is this replica's.
func (t *Table) Announce(id string) {
	if s := t.local(id); s != nil {
		s.Announce()
	}
}
