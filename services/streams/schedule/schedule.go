// Package schedule appends an event later, once or by a cron expression. A schedule is a record of its stream and an
// entry in the due index, and has nothing in memory.
package schedule

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/due"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/streams/access"
	"github.com/itx/itx/services/streams/inflight"
	"github.com/itx/itx/services/streams/journal"
	"github.com/itx/itx/services/streams/storage"
)

// Work is the kind of the due work that [Scheduler.Fire] handles. Its subject is "PATH#EPOCH#KEY".
const Work = "schedule"

const recordPrefix = "schedule/"

// maxListedBytes bounds the events that a list of schedules shows whole.
const maxListedBytes = 16 << 20

// The types of the events that say what happened to a schedule. Each has a [streamsv1.ControlNotice].
const (
	noticeSet       = processor.TypePrefix + "stream/schedule-set"
	noticeCancelled = processor.TypePrefix + "stream/schedule-cancelled"
)

// A Scheduler sets and fires the schedules of one replica's streams.
type Scheduler struct {
	Journal  *journal.Journal
	Guards   access.Guards
	InFlight *inflight.Limit
	// Due is told of each schedule's next time, once that is committed.
	Due *due.Runner
}

// newRecord checks a caller's request, and returns its schedule.
func newRecord(caller *itxv1.Envelope, request *streamsv1.ScheduleRequest) (*streamsv1.ScheduleRecord, error) {
	event, now := request.GetEvent(), time.Now()
	at, err := now.Add(time.Duration(request.GetAfterMs())*time.Millisecond), processor.CheckEvent(event)
	switch {
	case err != nil:
	case event.Offset != nil:
		err = errs.BadRequest.Errorf("a scheduled event cannot ask for an offset")
	case request.GetAt() != nil:
		at = request.GetAt().AsTime()
	case request.GetCron() != "" && event.GetIdempotencyKey() != "":
		err = errs.BadRequest.Errorf("an event with an idempotency key is appended only once; leave the key out of one that repeats by cron")
	case request.GetCron() != "":
		at, err = nextTick(request.GetCron(), now)
	}
	if err != nil {
		return nil, err
	}
	record := &streamsv1.ScheduleRecord{
		Installer: access.Installer(caller), Source: auth.Source(caller), Epoch: ident.New(""),
		Schedule: &streamsv1.Schedule{
			Key: request.GetKey(), Event: event, Cron: request.GetCron(),
			NextAt: timestamppb.New(at.Add(time.Millisecond - 1).Truncate(time.Millisecond)),
		},
	}
	if at.Sub(now) >= time.Second {
		record.Source.Trail = nil // A receiver that comes back later is polling, not feeding itself.
	}
	return record, nil
}

// Check returns an error if a request is wrong whoever makes it.
func Check(caller *itxv1.Envelope, request *streamsv1.ScheduleRequest) error {
	_, err := newRecord(caller, request)
	return err
}

// Stored returns the records of a stream's schedules.
func Stored(ctx context.Context, reader storage.Reader, stream *storage.Ref) (all []*streamsv1.ScheduleRecord, err error) {
	err = storage.EachOwn(ctx, reader, stream, recordPrefix, func(record *streamsv1.ScheduleRecord) { all = append(all, record) })
	return all, err
}

// Schedule sets the schedule with the request's key.
func (s *Scheduler) Schedule(ctx context.Context, request *streamsv1.ScheduleRequest) (*streamsv1.ScheduleResponse, error) {
	record, err := newRecord(auth.From(ctx), request)
	if err != nil {
		return nil, err
	}
	return &streamsv1.ScheduleResponse{Schedule: record.GetSchedule()}, s.set(ctx, request.GetPath(), request.GetKey(), record)
}

// Unschedule cancels a schedule. One that has fired for the last time is gone, so a missing one is no error.
func (s *Scheduler) Unschedule(ctx context.Context, request *streamsv1.UnscheduleRequest) (*streamsv1.UnscheduleResponse, error) {
	return &streamsv1.UnscheduleResponse{}, s.set(ctx, request.GetPath(), request.GetKey(), nil)
}

// set replaces the schedule with a key by next, or for nil cancels it.
func (s *Scheduler) set(ctx context.Context, path, key string, next *streamsv1.ScheduleRecord) error {
	st, err := access.Open(ctx, s.Journal, path, access.Writable)
	if err != nil {
		return err
	}
	c := cancellation(key, "")
	if next != nil {
		if err := s.Guards.CheckAppend(ctx, auth.From(ctx), st.Path); err != nil {
			return err
		}
		c = commitOf(processor.Event(noticeSet, &streamsv1.ControlNotice{Key: key, Schedule: next.GetSchedule()}))
	}
	caller := auth.From(ctx)
	c.Sources, c.Writer = []*streamsv1.Source{auth.Source(caller)}, access.Writer(caller.GetGrant())
	if caller.GetCallKey() != "" {
		c.Events[0].IdempotencyKey = storage.CallKeyPrefix + caller.GetCallKey()
	}
	st.RecordsMu.Lock()
	defer st.RecordsMu.Unlock()
	current, err := read(ctx, st, key)
	if current != nil && err == nil {
		err = access.CheckChange(ctx, current.GetInstaller(), "schedule", key)
	}
	if err != nil || current == nil && next == nil {
		return err
	}
	err = s.replace(st, c, current, next)
	if caller.GetCallKey() == "" || !errs.Is(err, errs.Conflict) {
		return err
	}
	// The call was made before, when its time from now was another.
	if current != nil && next != nil {
		next.Schedule.NextAt = current.GetSchedule().GetNextAt()
	}
	return nil
}

// ListSchedules returns a stream's schedules by key.
func (s *Scheduler) ListSchedules(ctx context.Context, request *streamsv1.ListSchedulesRequest) (*streamsv1.ListSchedulesResponse, error) {
	st, err := access.Open(ctx, s.Journal, request.GetPath(), access.Readable)
	if err != nil {
		return nil, err
	}
	var records []*streamsv1.ScheduleRecord
	room := maxListedBytes
	err = storage.EachOwn(ctx, st.Reader, &st.Ref, recordPrefix, func(record *streamsv1.ScheduleRecord) {
		room -= storage.SizeOf(record.GetSchedule().GetEvent())
		if room < 0 {
			record.Schedule = withoutBody(record.GetSchedule())
		}
		records = append(records, record)
	})
	reply := &streamsv1.ListSchedulesResponse{}
	for i := 0; i < len(records) && err == nil; i++ {
		var ended bool
		if ended, err = s.endIfRevoked(ctx, st, records[i]); !ended {
			reply.Schedules = append(reply.Schedules, records[i].GetSchedule())
		}
	}
	return reply, err
}

// endIfRevoked cancels a schedule if something that it came through has ended, and reports whether it has.
func (s *Scheduler) endIfRevoked(ctx context.Context, st *journal.Stream, record *streamsv1.ScheduleRecord) (bool, error) {
	installer := record.GetInstaller()
	if !access.MayEnd(installer.GetGrant()) {
		return false, nil
	}
	reason, err := s.Guards.Ended(ctx, installer)
	if reason == "" {
		return false, err
	}
	return true, s.End(ctx, st, record.GetSchedule().GetKey(), reason, func(now *itxv1.Envelope) bool { return proto.Equal(now, installer) })
}

// withoutBody returns a schedule that has only the size of its event's payload and metadata.
func withoutBody(s *streamsv1.Schedule) *streamsv1.Schedule {
	event := s.GetEvent()
	return &streamsv1.Schedule{
		Key: s.GetKey(), Cron: s.GetCron(), NextAt: s.GetNextAt(), OmittedBytes: int64(len(event.GetPayload()) + len(event.GetMetadata())),
		Event: &streamsv1.EventInput{Type: event.GetType(), IdempotencyKey: event.GetIdempotencyKey()},
	}
}

// RemoveAllAs returns what adds the removal of all schedules to the commit that deletes their stream. That fails if a
// grant could not cancel one of them. A nil grant can cancel any.
func RemoveAllAs(grant *itxv1.Grant) journal.Dependent {
	return func(ctx context.Context, c *journal.Commit) error {
		var refusal error
		err := storage.EachOwn(ctx, c.Stream.Reader, &c.Stream.Ref, recordPrefix, func(record *streamsv1.ScheduleRecord) {
			addRemoval(c, record)
			if !auth.Overrules(grant, record.GetInstaller().GetGrant()) {
				refusal = errs.Forbidden.Errorf("a grant with more access than this one has a schedule on the stream %q, so this one cannot delete it", c.Stream.Path)
			}
		})
		return cmp.Or(err, refusal)
	}
}

func commitOf(events ...*streamsv1.EventInput) *journal.Commit {
	return &journal.Commit{Events: events}
}

// cancellation returns the commit of the notice that a schedule was cancelled, which a full project may store.
func cancellation(key, reason string) *journal.Commit {
	c := commitOf(processor.Event(noticeCancelled, &streamsv1.ControlNotice{Key: key, Reason: reason}))
	c.Essential = true
	return c
}

// replace runs a commit, and in it replaces one record with another. Either may be nil.
func (s *Scheduler) replace(st *journal.Stream, c *journal.Commit, before, after *streamsv1.ScheduleRecord) error {
	c.Stream = st
	if before != nil {
		addRemoval(c, before)
	}
	if after != nil {
		c.PutInstalled(&st.Ref, recordPrefix+after.GetSchedule().GetKey(), after)
		c.PutDue(workOf(st, after))
	}
	_, err := st.Commit(c)
	if err == nil && after != nil && !c.Repeated() {
		s.Due.Notify(workOf(st, after))
	}
	return err
}

func addRemoval(c *journal.Commit, record *streamsv1.ScheduleRecord) {
	c.DeleteInstalled(&c.Stream.Ref, recordPrefix+record.GetSchedule().GetKey(), record)
	c.DeleteDue(workOf(c.Stream, record))
}

func read(ctx context.Context, st *journal.Stream, key string) (*streamsv1.ScheduleRecord, error) {
	return storage.OwnRecord[streamsv1.ScheduleRecord](ctx, st.Reader, &st.Ref, recordPrefix+key)
}

func workOf(st *journal.Stream, record *streamsv1.ScheduleRecord) *streamsv1.Due {
	next := record.GetSchedule()
	return st.Tenure.Due(next.GetNextAt().AsTime(), Work, st.Namespace, st.Path+"#"+record.GetEpoch()+"#"+next.GetKey())
}

// following returns a schedule as it stands after it has fired, or nil if it is over.
func following(record *streamsv1.ScheduleRecord) *streamsv1.ScheduleRecord {
	if record.GetSchedule().GetCron() == "" {
		return nil
	}
	at, err := nextTick(record.GetSchedule().GetCron(), time.Now())
	if err != nil {
		return nil
	}
	next := proto.CloneOf(record)
	next.Schedule.NextAt = timestamppb.New(at)
	return next
}

// nextTick returns the first time after now that a cron expression names.
func nextTick(expression string, now time.Time) (time.Time, error) {
	zoned := expression
	if !strings.HasPrefix(zoned, "CRON_TZ=") && !strings.HasPrefix(zoned, "TZ=") {
		zoned = "CRON_TZ=UTC " + zoned
	}
	// The parser needs a space after the zone.
	ticks, err := cron.NewParser(cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor).Parse(zoned + " ")
	if err != nil {
		return time.Time{}, errs.BadRequest.Errorf("the cron expression %q is not valid: %v", expression, err)
	}
	next := ticks.Next(now)
	if next.IsZero() {
		return next, errs.BadRequest.Errorf("the cron expression %q names no time in the next five years", expression)
	}
	return next, nil
}

// End cancels a schedule for a reason, if ended accepts its installer.
func (s *Scheduler) End(ctx context.Context, st *journal.Stream, key, reason string, ended func(installer *itxv1.Envelope) bool) error {
	st.RecordsMu.Lock()
	defer st.RecordsMu.Unlock()
	current, err := read(ctx, st, key)
	if err != nil || current == nil || !ended(current.GetInstaller()) {
		return err
	}
	return s.replace(st, cancellation(key, reason), current, nil)
}
