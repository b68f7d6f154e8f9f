package capability

import "context"

// A Relister is an entrypoint whose server may gain members after it was mounted.
type Relister interface {
	// Relist is called in place of Call when the call's path is no member. It gives any new members to
	// [Mount.SetCatalog], and reports whether there were some. An error is the call's, in place of NOT_FOUND.
	Relist(ctx context.Context, call Call) (grown bool, err error)
}
