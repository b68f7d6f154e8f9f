package capnweb

import (
	"context"
	"fmt"
	"time"

	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/limits"
	"github.com/itx/itx/internal/wire/value"
)

const (
	maxPumps = 1024
	// window is how many chunks of a body the peer may have yet to read.
	window = 8
	// cancelTime bounds the cancelling of a body that no one will read.
	cancelTime = 5 * time.Second
)

// A pump writes a streamed body into a pipe of the peer's.
type pump struct {
	bodySource
	id int64
}

// openPump writes the reference to a new pipe, which is filled from source once the message has been sent.
func (w *encoder) openPump(source bodySource) {
	s := w.session
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.pumps >= maxPumps {
		go source.cancel()
		w.fail(errs.LimitExceeded.Errorf("%s has %d bodies open, which is the limit; read or cancel some", s.config.Peer, maxPumps))
		return
	}
	s.pumps++
	s.lastImport++
	s.post([]byte(`["pipe"]`))
	w.pumps = append(w.pumps, &pump{source, s.lastImport})
	w.out = fmt.Appendf(w.out, `["readable",%d]`, s.lastImport)
}

// run sends the body, unless the message that has it failed with err.
func (p *pump) run(err error) {
	s := p.session
	if err == nil {
		err = p.copy()
	}
	if err != nil {
		if last, err := p.send("abort", value.Of(valueOf(err))); err == nil {
			last.forget()
		}
		p.cancel()
	}
	s.mu.Lock()
	s.pumps--
	s.postRelease(p.id)
	s.mu.Unlock()
	s.released.Ring()
}

func (p *pump) copy() error {
	ctx, stop := context.WithCancelCause(p.session.ctx)
	defer stop(nil)
	// A write that the peer refuses must end a read that is waiting, so answers are awaited apart.
	unanswered, answered := make(chan *Promise, window), make(chan struct{})
	go func() {
		defer close(answered)
		for write := range unanswered {
			idle := time.AfterFunc(idleTime, func() { stop(errCancelled) })
			if _, err := write.Wait(ctx); err != nil {
				stop(err)
			}
			idle.Stop()
		}
	}()
	for ended := false; !ended && ctx.Err() == nil; {
		data, more, err := p.read(ctx)
		var write *Promise
		ended = !more
		if err == nil && more {
			write, err = p.send("write", value.OfBytes(data))
		} else if err == nil {
			write, err = p.send("close")
		}
		if err != nil {
			stop(err)
		} else {
			unanswered <- write
		}
	}
	close(unanswered)
	<-answered
	return context.Cause(ctx)
}

func (p *pump) send(method string, args ...value.Value) (*Promise, error) {
	return p.session.start(p.session.ctx, request{id: p.id, path: []string{method}, args: args, oneShot: true})
}

// A bodySource is the live value of a streamed body that is being sent to the peer.
type bodySource struct {
	session *Session
	name    Name
}

func (b bodySource) read(ctx context.Context) (data []byte, more bool, err error) {
	chunk, err := b.session.call(ctx, b.name.at([]string{"read"}), nil)
	if err != nil || !hasBody(chunk) {
		return nil, false, err
	}
	data, err = chunk.Bytes()
	return data, true, err
}

func (b bodySource) cancel() {
	ctx, stop := context.WithTimeout(context.WithoutCancel(b.session.ctx), cancelTime)
	defer stop()
	_, _ = b.session.call(ctx, b.name.at([]string{"cancel"}), nil) // A body that is gone needs no cancelling.
}

func (b bodySource) readAll(ctx context.Context) (whole []byte, err error) {
	for {
		data, more, err := b.read(ctx)
		if err != nil || !more {
			return whole, err
		}
		whole = append(whole, data...)
		if len(whole) > limits.WholeBodyBytes {
			b.cancel()
			return nil, errs.LimitExceeded.Errorf("the body is over %d MiB, the limit in an HTTP batch; use a ws:// or wss:// URL", limits.WholeBodyBytes>>20)
		}
	}
}
