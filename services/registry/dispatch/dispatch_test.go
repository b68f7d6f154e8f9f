package dispatch_test

import (
	"flag"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/catalog"
	"github.com/itx/itx/services/registry/dispatch"
	"github.com/itx/itx/services/registry/dispatch/dispatchtest"
)

var seeds = flag.Uint64("seeds", 2000, "how many random trees TestDispatchAgreesWithAModel builds")

func TestDispatchAgreesWithAModel(t *testing.T) {
	const workers = 4
	for first := range uint64(workers) {
		t.Run(fmt.Sprint("from seed ", first), func(t *testing.T) {
			t.Parallel()
			outcomes := dispatchtest.Outcomes{}
			for seed := first; seed < *seeds; seed += workers {
				dispatchtest.Run(t, seed, newMemory(t), outcomes)
			}
			outcomes.RequireAll(t)
		})
	}
}

var (
	project  = dispatchtest.Handle{}
	member   = dispatchtest.Handle{Context: 1}
	confined = dispatchtest.Handle{Context: 1, Grant: 1}
)

func split(name string) []string { return strings.Split(name, ".") }

// outcome returns a call's result, or its error's message.
func (m *memory) outcome(on dispatchtest.Handle, path ...string) string {
	result, err := m.Call(on, path, map[string]int{"limit": 1})
	if err != nil {
		return err.Error()
	}
	return result
}

func (m *memory) provideListed(t *testing.T, name string, members ...string) {
	listed := new(registryv1.Catalog)
	for _, member := range members {
		listed.Members = append(listed.Members, &registryv1.Member{Name: member})
	}
	var err error
	m.catalogs[name], err = catalog.New(listed)
	require.NoError(t, err)
	require.NoError(t, m.put(project, &registryv1.CapabilityProvided{Path: split(name), Instructions: name, Catalog: name}))
}

func TestAMissSuggestsTheNearestOfAnyNumberOfEntries(t *testing.T) {
	m := newMemory(t)
	for i := range 5000 {
		require.NoError(t, m.Provide(project, []string{fmt.Sprintf("tool%04d", i)}, ""))
		require.NoError(t, m.Provide(project, []string{"many", fmt.Sprintf("m%04d", i)}, ""))
	}
	require.NoError(t, m.Provide(project, split("shop.refund"), ""))
	for miss, want := range map[string]string{
		"shpo.refund": "shop.refund",
		"shop":        "shop.refund",
		"xool4321":    "tool4321",
		"tool432x":    "tool4320", // Of ten that are as near, the first.
		"many":        "many.m0000",
		"descibe":     "describe",
	} {
		assert.Contains(t, m.outcome(project, split(miss)...), fmt.Sprintf("did you mean %q?", want))
	}
}

func TestAMissNamesNothingThatTheCallerCannotSee(t *testing.T) {
	m := newMemory(t)
	require.NoError(t, m.Provide(project, split("salaries"), ""))
	require.NoError(t, m.Extend(project, [][]string{{"contexts"}}))
	assert.Contains(t, m.outcome(project, "salarie"), `"salaries"`)
	assert.Equal(t, `no capability at "salarie"; this context is narrowed, and itx.search("a few words") finds what it has`, m.outcome(confined, "salarie"))
}

func TestAGateOnOneSpellingOfAMemberCoversThemAll(t *testing.T) {
	spellings := [][]string{{"issues.create"}, {"issuesCreate"}, {"issues", "create"}}
	for _, gated := range spellings {
		m := newMemory(t)
		m.provideListed(t, "git", "issues.create", "issues.list")
		require.NoError(t, m.Extend(project, nil))
		require.NoError(t, m.Alias(member, split("lent"), 0, split("git")))
		for _, entry := range []string{"git", "lent"} {
			_, err := m.Gate(member, dispatchtest.Gate{Path: append([]string{entry}, gated...)})
			require.NoError(t, err)
			for _, called := range spellings {
				assert.Contains(t, m.outcome(confined, append([]string{entry}, called...)...), "denies the call", "%s%v, gated as %v", entry, called, gated)
			}
			assert.Equal(t, "git[issues.list]", m.outcome(confined, entry, "issuesList"))
		}
	}
}

func TestANarrowedContextSeesOnlyItsPartOfAnEntry(t *testing.T) {
	m := newMemory(t)
	m.provideListed(t, "shop", "refund", "list")
	require.NoError(t, m.Extend(project, [][]string{{"shop", "list"}}))
	origin, grant := m.open(confined)
	c := &dispatch.Call{Grant: grant, Origin: origin}
	listing := m.rules.List(c)
	require.Len(t, listing.Matches, 1)

	members, _, err := m.rules.Members(t.Context(), c, listing.Matches[0])
	require.NoError(t, err)
	require.Len(t, members, 1)
	assert.Equal(t, "list", members[0].GetName())
	entry := &registryv1.Entry{Path: split("shop"), Types: "refund(): void", Instructions: "It refunds."}
	listing.Redact(listing.Matches[0], entry)
	assert.NotContains(t, entry.String(), "refund")
	assert.Contains(t, m.outcome(confined, "shop", "refund"), "no capability")
}

func TestAReleasedCallIsJudgedAgain(t *testing.T) {
	m := newMemory(t)
	require.NoError(t, m.Provide(project, split("pay"), ""))
	gate, err := m.Gate(project, dispatchtest.Gate{Path: split("pay"), Hold: true})
	require.NoError(t, err)
	origin, grant := m.open(project)
	c := &dispatch.Call{Grant: grant, Origin: origin, Path: split("pay")}
	c.Released = &registryv1.ReleaseRequest{GuardIds: []string{gate}, ProvisionId: m.rules.Lookup(c).ID()}
	judge := func() error {
		route, err := m.rules.Route(t.Context(), c)
		require.NoError(t, err)
		held, err := m.rules.Judge(t.Context(), c, &route)
		require.True(t, err != nil || held == nil)
		return err
	}
	assert.NoError(t, judge())

	_, err = m.Gate(project, dispatchtest.Gate{Path: split("pay"), Hold: true, Condition: "true"})
	require.NoError(t, err)
	assert.ErrorContains(t, judge(), "a new gate covers")
	require.NoError(t, m.Provide(project, split("pay"), ""))
	assert.ErrorContains(t, judge(), "revoked or replaced")
}

func TestAConditionThatFailsCountsAsTrue(t *testing.T) {
	m := newMemory(t)
	require.NoError(t, m.Provide(project, split("pay"), "paid"))
	_, err := m.Gate(project, dispatchtest.Gate{Path: split("pay"), Condition: "args[0].amount > 50"})
	require.NoError(t, err)
	assert.Contains(t, m.outcome(project, "pay"), `denies the call of "pay", since its condition failed to evaluate: no such key: amount`)
}

func TestAnRPCIsAdmittedOnlyWhereNoGateMustSeeIt(t *testing.T) {
	m := newMemory(t)
	require.NoError(t, m.Extend(project, [][]string{{"contexts"}}))
	_, err := m.Gate(member, dispatchtest.Gate{Path: split("contexts.delete"), Hold: true})
	require.NoError(t, err)
	child, grant := m.open(confined)
	approver := &itxv1.Grant{Kind: auth.Approver, Projects: []string{"0"}}
	for _, c := range []struct {
		from      dispatch.Context
		grant     *itxv1.Grant
		path      string
		unguarded bool
		code      errs.Code
	}{
		{child.parent, grant, "streams", true, ""},
		{child, grant, "contexts.list", false, ""},
		{child, grant, "contexts.delete", false, errs.Forbidden},
		{child, grant, "streams", false, errs.NotFound},
		{child.parent, approver, "approvals.list", false, ""},
		{child.parent, approver, "contexts.list", false, errs.Forbidden},
	} {
		admitted, err := m.rules.Admit(t.Context(), c.from, c.grant, split(c.path))
		assert.Equal(t, c.unguarded, admitted.GetUnguarded(), c.path)
		assert.True(t, err == nil && c.code == "" || errs.Is(err, c.code), "%s: %v", c.path, err)
	}
}

func TestAnAliasKeepsHandlesUnderItselfAndHidesItsParent(t *testing.T) {
	m := newMemory(t)
	require.NoError(t, m.Extend(project, nil))
	require.NoError(t, m.Alias(member, split("lent"), 0, split("repos")))
	require.NoError(t, m.Alias(member, split("whole"), 0, nil))
	origin, grant := m.open(confined)
	c := &dispatch.Call{Grant: grant, Origin: origin, Path: split("lent.get")}
	other := value.Handle{Context: "0", Path: split("tokens")}.Value()
	result, err := dispatch.UnderAlias(c, m.rules.Lookup(c), value.Array(value.Handle{Context: "0", Path: split("repos.site")}.Value(), other))
	require.NoError(t, err)
	assert.Equal(t, value.Array(value.Handle{Context: "1", Path: split("lent.site")}.Value(), other), result)
	assert.Equal(t, dispatch.ErrAliasParent.Error(), m.outcome(confined, "whole", "parent", "contexts", "list"))
}

func TestANewlineInAPathMatchesNoLongerEntry(t *testing.T) {
	m := newMemory(t)
	require.NoError(t, m.Provide(project, split("a"), "outer"))
	require.NoError(t, m.Provide(project, split("a.b.c"), "inner"))
	assert.Equal(t, "outer[b\nc]", m.outcome(project, "a", "b\nc"))
	assert.Contains(t, m.outcome(project, "a\nb", "c"), "no capability")
}
