package egress

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/timestamppb"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
)

// saveUsageAfter is how long a use is only in memory, where a crash would lose it.
const saveUsageAfter = 5 * time.Second

// usage counts the requests that carry each secret. No request waits for the count to be stored.
type usage struct {
	journal processor.Journal
	log     *slog.Logger
	life    context.Context
	saving  sync.RWMutex // held while counts are in neither memory nor the store

	mu      sync.Mutex
	unsaved map[string]map[string]uses // by project and path
	timer   *time.Timer                // set while any are unsaved
}

type uses struct {
	count int64
	last  time.Time
}

func (u *usage) add(project, path string, more uses) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.timer == nil {
		u.unsaved = map[string]map[string]uses{}
		u.timer = time.AfterFunc(saveUsageAfter, func() { u.save(u.life) })
	}
	if u.unsaved[project] == nil {
		u.unsaved[project] = map[string]uses{}
	}
	u.unsaved[project][path] = u.unsaved[project][path].plus(more)
}

func (a uses) plus(b uses) uses {
	if b.last.After(a.last) {
		a.last = b.last
	}
	return uses{a.count + b.count, a.last}
}

func (a uses) plusStored(stored *egressv1.SecretUsage) *egressv1.SecretUsage {
	if a = a.plus(uses{stored.GetCount(), stored.GetLastUsedAt().AsTime()}); a.count == 0 {
		return nil
	}
	return &egressv1.SecretUsage{Count: a.count, LastUsedAt: timestamppb.New(a.last.Truncate(time.Millisecond))}
}

func (u *usage) forget(project, path string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	delete(u.unsaved[project], path)
}

// save adds what is in memory to the store. It carries no fence, so that a replica can save the counts of a
// project that it has handed over.
func (u *usage) save(ctx context.Context) {
	u.saving.Lock()
	defer u.saving.Unlock()
	u.mu.Lock()
	unsaved := u.unsaved
	if u.timer != nil {
		u.timer.Stop()
	}
	u.unsaved, u.timer = nil, nil
	u.mu.Unlock()
	var group errgroup.Group
	group.SetLimit(32)
	for project, counts := range unsaved {
		group.Go(func() error { return u.saveProject(ctx, project, counts) })
	}
	if err := group.Wait(); err != nil && u.life.Err() == nil {
		u.log.Warn("some uses of secrets were not counted", "error", err)
	}
}

func (u *usage) saveProject(ctx context.Context, project string, counts map[string]uses) error {
	paths := slices.Collect(maps.Keys(counts))
	existing, err := readEach[egressv1.SecretRecord](ctx, u.journal, project, paths, secretKey)
	if err != nil || len(existing) == 0 {
		return err
	}
	stored, err := readEach[egressv1.SecretUsage](ctx, u.journal, project, paths, usageKey)
	if err != nil {
		return err
	}
	commit := &streamsv1.CommitRequest{Namespace: project, Path: rulesPath}
	for path := range existing {
		commit.Records = append(commit.Records, processor.Record(usageKey(path), counts[path].plusStored(stored[path])))
	}
	_, err = u.journal.Commit(ctx, commit)
	return err
}

// fill sets the count and the last use of each secret.
func (u *usage) fill(ctx context.Context, project string, secrets []*egressv1.Secret) error {
	paths := make([]string, len(secrets))
	for i, s := range secrets {
		paths[i] = s.GetAbsolutePath()
	}
	u.saving.RLock()
	defer u.saving.RUnlock()
	stored, err := readEach[egressv1.SecretUsage](ctx, u.journal, project, paths, usageKey)
	u.mu.Lock()
	defer u.mu.Unlock()
	for i, s := range secrets {
		total := u.unsaved[project][paths[i]].plusStored(stored[paths[i]])
		s.UseCount, s.LastUsedAt = total.GetCount(), total.GetLastUsedAt()
	}
	return err
}
