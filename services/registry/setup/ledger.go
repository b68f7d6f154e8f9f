package setup

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/tree"
)

// recordsPerCommit bounds one write of the ledger.
const recordsPerCommit = 500

// The ledger has a record for each thing that an apply has declared. It goes with the context that has the thing.
func ledgerKey(context, key string) string {
	return streampath.Record(tree.JournalOf(context), "setup/"+key)
}

func hashOf(o object) string {
	return fmt.Sprintf("%.16x", sha256.Sum256([]byte(value.Of(o))))
}

// records returns the project's records under a prefix, by the rest of their keys. It reads so many at a time.
func (p *plan) records(ctx context.Context, prefix string, atOnce int32) (map[string][]byte, error) {
	all, err := pages((*streamsv1.Record).GetKey, func(after string) ([]*streamsv1.Record, error) {
		page, err := p.tree.Journal.ReadRecords(ctx, &streamsv1.ReadRecordsRequest{Namespace: p.root.id(), Prefix: prefix, After: after, Limit: atOnce})
		return page.GetRecords(), err
	})
	found := map[string][]byte{}
	for _, record := range all {
		found[strings.TrimPrefix(record.GetKey(), prefix)] = record.GetValue()
	}
	return found, err
}

// commit writes and deletes some of the project's records.
func (p *plan) commit(ctx context.Context, commit *streamsv1.CommitRequest) error {
	commit.Namespace, commit.Path = p.root.id(), tree.JournalOf(p.root.id())
	commit.Essential = true // A full project can still be locked down and pruned.
	return errOf(p.tree.Journal.Write(ctx, p.root.node.Tenure(), commit))
}

// loadLedger reads those of the context's records whose keys have a prefix.
func (s *scope) loadLedger(ctx context.Context, prefix string) error {
	if s.records = map[string]*registryv1.SetupRecord{}; s.node == nil {
		return nil
	}
	found, err := s.plan.records(ctx, ledgerKey(s.id(), prefix), recordsPerCommit)
	for key, stored := range found {
		s.records[prefix+key] = new(registryv1.SetupRecord)
		err = cmp.Or(err, proto.Unmarshal(stored, s.records[prefix+key]))
	}
	return err
}

// A ledgerEntry sets one of a context's records, or with a nil one deletes it.
type ledgerEntry struct {
	in     *scope
	key    string
	record *registryv1.SetupRecord
}

// write stores those of some entries that say anything new.
func (p *plan) write(ctx context.Context, entries []ledgerEntry) error {
	entries = slices.DeleteFunc(entries, func(e ledgerEntry) bool { return proto.Equal(e.in.records[e.key], e.record) })
	for chunk := range slices.Chunk(entries, recordsPerCommit) {
		commit := new(streamsv1.CommitRequest)
		for _, e := range chunk {
			if key := ledgerKey(e.in.id(), e.key); e.record == nil {
				commit.DeleteRecords = append(commit.DeleteRecords, key)
			} else {
				commit.Records = append(commit.Records, processor.Record(key, e.record))
			}
			e.in.records[e.key] = e.record
		}
		if err := p.commit(ctx, commit); err != nil {
			return err
		}
	}
	return nil
}

func extraOf(o object) string {
	if len(o) == 0 {
		return ""
	}
	return string(value.Of(o))
}

// recordIntent says what the plan is about to make, so that a later apply can prune it even if this one is cut short.
func (p *plan) recordIntent(ctx context.Context) error {
	var entries []ledgerEntry
	for _, s := range p.root.all() {
		if s.parent != nil {
			entries = append(entries, s.asChild())
		}
		for _, it := range s.items {
			if it.puts() {
				entries = append(entries, ledgerEntry{s, it.key(), &registryv1.SetupRecord{Made: it.made, Extra: extraOf(it.extra)}})
			}
		}
	}
	return p.write(ctx, entries)
}

// asChild returns the record that a context's parent has of it.
func (s *scope) asChild() ledgerEntry {
	key := contextsSection + "/" + s.where.GetName()
	record := &registryv1.SetupRecord{Context: s.id(), Made: s.isNew}
	if before := s.parent.records[key]; before.GetContext() == s.id() {
		record = proto.CloneOf(before)
	}
	if s.plan.material.byName != nil && s.parent == s.plan.root {
		record.Made, record.Follows = false, true
	}
	if s.declared.Template != "" {
		record.Extra = extraOf(object{"template": s.declared.Template, "vars": s.declared.Vars})
	} else {
		record.Extra, record.Follows = "", false
	}
	return ledgerEntry{s.parent, key, record}
}

// recordOutcome reads what the plan has changed, and remembers it beside what was declared. The next plan then finds
// the two the same, however a service has spelled what it was given.
func (p *plan) recordOutcome(ctx context.Context) error {
	clear(p.lists)
	var entries []ledgerEntry
	for _, s := range p.root.all() {
		now := map[*kind]map[string]object{}
		for _, it := range s.items {
			current := it.current
			if it.action != "" && it.action != remove && s.node != nil {
				if now[it.kind] == nil {
					var err error
					if now[it.kind], err = it.kind.read(s.enter(ctx), s); err != nil {
						return err
					}
				}
				current = now[it.kind][it.name]
			}
			record := &registryv1.SetupRecord{Made: it.made, State: hashOf(current), Extra: extraOf(it.extra)}
			switch {
			case it.action == remove && it.done, current == nil:
				record = nil
			case it.wanted == nil:
				continue
			case it.action == "" || it.done:
				record.Declared = hashOf(it.wanted)
			}
			entries = append(entries, ledgerEntry{s, it.key(), record})
		}
	}
	return p.write(ctx, entries)
}
