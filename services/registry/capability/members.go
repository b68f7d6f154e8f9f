package capability

import (
	"context"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/catalog"
)

// Directory is the part of a [Host] that deals in entries which list their members.
type Directory interface {
	// Visible returns what the caller can see from the context that call was made on, nearest first. A parent
	// on another server that does not answer is left out.
	Visible(ctx context.Context, call Call) ([]Listed, error)

	// ProvideListed is [Host.Provide] for a mount that must ask its server what it has. Once the caller is known
	// to be allowed, it calls load with the mount as it will be, for [Host.Fetch]. The entrypoint is then called
	// only at the names of the members, or at no path.
	ProvideListed(ctx context.Context, call Call, p Provision, entrypoint string, load func(*Mount) (Loaded, error)) (value.Value, error)
}

// Listed is an entry, with those of its members that the caller can see.
type Listed struct {
	Entry   *registryv1.Entry
	Members []*catalog.Member
	// Default says that it is one of this server's defaults.
	Default bool
}

// Loaded is what a mount has learnt from its server.
type Loaded struct {
	Props   value.Value
	Catalog *registryv1.Catalog
	// Instructions are for a provision that has none.
	Instructions string
}
