package tree

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/services/registry/dispatch"
)

// HostEvents starts the type of most of the registry's events.
const HostEvents = processor.TypePrefix + "capability-host/"

// The events that change a context's state. Its journal also has those of package runs.
const (
	CapabilityProvided     = HostEvents + "capability-provided"
	CapabilityRevoked      = HostEvents + "capability-revoked"
	CapabilityDisconnected = HostEvents + "capability-disconnected"
	GuardInstalled         = HostEvents + "guard-installed"
	GuardLifted            = HostEvents + "guard-lifted"

	guardReset         = HostEvents + "guard-reset"
	contextCreated     = HostEvents + "context-created"
	contextDeleted     = HostEvents + "context-deleted"
	settingsConfigured = HostEvents + "settings-configured"
	projectCreated     = processor.TypePrefix + "project/created"
	projectDeleted     = processor.TypePrefix + "project/deleted"
)

// Processor folds a context's journal.
var Processor = processor.Processor[*registryv1.ContextState]{Name: "context", Version: 3, Reduce: reduce}

func reduce(state *registryv1.ContextState, event *streamsv1.Event) {
	switch event.GetType() {
	case contextCreated:
		if state.GetCreated() != nil {
			return
		}
		created := processor.Payload[registryv1.ContextCreated](event)
		state.Created, state.Info = created, infoOf(created, event.GetCreatedAt())
		state.Settings = created.GetSettings()
		if created.GetNarrow() != nil {
			state.Guards = append(slices.Clip(state.GetGuards()), created.GetNarrow())
		}
	case contextDeleted:
		state.Deleted = true
	case CapabilityProvided:
		provided := processor.Payload[registryv1.CapabilityProvided](event)
		key := dispatch.Key(provided.GetPath())
		put(&state.Entries, key, AfterProviding(state.GetEntries()[key], provided))
		state.EntryChanges++
	case CapabilityRevoked, CapabilityDisconnected:
		ended := processor.Payload[registryv1.CapabilityRevoked](event)
		key := dispatch.Key(ended.GetPath())
		put(&state.Entries, key, AfterEnding(state.GetEntries()[key], ended.GetProvisionId(), event.GetType() == CapabilityRevoked))
		state.EntryChanges++
	case GuardInstalled:
		state.Guards = append(slices.Clip(state.GetGuards()), processor.Payload[registryv1.GuardInstalled](event))
	case GuardLifted:
		id := processor.Payload[registryv1.GuardLifted](event).GetGuardId()
		state.Guards = slices.DeleteFunc(slices.Clone(state.GetGuards()), func(g *registryv1.GuardInstalled) bool { return g.GetGuard().GetId() == id })
	case settingsConfigured:
		settings := new(registryv1.Settings)
		proto.Merge(settings, state.GetSettings())
		proto.Merge(settings, processor.Payload[registryv1.Settings](event))
		state.Settings = settings
	case projectCreated:
		created := processor.Payload[registryv1.ProjectCreated](event)
		put(&state.Projects, created.GetSlug(), &registryv1.Project{Id: created.GetId(), Slug: created.GetSlug(), CreatedAt: event.GetCreatedAt()})
	case projectDeleted:
		put(&state.Projects, processor.Payload[registryv1.ProjectDeleted](event).GetSlug(), nil)
	}
}

// put sets a key of a map that may be nil, or deletes it if v is nil.
func put[V any](m *map[string]*V, key string, v *V) {
	switch {
	case v == nil:
		delete(*m, key)
	case *m == nil:
		*m = map[string]*V{key: v}
	default:
		(*m)[key] = v
	}
}

func infoOf(created *registryv1.ContextCreated, at *timestamppb.Timestamp) *registryv1.ContextInfo {
	return &registryv1.ContextInfo{
		Id: created.GetId(), Name: created.GetName(), Parent: created.GetParent(), Base: created.GetBase(), CreatedAt: at, IdleTtlMs: created.GetIdleTtlMs(),
	}
}

// AfterProviding returns the entry at a path after a provision. A live provision joins the existing entry if
// they have the same group and their installers the same access. Any other replaces it, and keeps its id only if it resumes it.
func AfterProviding(before *registryv1.Provision, provided *registryv1.CapabilityProvided) *registryv1.Provision {
	after := &registryv1.Provision{Id: provided.GetProvisionId(), Provided: provided}
	session := provided.GetLive().GetSession()
	if session == "" {
		if before != nil && provided.GetResumes() == before.GetId() {
			after.Id = before.GetId()
		}
		return after
	}
	if was := before.GetProvided(); provided.GetGroup() != "" && provided.GetGroup() == was.GetGroup() &&
		auth.AtLeastAsWide(was.GetInstaller(), provided.GetInstaller()) && auth.AtLeastAsWide(provided.GetInstaller(), was.GetInstaller()) {
		after.Id = before.GetId()
		after.Providers = slices.DeleteFunc(slices.Clone(before.GetProviders()), func(p *registryv1.Provider) bool { return p.GetSession() == session })
	}
	if provided.GetResumes() == before.GetId() && before.GetProvided().GetLive() != nil {
		after.Id = before.GetId()
	}
	after.Providers = append(after.Providers, &registryv1.Provider{ProvisionId: provided.GetProvisionId(), Session: session, Sandboxed: sandboxed(provided.GetLive())})
	return after
}

// sandboxed reads a provision's flag. Format 1 has none, and there only the session's id says what it was.
func sandboxed(live *registryv1.Live) bool {
	if live.Sandboxed != nil {
		return live.GetSandboxed()
	}
	return strings.HasPrefix(live.GetSession(), "run_") || strings.HasPrefix(live.GetSession(), "wrk_")
}

// AfterEnding returns the entry at a path after one provision, or with no id the whole entry, has ended. An
// entry stays when its last provider disconnects, and goes when that one is revoked.
func AfterEnding(before *registryv1.Provision, provisionID string, revoked bool) *registryv1.Provision {
	if before == nil || provisionID == "" {
		return nil
	}
	providers := slices.DeleteFunc(slices.Clone(before.GetProviders()), func(p *registryv1.Provider) bool { return p.GetProvisionId() == provisionID })
	changed := len(providers) < len(before.GetProviders())
	if revoked && len(providers) == 0 && (changed || before.GetProvided().GetProvisionId() == provisionID) {
		return nil
	}
	if !changed {
		return before
	}
	return &registryv1.Provision{Id: before.GetId(), Provided: before.GetProvided(), Providers: providers}
}
