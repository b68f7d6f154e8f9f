package runner

import (
	"errors"
	"fmt"
	"maps"

	"github.com/itx/itx/internal/sandbox/engine"
	"github.com/itx/itx/internal/sandbox/frame"
)

// A machine is a VM with the prelude loaded. It serves one run at a time, and is reset between them.
type machine struct {
	vm     *engine.VM
	run    *run     // nil between runs
	fields []string // of the frame that this turn is for

	// The exports of main.js.
	start, load, reply, serve, tick, idle engine.Value
}

func newMachine(s *server, reusable bool) (*machine, error) {
	m := &machine{}
	var err error
	m.vm, err = engine.New(engine.Config{
		Memory:  s.config.Memory,
		Budget:  s.budget,
		Grow:    m.grow,
		Stack:   s.config.Stack,
		Library: s.library,
		Poll:    m.poll,
	})
	if err != nil {
		return nil, fmt.Errorf("making a VM: %w", err)
	}
	if err := m.do(func() error { return m.loadPrelude(s.config) }); err != nil {
		m.vm.Close()
		return nil, fmt.Errorf("loading the prelude: %w", err)
	}
	if reusable {
		m.vm.Snapshot()
	}
	return m, nil
}

func (m *machine) loadPrelude(config Config) error {
	natives := m.hostNatives(config)
	maps.Copy(natives, m.jsonNatives(config))
	maps.Copy(natives, m.libraryNatives(config))
	maps.Copy(natives, m.storageNatives())
	maps.Copy(natives, m.chanceNatives())
	m.vm.Define("host", natives)
	exports, err := m.vm.Import("main.js")
	if err != nil {
		return err
	}
	var rejected engine.Value
	for name, export := range map[string]*engine.Value{
		"start": &m.start, "load": &m.load, "reply": &m.reply, "serve": &m.serve, "tick": &m.tick, "idle": &m.idle, "rejected": &rejected,
	} {
		if *export, err = m.vm.Get(exports, name); err != nil {
			return err
		}
	}
	m.vm.OnRejection(rejected)
	return nil
}

// do is [engine.VM.Do], with an exception that left the prelude returned as an error that has its text.
// Only a script that has changed the built-ins that the prelude uses can cause one.
func (m *machine) do(f func() error) error {
	return m.vm.Do(func() error {
		err := f()
		if errors.Is(err, engine.ErrThrown) {
			return errors.New(m.vm.Text(m.vm.Catch()))
		}
		return err
	})
}

// turn gives the VM a frame, or with the zero Frame runs its next timer. It returns what idle in main.js does.
func (m *machine) turn(f frame.Frame) (delay int, err error) {
	m.fields = f.Fields
	err = m.do(func() error {
		result, err := m.dispatch(f)
		m.vm.Release(result)
		if err == nil {
			_, err = m.vm.RunJobs()
		}
		for again := true; again && err == nil; {
			var state engine.Value
			if state, err = m.vm.Call(m.idle); err == nil {
				delay = state.Int()
				again, err = m.vm.RunJobs()
			}
		}
		return err
	})
	m.fields = nil
	return delay, err
}

func (m *machine) dispatch(f frame.Frame) (engine.Value, error) {
	switch f.Kind {
	case frame.Start:
		return m.vm.Call(m.start, f.Fields[1], f.Fields[2], m.run.durable != nil)
	case frame.Load:
		return m.vm.Call(m.load, f.Fields[1], f.Fields[2])
	case frame.Return, frame.Throw:
		return m.vm.Call(m.reply, f.ID, f.Kind == frame.Return)
	case frame.Invoke:
		return m.vm.Call(m.serve, f.ID, f.Fields[0])
	}
	return m.vm.Call(m.tick, m.run.durable != nil)
}

func (m *machine) poll() error {
	if m.run == nil {
		return nil
	}
	return m.run.cpu.poll()
}
