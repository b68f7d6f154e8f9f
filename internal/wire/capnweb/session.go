// Package capnweb speaks Cap'n Web, the protocol of the npm package capnweb, in terms of itx's values.
//
// A [Session] is either end of a connection, and leaves the transport to its owner. Handles and live values
// reach the peer as stubs, and the peer's stubs and streams become live values.
package capnweb

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/limits"
	"github.com/itx/itx/internal/wire/value"
)

// MaxMessageBytes is the size of the largest message.
const MaxMessageBytes = limits.MessageBytes

const (
	// maxExports bounds the promises and stubs that the peer has not released, and maxLoans its own stubs here.
	maxExports = 250_000
	maxLoans   = 100_000
	// maxHeldBytes bounds the messages being evaluated, the unreleased results and the unread chunks together.
	maxHeldBytes = 256 << 20
	// disposeTime is the longest that a disposal holds up the calls that follow it.
	disposeTime = 5 * time.Second
)

// ErrTooLarge is the error of a message of more than [MaxMessageBytes].
var ErrTooLarge error = errs.LimitExceeded.Errorf("the message is over the limit of %d MiB; send it in parts, or as a stream", MaxMessageBytes>>20)

var errHeld error = errs.LimitExceeded.Errorf("the session holds %d MiB of calls, results and chunks, which is its limit; await or dispose of some", maxHeldBytes>>20)

// Serve answers the calls to a live value.
type Serve = func(ctx context.Context, path []string, args []value.Value) (value.Value, error)

// Config ties a session to the rest of itx.
type Config struct {
	// Peer is what errors call the other end, such as "the provider".
	Peer string
	// Main is the context whose handle is the main object. Without one, no handle can be sent.
	Main string
	// Call makes a call on a handle or a live value that the peer was given.
	Call func(ctx context.Context, target Name, args []value.Value) (value.Value, error)
	// Lend returns a live value whose calls go to serve, until ctx ends.
	Lend func(ctx context.Context, serve Serve) value.Live

	// SendNames sends handles and live values as names, and lets the peer call by name. See [Name].
	SendNames bool
	// ReadName, if set, returns the value that a name from the peer stands for.
	ReadName func(Name) (value.Value, error)
	// Disposable makes the peer's stubs disposable live values.
	Disposable bool
	// Permit, if set, is asked before each call of a stub or a name of the peer's.
	Permit func(context.Context) error
	// BriefCallbacks ends the stubs in a call's arguments with that call, unless it returns something to dispose of.
	BriefCallbacks bool
	// Batch says that each end sends once. Bodies are sent whole, and the peer's stubs cannot be called.
	Batch bool
	// Redial makes a call on the peer's main object in another batch. [Session.Borrow] needs it in one.
	Redial Serve
}

// A Session is one end of a connection. Except for Receive, its methods are safe for concurrent use.
type Session struct {
	config Config
	ctx    context.Context
	end    context.CancelCauseFunc
	// input ends when no message can come any more.
	input    context.Context
	endInput context.CancelCauseFunc
	held     allowance
	running  sync.WaitGroup // the goroutines that answer the peer
	released wait.Bell      // rings when a stub or a stream has gone

	mu         sync.Mutex
	exports    exportTable
	evaluating int             // of the peer's pushes
	disposed   <-chan struct{} // closes when the disposals so far are done

	answers    map[int64]chan answer
	lastImport int64
	loans      map[string]*loan    // by live id
	tied       map[string][]string // the loans that end with a disposable live value, by its id
	pumps      int

	outbox outbox
}

// NewSession returns a session that lasts until ctx ends or it is closed.
func NewSession(ctx context.Context, config Config) *Session {
	if config.Permit == nil {
		config.Permit = func(context.Context) error { return nil }
	}
	main := &export{settled: closed, value: value.Handle{Context: config.Main}.Value()}
	if config.Main == "" {
		main.err = errs.NotFound.Errorf("this end of the connection has no main object")
	}
	s := &Session{
		config: config, outbox: outbox{ready: make(chan struct{}, 1)}, disposed: closed, exports: exportTable{byID: map[int64]*export{0: main}},
		answers: map[int64]chan answer{}, loans: map[string]*loan{}, tied: map[string][]string{},
	}
	s.ctx, s.end = context.WithCancelCause(ctx)
	s.input, s.endInput = context.WithCancelCause(s.ctx)
	return s
}

var closed = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

// Context ends when the session does.
func (s *Session) Context() context.Context { return s.ctx }

// Close ends the session. The calls in flight fail with cause. Nothing is disposed of.
func (s *Session) Close(cause error) { s.end(cause) }

// EndInput says that the peer has sent its last message. What waits for another fails with cause. It returns
// once the disposals that the peer asked for are done.
func (s *Session) EndInput(cause error) {
	s.endInput(cause)
	s.released.Ring()
	s.mu.Lock()
	disposed := s.disposed
	s.mu.Unlock()
	<-disposed
}

// Drain waits, after EndInput, until each of the peer's calls has ended and been answered.
func (s *Session) Drain() { s.running.Wait() }

// Idle reports whether neither end holds a stub or a stream of the other's.
func (s *Session) Idle() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.input.Err() != nil {
		// Only what has arrived of a stream, and what a batch has named, is still of use.
		for _, l := range s.loans {
			if l.pipe != nil || s.config.Batch {
				return false
			}
		}
		return true
	}
	return s.exports.stubs+len(s.loans)+s.pumps+len(s.answers)+s.evaluating == 0
}

// AwaitIdle returns when the session is idle or has ended.
func (s *Session) AwaitIdle() {
	for s.ctx.Err() == nil {
		released := s.released.Next()
		if s.Idle() {
			return
		}
		select {
		case <-released:
		case <-s.ctx.Done():
		}
	}
}

// An allowance counts the bytes that a session holds, up to maxHeldBytes.
type allowance struct{ atomic.Int64 }

// take counts more bytes, or reports false if they do not fit.
func (a *allowance) take(bytes int) bool {
	if a.Add(int64(bytes)) > maxHeldBytes {
		a.free(bytes)
		return false
	}
	return true
}

func (a *allowance) free(bytes int) { a.Add(-int64(bytes)) }
