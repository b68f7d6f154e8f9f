package processor_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/cluster/store"
	"github.com/itx/itx/internal/wire/errs"
)

const (
	keyAdded = processor.TypePrefix + "key-added"
	// damaged has a good field before its bad one, so a partial message would show.
	damaged = `{"key": "partial", "cursor": "not a number"}`
)

// loadKeys folds the keys of the stream's events. Its reducer reads every payload, whatever the event's type.
func (f *fixture) loadKeys() (*processor.Fold[list], error) {
	time.Sleep(time.Second) // An invalidated shard is taken again.
	tenure, err := f.holder.Tenure("p")
	require.NoError(f, err)
	return processor.Load(f.Context(), processor.Processor[list]{
		Name: "keys", Version: 1,
		Reduce: func(state list, event *streamsv1.Event) {
			state.Runs = append(state.Runs, processor.Payload[streamsv1.ControlNotice](event).GetKey())
		},
	}, processor.Journal{JournalServiceClient: f.node.Journal}, tenure, "p", "/s")
}

func commitWith(eventType, payload string) *streamsv1.CommitRequest {
	commit := commitOf(eventType)
	commit.Events[0].Payload = payload
	return commit
}

func (f *fixture) requireDamageAt2(err error) {
	f.Helper()
	require.True(f, errs.Is(err, errs.Internal), err)
	assert.Contains(f, errs.From(err).Message, "offset 2 of p:/s is damaged")
	assert.Regexp(f, `ERROR.*namespace=p stream=/s offset=2 .*cursor`, f.logged.String())
}

func TestADamagedEventFailsALoadAndSparesTheShard(t *testing.T) {
	withFixture(t, func(f *fixture) {
		f.commitAround(commitWith(keyAdded, `{"key": "a"}`))
		f.commitAround(commitWith(keyAdded, damaged))
		fold, err := f.loadKeys()
		f.requireDamageAt2(err)
		assert.Nil(f, fold)
		_, err = f.holder.Tenure("p")
		require.NoError(f, err)
	})
}

func TestAFoldThatMeetsADamagedEventLosesItsTenure(t *testing.T) {
	for name, advance := range map[string]func(*fixture, *processor.Fold[list]) error{
		"its own commit": func(f *fixture, fold *processor.Fold[list]) error {
			return f.decide(fold, commitWith(keyAdded, damaged))
		},
		"a commit behind it": func(f *fixture, fold *processor.Fold[list]) error {
			f.commitAround(commitWith(keyAdded, damaged))
			return f.decide(fold, commitWith(keyAdded, `{"key": "c"}`))
		},
		"a wait": func(f *fixture, fold *processor.Fold[list]) error {
			f.commitAround(commitWith(keyAdded, damaged))
			return fold.WaitUntilProcessed(f.Context(), 2)
		},
	} {
		t.Run(name, func(t *testing.T) {
			withFixture(t, func(f *fixture) {
				f.commitAround(commitWith(keyAdded, `{"key": "a"}`))
				fold, err := f.loadKeys()
				require.NoError(f, err)
				f.requireDamageAt2(advance(f, fold))
				require.ErrorIs(f, fold.Tenure().Check(), shard.ErrMoved)
				assert.Equal(f, "a", stateOf(fold))
				_, err = f.loadKeys()
				f.requireDamageAt2(err)
			})
		})
	}
}

func TestATenantCannotMakeAFoldUnloadable(t *testing.T) {
	withFixture(t, func(f *fixture) {
		copied := commitWith(keyAdded, damaged)
		copied.Sources = []*streamsv1.Source{{Kind: "member", CopiedFrom: &streamsv1.Provenance{Path: "/elsewhere"}}}
		for _, commit := range []*streamsv1.CommitRequest{copied, commitWith("mine", damaged), commitWith("mine", ""), commitWith(keyAdded, `{"key": "a", "newer": 1}`)} {
			f.commitAround(commit)
		}
		fold, err := f.loadKeys()
		require.NoError(f, err)
		assert.Equal(f, "a", stateOf(fold))

		malformed := commitOf()
		malformed.Events = append(malformed.Events, processor.Event(keyAdded, &streamsv1.EventInput{Payload: `{"unchecked`}))
		assert.True(f, errs.Is(f.decide(fold, malformed), errs.BadRequest))
		_, err = f.loadKeys()
		require.NoError(f, err)
	})
}

func TestDecodeGivesNoPartialMessage(t *testing.T) {
	notice, err := processor.Decode[streamsv1.ControlNotice](&streamsv1.Event{Path: "/s", Offset: 7, Type: keyAdded, Payload: damaged})
	assert.Nil(t, notice)
	require.ErrorContains(t, err, "offset 7 of /s is damaged")
	assert.True(t, errs.Is(err, errs.Internal))

	assert.Empty(t, processor.Payload[streamsv1.ControlNotice](nil).GetKey())
}

func TestASnapshotThatFailsIsLogged(t *testing.T) {
	t.Run("in the store", func(t *testing.T) {
		withFixture(t, func(f *fixture) {
			f.commitAround(large(commitOf("a")))
			f.node.Store.AroundNextCommit(func(func() error) error { return store.ErrNotCommitted })
			f.load(1)
			synctest.Wait()
			assert.Regexp(f, `WARN.*snapshot was not saved.*namespace=p stream=/s .*cannot be written`, f.logged.String())
		})
	})
	t.Run("in encoding", func(t *testing.T) {
		withFixture(t, func(f *fixture) {
			require.NoError(f, f.decide(f.load(1), large(commitOf("\xff"))))
			synctest.Wait()
			assert.Regexp(f, `WARN.*snapshot was not saved.*UTF-8`, f.logged.String())
		})
	})
}

func TestARecordReplacesInvalidUTF8(t *testing.T) {
	nested := func(text string) *structpb.Struct {
		items := &structpb.ListValue{Values: []*structpb.Value{structpb.NewStringValue(text)}}
		return &structpb.Struct{Fields: map[string]*structpb.Value{text: structpb.NewListValue(items), "good": structpb.NewBoolValue(true)}}
	}
	given, stored := nested("a\xffb"), new(structpb.Struct)
	require.NoError(t, proto.Unmarshal(processor.Record("k", given).GetValue(), stored))
	assert.True(t, proto.Equal(nested("a\uFFFDb"), stored), stored)
	assert.True(t, proto.Equal(nested("a\xffb"), given), "the caller's message is unchanged")
}

// unreadable is a journal whose reads of events fail once fails is set.
type unreadable struct {
	streamsv1.JournalServiceClient
	fails bool
}

func (u *unreadable) ReadEvents(ctx context.Context, request *streamsv1.ReadEventsRequest, _ ...grpc.CallOption) (*streamsv1.ReadEventsResponse, error) {
	if u.fails {
		return nil, errs.Unavailable.Errorf("the store is away")
	}
	return u.JournalServiceClient.ReadEvents(ctx, request)
}

func TestARefoldThatFailsEndsTheTenure(t *testing.T) {
	withFixture(t, func(f *fixture) {
		tenure, err := f.holder.Tenure("p")
		require.NoError(f, err)
		journal := &unreadable{JournalServiceClient: f.node.Journal}
		fold, err := processor.Load(f.Context(), processor.Processor[list]{Version: 1}, processor.Journal{JournalServiceClient: journal}, tenure, "p", "/s")
		require.NoError(f, err)
		journal.fails = true
		require.Error(f, fold.Refold(f.Context()))
		require.ErrorIs(f, tenure.Check(), shard.ErrMoved)
	})
}
