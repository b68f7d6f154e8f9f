package fetch_test

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/egress/address"
	"github.com/itx/itx/services/egress/egresstest"
	"github.com/itx/itx/services/egress/exchange"
	"github.com/itx/itx/services/egress/fetch"
	"github.com/itx/itx/services/egress/outbound"
	"github.com/itx/itx/services/egress/seal"
	"github.com/itx/itx/services/egress/secrets"
	"github.com/itx/itx/services/streams/streamstest"
)

const (
	project = "prj_aaaaaaaaaaaaaaaa"
	marker  = egresstest.Marker
	key     = `getSecret("/secrets/key")`
)

var owner = &itxv1.Envelope{
	Grant:  &itxv1.Grant{Kind: auth.Member, Projects: []string{project}, TokenId: "tok_owner", Owner: true},
	Origin: &itxv1.Scope{Project: project, Context: project, Base: "/", Lineage: []string{project}, Slug: "test"},
}

// A fixture is a client with a real journal, in a project that may reach loopback.
type fixture struct {
	t *testing.T
	fetch.Client
	*exchange.Project
	secrets.Holders
}

func start(t *testing.T) *fixture { return startWith(t, "127.0.0.0/8", nil) }

func startWith(t *testing.T, allowance string, isOwn outbound.IsOwn) *fixture {
	t.Parallel()
	node, f := streamstest.Start(t), &fixture{t: t}
	shards, journal := node.Holder("egress"), processor.Journal{JournalServiceClient: node.Journal}
	require.NoError(t, shards.Start(t.Context()))
	t.Cleanup(func() { assert.NoError(t, shards.Close(context.Background())) })
	keys, err := seal.NewKeys(make([]byte, 32))
	require.NoError(t, err)
	allow, err := address.ParseAllowance(allowance)
	require.NoError(t, err)
	vault := secrets.NewStore(t.Context(), journal, keys, f, slog.New(slog.DiscardHandler))
	t.Cleanup(func() { vault.SaveUsage(context.Background()) })
	f.Projects = exchange.NewProjects(shards, journal, vault, outbound.NewNetwork([]address.Allowance{allow}, isOwn))
	f.Project, err = f.Projects.Get(t.Context(), project)
	require.NoError(t, err)
	return f
}

func (f *fixture) FinishRenewal(ctx context.Context, request *egressv1.FinishRenewalRequest, _ ...grpc.CallOption) (*egressv1.FinishRenewalResponse, error) {
	return f.Secrets.FinishRenewal(ctx, request)
}

// parse reads the JSON that a format gives.
func parse[M proto.Message](t *testing.T, into M, format string, args ...any) M {
	t.Helper()
	require.NoError(t, apijson.Unmarshal(fmt.Appendf(nil, format, args...), into))
	return into
}

// set sets a secret, which is /secrets/key unless the JSON has another path.
func (f *fixture) set(format string, args ...any) {
	f.t.Helper()
	_, err := f.Secrets.Set(f.t.Context(), owner, parse(f.t, &egressv1.SetSecretRequest{Path: "/secrets/key"}, format, args...))
	require.NoError(f.t, err)
}

// pin sets /secrets/key to the marker, for any place of a request to some servers.
func (f *fixture) pin(origins ...string) {
	f.t.Helper()
	f.set(`{"material": %q, "origins": %s, "places": ["headers", "path", "query", "body"]}`, marker, value.Of(origins))
}

func (f *fixture) trySetRules(list string) error {
	return f.Rules.Replace(f.t.Context(), owner, parse(f.t, &egressv1.SetRulesRequest{}, `{"rules": %s}`, list))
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

// do sends a request whose messages are all given.
func (f *fixture) do(messages ...*egressv1.FetchRequest) (fetch.Result, error) {
	request, err := fetch.ReadRequest(func() (next *egressv1.FetchRequest, _ error) {
		if len(messages) == 0 {
			return nil, io.EOF
		}
		next, messages = messages[0], messages[1:]
		return next, nil
	})
	if err != nil {
		return fetch.Result{}, err
	}
	return f.Do(f.t.Context(), owner, request, nil)
}

// An answer is a whole response.
type answer struct {
	*egressv1.FetchResponse
	body     string
	messages int
	err      error
}

func (a answer) header(name string) string {
	for _, header := range a.GetHeaders() {
		if header.GetName() == name {
			return header.GetValue()
		}
	}
	return ""
}

func (f *fixture) try(messages ...*egressv1.FetchRequest) (a answer) {
	result, err := f.do(messages...)
	if err != nil {
		return answer{err: err}
	}
	defer result.Response.Close()
	err = result.Response.Stream(func(part *egressv1.FetchResponse) error {
		a.FetchResponse = cmp.Or(a.FetchResponse, part)
		a.body, a.messages = a.body+string(part.GetBody()), a.messages+1
		return nil
	})
	a.err = err
	return a
}

func (f *fixture) fetch(messages ...*egressv1.FetchRequest) answer {
	f.t.Helper()
	a := f.try(messages...)
	require.NoError(f.t, a.err)
	return a
}
