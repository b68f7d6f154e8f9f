package agent

import (
	"cmp"
	"context"

	"google.golang.org/protobuf/proto"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	registryv1 "github.com/itx/itx/gen/itx/registry/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/agents/journal"
	"github.com/itx/itx/services/agents/template"
)

// OwnConfig returns what an agent sets for itself, without what its template supplies.
func OwnConfig(state *agentsv1.AgentState) *agentsv1.AgentConfig {
	return cmp.Or(state.GetTemplate().GetOverrides(), state.GetConfig())
}

func following(t *agentsv1.Template, own *agentsv1.AgentConfig) *agentsv1.Configured {
	return &agentsv1.Configured{
		Config:   template.Merge(t.GetConfig(), own),
		Template: &agentsv1.TemplateLink{Name: t.GetName(), Context: t.GetContext(), Version: t.GetVersion(), Overrides: own},
	}
}

// resolve completes an agent's own configuration from the template that it names, at or above a context.
func resolve(ctx context.Context, a *Agent, context string, own *agentsv1.AgentConfig) (*agentsv1.Configured, error) {
	if own.GetTemplate() == "" {
		return &agentsv1.Configured{Config: own}, nil
	}
	at, err := a.config.Authority.Admit(ctx, &registryv1.AdmitRequest{Grant: auth.Installed(nil, a.Project), Ref: context})
	if err != nil {
		return nil, err
	}
	t, err := a.config.Templates.Find(ctx, a.Project, at.GetOrigin().GetLineage(), own.GetTemplate())
	if t == nil {
		return nil, cmp.Or(err, error(errs.NotFound.Errorf("there is no template %q; agents.templates() lists those that there are", own.GetTemplate())))
	}
	return following(t, own), err
}

// checkUnchanged returns a CONFLICT if a change would overwrite a field that is no longer as its sender expects.
func checkUnchanged(current, change, expected *agentsv1.AgentConfig) error {
	for field, next := range change.ProtoReflect().Range {
		if now := current.ProtoReflect().Get(field); !now.Equal(next) && !now.Equal(expected.ProtoReflect().Get(field)) {
			return errs.Conflict.Errorf("someone has changed the agent's %s meanwhile, so nothing was saved; read it again", field.JSONName())
		}
	}
	return nil
}

// Configure sets the fields that a change has, for the caller of ctx, and ends any pause. If expected is not nil,
// those fields must still be as it has them.
func (a *Agent) Configure(ctx context.Context, change, expected *agentsv1.AgentConfig) error {
	a.setup.Lock()
	defer a.setup.Unlock()
	state := a.State()
	if err := checkUnchanged(state.GetConfig(), change, expected); expected != nil && err != nil {
		return err
	}
	own := template.Merge(OwnConfig(state), change)
	next, err := &agentsv1.Configured{Config: template.Merge(state.GetConfig(), change)}, error(nil)
	switch link := proto.CloneOf(state.GetTemplate()); {
	case change.GetTemplate() != "":
		next, err = resolve(ctx, a, a.Scope().GetContext(), own)
	case change.Template != nil: // It leaves its template, and keeps what that gave it.
		next.Config.Template = nil
	case link != nil:
		link.Overrides, next.Template = own, link
	}
	if err != nil {
		return err
	}
	return a.setConfig(ctx, next, change.GetAllow() != nil)
}

// Follow gives a channel's agent the whole configuration of its connection, if the connection has been replaced
// since the agent's last message.
func (a *Agent) Follow(ctx context.Context, config *agentsv1.AgentConfig, connectionVersion int64) error {
	a.setup.Lock()
	defer a.setup.Unlock()
	if state := a.State(); state.GetRoute().GetVersion() == connectionVersion || proto.Equal(OwnConfig(state), config) {
		return nil
	}
	next, err := resolve(ctx, a, a.Scope().GetContext(), config)
	if err != nil {
		return err
	}
	return a.setConfig(ctx, next, true)
}

// FollowTemplate brings the agent's configuration up to date with its template, if it has one that still exists.
func (a *Agent) FollowTemplate(ctx context.Context) error {
	if a.State().GetTemplate() == nil {
		return nil
	}
	a.setup.Lock()
	defer a.setup.Unlock()
	link := a.State().GetTemplate()
	t, err := a.config.Templates.Find(ctx, a.Project, []string{link.GetContext()}, link.GetName())
	if t == nil || t.GetVersion() == link.GetVersion() || err != nil {
		return err
	}
	// The list that results is the creator's choice, so it has no more authority than at the creation.
	return a.setConfig(auth.With(ctx, &itxv1.Envelope{Grant: a.Birth().GetCreator()}), following(t, link.GetOverrides()), false)
}

// setConfig replaces the configuration, for the caller of ctx. The caller holds setup.
func (a *Agent) setConfig(ctx context.Context, next *agentsv1.Configured, newAllowList bool) error {
	if newAllowList || !proto.Equal(next.GetConfig().GetAllow(), a.State().GetConfig().GetAllow()) {
		author := auth.Installed(auth.Author(auth.From(ctx)).GetGrant(), a.Project)
		if _, err := a.config.Authority.Renarrow(ctx, &registryv1.RenarrowRequest{Context: a.Scope().GetContext(), Narrow: Narrowing(next.GetConfig()), Author: author}); err != nil {
			return err
		}
	}
	return a.liftLimits(ctx, processor.Event(journal.Configured, next))
}
