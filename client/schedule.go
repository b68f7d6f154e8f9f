package client

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
)

// ScheduleInfo is an append that is to happen, and when it is next due.
type ScheduleInfo = streamsv1.Schedule

// A Schedule is an append that is to happen later. Set one of At, After and Cron.
type Schedule struct {
	Key   string
	Event EventInput
	At    time.Time
	After time.Duration
	// Cron has five fields, or six with seconds first, or is "@hourly" or its like. It is in UTC, unless it
	// starts with "CRON_TZ=Zone ".
	Cron string
}

// Schedule sets the scheduled append with its key.
func (s *Stream) Schedule(ctx context.Context, schedule Schedule) (*ScheduleInfo, error) {
	event, err := schedule.Event.proto()
	if err != nil {
		return nil, err
	}
	request := &streamsv1.ScheduleRequest{Key: schedule.Key, Event: event, Cron: schedule.Cron}
	if !schedule.At.IsZero() {
		request.At = timestamppb.New(schedule.At)
	}
	if schedule.After != 0 {
		request.AfterMs = new(millis(schedule.After))
	}
	reply, err := callStream(ctx, s, once, s.client.streams.Schedule, request)
	return reply.GetSchedule(), err
}

// Unschedule cancels a scheduled append.
func (s *Stream) Unschedule(ctx context.Context, key string) error {
	_, err := callStream(ctx, s, once, s.client.streams.Unschedule, &streamsv1.UnscheduleRequest{Key: key})
	return err
}

// Schedules returns the stream's scheduled appends by key.
func (s *Stream) Schedules(ctx context.Context) ([]*ScheduleInfo, error) {
	reply, err := callStream(ctx, s, repeat, s.client.streams.ListSchedules, &streamsv1.ListSchedulesRequest{})
	return reply.GetSchedules(), err
}
