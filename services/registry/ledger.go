package registry

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/auth"
)

const (
	// saveUsageAfter is how long a call is counted only in memory, where a crash would lose it.
	saveUsageAfter = 10 * time.Second
	// grain is the shortest period. A record has the periods of one hour.
	grain = 5 * time.Minute
	day   = 24 * time.Hour
	// maxUsageRows bounds the rows of an hour. Calls of further names are counted as otherCalls.
	maxUsageRows = 1200
	otherCalls   = "(other)"
)

// A ledger counts each project's calls over time. No call waits for its count to be stored.
type ledger struct {
	saving sync.RWMutex // held while counts are in neither memory nor the store

	mu      sync.Mutex
	unsaved map[*node]counts // by project
	timer   *time.Timer      // set while any are unsaved
}

type counts map[period]totals

type period struct {
	start int64 // in Unix seconds
	name  string
}

type totals struct{ calls, errors, micros int64 }

func (c counts) add(at time.Time, length time.Duration, name string, more totals) {
	key := period{at.Truncate(length).Unix(), name}
	sum := c[key]
	c[key] = totals{sum.calls + more.calls, sum.errors + more.errors, sum.micros + more.micros}
}

// addBounded is add for counts of about an hour, whose names users choose.
func (c counts) addBounded(at time.Time, name string, more totals) {
	if len(c) >= maxUsageRows || len(name) > 64 {
		if _, known := c[period{at.Truncate(grain).Unix(), name}]; !known {
			name = otherCalls
		}
	}
	c.add(at, grain, name, more)
}

func (c counts) addStored(record *registryv1.UsageRecord, length time.Duration) {
	for _, u := range record.GetUsage() {
		c.add(u.GetAt().AsTime(), length, u.GetCapability(), totals{u.GetCalls(), u.GetErrors(), u.GetDurationUs()})
	}
}

func (c counts) rows() (rows []*registryv1.Usage) {
	for _, key := range slices.SortedFunc(maps.Keys(c), func(a, b period) int { return cmp.Or(cmp.Compare(a.start, b.start), strings.Compare(a.name, b.name)) }) {
		sum := c[key]
		rows = append(rows, &registryv1.Usage{
			At: &timestamppb.Timestamp{Seconds: key.start}, Capability: key.name, Calls: sum.calls, Errors: sum.errors, DurationUs: sum.micros,
		})
	}
	return rows
}

// usageKey returns the key of an hour's record, or with a shorter layout the prefix of several.
func usageKey(at time.Time, layout string) string {
	return streampath.Record(usagePath, "calls/"+at.UTC().Format(layout))
}

const hourLayout, monthLayout = "2006-01-02T15", "2006-01"

func (s *Service) count(project *node, name string, took time.Duration, failed bool) {
	one, now, t := totals{calls: 1, micros: took.Microseconds()}, time.Now(), &s.meter.ledger
	if failed {
		one.errors = 1
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.timer == nil {
		t.unsaved, t.timer = map[*node]counts{}, time.AfterFunc(saveUsageAfter, func() { s.saveUsage(s.ctx) })
	}
	unsaved := t.unsaved[project]
	if unsaved == nil {
		unsaved = counts{}
		t.unsaved[project] = unsaved
	}
	unsaved.addBounded(now, name, one)
}

// saveUsage adds what is in memory to the store. It carries no fence, so that a replica can save the counts
// of a project that it has handed over.
func (s *Service) saveUsage(ctx context.Context) {
	t := &s.meter.ledger
	t.saving.Lock()
	defer t.saving.Unlock()
	t.mu.Lock()
	unsaved := t.unsaved
	if t.timer != nil {
		t.timer.Stop()
	}
	t.unsaved, t.timer = nil, nil
	t.mu.Unlock()

	type hour struct {
		project string
		start   time.Time
	}
	hours := map[hour]counts{}
	for project, all := range unsaved {
		if project.gone() {
			continue
		}
		for key, sum := range all {
			at := time.Unix(key.start, 0)
			h := hour{project.scope.GetProject(), at.Truncate(time.Hour)}
			if hours[h] == nil {
				hours[h] = counts{}
			}
			hours[h].add(at, grain, key.name, sum)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, reportTime)
	defer cancel()
	var group errgroup.Group
	group.SetLimit(32)
	for h, more := range hours {
		group.Go(func() error { return s.saveHour(ctx, h.project, h.start, more) })
	}
	if err := group.Wait(); err != nil && s.ctx.Err() == nil {
		s.log.Warn("some calls were left out of the projects' usage", "error", err)
	}
}

func (s *Service) saveHour(ctx context.Context, project string, start time.Time, more counts) error {
	key, stored, all := usageKey(start, hourLayout), new(registryv1.UsageRecord), counts{}
	found, err := s.journal.ReadRecord(ctx, project, key, stored)
	if err != nil {
		return err
	}
	all.addStored(stored, grain)
	for at, sum := range more {
		all.addBounded(time.Unix(at.start, 0), at.name, sum)
	}
	commit := &streamsv1.CommitRequest{Namespace: project, Path: usagePath, Records: []*streamsv1.Record{processor.Record(key, &registryv1.UsageRecord{Usage: all.rows()})}}
	if !found {
		// That month ended over 90 days ago.
		commit.DeleteRecordPrefixes = []string{usageKey(start.Add(-122*day), monthLayout)}
	}
	_, err = s.journal.Commit(ctx, commit)
	return err
}

func periodFor(span time.Duration) time.Duration {
	switch {
	case span <= 6*time.Hour:
		return grain
	case span <= 3*day:
		return time.Hour
	case span <= 14*day:
		return 6 * time.Hour
	}
	return day
}

// GetUsage implements [registryv1.RegistryServiceServer].
func (s *Service) GetUsage(ctx context.Context, request *registryv1.GetUsageRequest) (*registryv1.GetUsageResponse, error) {
	n, grant, err := s.enter(ctx, request.GetRef(), "admin", "usage")
	if err != nil {
		return nil, err
	}
	if err := auth.RequireOwner(grant, "reading a project's usage"); err != nil {
		return nil, err
	}
	span := time.Duration(cmp.Or(request.GetHours(), 24)) * time.Hour
	length := periodFor(span)
	until := time.Now().Truncate(length).Add(length)
	since := until.Add(-span).Truncate(length)

	t, all, project := &s.meter.ledger, counts{}, n.scope.GetProject()
	t.saving.RLock()
	defer t.saving.RUnlock()
	for after := usageKey(since.Add(-time.Hour), hourLayout); ; {
		page, err := s.journal.ReadRecords(ctx, &streamsv1.ReadRecordsRequest{Namespace: project, Prefix: usageKey(since, ""), After: after, Limit: 100})
		if err != nil {
			return nil, err
		}
		if len(page.GetRecords()) == 0 {
			break
		}
		for _, record := range page.GetRecords() {
			stored := new(registryv1.UsageRecord)
			if err := proto.Unmarshal(record.GetValue(), stored); err != nil {
				return nil, err
			}
			all.addStored(stored, length)
			after = record.GetKey()
		}
	}
	t.mu.Lock()
	for of, unsaved := range t.unsaved {
		if of.scope.GetProject() == project {
			for key, sum := range unsaved {
				all.add(time.Unix(key.start, 0), length, key.name, sum)
			}
		}
	}
	t.mu.Unlock()
	maps.DeleteFunc(all, func(key period, _ totals) bool { return key.start < since.Unix() })
	return &registryv1.GetUsageResponse{Since: timestamppb.New(since), Until: timestamppb.New(until), PeriodMs: length.Milliseconds(), Usage: all.rows()}, nil
}
