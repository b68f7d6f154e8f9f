package capnweb

import (
	"cmp"
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

const (
	// chunkBytes is the most that one read of a stream gives.
	chunkBytes = 256 << 10
	// gatherBytes bounds a body that is passed on whole though it could stream.
	gatherBytes = 4 << 20
	// idleTime is how long a stream waits for a reader that has neither finished nor cancelled it.
	idleTime = 5 * time.Minute
)

// A pipe is a stream that the peer writes. A write is answered when it has been read, which paces the peer.
type pipe struct {
	session *Session
	changed wait.Bell
	claimed atomic.Bool

	mu     sync.Mutex
	chunks []*chunk
	end    error // io.EOF once it is closed
	lent   *loan
	idle   *time.Timer
}

type chunk struct {
	data []byte
	// other is set if the chunk is not bytes.
	other value.Value
	held  int
	read  chan error
}

func (c *chunk) answer(err error) {
	select {
	case c.read <- err:
	default:
	}
}

// accept takes in a call on the pipe at once, so that chunks keep their order, and returns a fill that waits for its answer.
func (p *pipe) accept(path []string, list expression) fill {
	c := &chunk{held: len(list.text) + goroutineBytes/8, read: make(chan error, 1)}
	args, err := value.Value(list.text).Items()
	if len(list.holes) > 0 || len(path) != 1 {
		err = errs.BadRequest.Errorf("a stream takes only write, close and abort, with chunks that are plain values")
	}
	arg := undefined
	if len(args) > 0 {
		arg = args[0]
	}
	switch err = cmp.Or(list.err, err); {
	case err != nil:
		p.finish(err)
		c.answer(err)
	case path[0] == "write":
		p.write(c, arg)
	case path[0] == "close":
		p.finish(io.EOF)
		c.answer(nil)
	default:
		p.finish(errorOf(arg))
		c.answer(nil)
	}
	return func(*scope) (value.Value, error) {
		select {
		case err := <-c.read:
			return "", err
		case <-p.session.input.Done():
			return "", nil
		}
	}
}

func (p *pipe) write(c *chunk, content value.Value) {
	if content.Kind() == value.KindBytes {
		c.data, _ = content.Bytes() // The decoder made it.
	} else {
		c.other = content
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	defer p.changed.Ring()
	if p.end == nil && !p.session.held.take(c.held) {
		p.end = errHeld
	}
	if errors.Is(p.end, io.EOF) {
		c.answer(errs.BadRequest.Errorf("the stream is closed"))
	} else if p.end != nil {
		c.answer(p.end)
	} else {
		p.chunks = append(p.chunks, c)
	}
}

// finish says that no more will be written. What has been can still be read.
func (p *pipe) finish(end error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.end = cmp.Or(p.end, end)
	p.changed.Ring()
}

// abandon is for when the peer has released the pipe.
func (p *pipe) abandon() {
	p.finish(errs.Unavailable.Errorf("%s dropped a stream before its end", p.session.config.Peer))
	if p.claim() {
		p.discard()
	}
}

var errCancelled error = errs.Unavailable.Errorf("the stream's reader cancelled it, or left it idle too long")

func (p *pipe) discard() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.idle != nil {
		p.idle.Stop()
	}
	if len(p.chunks) > 0 || p.end == nil {
		p.end = errCancelled
	}
	for len(p.chunks) > 0 {
		p.pop(errCancelled)
	}
	p.changed.Ring()
}

func (p *pipe) pop(answer error) {
	p.session.held.free(p.chunks[0].held)
	p.chunks[0].answer(answer)
	p.chunks[0] = nil
	p.chunks = p.chunks[1:]
}

// claim reports whether the pipe had no reader yet.
func (p *pipe) claim() bool { return !p.claimed.Swap(true) }

// loan returns the loan that reads the pipe, as a streamed body is read.
func (p *pipe) loan() *loan {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.lent = &loan{pipe: p, giveBack: p.discard, serve: func(ctx context.Context, path []string, _ []value.Value) (value.Value, error) {
		switch strings.Join(path, ".") {
		case "read":
			return p.read(ctx)
		case "cancel":
			p.release()
			return "", nil
		}
		return "", errs.NotFound.Errorf("a stream has only read and cancel")
	}}
	p.idle = time.AfterFunc(idleTime, p.release)
	return p.lent
}

func (p *pipe) release() {
	p.session.mu.Lock()
	id := p.lent.id
	p.session.mu.Unlock()
	p.session.Release(id)
}

// pipeOf returns the pipe that a live value reads, or nil.
func (d *decoder) pipeOf(v value.Value) *pipe {
	name, _ := nameOf(v)
	if l := d.session.loan(name.Live); l != nil {
		return l.pipe
	}
	return nil
}

// await calls done under the pipe's lock after each change, until it reports true.
func (p *pipe) await(ctx context.Context, done func() bool) error {
	for input := p.session.input; ; {
		changed := p.changed.Next()
		p.mu.Lock()
		if input.Err() != nil {
			p.end = cmp.Or(p.end, context.Cause(input))
		}
		ok := done()
		p.mu.Unlock()
		if ok {
			return nil
		}
		select {
		case <-changed:
		case <-input.Done():
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// read returns the next chunk, or null at the end. Bytes that have gathered come together.
func (p *pipe) read(ctx context.Context) (next value.Value, err error) {
	p.idle.Stop()
	var end error
	err = p.await(ctx, func() bool {
		var data []byte
		for len(p.chunks) > 0 && p.chunks[0].other == "" && len(data) < chunkBytes {
			c := p.chunks[0]
			n := min(len(c.data), chunkBytes-len(data))
			data, c.data = append(data, c.data[:n]...), c.data[n:]
			if len(c.data) == 0 {
				p.pop(nil)
			}
		}
		switch {
		case len(data) > 0:
			next = value.OfBytes(data)
		case len(p.chunks) > 0:
			next = p.chunks[0].other
			p.pop(nil)
		default:
			end = p.end
		}
		return next != "" || end != nil
	})
	if end == nil {
		p.idle.Reset(idleTime)
		return next, err
	}
	p.release()
	if errors.Is(end, io.EOF) {
		return value.Null, nil
	}
	return "", end
}

// gather returns all of the stream if it ends in time and within a limit. Otherwise it can still be read.
func (p *pipe) gather(ctx context.Context, timeout time.Duration, limit int) (data []byte, whole bool) {
	ctx, stop := context.WithTimeout(ctx, timeout)
	defer stop()
	seen := 0
	_ = p.await(ctx, func() bool { // When time is up, it is not whole.
		for ; seen < len(p.chunks); seen++ {
			c := p.chunks[seen]
			if c.other != "" || len(data)+len(c.data) > limit {
				return true
			}
			data = append(data, c.data...)
			c.answer(nil)
		}
		whole = errors.Is(p.end, io.EOF)
		return p.end != nil
	})
	if whole {
		p.release()
	}
	return data, whole
}
