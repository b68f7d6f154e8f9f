package due_test

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/due"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/services/streams/streamstest"
)

const atOnce = 50

// A service has work on one shard, and notes when it finishes each piece.
type service struct {
	*testing.T
	node   *streamstest.Node
	began  time.Time
	holder *shard.Holder
	runner *due.Runner
	// do, if set, is the work itself.
	do func(context.Context) error

	mu       sync.Mutex
	finished map[string][]time.Duration
}

func withService(t *testing.T, test func(*service)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		s := &service{T: t, node: streamstest.Start(t), began: time.Now(), finished: map[string][]time.Duration{}}
		s.start()
		defer s.stop()
		test(s)
	})
}

func (s *service) start() {
	s.holder, s.runner = s.node.Holder("service"), due.NewRunner(s.node.Journal, slog.New(slog.DiscardHandler))
	s.runner.Handle("work", atOnce, s.handle)
	s.holder.OnTaken(s.runner.Take)
	require.NoError(s, s.holder.Start(s.Context()))
	synctest.Wait()
}

func (s *service) stop() {
	require.NoError(s, s.holder.Close(s.Context()))
	s.runner.Wait(s.Context())
}

func (s *service) handle(ctx context.Context, tenure *shard.Tenure, work *streamsv1.Due) error {
	if s.do != nil {
		if err := s.do(ctx); err != nil {
			return err
		}
	}
	s.mu.Lock()
	s.finished[work.GetSubject()] = append(s.finished[work.GetSubject()], time.Since(s.began))
	s.mu.Unlock()
	_, err := s.node.Journal.Commit(ctx, &streamsv1.CommitRequest{Namespace: "p", Path: "/s", Done: []*streamsv1.Due{work}, Fences: []*streamsv1.Fence{tenure.Proto()}})
	return err
}

func (s *service) add(at time.Time, subjects ...string) []*streamsv1.Due {
	return s.addFor("p", at, subjects...)
}

// addFor commits a project's work, on the one shard.
func (s *service) addFor(project string, at time.Time, subjects ...string) (works []*streamsv1.Due) {
	tenure, err := s.holder.Tenure("p")
	require.NoError(s, err)
	for _, subject := range subjects {
		works = append(works, tenure.Due(at, "work", project, subject))
	}
	_, err = s.node.Journal.Commit(s.Context(), &streamsv1.CommitRequest{Namespace: "p", Path: "/s", Due: works})
	require.NoError(s, err)
	s.runner.Notify(works...)
	return works
}

func (s *service) after(d time.Duration) map[string][]time.Duration {
	time.Sleep(d)
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.finished)
}

func TestWorkRunsOnTimeAndWaitingCostsNoReads(t *testing.T) {
	withService(t, func(s *service) {
		s.add(s.began.Add(time.Hour), "late")
		s.add(s.began.Add(time.Minute), "soon")
		s.add(s.began.Add(-time.Minute), "overdue")
		s.after(time.Minute)
		reads := s.node.Store.Reads.Load()
		s.after(58 * time.Minute)
		assert.Equal(s, reads, s.node.Store.Reads.Load())
		assert.Equal(s, map[string][]time.Duration{"overdue": {0}, "soon": {time.Minute}, "late": {time.Hour}}, s.after(time.Hour))
	})
}

func TestTheNextHolderFinishesPendingWork(t *testing.T) {
	withService(t, func(s *service) {
		s.do = func(ctx context.Context) error { return wait.For(ctx, 10*time.Second) }
		s.add(time.Time{}, "in progress")
		s.add(s.began.Add(55*time.Second), "interrupted")
		s.add(s.began.Add(time.Hour), "later")
		assert.Empty(s, s.after(time.Minute))
		s.stop()
		s.start()
		s.runner.Settle(s.Context())
		assert.Equal(s, 70*time.Second, time.Since(s.began))
		assert.Equal(s, map[string][]time.Duration{
			"in progress": {70 * time.Second}, "interrupted": {70 * time.Second}, "later": {time.Hour + 10*time.Second},
		}, s.after(2*time.Hour))
	})
}

func TestWorkThatFailsIsTriedAgainAndNeverTwiceAtOnce(t *testing.T) {
	withService(t, func(s *service) {
		var attempts atomic.Int32
		s.do = func(context.Context) error {
			if attempts.Add(1); time.Since(s.began) < time.Minute {
				return errors.New("not yet")
			}
			return nil
		}
		s.runner.Notify(s.add(s.began, "stubborn")...)
		finished := s.after(time.Hour)["stubborn"]
		require.Len(s, finished, 1)
		assert.Less(s, finished[0], 67*time.Second)
		assert.InDelta(s, 18, attempts.Load(), 5, "it backs off")
	})
}

func TestAFloodOfWorkIsAllDoneAndDelaysNoOtherProject(t *testing.T) {
	withService(t, func(s *service) {
		var running atomic.Int32
		s.do = func(ctx context.Context) error {
			defer running.Add(-1)
			assert.LessOrEqual(s, running.Add(1), int32(atOnce+1))
			return wait.For(ctx, time.Second)
		}
		subjects := numbered(9000)
		s.add(s.began, subjects...)
		s.addFor("other", s.began, "now")
		s.addFor("other", s.began.Add(10*time.Second), "soon")
		finished := s.after(time.Duration(2*len(subjects)/atOnce) * time.Second)
		assert.Zero(s, len(subjects)+2-len(finished), "pieces of work that were not done")
		assert.Equal(s, []time.Duration{time.Second, 11 * time.Second}, append(finished["now"], finished["soon"]...))
		assert.Less(s, s.node.Store.Reads.Load(), int64(len(subjects)/10))
	})
}

func TestAHandlerThatPanicsIsTriedAgain(t *testing.T) {
	withService(t, func(s *service) {
		s.do = func(context.Context) error {
			s.do = nil
			panic("the first attempt")
		}
		s.add(time.Now(), "a")
		s.runner.Wait(s.Context())
		assert.Len(s, s.finished["a"], 1)
	})
}

func TestManyProjectsSleepingWorkDelaysNoOthers(t *testing.T) {
	withService(t, func(s *service) {
		s.do = func(ctx context.Context) error {
			if time.Since(s.began) == 0 {
				return wait.For(ctx, time.Hour)
			}
			return nil
		}
		for project := range 31 {
			s.addFor(strconv.Itoa(project), s.began, numbered(300)...)
		}
		s.addFor("quiet", s.began.Add(100*time.Millisecond), "alarm")
		assert.Equal(s, map[string][]time.Duration{"alarm": {100 * time.Millisecond}}, s.after(time.Second))
	})
}

func TestWorkThatWasOwedAtARestartIsPaced(t *testing.T) {
	withService(t, func(s *service) {
		s.add(time.Time{}, numbered(1000)...)
		s.addFor("quiet", time.Time{}, "owed")
		s.stop()
		s.start()
		assert.Less(s, len(s.after(0)), 20)
		assert.Contains(s, s.after(0), "owed")
		assert.Len(s, s.after(2*time.Second), 1001)
	})
}

func numbered(n int) []string {
	subjects := make([]string, n)
	for i := range subjects {
		subjects[i] = strconv.Itoa(i)
	}
	return subjects
}
