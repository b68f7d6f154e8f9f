package live

import (
	"context"
	"crypto/rand"

	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// Serve answers the calls to a live value of the replica's own.
type Serve func(ctx context.Context, path []string) (value.Value, error)

// A Function is a [Serve] that takes arguments.
type Function = func(ctx context.Context, path []string, args []value.Value) (value.Value, error)

func (t *Table) openHost(ctx context.Context) {
	t.host = t.Open(ctx, ident.New("rep_"), Owner{Call: func(ctx context.Context, id string, path []string, args []value.Value) (value.Value, error) {
		if serve, ok := t.served.Load(id); ok {
			return serve.(Function)(ctx, path, args)
		}
		if len(path) == 1 && (path[0] == "dispose" || path[0] == "cancel") {
			return "", nil
		}
		return "", errs.Unavailable.Errorf("the body, tail or remote object has ended: it was read, cancelled, disconnected, or left idle too long")
	}})
}

// Export returns a live value whose calls go to serve, until ctx ends.
func (t *Table) Export(ctx context.Context, serve Serve) value.Live {
	return t.ExportFunction(ctx, func(ctx context.Context, path []string, _ []value.Value) (value.Value, error) {
		return serve(ctx, path)
	})
}

// ExportFunction is Export for a value whose calls have arguments.
func (t *Table) ExportFunction(ctx context.Context, serve Function) value.Live {
	t.host.Announce()
	id := t.host.id + "." + rand.Text()
	t.served.Store(id, serve)
	context.AfterFunc(ctx, func() { t.served.Delete(id) })
	return value.Live{ID: id}
}

// Own returns the id of the replica's own session.
func (t *Table) Own() string { return t.host.id }
