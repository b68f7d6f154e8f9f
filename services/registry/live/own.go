package live

import (
	"context"
	"crypto/rand"

	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// A Function answers the calls to a live value of the replica's own.
type Function = func(ctx context.Context, path []string, args []value.Value) (value.Value, error)

// openOwn opens the replica's own session.
func (t *Table) openOwn(ctx context.Context) {
	t.own = t.Open(ctx, ident.New("rep_"), Owner{Call: func(ctx context.Context, id string, path []string, args []value.Value) (value.Value, error) {
		if serve, ok := t.served.Load(id); ok {
			return serve.(Function)(ctx, path, args)
		}
		if len(path) == 1 && (path[0] == "dispose" || path[0] == "cancel") {
			return "", nil
		}
		return "", errs.Unavailable.Errorf("the body, tail or remote object has ended: it was read, cancelled, disconnected, or left idle too long")
	}})
}

// Own returns the id of the replica's own session.
func (t *Table) Own() string { return t.own.id }

// Export returns a live value whose calls go to serve, until ctx ends.
func (t *Table) Export(ctx context.Context, serve Function) value.Live {
	t.own.Announce()
	id := t.own.id + "." + rand.Text()
	t.served.Store(id, serve)
	context.AfterFunc(ctx, func() { t.served.Delete(id) })
	return value.Live{ID: id}
}
