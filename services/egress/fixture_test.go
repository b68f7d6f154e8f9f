package egress_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/store"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/peerconn"
	"github.com/itx/itx/internal/wire/rpc"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/egress"
	"github.com/itx/itx/services/egress/egresstest"
	"github.com/itx/itx/services/streams/streamstest"
)

const (
	project = "prj_aaaaaaaaaaaaaaaa"
	marker  = egresstest.Marker
	key     = `getSecret("/secrets/key")`
)

var (
	root  = &itxv1.Scope{Project: project, Context: project, Base: "/", Lineage: []string{project}, Slug: "test"}
	owner = &itxv1.Grant{Kind: auth.Member, Projects: []string{project}, TokenId: "tok_owner", Owner: true}
	quiet = slog.New(slog.DiscardHandler)
)

// A fixture is the egress service on a real journal, beside a registry that knows the contexts that the test
// makes. Its embedded caller is an owner at the project.
type fixture struct {
	caller
	node   *streamstest.Node
	config egress.Config
	stop   func()
	// grace is how long stopping waits for what is in flight.
	grace time.Duration

	egressv1.EgressServiceClient
	holds egressv1.HoldServiceClient
	conn  grpc.ClientConnInterface

	scopes, revoked sync.Map
}

func masterKey(b byte) []byte { return bytes.Repeat([]byte{b}, 32) }

func start(t *testing.T) *fixture {
	t.Helper()
	t.Parallel()
	f := &fixture{node: streamstest.Start(t), grace: time.Minute, config: egress.Config{
		MasterKey: masterKey(1), Log: quiet, Allow: []egress.Allowance{{Range: netip.MustParsePrefix("127.0.0.0/8")}},
	}}
	f.scopes.Store(project, root)
	f.scopes.Store(ident.Global, &itxv1.Scope{Project: ident.Global, Context: ident.Global, Base: "/"})
	f.caller = caller{f: f, t: t, grant: owner, at: root}
	require.NoError(t, f.boot())
	t.Cleanup(func() { f.stop() })
	return f
}

func (f *fixture) boot() error {
	channel := rpc.NewChannel(peerconn.NewPool("", nil), func(ctx context.Context, _ string) (context.Context, func(error)) { return ctx, func(error) {} }, quiet)
	config := f.config
	config.Shards, config.Conn = f.node.Holder("egress"), joined{channel, f.node.Conn}
	service, err := egress.New(config)
	require.NoError(f.t, err)
	anywhere := func(context.Context, proto.Message) (string, error) { return "", nil }
	channel.Serve(service.RPC()...)
	channel.Serve(
		rpc.Service{Desc: &registryv1.AuthorityService_ServiceDesc, Impl: authority{f: f}, Internal: true, Route: anywhere},
		rpc.Service{Desc: &registryv1.RegistryService_ServiceDesc, Impl: registry{}, Route: anywhere},
	)
	f.EgressServiceClient, f.holds = egressv1.NewEgressServiceClient(channel), egressv1.NewHoldServiceClient(channel)
	f.config.Shards, f.conn = config.Shards, channel
	f.stop = sync.OnceFunc(func() {
		ctx, cancel := context.WithTimeout(context.Background(), f.grace)
		defer cancel()
		service.Drain(ctx)
		assert.NoError(f.t, config.Shards.Close(context.Background()))
		service.Close(ctx)
	})
	require.NoError(f.t, config.Shards.Start(f.t.Context()))
	return service.Start(f.t.Context())
}

func (f *fixture) restart() {
	f.stop()
	require.NoError(f.t, f.boot())
}

// loseLease has the service take its shard anew, with nothing in memory, as another replica would.
func (f *fixture) loseLease() {
	tenure, err := f.config.Shards.Tenure(project)
	require.NoError(f.t, err)
	tenure.Invalidate()
}

// joined sends the calls for the journal to the streams node.
type joined struct {
	*rpc.Channel
	streams grpc.ClientConnInterface
}

func (j joined) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	if strings.HasPrefix(method, "/itx.streams.") {
		return j.streams.Invoke(ctx, method, request, reply, options...)
	}
	return j.Channel.Invoke(ctx, method, request, reply, options...)
}

type authority struct {
	registryv1.UnimplementedAuthorityServiceServer
	f *fixture
}

func (a authority) Admit(_ context.Context, request *registryv1.AdmitRequest) (*registryv1.AdmitResponse, error) {
	if _, revoked := a.f.revoked.Load(request.GetGrant().GetTokenId()); revoked && request.GetCheckToken() {
		return nil, errs.Unauthenticated.Errorf("the token was revoked")
	}
	scope, _ := a.f.scopes.Load(request.GetRef())
	return &registryv1.AdmitResponse{Origin: scope.(*itxv1.Scope)}, nil
}

func (authority) Release(context.Context, *registryv1.ReleaseRequest) (*registryv1.ReleaseResponse, error) {
	return &registryv1.ReleaseResponse{}, nil
}

type registry struct {
	registryv1.UnimplementedRegistryServiceServer
}

func (registry) ListProjects(_ context.Context, request *registryv1.ListProjectsRequest) (*registryv1.ListProjectsResponse, error) {
	if request.GetAfter() != "" {
		return &registryv1.ListProjectsResponse{}, nil
	}
	return &registryv1.ListProjectsResponse{Projects: []*registryv1.Project{{Id: project, Slug: root.GetSlug()}}}, nil
}

// events returns a stream's events, and their types without the platform's prefix.
func (f *fixture) events(path string) (events []*streamsv1.Event, types []string) {
	page, err := f.node.Journal.ReadEvents(f.t.Context(), &streamsv1.ReadEventsRequest{Namespace: project, Path: path})
	require.NoError(f.t, err)
	for _, event := range page.GetEvents() {
		types = append(types, strings.TrimPrefix(event.GetType(), processor.TypePrefix))
	}
	return page.GetEvents(), types
}

// requireNotStored looks for texts in every key and value of the store.
func (f *fixture) requireNotStored(texts ...string) {
	require.NoError(f.t, f.node.Store.Scan(f.t.Context(), store.Range{End: []byte{0xff, 0xff}}, func(key, value []byte) bool {
		for _, text := range texts {
			assert.NotContains(f.t, string(key)+string(value), text)
		}
		return true
	}))
}

// A caller is a grant at a context.
type caller struct {
	f     *fixture
	t     *testing.T
	grant *itxv1.Grant
	at    *itxv1.Scope
	// key is the call key of a durable run.
	key string
}

func (c caller) ctx() context.Context {
	return auth.With(c.t.Context(), &itxv1.Envelope{Grant: c.grant, CallKey: c.key})
}

func (c caller) ref() string { return c.at.GetContext() }

// child returns the same grant at a new context.
func (c caller) child() caller {
	id := ident.NewContext(project)
	c.at = &itxv1.Scope{Project: project, Context: id, Base: streampath.Join(c.at.GetBase(), "contexts/"+id), Lineage: append(slices.Clone(c.at.GetLineage()), id)}
	c.f.scopes.Store(id, c.at)
	return c
}

func (c caller) confined() caller {
	return c.as(&itxv1.Grant{Kind: auth.Confined, Projects: []string{project}, Root: c.at, TokenId: ident.New("tok_")})
}

func (c caller) as(grant *itxv1.Grant) caller {
	c.grant = grant
	return c
}

// parse reads the JSON that a format gives.
func parse[M proto.Message](t *testing.T, into M, format string, args ...any) M {
	t.Helper()
	require.NoError(t, apijson.Unmarshal(fmt.Appendf(nil, format, args...), into))
	return into
}

func (c caller) trySet(format string, args ...any) error {
	_, err := c.f.SetSecret(c.ctx(), parse(c.t, &egressv1.SetSecretRequest{Ref: c.ref(), Path: "/secrets/key"}, format, args...))
	return err
}

// set sets a secret, which is /secrets/key unless the JSON has another path.
func (c caller) set(format string, args ...any) {
	c.t.Helper()
	require.NoError(c.t, c.trySet(format, args...))
}

// pin sets /secrets/key to the marker, for any place of a request to some servers.
func (c caller) pin(origins ...string) {
	c.t.Helper()
	c.set(`{"material": %q, "origins": %s, "places": ["headers", "path", "query", "body"]}`, marker, value.Of(origins))
}

func (c caller) secrets() []*egressv1.Secret {
	c.t.Helper()
	reply, err := c.f.ListSecrets(c.ctx(), &egressv1.ListSecretsRequest{Ref: c.ref()})
	require.NoError(c.t, err)
	return reply.GetSecrets()
}

func (c caller) trySetRules(list string) error {
	_, err := c.f.SetRules(c.ctx(), parse(c.t, &egressv1.SetRulesRequest{Ref: c.ref()}, `{"rules": %s}`, list))
	return err
}

func (c caller) setRules(list string) {
	c.t.Helper()
	require.NoError(c.t, c.trySetRules(list))
}

// get returns the head of a request. Headers are pairs of a name and a value.
func get(url string, headers ...string) *egressv1.FetchRequest {
	head := &egressv1.FetchRequest{Url: url}
	for pair := range slices.Chunk(headers, 2) {
		head.Headers = append(head.Headers, &egressv1.Header{Name: pair[0], Value: pair[1]})
	}
	return head
}

func post(url, body string, headers ...string) *egressv1.FetchRequest {
	head := get(url, headers...)
	head.Method, head.Body = http.MethodPost, []byte(body)
	return head
}

func (c caller) open(head *egressv1.FetchRequest, rest ...*egressv1.FetchRequest) egressv1.EgressService_FetchClient {
	head.Ref = c.ref()
	stream, err := c.f.Fetch(c.ctx())
	assert.NoError(c.t, err)
	for _, message := range append([]*egressv1.FetchRequest{head}, rest...) {
		_ = stream.Send(message) // Recv has the error.
	}
	return stream
}

// An answer is all that came of a Fetch.
type answer struct {
	*egressv1.FetchResponse
	body string
	err  error
}

func collect(stream egressv1.EgressService_FetchClient) (a answer) {
	for {
		part, err := stream.Recv()
		if err != nil {
			if !errors.Is(err, io.EOF) {
				a.err = err
			}
			return a
		}
		a.body += string(part.GetBody())
		if part.GetStatus() != 0 {
			a.FetchResponse = part
		}
	}
}

func (c caller) try(head *egressv1.FetchRequest, rest ...*egressv1.FetchRequest) answer {
	return collect(c.open(head, rest...))
}

func (c caller) fetch(head *egressv1.FetchRequest, rest ...*egressv1.FetchRequest) answer {
	c.t.Helper()
	a := c.try(head, rest...)
	require.NoError(c.t, a.err)
	return a
}
