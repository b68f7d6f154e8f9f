// Package tallytest keeps the records of gates in memory.
package tallytest

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/services/registry/dispatch"
)

// A Store is a [tally.Store]. The zero value is empty.
type Store struct {
	// Refusal, if set, is the error of each write.
	Refusal error

	mu      sync.Mutex
	records map[string][]byte
}

// Len returns the number of records.
func (s *Store) Len() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.records)
}

// Place implements [tally.Store].
func (*Store) Place(home dispatch.Context) (string, int64) { return home.Scope().GetContext() + "#", 1 }

// ReadRecords implements [tally.Store].
func (s *Store) ReadRecords(_ context.Context, _ dispatch.Context, prefix string) (found []*streamsv1.Record, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, key := range slices.Sorted(maps.Keys(s.records)) {
		if strings.HasPrefix(key, prefix) {
			found = append(found, &streamsv1.Record{Key: key, Value: s.records[key]})
		}
	}
	return found, nil
}

// WriteRecords implements [tally.Store].
func (s *Store) WriteRecords(_ context.Context, _ dispatch.Context, commit *streamsv1.CommitRequest) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.Refusal != nil {
		return s.Refusal
	}
	if s.records == nil {
		s.records = map[string][]byte{}
	}
	for _, key := range commit.GetDeleteRecords() {
		delete(s.records, key)
	}
	for _, record := range commit.GetRecords() {
		s.records[record.GetKey()] = record.GetValue()
	}
	return nil
}
