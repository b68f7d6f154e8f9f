package secrets

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/cluster/store"
	"github.com/itx/itx/internal/names/ident"
	"github.com/itx/itx/internal/names/streampath"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/services/egress/egresstest"
	"github.com/itx/itx/services/egress/seal"
	"github.com/itx/itx/services/streams/streamstest"
)

const (
	project = "prj_aaaaaaaaaaaaaaaa"
	marker  = egresstest.Marker
	api     = "https://api.test"
)

var owner = &itxv1.Envelope{
	Grant:  &itxv1.Grant{Kind: auth.Member, Projects: []string{project}, TokenId: "tok_owner", Owner: true},
	Origin: &itxv1.Scope{Project: project, Context: project, Base: "/", Lineage: []string{project}, Slug: "test"},
}

// child returns the same grant at a new context below the caller's.
func child(of *itxv1.Envelope) *itxv1.Envelope {
	id, at := ident.NewContext(project), of.GetOrigin()
	return auth.At(of, &itxv1.Scope{Project: project, Context: id, Base: streampath.Join(at.GetBase(), "contexts/"+id), Lineage: append(slices.Clone(at.GetLineage()), id)})
}

func confined(at *itxv1.Envelope) *itxv1.Envelope {
	return &itxv1.Envelope{Grant: auth.ConfinedTo(at.GetOrigin()), Origin: at.GetOrigin()}
}

// A fixture is a store on a real journal, and the project's holder.
type fixture struct {
	*Project
	t      *testing.T
	node   *streamstest.Node
	shards *shard.Holder
	held   atomic.Pointer[Project] // the same as Project, for renewals in the background
}

// run runs a test on a fake clock.
func run(t *testing.T, test func(*testing.T, *fixture)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{t: t, node: streamstest.Start(t)}
		f.shards = f.node.Holder("egress")
		require.NoError(t, f.shards.Start(t.Context()))
		t.Cleanup(func() { assert.NoError(t, f.shards.Close(context.Background())) })
		f.restart(1)
		test(t, f)
	})
}

// restart replaces the store by one with nothing in memory. Each byte stands for a master key.
func (f *fixture) restart(current byte, old ...byte) {
	var oldKeys [][]byte
	for _, b := range old {
		oldKeys = append(oldKeys, bytes.Repeat([]byte{b}, 32))
	}
	keys, err := seal.NewKeys(bytes.Repeat([]byte{current}, 32), oldKeys...)
	require.NoError(f.t, err)
	tenure, err := f.shards.Tenure(project)
	require.NoError(f.t, err)
	journal := processor.Journal{JournalServiceClient: f.node.Journal}
	f.Project = NewStore(f.t.Context(), journal, keys, holders{&f.held}, slog.New(slog.DiscardHandler)).Project(project, tenure)
	f.held.Store(f.Project)
}

type holders struct{ held *atomic.Pointer[Project] }

func (h holders) FinishRenewal(ctx context.Context, request *egressv1.FinishRenewalRequest, _ ...grpc.CallOption) (*egressv1.FinishRenewalResponse, error) {
	return h.held.Load().FinishRenewal(ctx, request)
}

func (h holders) ResealProject(ctx context.Context, request *egressv1.ResealProjectRequest, _ ...grpc.CallOption) (*egressv1.ResealProjectResponse, error) {
	if request.GetNamespace() != project {
		return nil, nil
	}
	return h.held.Load().ResealProject(ctx, request)
}

func (f *fixture) ListProjects(_ context.Context, request *registryv1.ListProjectsRequest, _ ...grpc.CallOption) (*registryv1.ListProjectsResponse, error) {
	if request.GetAfter() != "" {
		return nil, nil
	}
	return &registryv1.ListProjectsResponse{Projects: []*registryv1.Project{{Id: project, Slug: "test"}}}, nil
}

// trySet sets a secret from some JSON fields. It is /secrets/key, pinned to api, unless they say otherwise.
func (f *fixture) trySet(by *itxv1.Envelope, fields string, args ...any) error {
	request := &egressv1.SetSecretRequest{Path: "/secrets/key"}
	require.NoError(f.t, apijson.Unmarshal(fmt.Appendf(nil, "{"+fields+"}", args...), request))
	if request.Origins == nil {
		request.Origins = []string{api}
	}
	_, err := f.Set(f.t.Context(), by, request)
	return err
}

func (f *fixture) set(by *itxv1.Envelope, fields string, args ...any) {
	f.t.Helper()
	require.NoError(f.t, f.trySet(by, fields, args...))
}

func (f *fixture) resolve(path string) *Secret {
	f.t.Helper()
	s, err := f.Resolve(f.t.Context(), owner, path)
	require.NoError(f.t, err)
	return s
}

// tryText returns what a caller's request to api would carry for a path.
func (f *fixture) tryText(by *itxv1.Envelope, path string) (string, error) {
	s, err := f.Resolve(f.t.Context(), by, path)
	if err == nil {
		err = s.CheckOrigin(api)
	}
	if err != nil {
		return "", err
	}
	text, err := s.Text("")
	require.NoError(f.t, err)
	return text.Plain, nil
}

func (f *fixture) text(by *itxv1.Envelope, path string) string {
	f.t.Helper()
	text, err := f.tryText(by, path)
	require.NoError(f.t, err)
	return text
}

func (f *fixture) refusal(by *itxv1.Envelope, path string) error {
	_, err := f.tryText(by, path)
	return err
}

func (f *fixture) list(by *itxv1.Envelope) []*egressv1.Secret {
	list, err := f.List(f.t.Context(), by, &egressv1.ListSecretsRequest{})
	require.NoError(f.t, err)
	return list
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
