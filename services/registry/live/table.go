// Package live keeps the sessions of one replica, and reaches the live values of any session.
//
// A session is a client's stream, a script's run, or the replica itself, which serves the bodies and
// tails that first-party capabilities leave open.
package live

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"google.golang.org/grpc"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/internal/cluster/budget"
	"github.com/itx/itx/internal/cluster/resident"
	"github.com/itx/itx/internal/cluster/routing"
	"github.com/itx/itx/internal/wait"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/peerconn"
	"github.com/itx/itx/internal/wire/value"
)

// ErrGone is the error of a call that was not delivered, because its session has ended or cannot be reached.
var ErrGone error = errs.Unavailable.Errorf("the script or connection that this value belongs to has ended")

// Config is what a [Table] needs.
type Config struct {
	Routes routing.Table
	// Address is this replica's, as Routes says it.
	Address string
	// Dial returns the connection to another replica.
	Dial func(address string) (grpc.ClientConnInterface, error)
	// Authority is told of each provision of a session that has ended.
	Authority registryv1.AuthorityServiceClient
	Log       *slog.Logger
}

// A Table has a replica's sessions. Its methods are safe for concurrent use.
type Table struct {
	// Trace, if it is set before the first session, makes each call of a confined client's, and records it.
	Trace func(ctx context.Context, call Call, send func(context.Context) (value.Value, error)) (value.Value, error)
	// Results, if set, bounds the large results that clients have yet to be sent.
	Results *budget.Results

	config    Config
	sessions  sync.Map                       // id to *Session
	addresses *resident.Memo[string, string] // of other replicas' sessions, which never move
	own       *Session                       // the replica's own
	served    sync.Map                       // id to Function, of the replica's own values
}

// NewTable returns a table that has only the replica's own session, until ctx ends.
func NewTable(ctx context.Context, config Config) *Table {
	t := &Table{config: config, addresses: resident.NewMemo[string, string](10_000, time.Second)}
	t.openOwn(ctx)
	return t
}

func (t *Table) local(id string) *Session {
	found, _ := t.sessions.Load(id)
	s, _ := found.(*Session)
	return s
}

// locate returns the address of the other replica that has a session, or "" if none has.
func (t *Table) locate(ctx context.Context, id string) (string, error) {
	address, ok, err := t.config.Routes.Lookup(ctx, id)
	switch {
	case err != nil && ctx.Err() != nil:
		return "", context.Cause(ctx)
	case err != nil: // Its text may have addresses, which are not a tenant's to see.
		return "", errs.Unavailable.Errorf("the table of live sessions did not answer, because it is down or the servers are overloaded; try again")
	}
	if !ok || address == t.config.Address {
		return "", nil
	}
	return address, nil
}

// Alive reports whether any replica has a session.
func (t *Table) Alive(ctx context.Context, id string) (bool, error) {
	if s := t.local(id); s != nil {
		return s.ctx.Err() == nil, nil
	}
	address, err := t.locate(ctx, id)
	return address != "", err
}

// remotely asks the replica that has a session.
func remotely[Q any, R interface{ GetGone() bool }](
	ctx context.Context, t *Table, session string, request Q,
	method func(registryv1.AuthorityServiceClient, context.Context, Q, ...grpc.CallOption) (R, error),
) (reply R, err error) {
	address, err := t.addresses.Get(session, func() (string, error) { return t.locate(ctx, session) })
	if err != nil {
		return reply, err
	}
	if address == "" {
		return reply, ErrGone
	}
	conn, err := t.config.Dial(address)
	if err == nil {
		reply, err = method(registryv1.NewAuthorityServiceClient(conn), ctx, request)
	}
	switch {
	case reply.GetGone() || peerconn.IsUnreachable(err):
		return reply, ErrGone
	case errs.IsTransport(err):
		return reply, errDisconnected
	}
	return reply, err
}

// A Target is a live value, by its id or by the provision that its session made of it.
type Target struct {
	Session, LiveID, ProvisionID string
}

func targetOf(l value.Live) Target { return Target{Session: l.Session(), LiveID: l.ID} }

// Call calls a live value, once. ctx's envelope goes with it.
func (t *Table) Call(ctx context.Context, target Target, path []string, args []value.Value) (value.Value, error) {
	if s := t.local(target.Session); s != nil {
		return s.call(ctx, target, path, args)
	}
	reply, err := remotely(ctx, t, target.Session, &registryv1.CallLiveRequest{
		Session: target.Session, LiveId: target.LiveID, ProvisionId: target.ProvisionID, Path: path, Args: string(value.Array(args...)),
	}, registryv1.AuthorityServiceClient.CallLive)
	return value.Value(reply.GetResult()), err
}

// CallLive implements [registryv1.AuthorityServiceServer], for another replica's call or hold.
func (t *Table) CallLive(ctx context.Context, request *registryv1.CallLiveRequest) (*registryv1.CallLiveResponse, error) {
	s := t.local(request.GetSession())
	if s == nil {
		return &registryv1.CallLiveResponse{Gone: true}, nil
	}
	if request.GetApprovalId() != "" {
		held, release := wait.Either(ctx, s.ctx)
		defer release()
		resume, err := s.hold(ctx, request.GetApprovalId())
		if err == nil {
			<-held.Done()
			resume()
		}
		return &registryv1.CallLiveResponse{}, err
	}
	args, err := value.Value(request.GetArgs()).Items()
	if err != nil {
		return nil, err
	}
	result, err := s.call(ctx, Target{s.id, request.GetLiveId(), request.GetProvisionId()}, request.GetPath(), args)
	if errors.Is(err, ErrGone) {
		return &registryv1.CallLiveResponse{Gone: true}, nil
	}
	return &registryv1.CallLiveResponse{Result: string(result)}, err
}

// hold tells a script's session that it waits for an approval, until resume is called.
func (t *Table) hold(ctx context.Context, session, approvalID string) (resume func(), err error) {
	if s := t.local(session); s != nil {
		return s.hold(ctx, approvalID)
	}
	ctx, cancel := context.WithCancel(ctx)
	// If this fails, that script's clock runs on.
	go remotely(ctx, t, session, &registryv1.CallLiveRequest{Session: session, ApprovalId: approvalID}, registryv1.AuthorityServiceClient.CallLive) //nolint:errcheck
	return cancel, nil
}

// checkEvery is how often the session of another replica is looked for while something depends on it.
const checkEvery = 2 * time.Second

// within returns a context that has the values of ctx, and ends when a session does and not with ctx.
func (t *Table) within(ctx context.Context, session string) (context.Context, func()) {
	ctx = context.WithoutCancel(ctx)
	if s := t.local(session); s != nil {
		return wait.Either(ctx, s.ctx)
	}
	ctx, stop := wait.Either(ctx, t.own.ctx)
	go func() {
		defer stop()
		for wait.For(ctx, checkEvery) == nil {
			if alive, err := t.Alive(ctx, session); err == nil && !alive {
				return
			}
		}
	}()
	return ctx, stop
}
