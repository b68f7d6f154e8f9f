package rest_test

import (
	"context"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/itx/itx/gateway/door/doortest"
	"github.com/itx/itx/gateway/rest"
	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/rpc"
)

// streams answers a tail with its replies, and then fails with err, or waits if that is nil.
type streams struct {
	streamsv1.UnimplementedStreamsServiceServer
	replies []*streamsv1.TailResponse
	err     error

	appended *streamsv1.AppendRequest
	read     *streamsv1.ReadRequest
	tailed   *streamsv1.TailRequest
}

func (s *streams) Append(_ context.Context, r *streamsv1.AppendRequest) (*streamsv1.AppendResponse, error) {
	s.appended = r
	return new(streamsv1.AppendResponse), nil
}

func (s *streams) Read(_ context.Context, r *streamsv1.ReadRequest) (*streamsv1.ReadResponse, error) {
	s.read = r
	return &streamsv1.ReadResponse{HeadOffset: 7}, nil
}

func (s *streams) Tail(r *streamsv1.TailRequest, stream streamsv1.StreamsService_TailServer) error {
	s.tailed = r
	for _, reply := range s.replies {
		if err := stream.Send(reply); err != nil {
			return err
		}
	}
	if s.err == nil {
		<-stream.Context().Done()
	}
	return s.err
}

type egress struct {
	egressv1.UnimplementedEgressServiceServer
}

func (egress) WatchApprovals(r *egressv1.WatchApprovalsRequest, stream egressv1.EgressService_WatchApprovalsServer) error {
	return stream.Send(&egressv1.WatchApprovalsResponse{Approval: &egressv1.Approval{Id: r.GetRef()}})
}

func open(t *testing.T, s *streams) (handler http.Handler, drain func()) {
	env, drain := doortest.Env(t, rpc.Service{Desc: &streamsv1.StreamsService_ServiceDesc, Impl: s}, rpc.Service{Desc: &egressv1.EgressService_ServiceDesc, Impl: egress{}})
	handler, err := rest.New(env, doortest.NoSessions{})
	require.NoError(t, err)
	return handler, drain
}

const sse = "Accept: text/event-stream"

func TestTheQueryFillsTheRequest(t *testing.T) {
	s := new(streams)
	api, _ := open(t, s)
	w := doortest.Do(api, "GET /v1/streams/p/a/b?afterOffset=3&event_types=x&event_types=y&limit=", "", doortest.Bearer)
	require.Equal(t, http.StatusOK, w.Code, w.Body)
	assert.Contains(t, w.Body.String(), `"headOffset":7`)
	assert.Equal(t, []any{"p", int64(3), []string{"x", "y"}, int32(0)}, []any{s.read.GetNamespace(), s.read.GetAfterOffset(), s.read.GetEventTypes(), s.read.GetLimit()})
}

func TestABodyIsPassedOnByteForByte(t *testing.T) {
	s := new(streams)
	api, _ := open(t, s)
	w := doortest.Do(api, "POST /v1/streams/p/a:append", "\uFEFF"+`{"events":[{"type":"x","payload":{"n":9007199254740993}}]}`, doortest.Bearer)
	require.Equal(t, http.StatusOK, w.Code, w.Body)
	assert.Equal(t, `{"n":9007199254740993}`, s.appended.GetEvents()[0].GetPayload())
}

func TestBadRequestsReachNoService(t *testing.T) {
	s := new(streams)
	api, _ := open(t, s)
	const stream = "/v1/streams/p/a"
	for _, c := range []struct {
		line, body string
		headers    []string
		status     int
		says       string
	}{
		{line: "GET " + stream + "?after=1", status: 400, says: "this route takes afterOffset"},
		{line: "GET " + stream + "?namespace=q", status: 400, says: "unknown query parameter"},
		{line: "GET " + stream + "?limit=1&limit=2", status: 400, says: "more than once"},
		{line: "GET " + stream + "?limit=3000000000", status: 400, says: "fits in int32"},
		{line: "GET " + stream + "?eventTypes=%ff", status: 400, says: "text in UTF-8"},
		{line: "GET " + stream + "?a=%zz", status: 400, says: "malformed"},
		{line: "GET " + stream + "%ff", status: 400, says: "not valid UTF-8"},
		{line: "GET " + stream + "?fromNow=perhaps", headers: []string{sse}, status: 400, says: "true or false"},
		{line: "GET " + stream, headers: []string{sse, "Last-Event-ID: -1"}, status: 400, says: "must be an offset"},
		{line: "POST " + stream + ":append?a=1", body: "{}", status: 400, says: "takes none"},
		{line: "POST " + stream + ":append", body: "{", status: 400, says: "BAD_REQUEST"},
		{line: "POST " + stream + ":append", body: "{}", headers: []string{"Content-Encoding: gzip"}, status: 400, says: "uncompressed"},
		{line: "GET /v1/nothing", status: 404, says: "no route"},
	} {
		w := doortest.Do(api, c.line, c.body, append(c.headers, doortest.Bearer)...)
		assert.Equal(t, c.status, w.Code, c.line)
		assert.Contains(t, w.Body.String(), c.says, c.line)
	}
	assert.Equal(t, http.StatusUnauthorized, doortest.Do(api, "GET "+stream, "", "Grpc-Metadata-"+doortest.Bearer).Code)
	assert.Equal(t, new(streams), s)
}

func TestEventsAreFramed(t *testing.T) {
	s := &streams{err: errs.Forbidden.Errorf("ended"), replies: []*streamsv1.TailResponse{
		{Cursor: 5, Events: []*streamsv1.Event{{Offset: 5, Payload: "[1,\r\n2,\r3]"}}, Signals: []*streamsv1.Signal{{Type: "typing"}}},
	}}
	api, _ := open(t, s)
	w := doortest.Do(api, "GET /v1/streams/p/a?fromNow=true", "", doortest.Bearer, sse)
	assert.Equal(t, "text/event-stream", w.Header().Get("Content-Type"))
	assert.Regexp(t, `^: open\n\nid: 4\n\n`+
		`id: 5\ndata: \{.*"payload":\[1,\ndata: 2,\ndata: 3\].*\}\n\n`+
		`event: signal\ndata: \{.*"typing".*\}\n\n`+
		`event: error\ndata: \{"code":"FORBIDDEN","message":"ended"\}\n\n$`, w.Body.String())
}

func TestLastEventIDOverrulesTheURL(t *testing.T) {
	s := &streams{err: errs.NotFound.Errorf("no such project")}
	api, _ := open(t, s)
	w := doortest.Do(api, "GET /v1/streams/p/a?fromNow=true&afterOffset=1", "", doortest.Bearer, sse, "Last-Event-ID: 9")
	assert.Equal(t, []any{int64(9), false}, []any{s.tailed.GetAfterOffset(), s.tailed.GetFromNow()})
	assert.Equal(t, http.StatusNotFound, w.Code, "an error before the first event is a plain reply")
}

func TestAQuietTailHasHeartbeatsAndEndsWithNoErrorWhenTheServerStops(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		api, drain := open(t, &streams{replies: []*streamsv1.TailResponse{{}}})
		time.AfterFunc(25*time.Second, drain)
		w := doortest.Do(api, "GET /v1/streams/p/a", "", doortest.Bearer, sse)
		assert.Equal(t, ": open\n\n: heartbeat\n\n: heartbeat\n\n", w.Body.String())
	})
}

func TestAnyStreamOfRepliesIsEvents(t *testing.T) {
	api, _ := open(t, new(streams))
	w := doortest.Do(api, "GET /v1/contexts/p/approvals:watch", "", doortest.Bearer)
	assert.Regexp(t, `^: open\n\ndata: \{"approval":\{"id":"p".*\}\n\n$`, w.Body.String())
}
