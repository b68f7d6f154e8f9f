package live_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/routing"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/limits"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/live"
)

// A cluster is replicas' tables, the routing table between them, and the reports that they send to the registry.
type cluster struct {
	registryv1.AuthorityServiceClient
	t        *testing.T
	routes   sync.Map // session to address
	tables   map[string]*live.Table
	reported chan *registryv1.DisconnectRequest
}

func newCluster(t *testing.T) (_ *cluster, here, there *live.Table) {
	c := &cluster{t: t, tables: map[string]*live.Table{}, reported: make(chan *registryv1.DisconnectRequest, 10)}
	for _, address := range []string{"here", "there"} {
		c.tables[address] = live.NewTable(t.Context(), live.Config{
			Routes: routes{cluster: c, address: address}, Address: address, Authority: c, Log: slog.New(slog.DiscardHandler),
			Dial: func(address string) (grpc.ClientConnInterface, error) { return conn{table: c.tables[address]}, nil },
		})
	}
	return c, c.tables["here"], c.tables["there"]
}

func (c *cluster) Disconnect(_ context.Context, request *registryv1.DisconnectRequest, _ ...grpc.CallOption) (*registryv1.DisconnectResponse, error) {
	c.reported <- request
	return &registryv1.DisconnectResponse{}, nil
}

type routes struct {
	routing.Table
	cluster *cluster
	address string
}

func (r routes) Add(_ context.Context, session string) error {
	r.cluster.routes.Store(session, r.address)
	return nil
}

func (r routes) Remove(_ context.Context, session string) error {
	r.cluster.routes.Delete(session)
	return nil
}

func (r routes) Lookup(_ context.Context, session string) (string, bool, error) {
	found, ok := r.cluster.routes.Load(session)
	address, _ := found.(string)
	return address, ok, nil
}

type conn struct {
	grpc.ClientConnInterface
	table *live.Table
}

func (c conn) Invoke(ctx context.Context, _ string, request, reply any, _ ...grpc.CallOption) (err error) {
	var result proto.Message
	if call, ok := request.(*registryv1.CallLiveRequest); ok {
		result, err = c.table.CallLive(ctx, call)
	} else {
		result, err = c.table.BindLive(ctx, request.(*registryv1.BindLiveRequest))
	}
	if err == nil {
		proto.Merge(reply.(proto.Message), result)
	}
	return err
}

// echo answers with the name of the live value that was called.
func echo(_ context.Context, liveID string, _ []string, _ []value.Value) (value.Value, error) {
	return value.Of(liveID), nil
}

func inSession(ctx context.Context, id string) context.Context {
	return auth.With(ctx, &itxv1.Envelope{Session: id, Runs: []string{id}, AgentWaits: true})
}

func TestAProvisionIsReachedFromAnyReplicaUntilItsSessionEnds(t *testing.T) {
	for _, sandboxed := range []bool{false, true} {
		c, here, there := newCluster(t)
		session := there.Open(t.Context(), "s", live.Owner{Call: echo, Sandboxed: sandboxed})
		session.Announce()
		bound, err := here.Bind(t.Context(), &registryv1.BindLiveRequest{Session: "s", ProvisionId: "p", LiveId: "s.f", Context: "c", Path: []string{"tool"}})
		require.NoError(t, err)
		assert.Equal(t, sandboxed, bound)
		for _, table := range []*live.Table{here, there} {
			result, err := table.Call(t.Context(), live.Target{Session: "s", ProvisionID: "p"}, nil, nil)
			require.NoError(t, err)
			assert.EqualValues(t, `"s.f"`, result)
		}

		session.Close()
		assert.True(t, proto.Equal(&registryv1.DisconnectRequest{Context: "c", Path: []string{"tool"}, ProvisionId: "p", Dispose: sandboxed}, <-c.reported))
		for _, table := range []*live.Table{here, there} {
			_, err := table.Call(t.Context(), live.Target{Session: "s", ProvisionID: "p"}, nil, nil)
			assert.ErrorIs(t, err, live.ErrGone)
		}
	}
}

func TestAValueIsReleasedWithItsLastProvisionUnlessThatWasWithdrawn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, table, _ := newCluster(t)
		released := make(chan string, 10)
		defer table.Open(t.Context(), "s", live.Owner{Call: echo, Released: func(id string) { released <- id }}).Close()
		bind := func(id string) *registryv1.Provider {
			_, err := table.Bind(t.Context(), &registryv1.BindLiveRequest{Session: "s", ProvisionId: id, LiveId: "s.f"})
			require.NoError(t, err)
			return &registryv1.Provider{Session: "s", ProvisionId: id}
		}
		table.Withdraw(bind("failed"))
		first, second := bind("first"), bind("second")
		table.Unbind([]*registryv1.Provider{first})
		synctest.Wait()
		assert.Empty(t, released)
		table.Unbind([]*registryv1.Provider{second})
		assert.Equal(t, "s.f", <-released)
	})
}

func TestAProviderCannotSayThatTheCallersTokenEnded(t *testing.T) {
	_, table, _ := newCluster(t)
	function := table.Export(t.Context(), func(context.Context, []string, []value.Value) (value.Value, error) {
		return "", errs.Unauthenticated.Errorf("sign in")
	})
	_, err := table.CallValue(t.Context(), function, nil)
	assert.True(t, errs.Is(err, errs.CapabilityError), "%v", err)
}

func TestAHoldStopsTheClockOfAScriptOnAnyReplica(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, here, there := newCluster(t)
		var holds atomic.Int64
		session := there.Open(t.Context(), "s", live.Owner{Call: echo, Hold: func(_, _ string) (func(), error) {
			holds.Add(1)
			return func() { holds.Add(-1) }, nil
		}})
		defer session.Close()
		session.Announce()
		for _, table := range []*live.Table{here, there} {
			resume, err := table.Held(inSession(t.Context(), "s"), "apr_1")
			require.NoError(t, err)
			synctest.Wait()
			assert.EqualValues(t, 1, holds.Load())
			resume()
			synctest.Wait()
			assert.Zero(t, holds.Load())
		}
	})
}

func TestLingeringWorkEndsWithItsSessionAndNotWithItsCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, here, there := newCluster(t)
		_, _, ok := here.Linger(t.Context())
		assert.False(t, ok, "the caller has no session")
		for _, table := range []*live.Table{here, there} {
			session := there.Open(t.Context(), "s", live.Owner{Call: echo})
			session.Announce()
			call, endCall := context.WithCancel(inSession(t.Context(), "s"))
			work, stop, _ := table.Linger(call)
			endCall()
			time.Sleep(time.Minute)
			require.NoError(t, work.Err())
			assert.Empty(t, auth.From(work).GetRuns())
			assert.False(t, auth.From(work).GetAgentWaits())
			session.Close()
			<-work.Done()
			stop()
			synctest.Wait()
		}
	})
}

func TestABodyStreamsAcrossReplicasAndIsClosedWhenLeftIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, here, there := newCluster(t)
		defer there.Open(t.Context(), "s", live.Owner{Call: echo}).Close()
		ctx, sent := inSession(t.Context(), "s"), bytes.Repeat([]byte("0123456789"), 50_000)
		body, err := there.Stream(ctx, io.NopCloser(bytes.NewReader(sent)))
		require.NoError(t, err)
		require.Equal(t, value.KindLive, body.Kind())
		reader, err := here.Body(ctx, body)
		require.NoError(t, err)
		got, err := io.ReadAll(reader)
		require.NoError(t, errors.Join(err, reader.Close()))
		assert.Equal(t, sent, got)

		unread, writer := io.Pipe()
		_, err = there.Stream(ctx, unread)
		require.NoError(t, err)
		_, err = writer.Write(sent)
		assert.ErrorIs(t, err, io.ErrClosedPipe)
	})
}

func TestACallerWithNoSessionGetsABodyWholeWithinTheLimit(t *testing.T) {
	_, table, _ := newCluster(t)
	body, err := table.Stream(t.Context(), io.NopCloser(strings.NewReader("small")))
	require.NoError(t, err)
	assert.Equal(t, value.OfBody([]byte("small")), body)
	_, err = table.Stream(t.Context(), io.NopCloser(bytes.NewReader(make([]byte, limits.WholeBodyBytes+1))))
	assert.True(t, errs.Is(err, errs.LimitExceeded), "%v", err)
}
