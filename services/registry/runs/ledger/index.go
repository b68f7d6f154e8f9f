package ledger

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strings"
	"time"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
)

const (
	timeDigits = 14
	lastTime   = 1<<(4*timeDigits) - 1
	pageRows   = 256

	// openIndex has the runs that have not settled.
	openIndex = "open"
)

func stateIndex(state string) string { return "state/" + state }

// indexesOf returns the indexes that have a run from its start.
func indexesOf(record *registryv1.RunRecord) []string {
	grant := record.GetCaller().GetGrant()
	indexes := Query{TokenID: record.GetTokenId(), Agent: grant.GetAgent(), Person: grant.GetPerson()}.askers()
	for _, context := range record.GetLineage() {
		indexes = append(indexes, "in/"+context)
	}
	return indexes
}

func indexPrefix(index string) string { return "runs/i/" + index + "\n" }

func rowKey(index string, record *registryv1.RunRecord) string {
	return indexPrefix(index) + hex(lastTime-record.GetCreatedUs(), timeDigits) + record.GetId()
}

// A Query selects runs. Project and Within are required.
type Query struct {
	Project string
	// Within is a context, whose descendants' runs count too.
	Within                 string
	TokenID, Agent, Person string
	// Open selects those that have not settled, and State those that settled so.
	Open  bool
	State string
	// Since and Before bound when they were requested, in Unix microseconds. After is a run that they are older than.
	Since, Before int64
	After         *registryv1.RunRecord
}

func (q Query) askers() (indexes []string) {
	for _, asker := range [][2]string{{"agent/", q.Agent}, {"token/", q.TokenID}, {"person/", strings.ToLower(q.Person)}} {
		if asker[1] != "" {
			indexes = append(indexes, asker[0]+asker[1])
		}
	}
	return indexes
}

// index returns the index that is likely to have the fewest other runs.
func (q Query) index() string {
	switch askers := q.askers(); {
	case len(askers) > 0:
		return askers[0]
	case q.Open:
		return openIndex
	case q.Within == q.Project && q.State != "" && q.State != Succeeded:
		return stateIndex(q.State)
	}
	return "in/" + q.Within
}

func (q Query) matches(record *registryv1.RunRecord) bool {
	indexes := indexesOf(record)
	return !slices.ContainsFunc(append(q.askers(), "in/"+q.Within), func(index string) bool { return !slices.Contains(indexes, index) }) &&
		(!q.Open || !Settled(record.GetState())) && (q.State == "" || q.State == record.GetState())
}

// Runs yields the runs that a query selects, newest first. It reads only one index, and only the times asked for.
func (l Ledger) Runs(ctx context.Context, q Query) iter.Seq2[*registryv1.RunRecord, error] {
	prefix := indexPrefix(q.index())
	after, end := "", prefix+hex(lastTime-min(max(q.Since, 0), lastTime), timeDigits)+"~"
	if q.Before > 0 {
		after = prefix + hex(lastTime-min(q.Before, lastTime), timeDigits)
	}
	if q.After != nil {
		after = max(after, rowKey(q.index(), q.After))
	}
	return func(yield func(*registryv1.RunRecord, error) bool) {
		for record, err := range l.scan(ctx, q.Project, prefix, after, end, timeDigits) {
			if (err != nil || q.matches(record)) && !yield(record, err) {
				return
			}
		}
	}
}

// Watched yields the runs that are out of memory, and that something other than time can wake.
func (l Ledger) Watched(ctx context.Context, project string) iter.Seq2[*registryv1.RunRecord, error] {
	return l.scan(ctx, project, waitingPrefix, "", waitingPrefix+"~", 0)
}

// SettledBefore yields the runs that settled before a time and still have their values, oldest first.
func (l Ledger) SettledBefore(ctx context.Context, project string, before time.Time) iter.Seq2[*registryv1.RunRecord, error] {
	return l.scan(ctx, project, agePrefix, "", agePrefix+hex(before.UnixMilli(), timeDigits), timeDigits)
}

// scan yields the runs of the rows under a prefix, between two keys. A row's id follows some digits.
func (l Ledger) scan(ctx context.Context, project, prefix, after, end string, digits int) iter.Seq2[*registryv1.RunRecord, error] {
	return func(yield func(*registryv1.RunRecord, error) bool) {
		for more := true; more; {
			page, err := l.Journal.ReadRecords(ctx, &streamsv1.ReadRecordsRequest{Namespace: project, Prefix: prefix, After: after, Limit: pageRows})
			var ids []string
			for _, row := range page.GetRecords() {
				if after = row.GetKey(); after < end {
					ids = append(ids, after[len(prefix)+digits:])
				}
			}
			more = len(ids) == pageRows
			records, readErr := l.records(ctx, project, ids)
			if err = cmp.Or(err, readErr); err != nil {
				yield(nil, err)
				return
			}
			for _, record := range records {
				if !yield(record, nil) {
					return
				}
			}
		}
	}
}
