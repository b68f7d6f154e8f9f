package sandbox

import (
	"context"
	"crypto/sha256"
	"errors"
	"log/slog"
	"math"
	"runtime"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/itx/itx/internal/cluster/fair"
	"github.com/itx/itx/internal/sandbox/compiler"
	"github.com/itx/itx/internal/sandbox/frame"
	"github.com/itx/itx/internal/sandbox/runner"
	"github.com/itx/itx/internal/wire/errs"
)

const (
	compileTime    = 10 * time.Second
	compilerShare  = 256 << 20 // of Limits.AllMemory, for each compiler that may be at work
	cacheBytes     = 64 << 20
	cacheEntryCost = 256 // bytes that an entry takes beyond its text
)

// compilers runs esbuild in child processes, one request at a time in each, and caches what it makes.
type compilers struct {
	limits Limits
	logger *slog.Logger
	ctx    context.Context // ends when the pool closes
	turns  *fair.Turns     // has a place for each child at work
	places int

	mu     sync.Mutex
	idle   []idleCompiler                    // the longest idle first
	cache  *simplelru.LRU[cacheKey, *Bundle] // for a script, Code has its code or its source map
	cached int                               // bytes
}

type idleCompiler struct {
	*process
	since time.Time
}

// A cacheKey has the project so that no project can tell, by timing, what another has run.
type cacheKey struct {
	project, filename string
	source            [sha256.Size]byte
	sourceMap, bundle bool // what was made of the source, if not a script's code
}

func cost(b *Bundle) int { return cacheEntryCost + len(b.Code) + len(b.SourceMap) }

func newCompilers(ctx context.Context, limits Limits, logger *slog.Logger) *compilers {
	c := &compilers{limits: limits, logger: logger, ctx: ctx, places: min(max(runtime.GOMAXPROCS(0), 4), 16, max(limits.AllMemory/compilerShare, 2))}
	c.turns = fair.NewTurns(c.places)
	c.cache, _ = simplelru.NewLRU(math.MaxInt, func(_ cacheKey, b *Bundle) { c.cached -= cost(b) }) // It fails only for a size of 0.
	return c
}

func keyOf(project string, source compiler.Source, sourceMap bool) cacheKey {
	return cacheKey{project: project, filename: source.Filename, source: sha256.Sum256([]byte(source.Text())), sourceMap: sourceMap}
}

func (c *compilers) lookup(key cacheKey) (*Bundle, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.cache.Get(key)
}

func (c *compilers) store(key cacheKey, b *Bundle) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cache.Remove(key)
	c.cache.Add(key, b)
	for c.cached += cost(b); c.cached > cacheBytes; {
		c.cache.RemoveOldest()
	}
}

// transform returns the code of source, or its source map.
func (c *compilers) transform(ctx context.Context, share fair.Share, source compiler.Source, sourceMap bool) (string, error) {
	key := keyOf(share.Project, source, sourceMap)
	if b, ok := c.lookup(key); ok {
		return b.Code, nil
	}
	text, err := c.produce(ctx, share, source.Request(sourceMap), nil)
	if err == nil {
		c.store(key, &Bundle{Code: text})
	}
	return text, err
}

// produce returns what a compiler makes of a request. find answers its questions for files.
func (c *compilers) produce(ctx context.Context, share fair.Share, request frame.Frame, find func(frame.Frame) frame.Frame) (string, error) {
	if c.turns.Take(ctx, share) != nil {
		return "", causeOf(ctx)
	}
	defer c.turns.Give()
	if c.ctx.Err() != nil {
		return "", causeOf(c.ctx)
	}
	reply, err := c.ask(ctx, request, find)
	if err != nil {
		return "", err
	}
	if reply.Kind == frame.Return {
		return reply.Fields[0], nil
	}
	failure, err := reply.Failure()
	if err != nil {
		return "", errs.Internal.Errorf("the compiler sent a malformed reply")
	}
	failure.Code = errs.BadRequest
	return "", failure.Err()
}

// ask returns a Return or a Throw.
func (c *compilers) ask(ctx context.Context, request frame.Frame, find func(frame.Frame) frame.Frame) (frame.Frame, error) {
	p, err := c.take()
	if err != nil {
		return frame.Frame{}, startError(c.logger, err)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, compileTime, errs.Timeout.Errorf("the script took more than %v to compile", compileTime))
	defer cancel()
	defer context.AfterFunc(c.ctx, cancel)()
	stopKill := context.AfterFunc(ctx, p.kill)

	p.Post(request)
	reply, err := p.read()
	for err == nil && reply.Kind == frame.Find && find != nil {
		p.Post(find(reply))
		reply, err = p.read()
	}
	if stopKill() && err == nil && (reply.Kind == frame.Return || reply.Kind == frame.Throw) {
		c.put(p)
		return reply, nil
	}
	state := p.reap()
	if _, fatal := errors.AsType[fatalError](err); fatal {
		return reply, startError(c.logger, err)
	}
	if ctx.Err() != nil {
		return reply, causeOf(ctx)
	}
	c.logger.Debug("a script's source ended its compiler", "error", err, "state", state)
	return reply, errs.LimitExceeded.Errorf("the script is nested too deeply to compile")
}

func (c *compilers) take() (*process, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for last := len(c.idle) - 1; last >= 0; last-- {
		p := c.idle[last].process
		c.idle = c.idle[:last]
		select {
		case <-p.exited:
			p.Close()
		default:
			return p, nil
		}
	}
	return spawn(compilerRole, runner.Config{}, c.limits.maxCode())
}

func (c *compilers) put(p *process) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx.Err() != nil {
		p.reap()
		return
	}
	c.idle = append(c.idle, idleCompiler{p, time.Now()})
}

// retire ends the children that have been idle since before the given time, but for keep of them,
// and returns how many are left.
func (c *compilers) retire(before time.Time, keep int) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.idle) > keep && !c.idle[0].since.After(before) {
		c.idle[0].reap()
		c.idle = c.idle[1:]
	}
	return len(c.idle)
}

// close returns when every child has ended. c.ctx must be done.
func (c *compilers) close() {
	for range c.places {
		_ = c.turns.Take(context.Background(), fair.Share{}) // It fails only if its context ends.
		defer c.turns.Give()
	}
	c.retire(time.Now(), 0)
}
