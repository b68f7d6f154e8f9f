package capnweb

import (
	"context"
	"fmt"

	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// An answer is the peer's resolution or rejection of a promise.
type answer struct {
	expression
	rejected bool
}

// A Promise is a call to the peer that has been sent. Wait for it, once.
type Promise struct {
	session *Session
	id      int64
	answer  chan answer
	// oneShot says that it needs no release.
	oneShot bool
}

// expectAnswer returns the promise with an id. The caller holds s.mu.
func (s *Session) expectAnswer(id int64) *Promise {
	p := &Promise{session: s, id: id, answer: make(chan answer, 1)}
	s.answers[id] = p.answer
	return p
}

// settle hands an answer to whoever waits for it.
func (s *Session) settle(id int64, a answer) {
	s.mu.Lock()
	waiting := s.answers[id]
	taken := waiting != nil && len(waiting) == 0
	if taken {
		waiting <- a
	}
	s.mu.Unlock()
	if !taken {
		s.releaseAll(a.loans)
	}
}

// Wait returns the call's result.
func (p *Promise) Wait(ctx context.Context) (value.Value, error) {
	s := p.session
	defer p.forget()
	var a answer
	select {
	case a = <-p.answer:
	case <-ctx.Done():
		return "", context.Cause(ctx)
	case <-s.input.Done():
		if len(p.answer) == 0 {
			return "", context.Cause(s.input)
		}
		a = <-p.answer
	}
	result, err := a.evaluate(newScope(ctx))
	if err == nil && a.rejected {
		err = errorOf(result)
	}
	if err != nil {
		s.releaseAll(a.loans)
		return "", err
	}
	if result.IsUndefined() {
		return "", nil
	}
	return result, nil
}

func (p *Promise) forget() {
	s := p.session
	s.mu.Lock()
	delete(s.answers, p.id)
	if !p.oneShot {
		s.postRelease(p.id)
	}
	s.mu.Unlock()
	select {
	case late := <-p.answer:
		s.releaseAll(late.loans)
	default:
	}
	s.released.Ring()
}

// Start calls a path under the peer's main object.
func (s *Session) Start(ctx context.Context, path []string, args []value.Value) (*Promise, error) {
	return s.start(ctx, request{path: path, args: args})
}

// A request is a call on one of the peer's exports.
type request struct {
	id int64
	// of is the loan that keeps the export, unless it is the main object or a pipe.
	of   *loan
	path []string
	args []value.Value
	// reads asks for the member at the path, and does not call it.
	reads bool
	// oneShot sends a write to a stream, whose answer needs no pull and no release.
	oneShot bool
}

func (s *Session) start(ctx context.Context, r request) (p *Promise, err error) {
	kind := "push"
	if r.oneShot {
		kind = "stream"
	}
	w := &encoder{session: s, ctx: ctx, out: fmt.Appendf(nil, `["%s",["pipeline",%d,%s`, kind, r.id, value.Of(r.path)), depth: 1}
	if !r.reads {
		w.out = append(w.out, ",["...)
		for i, arg := range r.args {
			if i > 0 {
				w.out = append(w.out, ',')
			}
			w.value(arg)
		}
		w.out = append(w.out, ']')
	}
	w.out = append(w.out, "]]"...)
	err = w.send(func() error {
		switch {
		case s.input.Err() != nil:
			return context.Cause(s.input)
		case r.of != nil && s.loans[r.of.id] != r.of:
			return ErrReleased
		case s.outbox.bytes > maxOutboxBytes/2:
			return errs.LimitExceeded.Errorf("%s is behind in reading its calls; try again when some have ended", s.config.Peer)
		}
		s.lastImport++
		p = s.expectAnswer(s.lastImport)
		s.post(w.out)
		p.oneShot = r.oneShot
		if !r.oneShot {
			s.post(fmt.Appendf(nil, `["pull",%d]`, p.id))
		}
		return nil
	})
	return p, err
}

func (s *Session) ask(ctx context.Context, r request) (value.Value, error) {
	if s.config.Batch {
		return "", errs.BadRequest.Errorf("this function or object came from %s in an HTTP batch, and ended with it; use a ws:// or wss:// URL", s.config.Peer)
	}
	p, err := s.start(ctx, r)
	if err != nil {
		return "", err
	}
	return p.Wait(ctx)
}
