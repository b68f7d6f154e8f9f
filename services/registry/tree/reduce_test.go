package tree

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/services/registry/dispatch"
)

func event(eventType string, payload proto.Message) *streamsv1.Event {
	return &streamsv1.Event{Type: eventType, Payload: processor.Event(eventType, payload).GetPayload()}
}

var (
	member   = &itxv1.Grant{Kind: auth.Member}
	confined = &itxv1.Grant{Kind: auth.Confined, Root: &itxv1.Scope{Lineage: []string{"p", "c"}}}
	tool     = []string{"a", "b"}
)

func provided(id, session, group string, installer *itxv1.Grant) *streamsv1.Event {
	return event(CapabilityProvided, &registryv1.CapabilityProvided{
		ProvisionId: id, Path: tool, Group: group, Installer: installer,
		Target: &registryv1.CapabilityProvided_Live{Live: &registryv1.Live{Session: session}},
	})
}

func ended(eventType, id string) *streamsv1.Event {
	return event(eventType, &registryv1.CapabilityRevoked{ProvisionId: id, Path: tool})
}

func TestAnEntryIsTheFoldOfItsProvisions(t *testing.T) {
	one, two := provided("1", "s1", "g", member), provided("2", "s2", "g", member)
	for name, c := range map[string]struct {
		events []*streamsv1.Event
		want   string // the entry's id and its providers
	}{
		"a group is joined":                   {[]*streamsv1.Event{one, two}, "1: 1 2"},
		"a session is in a group once":        {[]*streamsv1.Event{one, two, provided("3", "s1", "g", member)}, "1: 2 3"},
		"another group replaces":              {[]*streamsv1.Event{one, provided("2", "s2", "h", member)}, "2: 2"},
		"no group replaces":                   {[]*streamsv1.Event{provided("1", "s1", "", member), provided("2", "s2", "", member)}, "2: 2"},
		"a wider grant joins no narrower":     {[]*streamsv1.Event{provided("1", "s1", "g", confined), two}, "2: 2"},
		"a disconnection leaves the entry":    {[]*streamsv1.Event{one, ended(CapabilityDisconnected, "1")}, "1:"},
		"a disconnected entry is revoked":     {[]*streamsv1.Event{one, ended(CapabilityDisconnected, "1"), ended(CapabilityRevoked, "1")}, ""},
		"a group outlives one provision":      {[]*streamsv1.Event{one, two, ended(CapabilityRevoked, "2")}, "1: 1"},
		"a group goes with its last":          {[]*streamsv1.Event{one, two, ended(CapabilityRevoked, "2"), ended(CapabilityRevoked, "1")}, ""},
		"revoking by path removes a group":    {[]*streamsv1.Event{one, two, ended(CapabilityRevoked, "")}, ""},
		"an old provision revokes no newer":   {[]*streamsv1.Event{one, provided("2", "s2", "", member), ended(CapabilityRevoked, "1")}, "2: 2"},
		"an old session disconnects no newer": {[]*streamsv1.Event{one, provided("2", "s2", "", member), ended(CapabilityDisconnected, "1")}, "2: 2"},
	} {
		t.Run(name, func(t *testing.T) {
			state := new(registryv1.ContextState)
			for _, e := range c.events {
				reduce(state, e)
			}
			var got string
			if entry := state.GetEntries()[dispatch.Key(tool)]; entry != nil {
				got = entry.GetId() + ":"
				for _, p := range entry.GetProviders() {
					got += " " + p.GetProvisionId()
				}
			}
			assert.Equal(t, c.want, got)
		})
	}
}

func TestOnlyTheFirstCreationCounts(t *testing.T) {
	narrow := &registryv1.GuardInstalled{Guard: &registryv1.Guard{Id: "n", Kind: dispatch.NarrowKind}}
	state := new(registryv1.ContextState)
	reduce(state, event(contextCreated, &registryv1.ContextCreated{Id: "c", Parent: "first", Narrow: narrow}))
	reduce(state, event(contextCreated, &registryv1.ContextCreated{Id: "c", Parent: "second"}))
	assert.Equal(t, "first", state.GetInfo().GetParent())
	assert.Len(t, state.GetGuards(), 1)
}

func TestLiftingAGuardLeavesWhatReadersHold(t *testing.T) {
	state := new(registryv1.ContextState)
	for _, id := range []string{"a", "b"} {
		reduce(state, event(GuardInstalled, &registryv1.GuardInstalled{Guard: &registryv1.Guard{Id: id}}))
	}
	held := state.GetGuards()
	reduce(state, event(GuardLifted, &registryv1.GuardLifted{GuardId: "a"}))
	require.Len(t, state.GetGuards(), 1)
	assert.Equal(t, "b", state.GetGuards()[0].GetGuard().GetId())
	assert.Equal(t, "a", held[0].GetGuard().GetId())
}

func TestReconnectionsDoNotGrowTheState(t *testing.T) {
	state := new(registryv1.ContextState)
	sizes := map[int]bool{}
	for i := 1000; i < 2000; i++ {
		id := strconv.Itoa(i)
		reduce(state, provided(id, id, "g", member))
		reduce(state, ended(CapabilityDisconnected, id))
		state.EntryChanges = 0
		sizes[proto.Size(state)] = true
	}
	assert.Len(t, sizes, 1)
}

func TestAProviderIsSandboxedAsItsEventSays(t *testing.T) {
	for _, c := range []struct {
		live *registryv1.Live
		want bool
	}{
		{&registryv1.Live{Session: "any", Sandboxed: new(true)}, true},
		{&registryv1.Live{Session: "run_1", Sandboxed: new(false)}, false},
		// Format 1 has no flag.
		{&registryv1.Live{Session: "run_1"}, true},
		{&registryv1.Live{Session: "wrk_1"}, true},
		{&registryv1.Live{Session: "ses_1"}, false},
	} {
		state := new(registryv1.ContextState)
		reduce(state, event(CapabilityProvided, &registryv1.CapabilityProvided{Path: tool, Target: &registryv1.CapabilityProvided_Live{Live: c.live}}))
		assert.Equal(t, c.want, state.GetEntries()[dispatch.Key(tool)].GetProviders()[0].GetSandboxed(), "%v", c.live)
	}
}
