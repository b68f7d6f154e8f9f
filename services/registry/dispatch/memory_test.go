package dispatch_test

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/resident"
	"github.com/itx/itx/internal/text/condition"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/value"
	"github.com/itx/itx/services/registry/capability"
	"github.com/itx/itx/services/registry/catalog"
	"github.com/itx/itx/services/registry/dispatch"
	"github.com/itx/itx/services/registry/dispatch/dispatchtest"
	"github.com/itx/itx/services/registry/tally"
	"github.com/itx/itx/services/registry/tally/tallytest"
)

// A memoryContext is a context with no journal.
type memoryContext struct {
	scope   *itxv1.Scope
	created *registryv1.ContextCreated
	parent  dispatch.Context
	guards  []*registryv1.GuardInstalled
	entries map[string]*registryv1.Provision
}

func (c *memoryContext) Scope() *itxv1.Scope                  { return c.scope }
func (c *memoryContext) Created() *registryv1.ContextCreated  { return c.created }
func (c *memoryContext) Parent() dispatch.Context             { return c.parent }
func (c *memoryContext) Guards() []*registryv1.GuardInstalled { return c.guards }
func (c *memoryContext) Entries() []*registryv1.Provision {
	return dispatch.SortByPath(slices.Collect(maps.Values(c.entries)))
}
func (c *memoryContext) Mounts() []*registryv1.Provision { return nil }
func (c *memoryContext) Prefixes(key string) []*registryv1.Provision {
	return dispatch.Prefixes(c.entries, key)
}

// A memory is a project that has only what dispatch decides: it makes each change that dispatch allows, and each
// call goes where dispatch says. It is a [dispatchtest.System].
type memory struct {
	rules    *dispatch.Rules
	contexts []*memoryContext
	catalogs map[string]*catalog.Catalog
	lastID   int
	store    tallytest.Store
	now      time.Time
	// reached is the grant that the last call reached its target with.
	reached *itxv1.Grant
}

var (
	language, _ = condition.NewLanguage("args")
	conditions  = resident.NewMemo[string, *condition.Condition](100, time.Hour)
	sum, _      = language.CompileAmount("args[0].limit")
	errHeld     = errs.Forbidden.Errorf("no one decided").Because("expired")
)

func newMemory(t testing.TB) *memory {
	m := &memory{catalogs: map[string]*catalog.Catalog{}, now: time.Unix(1e9, 0)}
	list := func(context.Context, capability.Target, []value.Value) (value.Value, error) {
		return dispatchtest.Default, nil
	}
	set := &capability.Set{Defaults: []capability.Default{
		{Name: "contexts", Capability: capability.Methods{"list": list}},
		{Name: "approvals", Capability: capability.Methods{"list": list}, OwnerVerbs: true, ForApprovers: true},
	}}
	require.NoError(t, set.Index(func(string) bool { return true }))
	m.rules = &dispatch.Rules{
		Set: set, Resolve: m.resolve,
		Catalog: func(_ context.Context, _ dispatch.Context, entry *registryv1.Provision) (*catalog.Catalog, error) {
			return m.catalogs[entry.GetProvided().GetCatalog()], nil
		},
		Compile: func(source string) (*condition.Condition, error) {
			return conditions.Get(source, func() (*condition.Condition, error) { return language.Compile(source) })
		},
		CompileSum: func(string) (*condition.Condition, error) { return sum, nil },
	}
	m.restart()
	m.add(nil, nil)
	return m
}

// restart forgets all of the gates' histories that is not stored.
func (m *memory) restart() {
	m.rules.Memory = tally.NewBook(&m.store, func() time.Time { return m.now })
}

func (m *memory) newID() string {
	m.lastID++
	return strconv.Itoa(m.lastID)
}

func (m *memory) add(parent dispatch.Context, creator *itxv1.Grant) *memoryContext {
	id := strconv.Itoa(len(m.contexts))
	c := &memoryContext{
		scope: &itxv1.Scope{Project: "0", Context: id, Lineage: []string{id}}, created: &registryv1.ContextCreated{Id: id, Creator: creator},
		parent: parent, entries: map[string]*registryv1.Provision{},
	}
	if parent != nil {
		c.scope.Lineage = append(slices.Clip(parent.Scope().GetLineage()), id)
	}
	m.contexts = append(m.contexts, c)
	return c
}

func (m *memory) resolve(_ context.Context, grant *itxv1.Grant, ref string) (dispatch.Context, error) {
	if i, _ := strconv.Atoi(ref); auth.ReachesContext(grant, m.contexts[i].scope) {
		return m.contexts[i], nil
	}
	return nil, errs.NotFound.Errorf("no context")
}

func (m *memory) open(h dispatchtest.Handle) (*memoryContext, *itxv1.Grant) {
	if h.Grant == 0 {
		return m.contexts[h.Context], &itxv1.Grant{Kind: auth.Member, Projects: []string{"0"}, Owner: true}
	}
	return m.contexts[h.Context], auth.ConfinedTo(m.contexts[h.Grant].scope)
}

func (m *memory) Extend(parent dispatchtest.Handle, allow [][]string) error {
	c, grant := m.open(parent)
	child := m.add(c, auth.Installed(grant, "0"))
	if allow == nil {
		return nil
	}
	var paths []*registryv1.Path
	for _, path := range allow {
		paths = append(paths, &registryv1.Path{Items: path})
	}
	narrowing, err := m.rules.NewNarrowing(m.newID(), c, grant, paths)
	child.guards = append(child.guards, narrowing)
	return err
}

func (m *memory) put(on dispatchtest.Handle, provided *registryv1.CapabilityProvided) error {
	c, grant := m.open(on)
	key := dispatch.Key(provided.GetPath())
	provided.Installer = auth.Installed(grant, "0")
	err := dispatch.CheckOverrules(provided.GetInstaller(), "replace", c.entries[key])
	if err == nil {
		c.entries[key] = &registryv1.Provision{Id: m.newID(), Provided: provided}
	}
	return err
}

func (m *memory) Provide(on dispatchtest.Handle, path []string, name string) error {
	return m.put(on, &registryv1.CapabilityProvided{Path: path, Instructions: name, Target: live})
}

var (
	live       = &registryv1.CapabilityProvided_Live{Live: new(registryv1.Live)}
	mounted, _ = catalog.New(&registryv1.Catalog{Members: []*registryv1.Member{{Name: dispatchtest.ReadMember, ReadOnly: true}, {Name: dispatchtest.WriteMember}}})
)

func (m *memory) Mount(on dispatchtest.Handle, path []string, name string, asks bool) error {
	m.catalogs["mounted"] = mounted
	provided := &registryv1.CapabilityProvided{Path: path, Instructions: name, Target: live, Catalog: "mounted"}
	if asks {
		provided.Ask = capability.AskWrites
	}
	return m.put(on, provided)
}

func (m *memory) Alias(on dispatchtest.Handle, path []string, target int, prefix []string) error {
	c, grant := m.open(on)
	alias, _, err := m.rules.NewAlias(context.Background(), c, path, grant, value.Handle{Context: strconv.Itoa(target), Path: prefix})
	if err != nil {
		return err
	}
	return m.put(on, &registryv1.CapabilityProvided{Path: path, Target: &registryv1.CapabilityProvided_Alias{Alias: alias}})
}

func (m *memory) Revoke(on dispatchtest.Handle, path []string) error {
	c, grant := m.open(on)
	err := dispatch.CheckOverrules(grant, "revoke", c.entries[dispatch.Key(path)])
	if err == nil {
		delete(c.entries, dispatch.Key(path))
	}
	return err
}

func (m *memory) Gate(on dispatchtest.Handle, gate dispatchtest.Gate) (string, error) {
	request := &registryv1.GateRequest{Path: gate.Path, Verdict: dispatch.Deny, Condition: gate.Condition, BeforeProvided: true}
	if gate.Hold {
		request.Verdict = dispatch.Hold
	}
	if gate.Max > 0 {
		request.Limit = &registryv1.Limit{Max: float64(gate.Max), Sum: "args[0].limit", WindowMs: 1000}
	}
	if gate.PerChild {
		request.Per = dispatch.PerChild
	}
	return m.gate(on, request)
}

func (m *memory) gate(on dispatchtest.Handle, request *registryv1.GateRequest) (string, error) {
	c, grant := m.open(on)
	gate, err := m.rules.NewGate(context.Background(), m.newID(), c, grant, request)
	if err != nil {
		return "", err
	}
	same, replaced := dispatch.Replace(c.guards, grant, gate)
	if same == nil {
		c.guards = append(slices.DeleteFunc(c.guards, func(g *registryv1.GuardInstalled) bool { return slices.Contains(replaced, g) }), gate)
	}
	return cmp.Or(same, gate).GetGuard().GetId(), nil
}

func (m *memory) Lift(on dispatchtest.Handle, id string) error {
	c, grant := m.open(on)
	found, err := dispatch.FindGuard(c, grant, id)
	c.guards = slices.DeleteFunc(c.guards, func(g *registryv1.GuardInstalled) bool { return g == found })
	return err
}

func (m *memory) Call(on dispatchtest.Handle, path []string, argument any) (string, error) {
	c, grant := m.open(on)
	ctx := auth.With(context.Background(), &itxv1.Envelope{Grant: grant})
	result, err := m.call(ctx, value.Handle{Context: c.scope.GetContext(), Path: path}, value.Of(argument))
	return string(result), err
}

func (m *memory) LastGrant() func() bool {
	grant := m.reached
	return func() bool {
		return !slices.ContainsFunc(grant.GetBases(), func(basis *itxv1.Basis) bool {
			i, _ := strconv.Atoi(basis.GetContext())
			return !dispatch.Stands(m.contexts[i], basis)
		})
	}
}

func (m *memory) call(ctx context.Context, to value.Handle, arg value.Value) (_ value.Value, err error) {
	c := &dispatch.Call{Grant: auth.From(ctx).GetGrant(), Path: to.Path, Args: []value.Value{arg}}
	if c.Origin, err = m.resolve(ctx, c.Grant, to.Context); err != nil {
		return "", err
	}
	if err := c.Climb(); err != nil || len(c.Path) == 0 {
		return "", cmp.Or[error](err, errs.BadRequest.Errorf("a context is not a function"))
	}
	if ctx, err = dispatch.Nest(ctx, c.Origin.Scope(), c.Path); err != nil {
		return "", err
	}
	route, err := m.rules.Route(ctx, c)
	if err != nil {
		return "", err
	}
	if !route.Found() {
		return "", m.rules.Miss(c, route)
	}
	if held, err := m.rules.Judge(ctx, c, &route); err != nil || held != nil {
		return "", cmp.Or[error](err, errHeld)
	}
	m.reached = c.Grant
	call, err := m.rules.Deliverable(ctx, c, route.Match)
	switch provided := route.Entry.GetProvided(); {
	case err != nil:
		return "", err
	case route.Default != nil:
		return route.Default.Capability.Call(ctx, call)
	case provided.GetAlias() == nil:
		return value.Value(fmt.Sprint(provided.GetInstructions(), call.Path)), nil
	}
	ctx, next, err := dispatch.FollowAlias(ctx, c, &route)
	if err != nil {
		return "", err
	}
	return m.call(ctx, next, c.Args[0])
}
