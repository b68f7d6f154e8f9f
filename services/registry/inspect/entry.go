package inspect

import (
	"slices"
	"strings"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	"github.com/itx/itx/services/registry/dispatch"
)

// entryOf returns all that may be shown of an entry or a default, given the sessions that are known to have ended.
func entryOf(m dispatch.Match, from string, ended map[string]bool) *registryv1.Entry {
	p := m.Entry.GetProvided()
	entry := &registryv1.Entry{
		Name: strings.Join(m.Path(), "."), Path: m.Path(), Kind: kindOf(m), From: from,
		Instructions: p.GetInstructions(), Types: p.GetTypes(), Meta: p.GetMeta(), Group: p.GetGroup(), Members: p.GetMembers(), Ask: p.GetAsk(),
	}
	if m.Default != nil {
		entry.Instructions, entry.ForOwners = m.Default.Instructions, m.Default.OwnerVerbs
	}
	if p.GetLive() != nil {
		entry.Connected = new(slices.ContainsFunc(m.Entry.GetProviders(), func(p *registryv1.Provider) bool { return !ended[p.GetSession()] }))
	}
	return entry
}

func kindOf(m dispatch.Match) string {
	switch p := m.Entry.GetProvided(); {
	case m.Default != nil && m.Default.Binding != nil:
		return "env-binding"
	case p.GetLive() != nil:
		return "live"
	case p.GetAlias() != nil:
		return "alias"
	case p.GetDurableObject() != nil:
		return "durable-object"
	case p.GetAddress() != nil:
		return p.GetAddress().GetType()
	}
	return "loopback"
}

func answererOf(m dispatch.Match) *registryv1.Answerer {
	answerer := &registryv1.Answerer{Context: dispatch.FromDefaults, Name: strings.Join(m.Path(), ".")}
	if m.Home != nil {
		answerer.Context = m.Home.Scope().GetContext()
	}
	return answerer
}
