// Package secrets stores projects' secrets, sealed with the master key. It decides who may use each and
// where it may be sent, renews OAuth tokens, and counts uses.
package secrets

import (
	"cmp"
	"context"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/resident"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/egress/records"
	"github.com/itx/itx/services/egress/seal"
)

// The reasons of the errors that refuse the use of a secret.
const (
	Unknown       errs.Reason = "unknown-secret"
	wrongOrigin   errs.Reason = "origin-not-pinned"
	wrongPlace    errs.Reason = "place-not-allowed"
	refreshFailed errs.Reason = "refresh-failed"
)

// The events of a secret's stream. None contains material.
const (
	secretSet           = processor.TypePrefix + "secret/set"
	secretConnected     = processor.TypePrefix + "secret/connected"
	secretDisconnected  = processor.TypePrefix + "secret/disconnected"
	secretDeleted       = processor.TypePrefix + "secret/deleted"
	secretRefreshed     = processor.TypePrefix + "secret/refreshed"
	secretRefreshFailed = processor.TypePrefix + "secret/refresh-failed"
	secretResealed      = processor.TypePrefix + "secret/resealed"
)

const (
	// idleSecrets is how many secrets stay in memory with nothing using them.
	idleSecrets = 20_000
	// contextSecretTTL is how long a context's secret is cached. Egress is not told when a context is
	// deleted, so this bounds how long the secret outlives it.
	contextSecretTTL = 2 * time.Second
)

// The keys of a secret's records. The index lists a project's secrets.
func secretKey(path string) string { return streampath.Record(path, "secret") }
func usageKey(path string) string  { return streampath.Record(path, "usage") }
func indexKey(path string) string  { return streampath.SecretEntry(path) }

// Holders calls the method of the same name on [Project], at whichever replica holds the project.
type Holders interface {
	FinishRenewal(context.Context, *egressv1.FinishRenewalRequest, ...grpc.CallOption) (*egressv1.FinishRenewalResponse, error)
	ResealProject(context.Context, *egressv1.ResealProjectRequest, ...grpc.CallOption) (*egressv1.ResealProjectResponse, error)
}

// A Store has the secrets of the projects that this replica holds.
type Store struct {
	// PublicURL is where browsers reach the gateway, with no last slash. Set it before the first call.
	PublicURL string

	life     context.Context
	journal  processor.Journal
	keys     *seal.Keys
	holders  Holders
	slots    *resident.Cache[shard.Key, slot]
	usage    usage
	renewals renewals
}

// NewStore returns a store whose token renewals and delayed saves run until life ends.
func NewStore(life context.Context, journal processor.Journal, keys *seal.Keys, holders Holders, log *slog.Logger) *Store {
	return &Store{
		life: life, journal: journal, keys: keys, holders: holders,
		slots: resident.NewCache[shard.Key, slot](idleSecrets), usage: newUsage(life, journal, log),
	}
}

// SaveUsage stores the counts of use that are still in memory.
func (s *Store) SaveUsage(ctx context.Context) { s.usage.unsaved.Flush(ctx) }

// DrainRenewals lets no token renewal begin, and returns when none is in progress or ctx ends. Call it while
// their results can still be stored, since each may have spent a refresh token.
func (s *Store) DrainRenewals(ctx context.Context) { s.renewals.drain(ctx) }

// A Project is the secrets of one project, for one tenure.
type Project struct {
	store  *Store
	id     string
	tenure *shard.Tenure
}

// Project returns the secrets of a project whose shard this replica holds.
func (s *Store) Project(id string, tenure *shard.Tenure) *Project { return &Project{s, id, tenure} }

// A slot caches what is at one path: a secret, or that there is none.
type slot struct {
	project *Project
	path    string
	current atomic.Pointer[Secret]
	readAt  atomic.Int64 // in Unix nanoseconds
	writing sync.Mutex
	renewal atomic.Pointer[renewal] // the latest
}

func (p *Project) slot(ctx context.Context, path string) (*slot, error) {
	return p.store.slots.Get(ctx, shard.Key{Name: p.id + path, Epoch: p.tenure.Epoch}, func() (*slot, error) {
		sl := &slot{project: p, path: path}
		_, err := sl.load(ctx)
		return sl, err
	})
}

// get returns the secret at an absolute path, or nil.
func (p *Project) get(ctx context.Context, path string) (*Secret, error) {
	sl, err := p.slot(ctx, path)
	if err != nil {
		return nil, err
	}
	current := sl.current.Load()
	if current == nil || current.Info().GetContext() == "" || time.Since(time.Unix(0, sl.readAt.Load())).Abs() < contextSecretTTL {
		return current, nil
	}
	sl.writing.Lock()
	defer sl.writing.Unlock()
	return sl.load(ctx)
}

// load reads the secret from the store. The caller holds sl.writing, or has not shared sl yet.
func (sl *slot) load(ctx context.Context) (*Secret, error) {
	record := new(egressv1.SecretRecord)
	found, err := sl.project.store.journal.ReadRecord(ctx, sl.project.id, secretKey(sl.path), record)
	if err != nil {
		return nil, err
	}
	if !found {
		record = nil
	}
	return sl.set(record), nil
}

// set makes a record, or nil, the current version. It decrypts only a record that has changed.
func (sl *slot) set(record *egressv1.SecretRecord) *Secret {
	current := sl.current.Load()
	if record == nil {
		current = nil
	} else if current == nil || !proto.Equal(current.record, record) {
		current = &Secret{slot: sl, record: record}
		current.material, current.openErr = sl.project.store.keys.Open(sl.project.id, record)
	}
	sl.current.Store(current)
	sl.readAt.Store(time.Now().UnixNano())
	return current
}

// A change is the next version of a secret.
type change struct {
	record *egressv1.SecretRecord // nil deletes the secret
	event  *streamsv1.EventInput  // may be nil
	by     *itxv1.Envelope        // nil for the platform
	// essential changes are stored even when the project is full: they delete a secret or keep it usable.
	essential bool
}

// update calls decide with the secret at an absolute path, or nil, and commits the change that it returns,
// if any. It returns the secret as it is afterwards. Updates of one secret run one at a time.
func (p *Project) update(ctx context.Context, path string, decide func(current *Secret) (*change, error)) (*Secret, error) {
	sl, err := p.slot(ctx, path)
	if err != nil {
		return nil, err
	}
	sl.writing.Lock()
	defer sl.writing.Unlock()
	current, err := sl.load(ctx)
	if err := cmp.Or(err, p.tenure.Check()); err != nil {
		return nil, err
	}
	c, err := decide(current)
	if c == nil || err != nil {
		return current, err
	}
	commit := &streamsv1.CommitRequest{Namespace: p.id, Path: path, Essential: c.essential}
	if c.by != nil {
		commit.Sources = append(commit.Sources, auth.Source(c.by))
	}
	if c.event != nil {
		commit.Events = append(commit.Events, c.event)
	}
	if c.record != nil {
		commit.Records = []*streamsv1.Record{processor.Record(secretKey(path), c.record), {Key: indexKey(path)}}
	} else {
		commit.DeleteRecords = []string{secretKey(path), indexKey(path)}
	}
	if current == nil || c.record == nil {
		commit.DeleteRecords = append(commit.DeleteRecords, usageKey(path))
		p.store.usage.forget(p.id, path)
	}
	if _, err := p.store.journal.Write(ctx, p.tenure, commit); err != nil {
		return nil, err
	}
	return sl.set(c.record), nil
}

// paths returns a page of the absolute paths of the secrets that start with prefix.
func (p *Project) paths(ctx context.Context, prefix, after string) ([]string, error) {
	page, err := p.store.journal.ReadRecords(ctx, &streamsv1.ReadRecordsRequest{
		Namespace: p.id, Prefix: indexKey(prefix), After: indexKey(after), Limit: records.PageSize,
	})
	paths := make([]string, len(page.GetRecords()))
	for i, record := range page.GetRecords() {
		paths[i] = strings.TrimPrefix(record.GetKey(), indexKey(""))
	}
	return paths, err
}
