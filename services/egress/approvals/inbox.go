package approvals

import (
	"context"
	"maps"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/services/egress/records"
)

// An inbox has in memory what a project's pending approvals rest on. The zero value is empty.
type inbox struct {
	mu    sync.Mutex
	items map[string]*item
	// reviewing says that a goroutine reviews the items, until there are none.
	reviewing bool
}

// An item is a pending approval. It is immutable.
type item struct {
	*egressv1.ApprovalEntry
	sources []source
}

// A source is a grant at a context, which must stand for as long as a call waits. Equal ones have the same key.
type source struct {
	key   string
	check *registryv1.AdmitRequest
}

// sourcesOf returns the caller, all on whose behalf it calls, and the entries that would answer it.
func sourcesOf(caller *itxv1.Envelope, entries []*itxv1.Basis) (sources []source) {
	add := func(grant *itxv1.Grant, context string) {
		check := &registryv1.AdmitRequest{Grant: grant, Ref: context, CheckToken: true}
		key, _ := proto.MarshalOptions{Deterministic: true}.Marshal(check) // It was stored, so it is valid.
		sources = append(sources, source{hash(string(key)), check})
	}
	for e := caller; e != nil; e = e.GetAsker() {
		for _, asker := range []*itxv1.Envelope{e, e.GetAuthor()} {
			if asker.GetOrigin() != nil {
				add(asker.GetGrant(), asker.GetOrigin().GetContext())
			}
		}
	}
	if project := caller.GetOrigin().GetProject(); len(entries) > 0 {
		add(auth.Installed(&itxv1.Grant{Bases: entries}, project), project)
	}
	return sources
}

func (b *inbox) add(entry *egressv1.ApprovalEntry) {
	added := &item{entry, sourcesOf(entry.GetCaller(), entry.GetEntries())}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.items == nil {
		b.items = map[string]*item{}
	}
	b.items[entry.GetId()] = added
}

func (b *inbox) remove(id string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.items, id)
}

func (b *inbox) all() []*item {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Collect(maps.Values(b.items))
}

// beginReview reports whether the caller is to start the reviewer.
func (b *inbox) beginReview() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	begin := !b.reviewing && len(b.items) > 0
	b.reviewing = b.reviewing || begin
	return begin
}

// keepReviewing reports whether the reviewer is to go on.
func (b *inbox) keepReviewing() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.reviewing = len(b.items) > 0
	return b.reviewing
}

// askedAlready returns the id of a pending approval of the same call by an earlier script of the same agent, or "".
// A model that is told to wait may try again, and a person could then approve both.
func (b *inbox) askedAlready(record *egressv1.ApprovalRecord) string {
	by := record.GetApproval().GetRequestedBy()
	if by.GetAgent() == "" || record.GetDigest() == "" {
		return ""
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for id, other := range b.items {
		if other.GetDigest() == record.GetDigest() && auth.Asker(other.GetCaller()).GetGrant().GetAgent() == by.GetAgent() &&
			other.GetCaller().GetExecutionId() != record.GetCaller().GetExecutionId() {
			return id
		}
	}
	return ""
}

// loadInbox reads the entries of the pending approvals.
func (p *project) loadInbox(ctx context.Context) error {
	ids, _ := p.pendingAfter("")
	entries, err := records.Read[egressv1.ApprovalEntry](ctx, p.journal, p.id, ids, entryKey)
	for id, entry := range entries {
		if entry.GetCaller() == nil { // In format 1, only the whole record has it.
			record, err := p.read(ctx, id)
			if err != nil {
				return err
			}
			entry = entryOf(record)
		}
		p.inbox.add(entry)
	}
	return err
}
