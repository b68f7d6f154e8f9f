package sandbox

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/itx/itx/internal/sandbox/frame"
	"github.com/itx/itx/internal/wire/value"
)

// CallerContext is the Context of the call that stored code makes by its global `fetch`.
const CallerContext = "@caller"

// The live ids by which an instance itself is called.
const (
	// Main is its export.
	Main = ""
	// Alarm is its alarm's handler. The arguments are the alarm's time and the number of earlier attempts.
	Alarm = "alarm"
)

// A Worker is stored code to load.
type Worker struct {
	Project string
	Root    string // as in [Script]
	Class   Class
	Bundle  *Bundle
	Export  string
	Props   value.Value // plain JSON
	Context string      // the context that its handle points at
	Session string
	// Log gets each line of its console, and must not block.
	Log func(Log)
	// Overdue is asked about each call that has not been answered for CallTime, if that is set. It returns the call's
	// error, or nil to give it that time again. It must not block.
	CallTime time.Duration
	Overdue  func(since time.Time) error

	// These are set for a stateful object.
	ObjectID string
	Storage  Storage
	State    State
}

// An Instance is a loaded [Worker], which answers calls until it is stopped or fails. Each call renews its
// CPU time.
type Instance struct {
	run  *Run
	done chan struct{}
	err  error
}

// Load starts an instance that lasts until ctx ends. An error in its code fails its first calls.
func (p *Pool) Load(ctx context.Context, w Worker, host Host) (*Instance, error) {
	config := frame.Worker{Export: w.Export, Props: string(w.Props), Object: w.ObjectID, Pages: w.State.Pages, Alarm: w.State.Alarm}
	r := p.NewRun(Script{Project: w.Project, Root: w.Root, Class: w.Class, Context: w.Context, Session: w.Session, Vars: value.Of(config), Console: w.Log}, host)
	r.worker = &w
	e, err := r.launch(ctx, frame.Load, w.Bundle.Code, false)
	if err != nil {
		return nil, err
	}
	i := &Instance{run: r, done: make(chan struct{})}
	context.AfterFunc(e.ctx, func() {
		defer close(i.done)
		end := e.wait()
		i.err = cmp.Or(end.err, error(errProviderEnded))
		if end.failure != nil {
			i.err = r.explain(context.Background(), *end.failure)
		}
		if e.gate != nil {
			e.gate.finish()
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		p.scheduleSweep()
	})
	return i, nil
}

// Call is [Run.Call]. If the instance ends meanwhile, the error says why.
func (i *Instance) Call(ctx context.Context, liveID string, path []string, args []value.Value) (value.Value, error) {
	result, err := i.run.Call(ctx, liveID, path, args)
	if errors.Is(err, errProviderEnded) {
		return "", i.Wait()
	}
	return result, err
}

// Place returns a line of the instance's log with the positions in the bundle mapped to its source files.
func (i *Instance) Place(text string) string { return i.run.mapPlaces(context.Background(), text) }

// Context ends as soon as the instance takes no more calls.
func (i *Instance) Context() context.Context { return i.run.current.Load().ctx }

// Wait returns why the instance ended, once it has and its last commit has returned.
func (i *Instance) Wait() error {
	<-i.done
	return i.err
}
