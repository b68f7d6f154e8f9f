package streams

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/cluster/store"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
)

const (
	scheduleWork   = "schedule"
	schedulePrefix = "schedule/"
)

// nextTick returns the first time after now that a cron expression names.
func nextTick(expression string, now time.Time) (time.Time, error) {
	zoned := expression
	if !strings.HasPrefix(zoned, "CRON_TZ=") && !strings.HasPrefix(zoned, "TZ=") {
		zoned = "CRON_TZ=UTC " + zoned
	}
	// The parser needs a space after the zone.
	schedule, err := cron.NewParser(cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor).Parse(zoned + " ")
	if err != nil {
		return time.Time{}, errs.BadRequest.Errorf("the cron expression %q is not valid: %v", expression, err)
	}
	next := schedule.Next(now)
	if next.IsZero() {
		return next, errs.BadRequest.Errorf("the cron expression %q names no time in the next five years", expression)
	}
	return next, nil
}

// Schedule implements [streamsv1.StreamsServiceServer].
func (s *Service) Schedule(ctx context.Context, request *streamsv1.ScheduleRequest) (*streamsv1.ScheduleResponse, error) {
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
	caller := auth.From(ctx)
	next := &streamsv1.ScheduleRecord{
		Installer: installerOf(auth.Author(caller)), Source: auth.Source(caller), Epoch: ident.New(""),
		Schedule: &streamsv1.Schedule{
			Key: request.GetKey(), Event: event, Cron: request.GetCron(),
			NextAt: timestamppb.New(at.Add(time.Millisecond - 1).Truncate(time.Millisecond)),
		},
	}
	if at.Sub(now) >= time.Second {
		next.Source.Trail = nil // A receiver that comes back later is polling, not feeding itself.
	}
	return &streamsv1.ScheduleResponse{Schedule: next.GetSchedule()}, s.setSchedule(ctx, request, next)
}

// Unschedule implements [streamsv1.StreamsServiceServer]. A schedule that has fired for the last time is
// gone, so cancelling one that is not there is no error.
func (s *Service) Unschedule(ctx context.Context, request *streamsv1.UnscheduleRequest) (*streamsv1.UnscheduleResponse, error) {
	return &streamsv1.UnscheduleResponse{}, s.setSchedule(ctx, request, nil)
}

func (s *Service) setSchedule(ctx context.Context, request keyedRequest, next *streamsv1.ScheduleRecord) error {
	st, err := s.openChecked(ctx, auth.From(ctx), request.GetPath(), checkWritable)
	if err != nil {
		return err
	}
	notice := processor.Event(scheduleCancelled, &streamsv1.ControlNotice{Key: request.GetKey()})
	if next != nil {
		if err := s.checkMayAppend(ctx, installerOf(auth.From(ctx)), st.path); err != nil {
			return err
		}
		notice = processor.Event(scheduleSet, &streamsv1.ControlNotice{Key: request.GetKey(), Schedule: next.GetSchedule()})
	}
	st.scheduling.Lock()
	defer st.scheduling.Unlock()
	current, err := s.readSchedule(ctx, st, request.GetKey())
	if current != nil && err == nil {
		err = checkOverrules(ctx, current.GetInstaller(), "schedule", request.GetKey())
	}
	if err != nil || current == nil && next == nil {
		return err
	}
	_, err = s.commitSchedule(st, current, next, auth.Source(auth.From(ctx)), notice)
	return err
}

func (s *Service) readSchedule(ctx context.Context, st *stream, key string) (*streamsv1.ScheduleRecord, error) {
	values, err := s.store.Get(ctx, [][]byte{recordKey(st.namespace, streampath.Record(st.path, schedulePrefix+key))})
	if err != nil || values[0] == nil {
		return nil, err
	}
	record := new(streamsv1.ScheduleRecord)
	return record, proto.Unmarshal(values[0], record)
}

func (st *stream) scheduleDue(record *streamsv1.ScheduleRecord) *streamsv1.Due {
	schedule := record.GetSchedule()
	return st.tenure.Due(schedule.GetNextAt().AsTime(), scheduleWork, st.namespace, st.path+"#"+record.GetEpoch()+"#"+schedule.GetKey())
}

// scheduleWrites returns the writes that replace one record with another. Either may be nil.
func (st *stream) scheduleWrites(before, after *streamsv1.ScheduleRecord) []store.Write {
	name := schedulePrefix + cmp.Or(before, after).GetSchedule().GetKey()
	batch := store.Batch{Writes: st.replaceInstalled(name, before.GetInstaller(), after.GetInstaller(), after)}
	if before != nil {
		batch.Delete(dueKey(st.scheduleDue(before)))
	}
	if after != nil {
		batch.Put(dueKey(st.scheduleDue(after)), nil)
	}
	return batch.Writes
}

// commitSchedule replaces a schedule and appends events, and reports whether it did: it does not if they
// are repeats.
func (s *Service) commitSchedule(st *stream, before, after *streamsv1.ScheduleRecord, source *streamsv1.Source, events ...*streamsv1.EventInput) (bool, error) {
	c := &commit{stream: st, inputs: events, sources: []*streamsv1.Source{source}, writes: st.scheduleWrites(before, after)}
	if _, err := s.commit(c); err != nil || c.void {
		return false, err
	}
	if after != nil {
		s.due.Notify(st.scheduleDue(after))
	}
	return true, nil
}

// fire appends a scheduled event, in the commit that ends or advances its schedule, so exactly once.
// Ticks of a cron schedule that were missed fire as one.
func (s *Service) fire(ctx context.Context, _ *shard.Tenure, work *streamsv1.Due) error {
	subject := strings.SplitN(work.GetSubject(), "#", 3)
	st, err := s.open(ctx, work.GetNamespace(), subject[0])
	if err != nil {
		return err
	}
	current, err := s.readSchedule(ctx, st, subject[2])
	if err != nil {
		return err
	}
	var refusal error
	if current != nil {
		if refusal = s.admit(ctx, current.GetInstaller()); refusal != nil && !errs.Is(refusal, errs.NotFound) {
			return refusal
		}
	}
	st.scheduling.Lock()
	defer st.scheduling.Unlock()
	if current, err = s.readSchedule(ctx, st, subject[2]); err != nil {
		return err
	}
	if current == nil || !proto.Equal(st.scheduleDue(current), work) {
		_, err = s.commit(&commit{stream: st, writes: []store.Write{{Key: dueKey(work)}}})
		return err
	}
	var notices []*streamsv1.EventInput
	if refusal == nil {
		fired, err := s.commitSchedule(st, current, following(current), current.GetSource(), current.GetSchedule().GetEvent())
		if refusal = err; fired || err != nil && !errs.Is(err, errs.Conflict) {
			return err
		}
	}
	if refusal != nil {
		notices = append(notices, processor.Event(scheduleCancelled, &streamsv1.ControlNotice{Key: subject[2], Reason: describe(refusal)}))
	}
	_, err = s.commitSchedule(st, current, nil, platformSource, notices...)
	return err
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

// ListSchedules implements [streamsv1.StreamsServiceServer].
func (s *Service) ListSchedules(ctx context.Context, request *streamsv1.ListSchedulesRequest) (*streamsv1.ListSchedulesResponse, error) {
	st, err := s.openReadable(ctx, request.GetPath())
	if err != nil {
		return nil, err
	}
	records, err := ownRecords[streamsv1.ScheduleRecord](ctx, s.store, st, schedulePrefix)
	reply := &streamsv1.ListSchedulesResponse{}
	for _, record := range records {
		reply.Schedules = append(reply.Schedules, record.GetSchedule())
	}
	return reply, err
}
