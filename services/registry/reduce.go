package registry

import (
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/wire/auth"
)

// The events of a context's journal.
const (
	hostEvents = processor.TypePrefix + "capability-host/"

	contextCreated         = hostEvents + "context-created"
	contextDeleted         = hostEvents + "context-deleted"
	capabilityProvided     = hostEvents + "capability-provided"
	capabilityRevoked      = hostEvents + "capability-revoked"
	capabilityDisconnected = hostEvents + "capability-disconnected"
	guardInstalled         = hostEvents + "guard-installed"
	guardLifted            = hostEvents + "guard-lifted"
	settingsConfigured     = hostEvents + "settings-configured"
	runRequested           = hostEvents + "script-run-requested"
	runStarted             = hostEvents + "script-run-started"
	runSettled             = hostEvents + "script-run-settled"
	projectCreated         = processor.TypePrefix + "project/created"
	projectDeleted         = processor.TypePrefix + "project/deleted"
)

var contextProcessor = processor.Processor[*registryv1.ContextState]{Name: "context", Version: 1, Reduce: reduceContext}

func reduceContext(state *registryv1.ContextState, event *streamsv1.Event) {
	switch event.GetType() {
	case contextCreated:
		if state.GetCreated() != nil {
			return
		}
		created := processor.Payload[registryv1.ContextCreated](event)
		state.Created, state.Info = created, infoOf(created, event.GetCreatedAt())
		if created.GetNarrow() != nil {
			state.Guards = append(slices.Clip(state.GetGuards()), created.GetNarrow())
		}
	case contextDeleted:
		state.Deleted = true
	case capabilityProvided:
		provided := processor.Payload[registryv1.CapabilityProvided](event)
		key := keyOf(provided.GetPath())
		put(&state.Entries, key, afterProviding(state.GetEntries()[key], provided))
	case capabilityRevoked, capabilityDisconnected:
		ended := processor.Payload[registryv1.CapabilityRevoked](event)
		key := keyOf(ended.GetPath())
		put(&state.Entries, key, afterEnding(state.GetEntries()[key], ended.GetProvisionId(), event.GetType() == capabilityRevoked))
	case guardInstalled:
		state.Guards = append(slices.Clip(state.GetGuards()), processor.Payload[registryv1.GuardInstalled](event))
	case guardLifted:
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

// afterProviding returns the entry at a path after a provision. A live one joins the entry that is there if
// it has the same group and an installer just as wide, and else takes its place.
func afterProviding(before *registryv1.Provision, provided *registryv1.CapabilityProvided) *registryv1.Provision {
	after := &registryv1.Provision{Id: provided.GetProvisionId(), Provided: provided}
	session := provided.GetLive().GetSession()
	if session == "" {
		return after
	}
	if was := before.GetProvided(); provided.GetGroup() != "" && provided.GetGroup() == was.GetGroup() &&
		auth.AsWide(was.GetInstaller(), provided.GetInstaller()) && auth.AsWide(provided.GetInstaller(), was.GetInstaller()) {
		after.Id = before.GetId()
		after.Providers = slices.DeleteFunc(slices.Clone(before.GetProviders()), func(p *registryv1.Provider) bool { return p.GetSession() == session })
	}
	if provided.GetResumes() == before.GetId() && before.GetProvided().GetLive() != nil {
		after.Id = before.GetId()
	}
	after.Providers = append(after.Providers, &registryv1.Provider{ProvisionId: provided.GetProvisionId(), Session: session})
	return after
}

// afterEnding returns the entry at a path after one provision, or with no id the whole entry, has ended. An
// entry stays when its last provider disconnects, and goes when that one is revoked.
func afterEnding(before *registryv1.Provision, provisionID string, revoked bool) *registryv1.Provision {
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

// The events of a project's tokens.
const (
	tokenCreated = processor.TypePrefix + "token/created"
	tokenRevoked = processor.TypePrefix + "token/revoked"
)

var tokenProcessor = processor.Processor[*registryv1.TokensState]{Name: "tokens", Version: 1, Reduce: reduceTokens}

func reduceTokens(state *registryv1.TokensState, event *streamsv1.Event) {
	switch event.GetType() {
	case tokenCreated:
		created := processor.Payload[registryv1.TokenCreated](event)
		put(&state.Tokens, created.GetToken().GetId(), created)
	case tokenRevoked:
		put(&state.Tokens, processor.Payload[registryv1.TokenRevoked](event).GetId(), nil)
	}
}
