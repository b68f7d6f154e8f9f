package secrets

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/writebehind"
	"github.com/itx/itx/services/egress/records"
)

const (
	// saveUsageAfter is how long a use is only in memory, where a crash would lose it.
	saveUsageAfter = 5 * time.Second
	// usageStream is the stream through which the counts of all of a project's secrets are committed.
	usageStream = "/itx/egress"
)

// usage counts the requests that carry each secret.
type usage struct {
	journal processor.Journal
	unsaved *writebehind.Counter[string, usesByPath] // by project
}

type usesByPath map[string]uses

type uses struct {
	count int64
	last  time.Time
}

// plus returns the sum of u and a stored count, which may be nil. It returns nil if the sum is zero.
func (u uses) plus(stored *egressv1.SecretUsage) *egressv1.SecretUsage {
	if u.count == 0 {
		return stored
	}
	last := max(u.last.UnixMilli(), stored.GetLastUsedAt().AsTime().UnixMilli())
	return &egressv1.SecretUsage{Count: u.count + stored.GetCount(), LastUsedAt: timestamppb.New(time.UnixMilli(last))}
}

func newUsage(life context.Context, journal processor.Journal, log *slog.Logger) usage {
	u := usage{journal: journal}
	u.unsaved = writebehind.New(life, writebehind.Config[string, usesByPath]{
		Delay: saveUsageAfter, Save: u.save,
		Failed: func(err error) { log.Warn("some uses of secrets were not counted", "error", err) },
	})
	return u
}

// CountUse records that a request carried s. It does not wait for the store.
func (s *Secret) CountUse() {
	p, path, now := s.slot.project, s.Path(), time.Now()
	p.store.usage.unsaved.Update(p.id, func(counts usesByPath) usesByPath {
		if counts == nil {
			counts = usesByPath{}
		}
		counts[path] = uses{counts[path].count + 1, now}
		return counts
	})
}

func (u usage) forget(project, path string) {
	u.unsaved.Update(project, func(counts usesByPath) usesByPath {
		delete(counts, path)
		return counts
	})
}

// save adds counts to those stored, for the secrets that still exist. Its commit carries no fence, so that
// a replica can save the counts of a project that it has handed over.
func (u usage) save(ctx context.Context, project string, counts usesByPath) error {
	paths := slices.Collect(maps.Keys(counts))
	existing, err := records.Read[egressv1.SecretRecord](ctx, u.journal, project, paths, secretKey)
	if err != nil || len(existing) == 0 {
		return err
	}
	stored, err := records.Read[egressv1.SecretUsage](ctx, u.journal, project, paths, usageKey)
	if err != nil {
		return err
	}
	commit := &streamsv1.CommitRequest{Namespace: project, Path: usageStream}
	for path := range existing {
		commit.Records = append(commit.Records, processor.Record(usageKey(path), counts[path].plus(stored[path])))
	}
	_, err = u.journal.Commit(ctx, commit)
	return err
}

// fill sets the count and the last use of each secret.
func (u usage) fill(ctx context.Context, project string, list []*egressv1.Secret) error {
	paths := make([]string, len(list))
	for i, s := range list {
		paths[i] = s.GetAbsolutePath()
	}
	var stored map[string]*egressv1.SecretUsage
	return u.unsaved.Read(func() (err error) {
		stored, err = records.Read[egressv1.SecretUsage](ctx, u.journal, project, paths, usageKey)
		return err
	}, func(unsaved map[string]usesByPath) {
		for i, s := range list {
			total := unsaved[project][paths[i]].plus(stored[paths[i]])
			s.UseCount, s.LastUsedAt = total.GetCount(), total.GetLastUsedAt()
		}
	})
}
