package usage

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
)

const (
	// grain is the shortest period that calls are counted by.
	grain = 5 * time.Minute
	// maxRows bounds the rows of an hour, and maxNameBytes their names. Other calls are counted as otherCalls.
	maxRows      = 1200
	maxNameBytes = 64
	otherCalls   = "(other)"
)

// counts has the totals of each capability in each period.
type counts map[row]totals

type row struct {
	start int64 // of the period, in Unix seconds
	name  string
}

func (r row) at() time.Time { return time.Unix(r.start, 0) }

type totals struct{ calls, errors, denied, micros int64 }

// add counts calls in the period of a length that a time falls in.
func (c counts) add(at time.Time, length time.Duration, name string, more totals) {
	key := row{at.Truncate(length).Unix(), name}
	sum := c[key]
	c[key] = totals{sum.calls + more.calls, sum.errors + more.errors, sum.denied + more.denied, sum.micros + more.micros}
}

// addBounded is add for the counts of about an hour, whose names users choose.
func (c counts) addBounded(at time.Time, name string, more totals) {
	if len(c) >= maxRows || len(name) > maxNameBytes {
		if _, known := c[row{at.Truncate(grain).Unix(), name}]; !known {
			name = otherCalls
		}
	}
	c.add(at, grain, name, more)
}

func (c counts) addRecord(record *registryv1.UsageRecord, length time.Duration) {
	for _, u := range record.GetUsage() {
		c.add(u.GetAt().AsTime(), length, u.GetCapability(), totals{u.GetCalls(), u.GetErrors(), u.GetDenied(), u.GetDurationUs()})
	}
}

// sorted returns the counts by time, and then by name.
func (c counts) sorted() (rows []*registryv1.Usage) {
	for _, key := range slices.SortedFunc(maps.Keys(c), func(a, b row) int { return cmp.Or(cmp.Compare(a.start, b.start), strings.Compare(a.name, b.name)) }) {
		sum := c[key]
		rows = append(rows, &registryv1.Usage{
			At: &timestamppb.Timestamp{Seconds: key.start}, Capability: key.name, Calls: sum.calls, Errors: sum.errors, Denied: sum.denied, DurationUs: sum.micros,
		})
	}
	return rows
}
