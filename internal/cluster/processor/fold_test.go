package processor_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/cluster/store"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/streams/streamstest"
)

// A list is a state whose Runs are the types of the events so far.
type list = *itxv1.Envelope

type fixture struct {
	*testing.T
	node             *streamstest.Node
	holder           *shard.Holder
	reduced, effects atomic.Int32
	logged           bytes.Buffer
}

func withFixture(t *testing.T, test func(*fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{T: t, node: streamstest.Start(t)}
		log := slog.New(slog.NewTextHandler(&f.logged, nil))
		f.holder = shard.NewHolder("service", store.Replica{ID: "replica"}, f.node.Store, shard.SoleTTL, log)
		require.NoError(t, f.holder.Start(t.Context()))
		test(f)
		synctest.Wait()
		require.NoError(t, f.holder.Close(t.Context()))
	})
}

// load folds the stream afresh. Version 2 writes in capitals.
func (f *fixture) load(version int32) *processor.Fold[list] {
	time.Sleep(time.Second) // A snapshot is saved, and an invalidated shard is taken again.
	f.reduced.Store(0)
	f.effects.Store(0)
	tenure, err := f.holder.Tenure("p")
	require.NoError(f, err)
	fold, err := processor.Load(f.Context(), processor.Processor[list]{
		Name: "list", Version: version,
		Reduce: func(state list, event *streamsv1.Event) {
			f.reduced.Add(1)
			if state.Runs = append(state.Runs, event.GetType()); version == 2 {
				state.Runs[len(state.GetRuns())-1] = strings.ToUpper(event.GetType())
			}
		},
		Effect: func(*streamsv1.Event) { f.effects.Add(1) },
	}, processor.Journal{JournalServiceClient: f.node.Journal}, tenure, "p", "/s")
	require.NoError(f, err)
	return fold
}

func commitOf(types ...string) *streamsv1.CommitRequest {
	commit := &streamsv1.CommitRequest{Namespace: "p", Path: "/s"}
	for _, eventType := range types {
		commit.Events = append(commit.Events, &streamsv1.EventInput{Type: eventType})
	}
	return commit
}

// large makes a commit one that is worth a snapshot.
func large(commit *streamsv1.CommitRequest) *streamsv1.CommitRequest {
	commit.Events[0].Payload = string(value.Of(strings.Repeat("x", 300<<10)))
	return commit
}

func (f *fixture) commitAround(commit *streamsv1.CommitRequest) {
	_, err := f.node.Journal.Commit(f.Context(), commit)
	require.NoError(f, err)
}

func (f *fixture) decide(fold *processor.Fold[list], commit *streamsv1.CommitRequest) error {
	return fold.Decide(f.Context(), func(list) (*streamsv1.CommitRequest, error) { return commit, nil })
}

func stateOf(fold *processor.Fold[list]) (text string) {
	fold.View(func(state list) { text = strings.Join(state.GetRuns(), "") })
	return text
}

func (f *fixture) requireFold(fold *processor.Fold[list], state string, reduced, effects int32) {
	f.Helper()
	require.Equal(f, []any{state, reduced, effects}, []any{stateOf(fold), f.reduced.Load(), f.effects.Load()})
}

func TestASnapshotSparesTheFoldUntilTheVersionChanges(t *testing.T) {
	withFixture(t, func(f *fixture) {
		fold := f.load(1)
		require.NoError(f, f.decide(fold, large(commitOf("a", "b"))))
		synctest.Wait()
		require.NoError(f, f.decide(fold, commitOf("c")))
		f.requireFold(fold, "abc", 3, 3)

		f.requireFold(f.load(1), "abc", 1, 0)
		fold = f.load(2)
		f.requireFold(fold, "ABC", 3, 0)
		synctest.Wait()
		require.NoError(f, f.decide(fold, commitOf("d")))
		f.requireFold(fold, "ABCD", 4, 1)
		f.requireFold(f.load(2), "ABCD", 1, 0)
	})
}

func TestASnapshotThatCannotBeRightIsIgnored(t *testing.T) {
	withFixture(t, func(f *fixture) {
		for _, snapshot := range []*streamsv1.Snapshot{
			{Version: 1, Offset: 1, State: []byte("not a message")},
			{Version: 1, Offset: 9, State: processor.Record("", &itxv1.Envelope{Runs: []string{"old"}}).GetValue()},
		} {
			commit := commitOf("a")
			commit.Records = []*streamsv1.Record{processor.Record("/s#snapshot/list", snapshot)}
			f.commitAround(commit)
			assert.Regexp(f, "^a+$", stateOf(f.load(1)))
		}
	})
}

func TestALoadReadsEveryPageAndSkipsCopies(t *testing.T) {
	withFixture(t, func(f *fixture) {
		copied := commitOf("copy")
		copied.Sources = []*streamsv1.Source{{CopiedFrom: &streamsv1.Provenance{Path: "/elsewhere"}}}
		f.commitAround(copied)
		f.commitAround(commitOf(strings.Split(strings.Repeat("ab", 1500), "")...))
		fold := f.load(1)
		f.requireFold(fold, strings.Repeat("ab", 1500), 3000, 0)
		assert.EqualValues(f, 3001, fold.View(func(list) {}))
	})
}

func TestADecisionSeesAllBeforeItAndNotesFoldInOrder(t *testing.T) {
	withFixture(t, func(f *fixture) {
		fold := f.load(1)
		var writers sync.WaitGroup
		for i := range 26 {
			writers.Go(func() { assert.NoError(f, fold.Note(f.Context(), commitOf(string(rune('a'+i))))) })
			writers.Go(func() {
				assert.NoError(f, fold.Decide(f.Context(), func(state list) (commit *streamsv1.CommitRequest, _ error) {
					if strings.Count(strings.Join(state.GetRuns(), ""), "!") < 3 {
						commit = commitOf("!")
					}
					return commit, nil
				}))
			})
		}
		writers.Wait()
		state := stateOf(fold)
		assert.Equal(f, []int{29, 3, 29}, []int{len(state), strings.Count(state, "!"), int(f.effects.Load())})
		assert.Equal(f, state, stateOf(f.load(1)))
	})
}

func TestARefusedCommitChangesNothing(t *testing.T) {
	withFixture(t, func(f *fixture) {
		fold, misplaced := f.load(1), commitOf("a")
		misplaced.Events[0].Offset = new(int64(5))
		assert.True(f, errs.Is(f.decide(fold, misplaced), errs.Conflict))
		require.NoError(f, fold.Tenure().Check())
		f.requireFold(fold, "", 0, 0)
	})
}

func TestAfterAnUnknownOutcomeOnlyANewFoldDecides(t *testing.T) {
	withFixture(t, func(f *fixture) {
		fold := f.load(1)
		f.node.Store.AroundNextCommit(func(commit func() error) error { return errors.Join(commit(), errors.New("the reply was lost")) })
		require.Error(f, f.decide(fold, commitOf("a")))
		require.ErrorIs(f, f.decide(fold, commitOf("b")), shard.ErrMoved)
		f.requireFold(f.load(1), "a", 1, 0)
	})
}

func TestWaitUntilProcessed(t *testing.T) {
	withFixture(t, func(f *fixture) {
		fold := f.load(1)
		f.commitAround(commitOf("a"))
		require.NoError(f, fold.WaitUntilProcessed(f.Context(), 1))

		time.AfterFunc(time.Second, func() { assert.NoError(f, f.decide(fold, commitOf("b"))) })
		require.NoError(f, fold.WaitUntilProcessed(f.Context(), 2))
		assert.Equal(f, "ab", stateOf(fold))

		impatient, cancel := context.WithTimeout(f.Context(), time.Second)
		defer cancel()
		require.ErrorIs(f, fold.WaitUntilProcessed(impatient, 3), context.DeadlineExceeded)
		time.AfterFunc(time.Second, fold.Tenure().Invalidate)
		require.ErrorIs(f, fold.WaitUntilProcessed(f.Context(), 3), shard.ErrMoved)
	})
}

func TestLiveStateIsASnapshotAndThenPatches(t *testing.T) {
	withFixture(t, func(f *fixture) {
		fold, updates, ended := f.load(1), make(chan processor.Update), make(chan error)
		require.NoError(f, f.decide(fold, commitOf("a")))
		show := func(state list) (value.Value, error) {
			text := strings.ReplaceAll(strings.Join(state.GetRuns(), ""), "-", "")
			return value.Of(map[string]any{"n": 9007199254740992 + len(text), "same": true, "text": text}), nil
		}
		go func() {
			ended <- fold.Watch(f.Context(), show, func(u processor.Update) error { updates <- u; return nil })
		}()
		first := <-updates
		assert.Equal(f, processor.Update{Offset: 1, State: `{"n":9007199254740993,"same":true,"text":"a"}`}, first)

		// "-" changes nothing that is shown, and the receiver is still to take "b" when "c" and "d" come.
		for _, eventType := range []string{"-", "b", "c", "d"} {
			require.NoError(f, f.decide(fold, commitOf(eventType)))
			synctest.Wait()
		}
		state := first.State
		for _, offset := range []int64{3, 5} {
			update := <-updates
			assert.Equal(f, offset, update.Offset)
			assert.NotContains(f, update.State+update.Patch, "same")
			var err error
			state, err = update.Apply(state)
			require.NoError(f, err)
		}
		assert.Equal(f, value.Value(`{"n":9007199254740996,"same":true,"text":"abcd"}`), state)
		fold.Tenure().Invalidate()
		assert.ErrorIs(f, <-ended, shard.ErrMoved)
	})
}
