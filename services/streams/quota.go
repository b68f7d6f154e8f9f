package streams

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/paging"
)

// endings are the last words of the platform's events that take something away, restrict it or settle it, and of
// those that keep a secret usable.
var endings = []string{
	"deleted", "pruned", "revoked", "removed", "cancelled", "disconnected", "unexposed", "halted", "decided", "settled",
	"guard-installed", "rules-set", "refreshed", "resealed",
}

// smallRecords is the most that an essential commit with no events stores, such as when a context was last used.
const smallRecords = 1 << 10

// essential reports whether a commit goes on when there is no room: a full project can still be tidied and locked down.
func (c *commit) essential() bool {
	if c.marked {
		return true
	}
	if len(c.inputs) == 0 {
		stored := 0
		for _, write := range c.writes {
			stored += len(write.Value)
		}
		return c.upkeep || stored <= smallRecords
	}
	copied := len(c.sources) > 0 && c.sources[0].GetCopiedFrom() != nil
	return !copied && slices.ContainsFunc(c.inputs, func(e *streamsv1.EventInput) bool {
		return strings.HasPrefix(e.GetType(), processor.TypePrefix) &&
			slices.ContainsFunc(endings, func(ending string) bool { return strings.HasSuffix(e.GetType(), ending) })
	})
}

// A meter holds a project to its quota. Commits do not know what they overwrite, so it counts what this replica
// writes, and measures the project in the store whenever that could have brought it to the quota.
type meter struct {
	service   *Service
	namespace string
	// allowance is how much more may be written before the next measurement.
	allowance atomic.Int64
	refusal   atomic.Pointer[errs.Error]

	mu        sync.Mutex
	measuring bool
	notBefore time.Time
}

const (
	// quotaSteps is the quota divided by the least that is written between two measurements.
	quotaSteps = 64
	// measureRest is how many times as long as a measurement took there is none, unless writes call for one.
	measureRest = 10
)

// meterOf returns a namespace's meter, or nil if it has no quota.
func (s *Service) meterOf(ctx context.Context, namespace string) (*meter, error) {
	if s.quota == 0 || namespace == ident.Global {
		return nil, nil //nolint:nilnil // A nil meter allows all.
	}
	return s.meters.Get(ctx, namespace, func() (*meter, error) {
		m := &meter{service: s, namespace: namespace}
		m.allowance.Store(s.quota / quotaSteps)
		return m, nil
	})
}

// check returns an error while the project is over its quota, and looks now and then whether it still is.
func (m *meter) check() error {
	if m == nil {
		return nil
	}
	refusal := m.refusal.Load()
	if refusal == nil {
		return nil
	}
	m.measureSoon(false)
	return refusal
}

// count notes bytes that were committed.
func (m *meter) count(bytes int) {
	if m != nil && m.allowance.Add(-int64(bytes)) < 0 {
		m.measureSoon(true)
	}
}

func (m *meter) measureSoon(urgent bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.measuring || !urgent && time.Now().Before(m.notBefore) {
		return
	}
	m.measuring = true
	m.service.background.Go(func() {
		began := time.Now()
		m.measure()
		m.mu.Lock()
		m.measuring, m.notBefore = false, time.Now().Add(max(measureRest*time.Since(began), time.Second))
		m.mu.Unlock()
		m.count(0)
	})
}

func (m *meter) measure() {
	s, least := m.service, m.service.quota/quotaSteps
	m.allowance.Store(least)
	used, err := s.storedBytes(s.running, m.namespace)
	if err != nil {
		if s.running.Err() == nil {
			s.log.Warn("a project's storage could not be measured", "project", m.namespace, "error", err)
		}
		return
	}
	if used >= s.quota {
		m.refusal.Store(errs.LimitExceeded.Errorf(
			"the project stores %s, and its quota is %s, so nothing was stored; delete contexts, repos or objects, or have the operator raise --project-quota",
			humanize.IBytes(uint64(used)), humanize.IBytes(uint64(s.quota))).Because(errs.OverQuota)) //nolint:gosec // Sizes are positive.
		return
	}
	m.refusal.Store(nil)
	// Other replicas write too, unseen. With the square of its share for each, all together pass the quota by at most a quarter.
	share := float64(s.shards.Held()) / shard.Count
	m.allowance.Add(max(int64(float64(s.quota-used)*share*share)-least, 0))
}

// storedBytes returns the size of a namespace's events and records, before compression.
func (s *Service) storedBytes(ctx context.Context, namespace string) (total int64, err error) {
	add := func(prefix []byte) {
		if err == nil {
			var size int64
			size, err = s.store.Size(ctx, prefix)
			total += size
		}
	}
	add(recordKey(namespace, ""))
	add(indexKey(namespace, ""))
	for after := ""; err == nil; {
		var infos []*streamsv1.StreamInfo
		if infos, err = s.list(ctx, namespace, "", after, paging.Limit(0), func(string) bool { return true }); len(infos) == 0 {
			break
		}
		for _, info := range infos {
			after = info.GetPath()
			id := idOf(namespace, after)
			add(id[:])
		}
	}
	return total, err
}
