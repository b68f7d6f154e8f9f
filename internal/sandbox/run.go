package sandbox

import (
	"cmp"
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/itx/itx/internal/sandbox/compiler"
	"github.com/itx/itx/internal/sandbox/frame"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// mapTime bounds the wait for a source map. Without one, an error has no place.
const mapTime = 5 * time.Second

// A Run is one script's life. Its methods may be called concurrently.
type Run struct {
	pool   *Pool
	script Script
	host   Host
	worker *Worker // set if the code is stored code
	waited atomic.Bool
	wall   wallClock

	// Set by Wait before current.
	ctx    context.Context
	source compiler.Source

	current atomic.Pointer[execution]

	mapping sync.Mutex
	mapper  *compiler.Mapper // made when an error or a log first has a place in it
}

// NewRun returns a run of script whose calls go to host. Nothing happens until Wait.
func (p *Pool) NewRun(script Script, host Host) *Run {
	script.Filename = cmp.Or(script.Filename, "script.ts")
	script.Timeout = cmp.Or(script.Timeout, p.limits.Wall)
	r := &Run{pool: p, script: script, host: host, wall: wallClock{left: script.Timeout}}
	if script.Durable != nil {
		r.wall.left -= script.Durable.Used
	}
	return r
}

// Wait compiles and runs the script, and returns when it has settled or ctx ends. It may be called once.
// Calls that the script did not await get the Grace of the limits, and are then cancelled; Wait does not wait
// for the Host to return from those. The error is an *errs.Error: that of ctx's cause, if it is one.
func (r *Run) Wait(ctx context.Context) (Outcome, error) {
	if r.waited.Swap(true) {
		return Outcome{}, errs.Internal.Errorf("a run was started twice")
	}
	if err := r.check(); err != nil {
		return Outcome{}, err
	}
	if err := r.pool.admit(); err != nil {
		return Outcome{}, err
	}
	defer r.pool.leave()

	r.ctx = ctx
	timed, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	r.wall.start(func() {
		cancel(errs.Timeout.Errorf("the script did not finish within its time limit of %v", r.script.Timeout))
	})
	defer r.wall.stop()

	r.source = compiler.NewSource(r.script.Filename, r.script.Code)
	direct := r.source.Direct()
	if direct { // The cache has such a source only if it turned out to be TypeScript.
		_, cached := r.pool.compilers.lookup(keyOf(r.script.Project, r.source, false))
		direct = !cached
	}
	end := r.execute(timed, direct)
	if direct && end.failure != nil && end.failure.Unparsed {
		end = r.execute(timed, false)
	}

	for i, log := range end.Logs {
		end.Logs[i].Message = r.mapPlaces(ctx, log.Message)
	}
	if end.failure != nil {
		return end.Outcome, r.explain(ctx, *end.failure)
	}
	return end.Outcome, end.err
}

// Pause stops the run's wall clock until resume is called, once. Pauses may overlap.
func (r *Run) Pause() (resume func()) {
	r.wall.pause(1)
	return func() { r.wall.pause(-1) }
}

// Used returns the wall time that the script has had, its earlier VMs' included.
func (r *Run) Used() time.Duration { return r.script.Timeout - r.wall.remaining() }

func (r *Run) check() error {
	limits, vars := r.pool.limits, r.script.Vars
	if strings.TrimSpace(r.script.Code) == "" {
		return errs.BadRequest.Errorf("the script is empty; write a function, such as async (itx) => { … }")
	}
	if err := cmp.Or(checkSize("the script", len(r.script.Code), limits.Source), checkSize("vars", len(vars), limits.Value)); err != nil {
		return err
	}
	if vars == "" {
		return nil
	}
	if err := vars.Check(); err != nil {
		return errs.From(err).Prefixf("vars")
	}
	if !strings.HasPrefix(strings.TrimSpace(string(vars)), "{") {
		return errs.BadRequest.Errorf("vars must be an object")
	}
	return nil
}

// execute runs the source once, as it is if direct, and otherwise compiled.
func (r *Run) execute(ctx context.Context, direct bool) ending {
	code := r.source.Text()
	if !direct {
		var err error
		if code, err = r.pool.compilers.transform(ctx, r.share(), r.source, false); err != nil {
			return ending{err: err}
		}
	}
	if ctx.Err() != nil {
		return ending{err: causeOf(ctx)}
	}
	e, err := r.launch(ctx, frame.Start, code, direct)
	if err != nil {
		return ending{err: err}
	}
	return e.wait()
}

// Call calls a live value that the script made, with the rest of a path and arguments. It returns when
// the script answers or ctx ends, and fails with UNAVAILABLE as soon as the run ends.
// The calls that the script makes in order to answer have ctx as their Cause.
func (r *Run) Call(ctx context.Context, liveID string, path []string, args []value.Value) (value.Value, error) {
	e := r.current.Load()
	if e == nil {
		return "", errs.Unavailable.Errorf("the script that provides this is not running")
	}
	answer, err := e.invoke(ctx, liveID, path, args)
	switch {
	case err != nil:
		return "", err
	case answer.failure == nil:
		return answer.result, nil
	case answer.failure.Details.Line != nil: // It has a position already, and a recursion would add one for each level.
		return "", answer.failure.Err()
	}
	return "", r.explain(ctx, *answer.failure)
}

// explain returns failure with its place in the script's source.
func (r *Run) explain(ctx context.Context, failure frame.Failure) error {
	err := failure.Err()
	if compiler.HasPlaces(failure.Stack) {
		r.withMapper(ctx, func(m *compiler.Mapper) { err = m.Explain(failure) })
	}
	return err
}

// mapPlaces returns a line of the log with the engine's positions mapped to the source.
func (r *Run) mapPlaces(ctx context.Context, text string) string {
	if compiler.HasPlaces(text) {
		r.withMapper(ctx, func(m *compiler.Mapper) { text = m.Text(text) })
	}
	return text
}

// withMapper calls f unless the source map cannot be had.
func (r *Run) withMapper(ctx context.Context, f func(*compiler.Mapper)) {
	r.mapping.Lock()
	defer r.mapping.Unlock()
	if r.mapper == nil {
		mapper, err := r.newMapper(ctx)
		if err != nil {
			r.pool.logger.Debug("a script has no source map", "error", err)
			return
		}
		r.mapper = mapper
	}
	f(r.mapper)
}

func (r *Run) newMapper(ctx context.Context) (_ *compiler.Mapper, err error) {
	if r.worker != nil {
		return compiler.NewBundleMapper(r.worker.Bundle)
	}
	var sourceMap string
	if !r.current.Load().direct {
		ctx, cancel := context.WithTimeout(ctx, mapTime)
		defer cancel()
		if sourceMap, err = r.pool.compilers.transform(ctx, r.share(), r.source, true); err != nil {
			return nil, err
		}
	}
	return compiler.NewMapper(r.source, sourceMap)
}
