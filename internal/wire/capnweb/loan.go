package capnweb

import (
	"context"
	"slices"

	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// ErrReleased is the error of a call to something of the peer's that has been given back.
var ErrReleased error = errs.Unavailable.Errorf("the function, object or stream has ended: it was revoked, disposed of, or read")

var errLoans error = errs.LimitExceeded.Errorf(
	"the session has passed %d functions and streams that may still be called, which is its limit; connect with the option callbacks=call", maxLoans)

// A loan is a stub or a stream of the peer's, which is a live value here. Live values have no reference counts, so a
// loan lasts as long as the session unless it is known to be finished: its provision has ended, its tail was disposed
// of, its stream was read, or its call has returned under [Config.BriefCallbacks].
type loan struct {
	id         string
	serve      Serve
	disposable bool
	// giveBack is called once, when the loan has ended.
	giveBack func()
	ctx      context.Context
	end      context.CancelFunc
	// stub is the peer's id for a stub, and pipe is set for a stream.
	stub *int64
	pipe *pipe
}

func (s *Session) lend(l *loan) (value.Live, error) {
	ctx, end := context.WithCancel(s.ctx)
	live := s.config.Lend(ctx, l.serve)
	live.Disposable = l.disposable
	s.mu.Lock()
	l.id, l.ctx, l.end = live.ID, ctx, end
	room := len(s.loans) < maxLoans
	s.loans[l.id] = l
	s.mu.Unlock()
	if !room {
		s.Release(l.id)
		return live, errLoans
	}
	return live, nil
}

func (s *Session) loan(liveID string) *loan {
	if liveID == "" {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.loans[liveID]
}

// Release gives back what a live value stands for, if it is the peer's. Calls in flight go on.
func (s *Session) Release(liveID string) {
	s.mu.Lock()
	l := s.loans[liveID]
	delete(s.loans, liveID)
	s.mu.Unlock()
	if l != nil {
		l.end()
		l.giveBack()
		s.released.Ring()
	}
}

func (s *Session) releaseAll(liveIDs []string) {
	for _, id := range liveIDs {
		s.Release(id)
	}
}

// stubLoan returns the loan of one mention of the peer's export.
func (s *Session) stubLoan(id int64) *loan {
	l := &loan{stub: &id, disposable: s.config.Disposable}
	l.serve = func(ctx context.Context, path []string, args []value.Value) (value.Value, error) {
		if l.disposable && isDispose(path) {
			s.Release(l.id)
			return "", nil
		}
		if err := s.config.Permit(ctx); err != nil {
			return "", err
		}
		return s.ask(ctx, request{id: id, of: l, path: path, args: args})
	}
	l.giveBack = func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.postRelease(id)
	}
	return l
}

// Borrow returns a disposable live value that calls a name of the peer's, and keeps the session from being idle.
func (s *Session) Borrow(name Name) (value.Value, error) {
	l := &loan{disposable: true, giveBack: func() {}}
	l.serve = func(ctx context.Context, path []string, args []value.Value) (value.Value, error) {
		refusal := s.config.Permit(ctx)
		if isDispose(path) {
			defer s.Release(l.id)
			if !name.Disposable || refusal != nil {
				return "", nil
			}
		}
		if refusal != nil {
			return "", refusal
		}
		path = slices.Concat([]string{name.String()}, path)
		if s.config.Batch {
			return s.config.Redial(ctx, path, args)
		}
		return s.ask(ctx, request{of: l, path: path, args: args})
	}
	live, err := s.lend(l)
	return live.Value(), err
}

// refusals are the codes that mean the callee kept none of its arguments. After any other, it may have.
var refusals = []errs.Code{errs.NotFound, errs.Forbidden, errs.BadRequest, errs.Conflict, errs.LimitExceeded}

// scopeLoans decides, by how a call ended, how long the loans in its arguments last.
func (s *Session) scopeLoans(loans []string, result value.Value, err error) {
	if len(loans) == 0 {
		return
	}
	switch name, _ := nameOf(result); {
	case err != nil && slices.Contains(refusals, errs.From(err).Code):
		s.releaseAll(loans)
	case name.Live != "" && name.Disposable:
		s.mu.Lock()
		defer s.mu.Unlock()
		s.tied[name.Live] = append(s.tied[name.Live], loans...)
	case s.config.BriefCallbacks && !hasDisposable(result):
		for _, id := range loans {
			if l := s.loan(id); l != nil && l.pipe == nil { // A body may still be on its way.
				s.Release(id)
			}
		}
	}
}

func hasDisposable(v value.Value) (found bool) {
	_, _ = v.Rewrite(func(_ value.Kind, tag value.Value) (value.Value, error) { // Sending reports a malformed value.
		name, _ := nameOf(tag)
		found = found || name.Disposable
		return tag, nil
	})
	return found
}

// untie releases the loans that were to end with a disposable live value.
func (s *Session) untie(liveID string) {
	s.mu.Lock()
	loans := s.tied[liveID]
	delete(s.tied, liveID)
	s.mu.Unlock()
	s.releaseAll(loans)
}

// AsOne returns the one live value that stands for what the peer provides as a capability. An object with a
// `call` method gets call({path, args}), and any other has the path followed through its members. Values that
// have nothing of the peer's in them come back as they are. Releasing the result releases the loans in v, and the
// reverse.
func (s *Session) AsOne(ctx context.Context, v value.Value) (value.Value, error) {
	var parts []string
	_, err := v.RewriteLive(func(l value.Live) (value.Value, error) {
		if s.loan(l.ID) != nil {
			parts = append(parts, l.ID)
		}
		return l.Value(), nil
	})
	if err != nil || len(parts) == 0 {
		return v, err
	}
	takesCalls := s.hasCall(ctx, v)
	if !takesCalls && v.Kind() == value.KindLive {
		return v, nil
	}
	live, err := s.lend(&loan{
		giveBack: func() { s.releaseAll(parts) },
		serve: func(ctx context.Context, path []string, args []value.Value) (value.Value, error) {
			if takesCalls {
				path, args = []string{"call"}, []value.Value{`{"path":` + value.Of(path) + `,"args":` + value.Array(args...) + "}"}
			}
			return s.apply(ctx, v, path, args)
		},
	})
	s.releaseAfter(parts, live.ID)
	return live.Value(), err
}

// releaseAfter releases a loan once some others have all been released. The end of the session does not count:
// the peer would take a release for a revocation, and not provide the capability again.
func (s *Session) releaseAfter(others []string, liveID string) {
	if s.ctx.Err() != nil {
		return
	}
	for i, id := range others {
		if l := s.loan(id); l != nil {
			context.AfterFunc(l.ctx, func() { s.releaseAfter(others[i+1:], liveID) })
			return
		}
	}
	s.Release(liveID)
}

// hasCall reports whether an object has a `call` method. Of a stub, only the peer can tell.
func (s *Session) hasCall(ctx context.Context, v value.Value) bool {
	name, _ := nameOf(v)
	l := s.loan(name.Live)
	if l == nil || l.stub == nil {
		method, _ := member(v, "call")
		return method.Kind() == value.KindLive
	}
	method, _ := s.ask(ctx, request{id: *l.stub, of: l, path: []string{"call"}, reads: true}) // What cannot be read is no method.
	name, _ = nameOf(method)
	s.Release(name.Live)
	return name.Live != ""
}
