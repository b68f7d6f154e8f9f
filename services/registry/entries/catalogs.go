package entries

import (
	"context"
	"slices"

	"google.golang.org/protobuf/proto"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/names/naming"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/catalog"
	"github.com/itx/itx/services/registry/dispatch"
	"github.com/itx/itx/services/registry/tree"
)

const (
	// catalogBytes bounds the catalogs in memory, as they are encoded.
	catalogBytes = 96 << 20
	// inlineBytes is how much of an entry's instructions, of its types and of its meta stays in its context's state.
	inlineBytes = 4 << 10
)

// Catalogs keeps what is too large for an entry's event: its members, and its long texts. A context has one record for
// each catalog, however many entries share it.
type Catalogs struct {
	journal processor.Journal
	cache   *catalog.Cache
}

// NewCatalogs returns a store with an empty cache.
func NewCatalogs(journal processor.Journal) *Catalogs {
	return &Catalogs{journal, catalog.NewCache(catalogBytes)}
}

func catalogKey(home dispatch.Context, hash string) string {
	return streampath.Record(tree.JournalOf(home.Scope().GetContext()), "catalog/"+hash)
}

// Get returns the catalog of an entry that has one.
func (c *Catalogs) Get(ctx context.Context, home dispatch.Context, entry *registryv1.Provision) (*catalog.Catalog, error) {
	hash := entry.GetProvided().GetCatalog()
	return c.cache.Get(ctx, hash, func() (*catalog.Catalog, error) {
		stored, err := c.read(ctx, home, entry, hash)
		if err != nil {
			return nil, err
		}
		return catalog.New(stored)
	})
}

// Details returns the whole instructions, types and meta of an entry that has only their start. They are not cached.
func (c *Catalogs) Details(ctx context.Context, home dispatch.Context, entry *registryv1.Provision) (*registryv1.Catalog, error) {
	return c.read(ctx, home, entry, entry.GetProvided().GetDetails())
}

// Options returns the options that a mount was made with, or "" if they were not kept.
func (c *Catalogs) Options(ctx context.Context, home dispatch.Context, entry *registryv1.Provision) (value.Value, error) {
	if entry.GetProvided().GetOptions() == "" {
		return "", nil
	}
	stored, err := c.read(ctx, home, entry, entry.GetProvided().GetOptions())
	return value.Value(stored.GetOptions()), err
}

func (c *Catalogs) read(ctx context.Context, home dispatch.Context, entry *registryv1.Provision, hash string) (*registryv1.Catalog, error) {
	found, err := c.journal.ReadRecords(ctx, &streamsv1.ReadRecordsRequest{Namespace: home.Scope().GetProject(), Keys: []string{catalogKey(home, hash)}})
	if err != nil {
		return nil, err
	}
	if len(found.GetRecords()) == 0 {
		return nil, errs.Unavailable.Errorf("%q was revoked or replaced as it was being read; try again", dispatch.Dotted(entry.GetProvided().GetPath()))
	}
	return catalog.Unpack(found.GetRecords()[0].GetValue())
}

// attach checks a list of members, and makes a draft list them. A mount's options are stored apart, since no call needs them.
func (c *Catalogs) attach(ctx context.Context, d *draft, listed *registryv1.Catalog) (err error) {
	if options := listed.GetOptions(); options != "" {
		// Options that are too large to keep cost the mount only its place in an export.
		d.Options, _ = d.store(&registryv1.Catalog{Options: options})
		listed = &registryv1.Catalog{Members: listed.GetMembers(), Data: listed.GetData()}
	}
	if len(listed.GetMembers()) == 0 {
		return nil
	}
	if d.Catalog, err = d.store(listed); err != nil {
		return err
	}
	d.Members = int32(len(listed.GetMembers())) //nolint:gosec // Pack bounds them.
	_, err = c.cache.Get(ctx, d.GetCatalog(), func() (*catalog.Catalog, error) { return catalog.New(listed) })
	return err
}

// store adds a catalog to the records that a draft is committed with, and returns its hash.
func (d *draft) store(stored *registryv1.Catalog) (string, error) {
	packed, hash, err := catalog.Pack(stored)
	if err == nil {
		d.records = append(d.records, &streamsv1.Record{Key: catalogKey(d.home, hash), Value: packed})
	}
	return hash, err
}

// detach moves a draft's texts to a record if any is long, and leaves their start.
func (d *draft) detach() (err error) {
	if max(len(d.GetInstructions()), len(d.GetTypes()), len(d.GetMeta())) <= inlineBytes {
		return nil
	}
	d.Details, err = d.store(&registryv1.Catalog{Instructions: d.GetInstructions(), Types: d.GetTypes(), Meta: d.GetMeta()})
	d.Instructions, d.Types = naming.Clip(d.GetInstructions(), inlineBytes), naming.Clip(d.GetTypes(), inlineBytes)
	if len(d.GetMeta()) > inlineBytes {
		d.Meta = ""
	}
	return err
}

// dropCatalogs makes the commit that changes an entry delete its old catalogs, unless it or another entry still has them.
func dropCatalogs(commit *streamsv1.CommitRequest, home *tree.Node, state *registryv1.ContextState, before, after *registryv1.Provision) {
	hashes := func(entry *registryv1.Provision) []string {
		return []string{entry.GetProvided().GetCatalog(), entry.GetProvided().GetDetails(), entry.GetProvided().GetOptions()}
	}
	has := func(entry *registryv1.Provision, hash string) bool { return slices.Contains(hashes(entry), hash) }
	for _, hash := range hashes(before) {
		if hash == "" || has(after, hash) {
			continue
		}
		shared := false
		for _, other := range state.GetEntries() {
			if shared = other != before && has(other, hash); shared {
				break
			}
		}
		if !shared {
			commit.DeleteRecords = append(commit.DeleteRecords, catalogKey(home, hash))
		}
	}
}

// SetCatalog replaces the members of a mount. It stays the same provision, so nothing that came through it ends.
// If the entry has changed since it was read, nothing is done.
func (e *Editor) SetCatalog(ctx context.Context, home *tree.Node, entry *registryv1.Provision, listed *registryv1.Catalog) error {
	d := &draft{home: home, CapabilityProvided: proto.CloneOf(entry.GetProvided())}
	if err := e.Catalogs.attach(ctx, d, listed); err != nil {
		return err
	}
	return e.change(ctx, home, d.GetPath(), d.records, func(before *registryv1.Provision, _ int) (*registryv1.Provision, *streamsv1.CommitRequest, error) {
		if before.GetId() != entry.GetId() || before.GetProvided().GetCatalog() != entry.GetProvided().GetCatalog() {
			return nil, nil, nil
		}
		return tree.AfterProviding(before, d.CapabilityProvided), tree.Commit(ctx, tree.CapabilityProvided, d.CapabilityProvided), nil
	})
}
