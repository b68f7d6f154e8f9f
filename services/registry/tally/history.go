package tally

import (
	"crypto/sha256"
	"fmt"
	"math/big"
	"slices"
	"strconv"

	"google.golang.org/protobuf/proto"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/services/registry/dispatch"
)

const (
	// triggerKey follows a history's prefix in the key of the record which says that it is triggered.
	triggerKey = "after"
	// maxDeletes bounds the records that one commit deletes.
	maxDeletes = 1000
)

// A history is what one gate remembers of one child, or of all.
type history struct {
	prefix string
	// calls are those within the window, oldest first. sum is their exact sum.
	calls  []*call
	byKey  map[string]*call
	sum    big.Rat
	serial uint64
	// expired has the keys of records that are past the window, and yet to be deleted.
	expired []string
	// synced says that a trigger is stored. triggering counts those that are being stored.
	synced     bool
	triggering int
}

type call struct {
	*registryv1.CallCounted
	serial uint64
	synced bool
}

func readHistory(prefix string, records []*streamsv1.Record) (*history, error) {
	h := &history{prefix: prefix, byKey: map[string]*call{}}
	for _, record := range records {
		name := record.GetKey()[len(prefix):]
		if name == triggerKey {
			h.synced = true
			continue
		}
		c := &call{CallCounted: new(registryv1.CallCounted), synced: true}
		var err error
		if c.serial, err = strconv.ParseUint(name, 16, 64); err == nil {
			err = proto.Unmarshal(record.GetValue(), c.CallCounted)
		}
		if err != nil {
			return nil, fmt.Errorf("the record %q: %w", record.GetKey(), err)
		}
		h.add(c)
	}
	return h, nil
}

func (h *history) keyOf(c *call) string { return fmt.Sprintf("%s%016x", h.prefix, c.serial) }

// exact reads an amount as the decimal number that it was written as, so that 0.1 and 0.2 make 0.3.
func exact(amount float64) *big.Rat {
	r, _ := new(big.Rat).SetString(strconv.FormatFloat(amount, 'g', -1, 64)) // An amount is finite.
	return r
}

func (h *history) add(c *call) {
	h.calls, h.serial = append(h.calls, c), c.serial
	h.sum.Add(&h.sum, exact(c.GetAmount()))
	if len(c.GetKey()) > 0 {
		h.byKey[string(c.GetKey())] = c
	}
}

// subtract undoes add, but for the list of calls.
func (h *history) subtract(c *call) {
	h.sum.Sub(&h.sum, exact(c.GetAmount()))
	delete(h.byKey, string(c.GetKey()))
}

func (h *history) remove(gone func(*call) bool) {
	h.calls = slices.DeleteFunc(h.calls, func(c *call) bool {
		if gone(c) {
			h.subtract(c)
			return true
		}
		return false
	})
}

// used drops the calls that are past a limit's window, and returns how much of the limit the rest take.
func (h *history) used(limit *registryv1.Limit, now int64) *big.Rat {
	for len(h.calls) > 0 && h.calls[0].GetAt() <= now-limit.GetWindowMs() {
		h.subtract(h.calls[0])
		h.expired = append(h.expired, h.keyOf(h.calls[0]))
		h.calls[0], h.calls = nil, h.calls[1:]
	}
	if limit.GetSum() == "" {
		return big.NewRat(int64(len(h.calls)), 1)
	}
	return new(big.Rat).Set(&h.sum)
}

func (h *history) triggered() bool { return h.synced || h.triggering > 0 }

// stored returns the keys of the history's records, and a function that forgets what they hold.
func (h *history) stored() (keys []string, forget func()) {
	gone := map[*call]bool{}
	keys = slices.Clone(h.expired) // A longer window would count them again.
	for _, c := range h.calls {
		if c.synced {
			keys, gone[c] = append(keys, h.keyOf(c)), true
		}
	}
	// A trigger that comes before the record is gone is stored again.
	wasSynced := h.synced
	if wasSynced {
		keys = append(keys, h.prefix+triggerKey)
	}
	return keys, func() {
		h.remove(func(c *call) bool { return gone[c] })
		h.synced = h.synced && !wasSynced
	}
}

// changes are what one update does to some histories.
type changes struct {
	now     int64
	records []*streamsv1.Record
	expired []string
	// settle has what to do once it is known whether the records were stored.
	settle []func(stored bool)
}

// A view is a history as one gate sees it in one update. It is a [dispatch.History].
type view struct {
	*history
	limit   *registryv1.Limit
	changes *changes
}

func (v *view) Triggered() bool { return v.triggered() }

func (v *view) Trigger() {
	if v.synced {
		return
	}
	v.triggering++
	v.changes.records = append(v.changes.records, &streamsv1.Record{Key: v.prefix + triggerKey})
	v.changes.settle = append(v.changes.settle, func(stored bool) {
		v.triggering--
		v.synced = v.synced || stored
	})
}

func (v *view) Fits(amount float64) bool {
	used := v.used(v.limit, v.changes.now)
	if v.limit.GetSum() == "" {
		amount = 1
	}
	return amount == 0 || len(v.calls) < dispatch.MaxCounted && used.Add(used, exact(amount)).Cmp(exact(v.limit.GetMax())) <= 0
}

func digest(key string) []byte {
	if key == "" {
		return nil
	}
	sum := sha256.Sum256([]byte(key))
	return sum[:16]
}

func (v *view) Counted(key string) (counted, approved bool) {
	v.used(v.limit, v.changes.now)
	c := v.byKey[string(digest(key))]
	// One that is yet to be stored may not be. The call is then counted again, which errs on the safe side.
	return c != nil && c.synced, c != nil && c.GetApproved()
}

func (v *view) Count(key string, amount float64, approved bool) {
	if counted, _ := v.Counted(key); counted || amount == 0 && v.limit.GetSum() != "" {
		return
	}
	c := &call{CallCounted: &registryv1.CallCounted{At: v.changes.now, Amount: amount, Key: digest(key), Approved: approved}, serial: v.serial + 1}
	v.add(c)
	deleted := min(len(v.expired), maxDeletes)
	v.changes.expired, v.expired = append(v.changes.expired, v.expired[:deleted]...), v.expired[deleted:]
	v.changes.records = append(v.changes.records, processor.Record(v.keyOf(c), c.CallCounted))
	v.changes.settle = append(v.changes.settle, func(stored bool) {
		if c.synced = stored; !stored {
			v.remove(func(other *call) bool { return other == c })
		}
	})
}
