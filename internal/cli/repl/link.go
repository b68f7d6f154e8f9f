package repl

import (
	"context"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/sandbox"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/duplex"
	"github.com/itx/itx/internal/wire/value"
)

const disposeTimeout = 3 * time.Second

// A link carries calls between the script and the server. In the sandbox a live id starts with a random
// session id. The link removes that prefix on the way to the server, and adds it on the way back.
type link struct {
	ctx     context.Context
	end     context.CancelFunc
	conn    grpc.ClientConnInterface
	session string
	run     *sandbox.Run

	mu          sync.Mutex
	current     *duplex.Client
	disposables []value.Handle // that calls have returned
}

func newLink(ctx context.Context, conn grpc.ClientConnInterface, session string) *link {
	l := &link{conn: conn, session: session}
	l.ctx, l.end = context.WithCancel(context.WithoutCancel(ctx))
	return l
}

func (l *link) dial() (_ *duplex.Client, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.current == nil || l.current.Context().Err() != nil {
		l.current, err = duplex.Dial(l.ctx, l.conn, l.serve, func(string) {})
	}
	return l.current, err
}

func (l *link) outward(v value.Value) value.Value {
	return value.Value(strings.ReplaceAll(string(v), `"id":"`+l.session+".", `"id":"`))
}

func (l *link) serve(ctx context.Context, call *registryv1.Call) (value.Value, error) {
	args, err := value.Value(call.GetArgs()).Items()
	if err != nil {
		return "", err
	}
	result, err := l.run.Call(ctx, l.session+"."+call.GetLiveId(), call.GetPath(), args)
	return l.outward(result), err
}

func (l *link) call(ctx context.Context, call sandbox.Call) (value.Value, error) {
	if (value.Live{ID: call.Live}).IsLocal() { // One of the script's own, which came back to it.
		return l.run.Call(ctx, l.session+"."+call.Live, call.Path, call.Args)
	}
	if call.Cause != nil {
		var release func()
		ctx, release = wait.Either(context.WithoutCancel(call.Cause), ctx)
		defer release()
	}
	session, err := l.dial()
	if err != nil {
		return "", err
	}
	result, err := session.Call(ctx, &registryv1.Call{
		Ref: call.Context, LiveId: call.Live, Path: call.Path, Args: string(l.outward(value.Array(call.Args...))),
	})
	if handle, err := result.Handle(); err == nil && handle.Disposable {
		l.mu.Lock()
		l.disposables = append(l.disposables, handle)
		l.mu.Unlock()
	}
	return result, err
}

// close disposes of the disposable handles, which revokes the live provisions as the end of a script does.
func (l *link) close() {
	defer l.end()
	l.mu.Lock()
	defer l.mu.Unlock()
	ctx, cancel := context.WithTimeout(l.ctx, disposeTimeout)
	defer cancel()
	for i := 0; l.current != nil && i < len(l.disposables); i++ {
		dispose := l.disposables[i].At("dispose")
		// If this fails, a provision stays listed as disconnected.
		_, _ = l.current.Call(ctx, &registryv1.Call{Ref: dispose.Context, Path: dispose.Path, Args: "[]"})
	}
}
