package ledger

import (
	"context"
	"slices"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/services/registry/runs/trace"
)

// Erase adds to a commit the removal of all of a settled run.
func (l Ledger) Erase(ctx context.Context, commit *streamsv1.CommitRequest, record *registryv1.RunRecord) error {
	for _, prefix := range []string{tracePrefix(record.GetId()), endKey(record.GetId())} {
		_, keys, err := l.messages(ctx, ProjectOf(record), prefix)
		if err != nil {
			return err
		}
		commit.DeleteRecords = append(commit.DeleteRecords, keys...)
	}
	commit.DeleteRecords = append(commit.DeleteRecords, recordPrefix+record.GetId(), ageKey(record))
	for _, index := range append(indexesOf(record), stateIndex(record.GetState())) {
		commit.DeleteRecords = append(commit.DeleteRecords, rowKey(index, record))
	}
	return nil
}

// EraseValues adds to a commit the removal of a settled run's code, arguments, results and logs. What is left is what
// an owner's run has.
func (l Ledger) EraseValues(ctx context.Context, commit *streamsv1.CommitRequest, record *registryv1.RunRecord) error {
	t, err := l.Trace(ctx, record)
	if err != nil {
		return err
	}
	end, err := l.End(ctx, record)
	if err != nil {
		return err
	}
	_, endKeys, err := l.messages(ctx, ProjectOf(record), endKey(record.GetId()))
	if err != nil {
		return err
	}
	var state trace.State
	kept := new(registryv1.TraceSegment)
	for _, entry := range t.Entries {
		if bare := state.WithoutValues(entry); bare != nil {
			kept.Entries = append(kept.Entries, bare)
		}
		state.Add(entry)
	}
	commit.DeleteRecords = slices.Concat(commit.DeleteRecords, t.keys, endKeys, []string{ageKey(record)})
	record.Valueless, record.SealedKey = true, nil
	Update(commit, record)
	Append(commit, record.GetId(), 0, kept)
	put(commit, endKey(record.GetId()), &registryv1.ScriptRunSettled{
		ExecutionId: end.GetExecutionId(), State: end.GetState(), Error: trace.CodeOnly(end.GetError()), DurationMs: end.GetDurationMs(),
	})
	return nil
}
