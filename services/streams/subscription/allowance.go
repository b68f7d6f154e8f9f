package subscription

import (
	"context"
	"sync"

	"google.golang.org/protobuf/proto"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/streams/access"
	"github.com/itx/itx/services/streams/storage"
)

// Every subscription that has work is in memory, on whichever stream it is. So those of one confined root are bounded
// together. Each weighs its record, and baseWeight for its loop.
const (
	baseWeight    = 4 << 10
	maxRootWeight = 48 << 20
	// idleAllowances is how many allowances stay in memory.
	idleAllowances = 10_000
)

// An allowance is how much more weight one replica lets a confined root add before it counts again.
type allowance struct {
	mu   sync.Mutex
	room int64
}

func weightOf(record *streamsv1.SubscriptionRecord) int64 {
	return baseWeight + int64(proto.Size(record))
}

// admit returns an error if a new subscription would take its confined root past its bound.
func (s *Set) admit(ctx context.Context, record *streamsv1.SubscriptionRecord) error {
	root := access.Writer(record.GetInstaller().GetGrant())
	if root == nil {
		return nil
	}
	a, err := s.loader.allowances.Get(ctx, s.stream.Namespace+storage.ShareBase(root), func() (*allowance, error) { return new(allowance), nil })
	if err != nil {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	weight := weightOf(record)
	if a.room < weight {
		used, err := s.stream.Reader.Weight(ctx, s.stream.Namespace, root)
		if err != nil {
			return err
		}
		if used+weight > maxRootWeight {
			return errs.LimitExceeded.Errorf("the context has as many subscriptions as it may, which is about 10,000 small ones on all its streams; remove some")
		}
		a.room = max((maxRootWeight-used)/16, weight) // Other replicas admit some too.
	}
	a.room -= weight
	return nil
}
