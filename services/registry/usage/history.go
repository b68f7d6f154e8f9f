package usage

import (
	"cmp"
	"context"
	"maps"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/services/registry/tree"
)

// A project's history is one record for each hour.
const (
	hourLayout, monthLayout = "2006-01-02T15", "2006-01"
	day                     = 24 * time.Hour
)

// recordKey returns the key of an hour's record, or with a shorter layout, the prefix of several.
func recordKey(at time.Time, layout string) string {
	return streampath.Record(Path, "calls/"+at.UTC().Format(layout))
}

// unsaved has those of a project's calls that are counted only in memory.
type unsaved struct {
	project *tree.Node
	counts  counts
}

// save adds counts to the history. It carries no fence, so a replica can save those of a project that it has handed over.
func (r *Recorder) save(ctx context.Context, project string, u unsaved) error {
	if u.project.Deleted() {
		return nil
	}
	hours := map[time.Time][]row{}
	for key := range u.counts {
		hour := key.at().Truncate(time.Hour)
		hours[hour] = append(hours[hour], key)
	}
	for hour, rows := range hours {
		key, stored, all := recordKey(hour, hourLayout), new(registryv1.UsageRecord), counts{}
		found, err := r.tree.Journal.ReadRecord(ctx, project, key, stored)
		if err != nil {
			return err
		}
		all.addRecord(stored, grain)
		for _, row := range rows {
			all.addBounded(row.at(), row.name, u.counts[row])
		}
		commit := &streamsv1.CommitRequest{Namespace: project, Path: Path, Records: []*streamsv1.Record{processor.Record(key, &registryv1.UsageRecord{Usage: all.sorted()})}}
		if !found {
			commit.DeleteRecordPrefixes = []string{recordKey(hour.Add(-122*day), monthLayout)} // That month ended over 90 days ago.
		}
		if _, err := r.tree.Journal.Commit(ctx, commit); err != nil {
			return err
		}
	}
	return nil
}

// periodFor returns the length of the periods that a span of time is shown in.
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
func (r *Recorder) GetUsage(ctx context.Context, request *registryv1.GetUsageRequest) (*registryv1.GetUsageResponse, error) {
	n, err := r.tree.EnterAsOwner(ctx, request.GetRef(), "reading a project's usage", "admin", "usage")
	if err != nil {
		return nil, err
	}
	span := time.Duration(cmp.Or(request.GetHours(), 24)) * time.Hour
	length := periodFor(span)
	until := time.Now().Truncate(length).Add(length)
	since := until.Add(-span).Truncate(length)

	all, project := counts{}, n.Scope().GetProject()
	err = r.unsaved.Read(func() error { return r.addHistory(ctx, all, project, since, length) }, func(unsaved map[string]unsaved) {
		for key, sum := range unsaved[project].counts {
			all.add(key.at(), length, key.name, sum)
		}
	})
	maps.DeleteFunc(all, func(key row, _ totals) bool { return key.start < since.Unix() })
	return &registryv1.GetUsageResponse{Since: timestamppb.New(since), Until: timestamppb.New(until), PeriodMs: length.Milliseconds(), Usage: all.sorted()}, err
}

// addHistory adds to all the stored hours from the one that has since, in periods of a length.
func (r *Recorder) addHistory(ctx context.Context, all counts, project string, since time.Time, length time.Duration) error {
	for after := recordKey(since.Add(-time.Hour), hourLayout); ; {
		page, err := r.tree.Journal.ReadRecords(ctx, &streamsv1.ReadRecordsRequest{Namespace: project, Prefix: recordKey(since, ""), After: after, Limit: 100})
		if err != nil || len(page.GetRecords()) == 0 {
			return err
		}
		for _, record := range page.GetRecords() {
			stored := new(registryv1.UsageRecord)
			if err := proto.Unmarshal(record.GetValue(), stored); err != nil {
				return err
			}
			all.addRecord(stored, length)
			after = record.GetKey()
		}
	}
}
