package registry_test

import (
	"context"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
	"github.com/itx/itx/services/registry/dispatch"
	"github.com/itx/itx/services/registry/tree"
)

func TestEveryVerbIsAnswered(t *testing.T) {
	f := start(t, nil)
	assert.ElementsMatch(t, dispatch.Verbs, slices.Collect(maps.Keys(f.parts.Calls.Verbs)))
}

func TestANameIsGivenToOneChild(t *testing.T) {
	f := start(t, nil)
	admin, ids := f.as(adminToken), make([]string, 20)
	var group errgroup.Group
	for i := range ids {
		group.Go(func() error {
			reply, err := f.Extend(admin, &registryv1.ExtendRequest{Ref: f.project, Name: "acme"})
			ids[i] = reply.GetContext().GetId()
			return err
		})
	}
	require.NoError(t, group.Wait())
	assert.Len(t, slices.Compact(ids), 1)

	narrowed := &registryv1.NarrowRequest{Ref: f.project, Name: "acme", Allow: []*registryv1.Path{{Items: []string{"test"}}}}
	assert.Equal(t, errs.Conflict, codeOf(f.Narrow(admin, narrowed)), "the child that has the name is wider")
}

func TestAContextExpiresOnlyWhenIdleAndUnneeded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t, nil)
		idle, used, withToken := f.extend(f.project, time.Minute), f.extend(f.project, time.Minute), f.extend(f.project, time.Minute)
		child, token := f.extend(used, time.Hour), f.token(withToken, 0)
		for range 4 {
			pass(40 * time.Second)
			must(f.invoke(f.as(adminToken), child, "describe"))(t)
			synctest.Wait() // The use is stored in the background.
			f.restart()
		}
		assert.Equal(t, []bool{false, true, true}, []bool{f.exists(idle), f.exists(used), f.exists(withToken)})

		must(f.RevokeToken(f.as(adminToken), &registryv1.RevokeTokenRequest{Ref: f.project, Id: token.GetId()}))(t)
		pass(3 * time.Minute)
		assert.Equal(t, []bool{false, false, false}, []bool{f.exists(used), f.exists(child), f.exists(withToken)})
	})
}

func TestDeletingAContextEndsItsDescendantsAndTheirTokens(t *testing.T) {
	f := start(t, nil)
	root := f.extend(f.project, 0)
	confined := f.as(f.token(root, 0).GetToken())
	own := must(f.Extend(confined, &registryv1.ExtendRequest{Ref: root}))(t).GetContext().GetId()
	below := f.extend(own, 0)
	token := f.token(below, 0).GetToken()

	deletion := &registryv1.DeleteContextRequest{Ref: root, Id: own}
	assert.Equal(t, errs.Forbidden, codeOf(f.DeleteContext(confined, deletion)), "the admin made a context under it")
	must(f.DeleteContext(f.as(adminToken), deletion))(t)
	assert.False(t, f.exists(own) || f.exists(below))
	assert.Equal(t, errs.Unauthenticated, codeOf(f.service.Authenticate(t.Context(), token)))
	assert.Empty(t, must(f.journal.ReadEvents(t.Context(), &streamsv1.ReadEventsRequest{Namespace: f.project, Path: tree.JournalOf(below)}))(t).GetEvents())
	assert.Empty(t, must(f.ListContexts(confined, &registryv1.ListContextsRequest{Ref: root}))(t).GetContexts())
}

func TestAnAliasOfAnotherProjectIsRefused(t *testing.T) {
	f := start(t, nil)
	admin := f.as(adminToken)
	other := must(f.CreateProject(admin, &registryv1.CreateProjectRequest{Slug: "other"}))(t).GetProject().GetId()
	_, err := f.invoke(admin, f.project, "provideCapability", value.Of(map[string]any{"name": "theirs", "capability": capability.HandleOf(other)}))
	assert.ErrorContains(t, err, "another project")
}

func TestDisposingOfAProvisionEndsOnlyALiveOne(t *testing.T) {
	f := start(t, nil)
	admin := f.as(adminToken)
	f.methods["ping"] = func(context.Context, capability.Target, []value.Value) (value.Value, error) { return "1", nil }
	for name, c := range map[string]struct {
		target value.Value
		after  errs.Code
	}{
		"alias": {value.Handle{Context: f.project, Path: []string{"test", "ping"}}.Value(), ""},
		"live":  {f.parts.Sessions.Export(t.Context(), func(context.Context, []string, []value.Value) (value.Value, error) { return "1", nil }).Value(), errs.NotFound},
	} {
		provided := must(f.invoke(admin, f.project, "provideCapability", value.Of(map[string]any{"name": name, "capability": c.target})))(t)
		handle := strings.Join(must(provided.Handle())(t).Path, ".")
		assert.EqualValues(t, "1", must(f.invoke(admin, f.project, name))(t))
		must(f.invoke(admin, f.project, handle+".dispose"))(t)
		assert.Equal(t, c.after, codeOf(f.invoke(admin, f.project, name)), name)
		must(f.invoke(admin, f.project, handle+".revoke"))(t)
		assert.Equal(t, errs.NotFound, codeOf(f.invoke(admin, f.project, name)), name)
	}
}

func TestEachCallIsCountedOnceWhereverItsCountIs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := start(t, nil)
		f.methods["ping"] = func(context.Context, capability.Target, []value.Value) (value.Value, error) { return "", nil }
		counted := func() (sum [2]int64) {
			for _, row := range must(f.GetUsage(f.as(adminToken), &registryv1.GetUsageRequest{Ref: f.project}))(t).GetUsage() {
				sum = [2]int64{sum[0] + row.GetCalls(), sum[1] + row.GetErrors()}
			}
			return sum
		}
		for i, between := range []func(){func() {}, func() { pass(time.Minute) }, f.restart} {
			must(f.invoke(f.as(adminToken), f.project, "test.ping"))(t)
			require.Equal(t, errs.NotFound, codeOf(f.invoke(f.as(adminToken), f.project, "test.missing")))
			between()
			assert.Equal(t, [2]int64{2 * int64(i+1), int64(i + 1)}, counted())
		}
	})
}
