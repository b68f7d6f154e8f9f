package capnweb

import (
	"context"
	"fmt"

	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// goroutineBytes is about what an evaluation takes beside its message.
const goroutineBytes = 8 << 10

// An export is something that the peer can refer to: the result of one of its pushes, a stub, or a pipe.
// Each is sent once, so one release ends it.
type export struct {
	settled chan struct{}
	value   value.Value
	err     error
	pipe    *pipe

	// These are guarded by the session's lock.
	done, pulled bool
	// oneShot says that the answer releases it.
	oneShot bool
	// disposes says that its release is the peer's explicit disposal of a disposable value.
	disposes bool
	held     int
}

// An exportTable has a session's exports. The peer's pushes count up from the main object at 0, and stubs count down.
type exportTable struct {
	byID                 map[int64]*export
	lastPushed, lastStub int64
	stubs                int
}

func (t *exportTable) remove(id int64) {
	delete(t.byID, id)
	if id < 0 {
		t.stubs--
	}
}

var errNoExport error = errs.LimitExceeded.Errorf(
	"the promise was released, or refused because the session has %d promises and stubs; dispose of those that are done with", maxExports)

// Receive takes in one message, and keeps no reference to it. It waits for no call. An error is the peer's
// abort or its protocol error, after which the session must be closed.
func (s *Session) Receive(message []byte) error {
	d, err := newDecoder(s, message)
	if err != nil {
		return err
	}
	d.expect('[')
	switch kind := d.text(); kind {
	case "push", "stream":
		d.expression()
		if d.finish() {
			s.push(d.result(), len(message), kind == "stream")
		}
	case "pipe":
		if d.finish() {
			s.add(&export{settled: closed, done: true, pipe: &pipe{session: s}, err: errs.BadRequest.Errorf("a pipe is not a value")})
		}
	case "pull":
		if id := d.integer(); d.finish() {
			s.pull(id)
		}
	case "resolve", "reject":
		id := d.integer()
		d.answering = true
		d.expression()
		if d.finish() {
			s.settle(id, answer{d.result(), kind == "reject"})
		}
	case "release":
		if id, count := d.integer(), d.integer(); d.finish() && count > 0 && id != 0 {
			s.release(id)
		}
	case "abort":
		d.expression()
		if d.finish() {
			return errs.Unavailable.Errorf("%s ended the session: %s", s.config.Peer, errorOf(value.Value(d.x.text)).Message)
		}
	default:
		d.malformed("a message of the unknown type %.40q", kind)
	}
	return d.broken
}

// add gives an export the id that the peer has counted for it, and reports whether there was room.
func (s *Session) add(e *export) (id int64, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.exports.lastPushed++
	ok = len(s.exports.byID) < maxExports
	if ok {
		s.exports.byID[s.exports.lastPushed] = e
	}
	return s.exports.lastPushed, ok
}

// lookup returns the export with an id, or nil if the peer never had one.
func (s *Session) lookup(id int64) *export {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e := s.exports.byID[id]; e != nil || id < 0 || id > s.exports.lastPushed {
		return e
	}
	return &export{settled: closed, err: errNoExport}
}

// push starts on an expression, which is evaluated whether or not its result is ever pulled.
func (s *Session) push(x expression, size int, oneShot bool) {
	e := &export{settled: make(chan struct{}), pulled: oneShot, oneShot: oneShot}
	id, ok := s.add(e)
	size += goroutineBytes
	if !ok || !s.held.take(size) {
		s.releaseAll(x.loans)
		if !ok && oneShot {
			s.reject(id, errNoExport)
		}
		s.resolveExport(id, e, "", errHeld)
		return
	}
	s.mu.Lock()
	disposed := s.disposed
	s.evaluating++
	s.mu.Unlock()
	s.running.Go(func() {
		defer s.released.Ring()
		<-disposed
		result, err := x.evaluate(newScope(s.ctx))
		s.held.free(size)
		s.scopeLoans(x.loans, result, err)
		s.resolveExport(id, e, result, err)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.evaluating--
	})
}

// resolveExport settles an export, and answers if it has been pulled.
func (s *Session) resolveExport(id int64, e *export, result value.Value, err error) {
	s.mu.Lock()
	kept := s.exports.byID[id] == e
	if kept && err == nil {
		if s.held.take(len(result)) {
			e.held = len(result)
		} else {
			result, err = "", errHeld
		}
	}
	e.value, e.err, e.done = result, err, true
	close(e.settled)
	pulled := e.pulled
	s.mu.Unlock()
	if kept && pulled {
		s.answer(id, e)
	}
}

func (s *Session) pull(id int64) {
	s.mu.Lock()
	e := s.exports.byID[id]
	due := e != nil && e.done && !e.pulled
	if e != nil {
		e.pulled = true
	}
	s.mu.Unlock()
	if e == nil {
		s.reject(id, errNoExport)
	} else if due {
		s.running.Go(func() { s.answer(id, e) })
	}
}

func (s *Session) answer(id int64, e *export) {
	if e.oneShot {
		defer s.release(id)
	}
	err := e.err
	if err == nil {
		w := &encoder{session: s, ctx: s.ctx, answering: true, out: fmt.Appendf(make([]byte, 0, len(e.value)+64), `["resolve",%d,`, id)}
		w.value(e.value)
		w.out = append(w.out, ']')
		// A peer that has released the promise would release the stubs in its result too, as if it disposed of them.
		err = w.send(func() error {
			if s.exports.byID[id] != e {
				return errNoExport
			}
			s.post(w.out)
			return nil
		})
	}
	if err != nil {
		s.reject(id, err)
	}
}

func (s *Session) reject(id int64, err error) {
	message := append(appendError(fmt.Appendf(nil, `["reject",%d,`, id), err), ']')
	s.mu.Lock()
	defer s.mu.Unlock()
	s.post(message)
}

// release drops an export. It does not cancel a call, on whose result others may have been pipelined.
func (s *Session) release(id int64) {
	s.mu.Lock()
	e := s.exports.byID[id]
	if e == nil {
		s.mu.Unlock()
		return
	}
	s.exports.remove(id)
	s.held.free(e.held)
	if e.disposes {
		s.disposed = s.dispose(e.value, s.disposed)
	}
	s.mu.Unlock()
	if e.pipe != nil {
		e.pipe.abandon()
	}
	s.released.Ring()
}

// dispose calls a value's "dispose". The channel closes when that and all earlier disposals are done, so that
// the call after a `using` block finds its provision gone.
func (s *Session) dispose(v value.Value, earlier <-chan struct{}) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		defer close(done)
		waiting, stop := context.WithTimeout(s.ctx, disposeTime)
		go func() {
			defer stop()
			_, _ = s.apply(s.ctx, v, []string{"dispose"}, nil) // The protocol has no answer to a release.
		}()
		<-waiting.Done()
		<-earlier
	}()
	return done
}
