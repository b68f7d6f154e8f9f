package entries

import (
	"context"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/registry/catalog"
	"github.com/itx/itx/services/registry/dispatch"
	"github.com/itx/itx/services/registry/tree"
)

// catalogBytes bounds the catalogs in memory, as they are encoded.
const catalogBytes = 96 << 20

// Catalogs keeps the members of entries. A context has one record for each catalog, however many entries share it.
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
		found, err := c.journal.ReadRecords(ctx, &streamsv1.ReadRecordsRequest{Namespace: home.Scope().GetProject(), Keys: []string{catalogKey(home, hash)}})
		if err != nil {
			return nil, err
		}
		if len(found.GetRecords()) == 0 {
			return nil, errs.Unavailable.Errorf("%q was revoked or replaced as it was being read; try again", dispatch.Dotted(entry.GetProvided().GetPath()))
		}
		return catalog.Unpack(found.GetRecords()[0].GetValue())
	})
}

// attach checks a list of members, and makes a draft list them.
func (c *Catalogs) attach(ctx context.Context, d *draft, listed *registryv1.Catalog) (err error) {
	if len(listed.GetMembers()) == 0 {
		return nil
	}
	if d.catalog, d.Catalog, err = catalog.Pack(listed); err != nil {
		return err
	}
	d.Members = int32(len(listed.GetMembers())) //nolint:gosec // Pack bounds them.
	_, err = c.cache.Get(ctx, d.GetCatalog(), func() (*catalog.Catalog, error) { return catalog.New(listed) })
	return err
}

// swapCatalog makes the commit that changes an entry write its new catalog, and delete its old one if no other entry has it.
func swapCatalog(commit *streamsv1.CommitRequest, home *tree.Node, state *registryv1.ContextState, before, after *registryv1.Provision, record []byte) {
	was, is := before.GetProvided().GetCatalog(), after.GetProvided().GetCatalog()
	if was == is {
		return
	}
	if record != nil {
		commit.Records = append(commit.Records, &streamsv1.Record{Key: catalogKey(home, is), Value: record})
	}
	if was == "" {
		return
	}
	for _, other := range state.GetEntries() {
		if other != before && other.GetProvided().GetCatalog() == was {
			return
		}
	}
	commit.DeleteRecords = append(commit.DeleteRecords, catalogKey(home, was))
}
