package capnweb

import (
	"context"
	"crypto/rand"
	"strconv"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/wire/capnweb"
	"github.com/itx/itx/internal/wire/duplex"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

// busyServing is how many calls a peer may be answering before its own stop waiting their turn. Cap'n Web does
// not say which call is made to answer which, and a nested call must not wait for the one that waits for it.
const busyServing = 512

// A bridge joins a Cap'n Web session to a session of the registry's.
type bridge struct {
	registry *duplex.Client
	session  *capnweb.Session
	batch    bool
	// prefix keeps a live id that outlived its connection from naming something else on the next.
	prefix  string
	lastID  atomic.Int64
	lent    sync.Map // live id to capnweb.Serve
	serving atomic.Int64
}

// openBridge returns a session whose main object is the handle of a ref. It lasts until ctx or the
// registry's session ends.
func openBridge(ctx context.Context, conn grpc.ClientConnInterface, ref string, config capnweb.Config) (*capnweb.Session, error) {
	b := &bridge{batch: config.Batch, prefix: rand.Text()[:10]}
	// Nothing is provided, and so nothing is released, before b has its session.
	registry, err := duplex.Dial(ctx, conn, b.serve, func(liveID string) { b.session.Release(liveID) })
	if err != nil {
		return nil, err
	}
	// Any handle says which context the ref stands for.
	result, err := registry.Call(ctx, &registryv1.Call{Ref: ref, Path: []string{"capability"}, Args: `["describe"]`})
	if err != nil {
		return nil, err
	}
	main, err := result.Handle()
	if err != nil {
		return nil, err
	}
	config.Peer, config.Main, config.Call, config.Lend = "the provider", main.Context, b.call, b.lend
	if config.SendNames {
		config.ReadName = func(name capnweb.Name) (value.Value, error) { return name.Value(main.Context) }
	}
	b.registry, b.session = registry, capnweb.NewSession(registry.Context(), config)
	registry.SetAdapter(b.lend(b.session.Context(), b.adapt).ID)
	context.AfterFunc(b.session.Context(), func() { registry.Close(context.Cause(b.session.Context())) })
	return b.session, nil
}

func (b *bridge) lend(ctx context.Context, serve capnweb.Serve) value.Live {
	id := b.prefix + strconv.FormatInt(b.lastID.Add(1), 10)
	b.lent.Store(id, serve)
	context.AfterFunc(ctx, func() { b.lent.Delete(id) })
	return value.Live{ID: id}
}

// serve answers a call to something of the peer's.
func (b *bridge) serve(ctx context.Context, call *registryv1.Call) (value.Value, error) {
	serve, ok := b.lent.Load(call.GetLiveId())
	if !ok {
		return "", capnweb.ErrReleased
	}
	args, err := value.Value(call.GetArgs()).Items()
	if err != nil {
		return "", err
	}
	b.serving.Add(1)
	defer b.serving.Add(-1)
	return serve.(capnweb.Serve)(ctx, call.GetPath(), args)
}

// call makes one of the peer's calls.
func (b *bridge) call(ctx context.Context, target capnweb.Name, args []value.Value) (value.Value, error) {
	call := &registryv1.Call{Ref: target.Context, LiveId: target.Live, Path: target.Path, Args: string(value.Array(args...))}
	// Calls on live values include the reads of bodies, which calls that have their turn may be waiting for.
	if target.Live != "" || b.serving.Load() >= busyServing {
		return b.registry.Peer.Call(ctx, call)
	}
	return b.registry.Call(ctx, call)
}

// adapt is the session's adapter. The registry calls it with what the peer provides, which Cap'n Web has sent as a
// copy if it is a plain object, and gets one live value that stands for it.
func (b *bridge) adapt(ctx context.Context, _ []string, args []value.Value) (value.Value, error) {
	if b.batch {
		return "", errs.BadRequest.Errorf("a function or an object would end with this HTTP batch; provide it over a WebSocket")
	}
	if len(args) != 1 {
		return "", errs.BadRequest.Errorf("the adapter takes one capability")
	}
	return b.session.AsOne(ctx, args[0])
}
