package egress

import (
	"cmp"
	"context"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/proto"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/text/placeholder"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/egress/scrub"
)

// The events of a secret's stream. None has material.
const (
	secretSet           = processor.TypePrefix + "secret/set"
	secretDeleted       = processor.TypePrefix + "secret/deleted"
	secretRefreshed     = processor.TypePrefix + "secret/refreshed"
	secretRefreshFailed = processor.TypePrefix + "secret/refresh-failed"
	secretResealed      = processor.TypePrefix + "secret/resealed"
)

// The keys of a secret's records. The index lists a project's secrets.
func secretKey(path string) string { return streampath.Record(path, "secret") }
func usageKey(path string) string  { return streampath.Record(path, "usage") }
func indexKey(path string) string  { return streampath.SecretEntry(path) }

// A secret is one version of a secret, opened. It is immutable.
type secret struct {
	slot     *slot
	record   *egressv1.SecretRecord
	material *egressv1.Material
	unopened error    // why there is no material
	texts    sync.Map // of field to *text
}

// A text is what takes a placeholder's place.
type text struct {
	plain  string
	needle *scrub.Secret
}

func (s *secret) info() *egressv1.Secret { return s.record.GetSecret() }
func (s *secret) path() string           { return s.info().GetAbsolutePath() }

// text returns a field of the material, or with no field, all of it or the access token.
func (s *secret) text(field string) (*text, error) {
	if known, ok := s.texts.Load(field); ok {
		return known.(*text), nil
	}
	plain := s.material.GetAccessToken()
	if field != "" || s.info().GetRefresh() == nil {
		switch found := fieldOf(gjson.Parse(s.material.GetJson()), field); found.Type {
		case gjson.Null:
			return nil, errs.Forbidden.Errorf("the secret %s has no field %.100q", s.info().GetPath(), field).Because(placeholder.Reason)
		case gjson.String:
			plain = found.Str
		default:
			plain = found.Raw
		}
	}
	made := &text{plain, scrub.Prepare(plain)}
	if parts := gjson.Parse(plain); parts.IsObject() && gjson.Valid(plain) {
		// A server that parses it would echo its strings one by one.
		made.needle = scrub.Prepare(append(stringsIn(parts), plain)...)
	}
	known, _ := s.texts.LoadOrStore(field, made)
	return known.(*text), nil
}

// fieldOf returns a dotted field of some JSON, or for "" all of it. A field has one spelling, since each is cached.
func fieldOf(in gjson.Result, field string) gjson.Result {
	if field == "" {
		return in
	}
	for key := range strings.SplitSeq(field, ".") {
		index, _ := strconv.Atoi(key) // What is no number does not spell 0.
		if key == "" || in.Type != gjson.JSON || in.IsArray() && key != strconv.Itoa(index) {
			return gjson.Result{}
		}
		in = in.Get(gjson.Escape(key))
	}
	return in
}

func stringsIn(in gjson.Result) (found []string) {
	if in.Type == gjson.String {
		return []string{in.Str}
	}
	if in.Type == gjson.JSON {
		for _, member := range in.ForEach {
			found = append(found, stringsIn(member)...)
		}
	}
	return found
}

// A slot is the place of one secret, set or not, for one tenure.
type slot struct {
	project *project
	path    string
	current atomic.Pointer[secret]
	readAt  atomic.Int64 // in Unix nanoseconds
	writing sync.Mutex
	renewal atomic.Pointer[renewal]
}

// contextSecretTTL bounds how long a secret is used after its context is deleted, which egress is not told.
const contextSecretTTL = 2 * time.Second

func (s *Service) slot(ctx context.Context, p *project, path string) (*slot, error) {
	return s.secrets.Get(ctx, shard.Key{Name: p.id + path, Epoch: p.tenure.Epoch}, func() (*slot, error) {
		sl := &slot{project: p, path: path}
		_, err := s.read(ctx, sl)
		return sl, err
	})
}

// secret returns the secret at an absolute path, or nil.
func (s *Service) secret(ctx context.Context, p *project, path string) (*secret, error) {
	sl, err := s.slot(ctx, p, path)
	if err != nil {
		return nil, err
	}
	current := sl.current.Load()
	if current == nil || current.info().GetContext() == "" || time.Since(time.Unix(0, sl.readAt.Load())).Abs() < contextSecretTTL {
		return current, nil
	}
	sl.writing.Lock()
	defer sl.writing.Unlock()
	return s.read(ctx, sl)
}

// read brings a slot up to date with the store. The caller holds its mutex, or has it alone.
func (s *Service) read(ctx context.Context, sl *slot) (*secret, error) {
	record := new(egressv1.SecretRecord)
	found, err := s.journal.ReadRecord(ctx, sl.project.id, secretKey(sl.path), record)
	if err != nil {
		return nil, err
	}
	if !found {
		record = nil
	}
	return s.keep(sl, record), nil
}

func (s *Service) keep(sl *slot, record *egressv1.SecretRecord) *secret {
	kept := sl.current.Load()
	if record == nil {
		kept = nil
	} else if kept == nil || !proto.Equal(kept.record, record) {
		kept = &secret{slot: sl, record: record}
		kept.material, kept.unopened = s.keys.Open(sl.project.id, record)
	}
	sl.current.Store(kept)
	sl.readAt.Store(time.Now().UnixNano())
	return kept
}

// A change is the next version of a secret, and what its stream says of it.
type change struct {
	record *egressv1.SecretRecord // nil deletes the secret
	event  *streamsv1.EventInput  // may be nil
	by     *itxv1.Envelope
	// essential changes are stored even when the project is full: they delete a secret or keep it usable.
	essential bool
}

// update commits what decide makes of the secret at an absolute path, which is nil if there is none, and
// returns the secret as it is then. decide returns nil to change nothing.
func (s *Service) update(ctx context.Context, p *project, path string, decide func(current *secret) (*change, error)) (*secret, error) {
	sl, err := s.slot(ctx, p, path)
	if err != nil {
		return nil, err
	}
	sl.writing.Lock()
	defer sl.writing.Unlock()
	current, err := s.read(ctx, sl)
	if err = cmp.Or(err, p.tenure.Check()); err != nil {
		return nil, err
	}
	c, err := decide(current)
	if c == nil || err != nil {
		return current, err
	}
	commit := &streamsv1.CommitRequest{Namespace: p.id, Path: path, Sources: sourceOf(c.by), Essential: c.essential}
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
		s.usage.forget(p.id, path)
	}
	if _, err := s.journal.Write(ctx, p.tenure, commit); err != nil {
		return nil, err
	}
	return s.keep(sl, c.record), nil
}

// indexed returns a page of the absolute paths of a project's secrets that start with prefix.
func (s *Service) indexed(ctx context.Context, project, prefix, after string) ([]string, error) {
	page, err := s.journal.ReadRecords(ctx, &streamsv1.ReadRecordsRequest{
		Namespace: project, Prefix: indexKey(prefix), After: indexKey(after), Limit: recordsPage,
	})
	paths := make([]string, len(page.GetRecords()))
	for i, record := range page.GetRecords() {
		paths[i] = strings.TrimPrefix(record.GetKey(), indexKey(""))
	}
	return paths, err
}
