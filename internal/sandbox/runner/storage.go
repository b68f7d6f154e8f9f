package runner

import (
	"cmp"
	"context"
	"errors"
	"strconv"

	"github.com/itx/itx/internal/sandbox/database"
	"github.com/itx/itx/internal/sandbox/engine"
	"github.com/itx/itx/internal/sandbox/frame"
)

// A storage is a stateful object's database and alarm. What a turn changes goes to the parent before
// anything else that the turn sends, and the parent lets nothing later pass until it is stored.
type storage struct {
	db     *database.DB
	alarm  int64
	answer chan string // has the pages that were asked for

	// held says that a transaction spans turns, so its changes may yet be undone.
	held bool

	sentPages int
	sentAlarm int64
}

func newStorage(r *run, worker frame.Worker) *storage {
	s := &storage{alarm: worker.Alarm, answer: make(chan string, 1), sentPages: worker.Pages, sentAlarm: worker.Alarm}
	s.db = database.New(database.Config{
		Name: "run-" + strconv.FormatUint(r.id, 10), Pages: worker.Pages, MaxBytes: r.server.config.Value, Interrupt: chargingContext{r.ctx, r},
		Reserve: r.reserveDatabase,
		Read: func(first, count int) (string, error) {
			r.post(frame.Frame{Kind: frame.Read, ID: uint64(first), Ref: uint64(count)}) //nolint:gosec // Not negative.
			return r.awaitPages()
		},
	})
	return s
}

func (r *run) awaitPages() (string, error) {
	select {
	case pages := <-r.storage.answer:
		return pages, nil
	case <-r.ctx.Done():
		return "", context.Cause(r.ctx)
	}
}

// stage sends a part of a large change, and waits until it is stored.
func (r *run) stage(part string) (err error) {
	r.send(frame.Frame{Kind: frame.Stage, ID: uint64(r.storage.db.Pages()), Fields: []string{part}}) //nolint:gosec // Not negative.
	spent := r.cpu.excluding(func() { _, err = r.awaitPages() })
	return cmp.Or(err, spent)
}

// A chargingContext is a run's context whose Err also charges the run for its CPU time. SQLite polls Err.
type chargingContext struct {
	context.Context
	run *run
}

func (m chargingContext) Err() error {
	if err := m.run.cpu.poll(); err != nil {
		m.run.stop(err)
	}
	return m.Context.Err()
}

// commit sends what has changed. If that fails, the run stops.
func (r *run) commit() error {
	s := r.storage
	if s == nil || s.held || r.ctx.Err() != nil {
		return context.Cause(r.ctx)
	}
	changed, err := s.db.Commit(r.stage)
	if err != nil {
		r.stop(err)
		return context.Cause(r.ctx)
	}
	if changed != "" || s.db.Pages() != s.sentPages || s.alarm != s.sentAlarm {
		s.sentPages, s.sentAlarm = s.db.Pages(), s.alarm
		r.send(frame.Frame{Kind: frame.Write, ID: uint64(s.sentPages), Ref: uint64(s.alarm), Fields: []string{changed}}) //nolint:gosec // Not negative.
	}
	return context.Cause(r.ctx)
}

// storageNatives returns the functions of js/stored/storage.js, which only a stateful object loads.
func (m *machine) storageNatives() map[string]engine.Native {
	return map[string]engine.Native{
		"sql": m.sql,
		"alarm": func(args engine.Args) (any, error) {
			if args.Len() > 0 {
				m.run.storage.alarm = int64(min(max(args.Int(0), 0), 1<<53))
			}
			return int(m.run.storage.alarm), nil
		},
		"clearStorage": func(engine.Args) (any, error) {
			m.run.storage.db.Clear()
			return nil, nil
		},
	}
}

func (m *machine) sql(args engine.Args) (any, error) {
	var parameters []any
	for i := 2; i < args.Len(); i++ {
		parameters = append(parameters, args.Scalar(i))
	}
	result, err := m.run.storage.db.Exec(args.Int(0) != 0, args.Text(1), parameters)
	if _, broken := errors.AsType[database.BrokenError](err); broken {
		m.run.stop(err)
	}
	if err != nil {
		return nil, err
	}
	columns, rows := make([]any, len(result.Columns)), make([]any, len(result.Rows))
	for i, name := range result.Columns {
		columns[i] = name
	}
	for i, row := range result.Rows {
		for j, cell := range row {
			if cell == nil {
				row[j] = engine.Null{}
			}
		}
		rows[i] = row
	}
	return []any{columns, rows, result.Written}, nil
}
