package live

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"strings"
	"sync/atomic"

	"google.golang.org/grpc"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/budget"
	"github.com/itx/itx/internal/cluster/fair"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/duplex"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
)

var errDisconnected error = errs.Unavailable.Errorf("the provider disconnected during the call, which may or may not have taken effect")

const provideVerb = "provideCapability"

// A Call is what a session asks: a path under a context or under a live value, or an append.
type Call struct {
	Session string
	Ref     string
	Live    string
	Path    []string
	Args    []value.Value
	Append  *streamsv1.AppendRequest
	// Cause is the context of the call that the session is answering by this one, or nil.
	Cause context.Context
}

// A Dispatch answers a session's call.
type Dispatch func(ctx context.Context, call Call) (value.Value, error)

// A client is the session of one stream. The ids that it gives its live values are sealed with a key of
// the session's, so that others can neither guess nor make one, and nothing is kept for each.
type client struct {
	id       string
	key      []byte
	peer     *duplex.Peer
	dispatch Dispatch
	results  *budget.Results
	share    fair.Share
	adapter  atomic.Value // the client's id for its adapter, if it has named one
}

type stream = grpc.BidiStreamingServer[registryv1.SessionRequest, registryv1.SessionResponse]

// Accept serves a client's stream until it ends.
func (t *Table) Accept(stream stream, dispatch Dispatch) error {
	c := &client{id: ident.New("ses_"), key: []byte(rand.Text()), dispatch: dispatch}
	if caller := auth.From(stream.Context()); t.Trace != nil && auth.IsConfined(caller.GetGrant()) {
		c.dispatch = func(ctx context.Context, call Call) (value.Value, error) {
			return t.Trace(auth.With(ctx, caller), call, func(ctx context.Context) (value.Value, error) { return dispatch(ctx, call) })
		}
	}
	grant := auth.From(stream.Context()).GetGrant()
	c.results, c.share = t.Results, fair.ShareOf(grant.GetKind(), grant)
	if projects := grant.GetProjects(); len(projects) > 0 {
		c.share.Project = projects[0]
	}
	c.peer = duplex.NewPeer(stream.Context(), c.serve)
	session := t.Open(c.peer.Context(), c.id, Owner{Own: c.unseal, Call: c.call, Released: c.peer.Release})
	defer session.Close()
	defer c.peer.Close(errDisconnected)
	session.Announce()
	if err := stream.Send(&registryv1.SessionResponse{}); err != nil {
		return err
	}
	go func() {
		err := c.receive(stream)
		if errors.Is(err, io.EOF) {
			c.peer.Finish(errDisconnected)
		}
		c.peer.Close(err)
	}()
	err := c.peer.Pump(func(b *duplex.Batch) error {
		return stream.Send(&registryv1.SessionResponse{Calls: b.Calls, Results: b.Results, Cancels: b.Cancels, Released: b.Released})
	})
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (c *client) receive(stream stream) error {
	for {
		frame, err := stream.Recv()
		if err != nil {
			return err
		}
		if id := frame.GetAdapter(); id != "" {
			c.adapter.Store(id)
		}
		for _, p := range frame.GetProvides() {
			c.peer.Serve(p.GetId(), len(p.GetTypes())+len(p.GetMeta()), func(ctx context.Context) (value.Value, error) { return c.provide(ctx, p) })
		}
		c.peer.Receive(frame)
		if err := c.peer.AwaitRoom(stream.Context()); err != nil {
			return err
		}
	}
}

func (c *client) provide(ctx context.Context, p *registryv1.Provide) (value.Value, error) {
	options := map[string]any{
		"name": p.GetName(), "capability": value.Live{ID: c.seal(p.GetName())}.Value(),
		"instructions": p.GetInstructions(), "types": p.GetTypes(), "group": p.GetGroup(),
	}
	if meta := value.Value(p.GetMeta()); meta != "" {
		if err := meta.Check(); err != nil {
			return "", errs.From(err).Prefixf("meta")
		}
		options["meta"] = value.Escape(meta)
	}
	return c.dispatch(ctx, Call{Session: c.id, Ref: p.GetRef(), Path: []string{provideVerb}, Args: []value.Value{value.Of(options)}})
}

// serve answers a call that the client made.
func (c *client) serve(ctx context.Context, call *registryv1.Call) (value.Value, error) {
	if call.GetAppend() != nil {
		return c.dispatch(ctx, Call{Session: c.id, Append: call.GetAppend(), Cause: c.peer.Cause(call.GetCause())})
	}
	if (call.GetRef() == "") == (call.GetLiveId() == "") {
		return "", errs.BadRequest.Errorf("a call needs either a ref or a live_id")
	}
	list, err := c.sealAll(value.Value(call.GetArgs()))
	var args []value.Value
	if err == nil {
		args, err = list.Items()
	}
	if err != nil {
		return "", errs.From(err).Prefixf("args")
	}
	dispatch := c.dispatch
	if path := call.GetPath(); len(path) > 0 && path[len(path)-1] == provideVerb && call.GetLiveId() == "" && len(args) > 0 {
		dispatch = c.provideAdapted
	}
	result, err := dispatch(ctx, Call{
		Session: c.id, Ref: call.GetRef(), Live: call.GetLiveId(), Path: call.GetPath(), Args: args, Cause: c.causeOf(call),
	})
	if err == nil {
		err = c.keep(ctx, result)
	}
	if err != nil {
		return "", err
	}
	return c.unsealAll(result)
}

// keep counts a large result against the session's share until the client has been sent it. ctx is that of its call.
func (c *client) keep(ctx context.Context, result value.Value) error {
	if len(result) <= budget.Small {
		return nil
	}
	release, err := c.results.KeepResult(ctx, c.share, len(result))
	context.AfterFunc(ctx, func() {
		c.peer.AwaitSent()
		release()
	})
	return err
}

// provideAdapted has the client's adapter make one live value of what a call provides, and releases that value if the
// call fails. It comes before the dispatch, since the path may lead to another server, which cannot reach the adapter.
func (c *client) provideAdapted(ctx context.Context, call Call) (value.Value, error) {
	adapter, ok := c.adapter.Load().(string)
	var options map[string]value.Value
	if !ok || call.Args[0].Decode(&options) != nil || !options["capability"].MayHaveLive() || isAddress(options["capability"]) {
		return c.dispatch(ctx, call)
	}
	adapted, err := c.call(ctx, adapter, nil, []value.Value{options["capability"]})
	if err != nil {
		return "", err
	}
	options["capability"] = adapted
	call.Args[0] = value.Of(options)
	result, err := c.dispatch(ctx, call)
	function, _ := adapted.Live() // What is no live value has no id to release.
	if own, ok := c.unseal(function.ID); ok && err != nil {
		c.peer.Release(own)
	}
	return result, err
}

// isAddress reports whether a capability names stored code.
func isAddress(capability value.Value) bool {
	var members map[string]value.Value
	return capability.Decode(&members) == nil && members["type"].IsString()
}

// call calls one of the client's live values.
func (c *client) call(ctx context.Context, own string, path []string, args []value.Value) (value.Value, error) {
	list, err := c.unsealAll(value.Array(args...))
	if err != nil {
		return "", err
	}
	result, err := c.peer.Call(ctx, &registryv1.Call{LiveId: own, Path: path, Args: string(list)})
	if c.peer.Ended(err) {
		return "", errDisconnected
	}
	if err != nil || result == "" {
		return "", err
	}
	if err = result.Check(); err == nil {
		result, err = c.sealAll(result)
	}
	if err != nil {
		return "", errs.CapabilityError.Errorf("the provider's result: %s", errs.From(err).Message)
	}
	return result, nil
}

func (c *client) seal(own string) string {
	mac := hmac.New(sha256.New, c.key)
	mac.Write([]byte(own))
	return c.id + "." + hex.EncodeToString(mac.Sum(nil)[:16]) + "." + own
}

func (c *client) unseal(id string) (own string, ok bool) {
	parts := strings.SplitN(id, ".", 3)
	if len(parts) < 3 || parts[0] != c.id {
		return "", false
	}
	return parts[2], hmac.Equal([]byte(c.seal(parts[2])), []byte(id))
}

func (c *client) sealAll(v value.Value) (value.Value, error) {
	return v.RewriteLive(func(l value.Live) (value.Value, error) {
		if !strings.Contains(l.ID, ".") {
			l.ID = c.seal(l.ID)
		}
		return l.Value(), nil
	})
}

func (c *client) unsealAll(v value.Value) (value.Value, error) {
	return v.RewriteLive(func(l value.Live) (value.Value, error) {
		if own, ok := c.unseal(l.ID); ok {
			l.ID = own
		}
		return l.Value(), nil
	})
}
