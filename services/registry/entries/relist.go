package entries

import (
	"context"

	"google.golang.org/protobuf/proto"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/tree"
)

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

// warn puts what a mount had to leave out in a draft's meta, as "warnings", where `describe` shows it.
func (d *draft) warn(warnings []string) {
	if len(warnings) > 0 {
		meta := map[string]value.Value{}
		_ = value.Value(d.GetMeta()).Decode(&meta) // It is an object, or empty.
		meta["warnings"] = value.Of(warnings)
		d.Meta = string(value.Of(meta))
	}
}
