package stored

import (
	"context"
	"fmt"
	"time"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/sandbox"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/value"
)

// AlarmWork is the kind of the due work that [Runtime.Ring] does.
const AlarmWork = "ring-alarm"

// An alarm whose handler fails is tried again after firstRetry, and then after twice as long each time.
const (
	firstRetry = 2 * time.Second
	maxRetries = 6
)

// alarmDue returns the due work that rings an alarm at a time in Unix milliseconds, or none for zero.
func (s *storage) alarmDue(alarm int64) []*streamsv1.Due {
	if alarm == 0 {
		return nil
	}
	return []*streamsv1.Due{attemptDue(s.code.Tenure, time.UnixMilli(alarm), s.code.Home.GetProject(), s.stream, alarm, 0)}
}

// alarmHold returns the key of the record that keeps an object's context from expiring while an alarm is owed.
func alarmHold(stream string) string { return streampath.Hold(stream, "alarm") }

// holdFor has a commit take the hold if there is an alarm, and else let go of it.
func (s *storage) holdFor(commit *streamsv1.CommitRequest, alarm int64) {
	if alarm == 0 {
		commit.DeleteRecords = append(commit.DeleteRecords, alarmHold(s.stream))
	} else {
		commit.Records = append(commit.Records, &streamsv1.Record{Key: alarmHold(s.stream)})
	}
}

func attemptDue(tenure *shard.Tenure, at time.Time, project, stream string, alarm int64, retries int) *streamsv1.Due {
	return tenure.Due(at, AlarmWork, project, fmt.Sprintf("%s %d %d", stream, alarm, retries))
}

// Resume schedules the alarm of an object that is provided again. It may have come due while the object was revoked.
func (r *Runtime) Resume(ctx context.Context, code *Code) error {
	s, err := r.openStorage(ctx, code)
	if err != nil || s.state.GetAlarm() == 0 {
		return err
	}
	commit := &streamsv1.CommitRequest{Namespace: code.Home.GetProject(), Path: s.stream, Due: s.alarmDue(s.state.GetAlarm())}
	s.holdFor(commit, s.state.GetAlarm())
	_, err = s.journal.Write(ctx, code.Tenure, commit)
	return err
}

// Ring calls an alarm's handler, and returns the work that is to follow. find returns the stateful object that
// is provided at a place, or nil.
func (r *Runtime) Ring(ctx context.Context, work *streamsv1.Due, find func(*registryv1.ObjectCreated) (*Code, error)) (next []*streamsv1.Due, err error) {
	var stream string
	var alarm int64
	var retries int
	if _, err := fmt.Sscan(work.GetSubject(), &stream, &alarm, &retries); err != nil {
		return nil, err
	}
	state := new(registryv1.ObjectState)
	if _, err := r.config.Journal.ReadRecord(ctx, work.GetNamespace(), stateKey(stream), state); err != nil || state.GetAlarm() != alarm {
		return nil, err
	}
	code, err := find(state.GetPlace())
	if err != nil {
		return nil, err
	}
	if code == nil { // The alarm is owed again only if the object is provided again.
		_, err = r.config.Journal.Commit(ctx, &streamsv1.CommitRequest{Namespace: work.GetNamespace(), Path: stream, DeleteRecords: []string{alarmHold(stream)}})
		return nil, err
	}
	_, err = r.call(auth.With(ctx, &itxv1.Envelope{Grant: code.Installer, Origin: code.Home}), code, sandbox.Alarm, nil, []value.Value{value.Of(alarm), value.Of(retries)})
	if moved := code.Tenure.Check(); err == nil || moved != nil {
		return nil, moved
	}
	if retries < maxRetries {
		return []*streamsv1.Due{attemptDue(code.Tenure, time.Now().Add(firstRetry<<retries), work.GetNamespace(), stream, alarm, retries+1)}, nil
	}
	return nil, r.exclusively(code, func() error {
		s, err := r.openStorage(ctx, code)
		if err != nil || s.state.GetAlarm() != alarm {
			return err
		}
		return s.Commit(nil, sandbox.State{Pages: int(s.state.GetPages())})
	})
}
