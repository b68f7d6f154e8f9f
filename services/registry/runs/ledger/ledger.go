// Package ledger is the stored form of runs: each has a record, the segments of its trace, how it ended, and its rows
// in the indexes. All are records of the project's, so they outlast the run's context.
//
//	runs/r/ID                     its RunRecord
//	runs/t/ID/N                   the Nth TraceSegment
//	runs/t/ID/late/EPOCH/N        what a replica learnt after it had lost the run
//	runs/t/ID/done/N              the result of call N, stored by the commit that had its effect
//	runs/e/ID/                    its ScriptRunSettled
//	runs/i/INDEX \n TIME ID       a row of an index, newest first
//	runs/a/TIME ID                it settled then, and still has its values
//	runs/w/ID                     it is out of memory, and something other than time can wake it
//
// A message of more than a MiB goes on in records whose keys have "+" and a number after its own.
package ledger

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/sandbox"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/runs/trace"
)

// The states of a run.
const (
	Queued    = "queued"
	Running   = "running"
	Waiting   = "waiting"
	Succeeded = "succeeded"
	Failed    = "failed"
	Cancelled = "cancelled"
)

// Settled reports whether a state is a run's last.
func Settled(state string) bool { return state == Succeeded || state == Failed || state == Cancelled }

const (
	recordPrefix  = "runs/r/"
	agePrefix     = "runs/a/"
	waitingPrefix = "runs/w/"
	releasedKey   = "runs/released"

	partBytes = 1 << 20
	// partsPerPage keeps a page of the largest records within a message.
	partsPerPage = 28
)

func tracePrefix(id string) string { return "runs/t/" + id + "/" }
func endKey(id string) string      { return "runs/e/" + id + "/" }

func latePrefix(id string, epoch int32) string {
	return fmt.Sprintf("%slate/%d/", tracePrefix(id), epoch)
}

// hex returns a number that is not negative in digits that sort as it does.
func hex(n int64, digits int) string {
	text := strconv.FormatInt(n, 16)
	return "0000000000000000"[:digits-len(text)] + text
}

// A Ledger reads runs. The functions of this package add their writes to a commit.
type Ledger struct{ Journal processor.Journal }

// ProjectOf returns a run's project.
func ProjectOf(record *registryv1.RunRecord) string { return record.GetLineage()[0] }

// ContextOf returns a run's context.
func ContextOf(record *registryv1.RunRecord) string {
	return record.GetLineage()[len(record.GetLineage())-1]
}

func put(commit *streamsv1.CommitRequest, key string, m proto.Message) {
	first := processor.Record(key, m)
	rest := first.GetValue()[min(partBytes, len(first.GetValue())):]
	first.Value = first.GetValue()[:len(first.GetValue())-len(rest)]
	commit.Records = append(commit.Records, first)
	for part := range slices.Chunk(rest, partBytes) {
		commit.Records = append(commit.Records, &streamsv1.Record{Key: key + "+" + hex(int64(len(commit.Records)), 6), Value: part})
	}
}

func mark(commit *streamsv1.CommitRequest, key string) {
	commit.Records = append(commit.Records, &streamsv1.Record{Key: key})
}

// Open adds a new run.
func Open(commit *streamsv1.CommitRequest, record *registryv1.RunRecord) {
	Update(commit, record)
	for _, index := range append(indexesOf(record), openIndex) {
		mark(commit, rowKey(index, record))
	}
}

// Update stores the record of a run that has not settled.
func Update(commit *streamsv1.CommitRequest, record *registryv1.RunRecord) {
	put(commit, recordPrefix+record.GetId(), record)
}

// Park stores the record of a run that leaves memory.
func Park(commit *streamsv1.CommitRequest, record *registryv1.RunRecord, watched bool) {
	Update(commit, record)
	if watched {
		mark(commit, waitingPrefix+record.GetId())
	}
}

// Unpark undoes Park, but for storing the record.
func Unpark(commit *streamsv1.CommitRequest, record *registryv1.RunRecord) {
	if len(record.GetWaits()) > 0 {
		commit.DeleteRecords = append(commit.DeleteRecords, waitingPrefix+record.GetId())
	}
	record.Waits, record.WakeAt = nil, 0
}

// Settle stores a run's end. The commit may be the one that opens it.
func Settle(commit *streamsv1.CommitRequest, record *registryv1.RunRecord, end *registryv1.ScriptRunSettled) {
	open := rowKey(openIndex, record)
	commit.Records = slices.DeleteFunc(commit.Records, func(r *streamsv1.Record) bool {
		return r.GetKey() == open || r.GetKey() == recordPrefix+record.GetId()
	})
	commit.DeleteRecords = append(commit.DeleteRecords, open)
	Unpark(commit, record)
	Update(commit, record)
	put(commit, endKey(record.GetId()), end)
	if record.GetState() != Succeeded {
		mark(commit, rowKey(stateIndex(record.GetState()), record))
	}
	if !record.GetValueless() {
		mark(commit, ageKey(record))
	}
}

func ageKey(record *registryv1.RunRecord) string {
	return agePrefix + hex(record.GetSettledAt(), timeDigits) + record.GetId()
}

// Append adds a run's nth segment, from 0.
func Append(commit *streamsv1.CommitRequest, id string, n int32, segment *registryv1.TraceSegment) {
	put(commit, tracePrefix(id)+hex(int64(n), 8), segment)
}

// AppendLate adds the nth part of what a replica learnt after it had lost a run. Only the last has its Epoch set.
func AppendLate(commit *streamsv1.CommitRequest, record *registryv1.RunRecord, n int, segment *registryv1.TraceSegment) {
	put(commit, latePrefix(record.GetId(), record.GetEpoch())+hex(int64(n), 8), segment)
}

// Conclude adds the result of a run's call.
func Conclude(commit *streamsv1.CommitRequest, id string, number int32, result string) {
	outcome := trace.OfInput(sandbox.Input{Call: int(number), Result: value.Value(result)})
	put(commit, tracePrefix(id)+"done/"+hex(int64(number), 8), &registryv1.TraceSegment{Entries: []*registryv1.TraceEntry{outcome}})
}

// Record returns a run's record, or nil.
func (l Ledger) Record(ctx context.Context, project, id string) (*registryv1.RunRecord, error) {
	record := new(registryv1.RunRecord)
	if found, err := l.Journal.ReadRecord(ctx, project, recordPrefix+id, record); err != nil || !found {
		return nil, err
	}
	return record, nil
}

// records returns the records that some runs still have, in order.
func (l Ledger) records(ctx context.Context, project string, ids []string) (records []*registryv1.RunRecord, _ error) {
	if len(ids) == 0 {
		return nil, nil
	}
	request := &streamsv1.ReadRecordsRequest{Namespace: project}
	for _, id := range ids {
		request.Keys = append(request.Keys, recordPrefix+id)
	}
	found, err := l.Journal.ReadRecords(ctx, request)
	for _, stored := range found.GetRecords() {
		record := new(registryv1.RunRecord)
		records, err = append(records, record), cmp.Or(err, proto.Unmarshal(stored.GetValue(), record))
	}
	return records, err
}

// messages returns the messages under a prefix, each with its parts joined, and the keys of all the parts.
func (l Ledger) messages(ctx context.Context, project, prefix string) (messages []*streamsv1.Record, keys []string, _ error) {
	for request := (&streamsv1.ReadRecordsRequest{Namespace: project, Prefix: prefix, Limit: partsPerPage}); ; {
		page, err := l.Journal.ReadRecords(ctx, request)
		if err != nil {
			return nil, nil, err
		}
		for _, record := range page.GetRecords() {
			keys, request.After = append(keys, record.GetKey()), record.GetKey()
			if last := len(messages) - 1; last >= 0 && strings.HasPrefix(record.GetKey(), messages[last].GetKey()+"+") {
				messages[last].Value = append(messages[last].Value, record.GetValue()...)
			} else {
				messages = append(messages, record)
			}
		}
		if len(page.GetRecords()) < partsPerPage {
			return messages, keys, nil
		}
	}
}

// End returns how a settled run ended.
func (l Ledger) End(ctx context.Context, record *registryv1.RunRecord) (*registryv1.ScriptRunSettled, error) {
	end := new(registryv1.ScriptRunSettled)
	messages, _, err := l.messages(ctx, ProjectOf(record), endKey(record.GetId()))
	if len(messages) == 0 {
		return end, err
	}
	return end, proto.Unmarshal(messages[0].GetValue(), end)
}

// A Trace is all that is stored of a run's calls.
type Trace struct {
	// Entries has first the Stored entries that are in Segments segments, and then those of Late.
	Entries  []*registryv1.TraceEntry
	Stored   int
	Segments int32
	Used     time.Duration
	// Late is what the run's last replica learnt after it had lost the run. It is nil until that is whole.
	Late *registryv1.TraceSegment
	// Concluded has the results that calls stored with their effects, by number.
	Concluded map[int32]string

	keys []string
}

// DropLate adds to a commit the removal of what the trace's last replicas stored late.
func (t *Trace) DropLate(commit *streamsv1.CommitRequest, id string) {
	for _, key := range t.keys {
		if strings.HasPrefix(key, tracePrefix(id)+"late/") {
			commit.DeleteRecords = append(commit.DeleteRecords, key)
		}
	}
}

// Trace reads a run's trace.
func (l Ledger) Trace(ctx context.Context, record *registryv1.RunRecord) (*Trace, error) {
	messages, keys, err := l.messages(ctx, ProjectOf(record), tracePrefix(record.GetId()))
	t, late := &Trace{keys: keys, Concluded: map[int32]string{}}, new(registryv1.TraceSegment)
	anyLate, ownLate := tracePrefix(record.GetId())+"late/", latePrefix(record.GetId(), record.GetEpoch())
	for _, message := range messages {
		segment := new(registryv1.TraceSegment)
		if err := proto.Unmarshal(message.GetValue(), segment); err != nil {
			return nil, errs.BadRequest.Errorf("the trace of %s is damaged", record.GetId())
		}
		switch {
		case strings.HasPrefix(message.GetKey(), ownLate):
			proto.Merge(late, segment)
		case strings.HasPrefix(message.GetKey(), tracePrefix(record.GetId())+"done/"):
			for _, entry := range segment.GetEntries() {
				t.Concluded[entry.GetOutcome().GetNumber()] = entry.GetOutcome().GetResult()
			}
		case !strings.HasPrefix(message.GetKey(), anyLate):
			t.Entries, t.Segments = append(t.Entries, segment.GetEntries()...), t.Segments+1
			t.Used = max(t.Used, time.Duration(segment.GetUsedMs())*time.Millisecond)
		}
	}
	t.Stored = len(t.Entries)
	// A commit whose outcome its replica never learnt may have stored some of the late entries.
	if known := t.Stored - int(late.GetOffset()); late.GetEpoch() > 0 && known >= 0 && known <= len(late.GetEntries()) {
		t.Entries = append(t.Entries, late.GetEntries()[known:]...)
		t.Late, t.Used = late, max(t.Used, time.Duration(late.GetUsedMs())*time.Millisecond)
	}
	return t, err
}

// RestoredAt returns when the store was last restored from a backup, in Unix milliseconds, or zero.
func (l Ledger) RestoredAt(ctx context.Context) (int64, error) {
	return l.timeAt(ctx, ident.Global, streampath.Restored)
}

// ReleasedFor returns the time of the restore after which an owner last released all of a project's runs, or zero.
func (l Ledger) ReleasedFor(ctx context.Context, project string) (int64, error) {
	return l.timeAt(ctx, project, releasedKey)
}

// Release records that an owner has released all of a project's runs after a restore.
func Release(commit *streamsv1.CommitRequest, restoredAt int64) {
	put(commit, releasedKey, timestamppb.New(time.UnixMilli(restoredAt)))
}

func (l Ledger) timeAt(ctx context.Context, namespace, key string) (int64, error) {
	at := new(timestamppb.Timestamp)
	_, err := l.Journal.ReadRecord(ctx, namespace, key, at)
	return at.AsTime().UnixMilli(), err
}
