package quota

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/itx/itx/internal/wire/errs"
)

// shareParts is how many bytes a confined root may store for each that its project has free. So one root can fill
// three quarters of a quota, and there is always room left for its neighbours.
const shareParts = 3

// A share is what a replica knows of the usage of one confined root. Unlike a project, it is never passed: a write
// waits for a measurement when the room that the last one found is used up.
type share struct {
	writing atomic.Int64 // the bytes that were admitted, and are not in the store yet

	mu           sync.Mutex // held during a measurement too
	room         int64
	refusal      error
	refusedUntil time.Time
	frees        int64 // the account's count at the refusal
}

// Reserve returns an error unless the confined root with a base may store more bytes. It may wait for the store.
// Call done once they are committed or refused.
func (a *Account) Reserve(base string, bytes int64) (done func(), _ error) {
	config := a.tracker.config
	s, err := a.tracker.shares.Get(a.tracker.ctx, a.project+base, func() (*share, error) { return &share{room: config.Limit / steps}, nil })
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.room < bytes && (time.Now().After(s.refusedUntil) || s.frees != a.frees.Load()) {
		if err := s.measure(a, base, bytes); err != nil {
			return nil, err
		}
	}
	if s.room < bytes {
		return nil, s.refusal
	}
	s.room -= bytes
	s.writing.Add(bytes)
	return func() { s.writing.Add(-bytes) }, nil
}

func (s *share) measure(a *Account, base string, wanted int64) error {
	config, began, writing := a.tracker.config, time.Now(), s.writing.Load()
	s.frees = a.frees.Load()
	own, err := config.Measure(a.tracker.ctx, a.project, base)
	if err != nil {
		return err
	}
	all, err := config.Measure(a.tracker.ctx, a.project, "/")
	if err != nil {
		return err
	}
	// Each byte that the root writes is one more of its own, and one fewer free.
	s.room = (shareParts*(config.Limit-all)-own)/(shareParts+1) - writing
	if s.room >= wanted {
		held := config.Share()
		s.room, s.refusedUntil = max(int64(float64(s.room)*held*held), wanted), time.Time{}
		return nil
	}
	s.refusedUntil = time.Now().Add(max(pauseFactor*time.Since(began), time.Second))
	s.refusal = errs.LimitExceeded.Errorf("the context stores %s under %q, which is its share of the project's quota, so nothing was stored; "+
		"free some with a stream's trim() or delete(), or with `itx streams trim`", sizeText(own), base).Because(errs.OverQuota)
	return nil
}
