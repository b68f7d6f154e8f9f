package setup

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	agentsv1 "github.com/itx/itx/gen/itx/agents/v1"
	"github.com/itx/itx/internal/text/setupfile"
	"github.com/itx/itx/internal/wire/errs"
)

const (
	budgetSection         = "budget"
	agentTemplatesSection = "agentTemplates"
	channelsSection       = "channels"
	notifiersSection      = "notifiers"
)

func budgetKind() *kind {
	return &kind{
		sections: []string{budgetSection}, step: supplying,
		read: func(ctx context.Context, s *scope) (map[string]object, error) {
			root := s.plan.root
			all, err := shared(s, budgetSection, func() ([]*agentsv1.Budget, error) {
				return pages((*agentsv1.Budget).GetContext, func(after string) ([]*agentsv1.Budget, error) {
					page, err := s.plan.agents.ListBudgets(root.enter(ctx), &agentsv1.ListBudgetsRequest{Ref: root.id(), After: after})
					return page.GetBudgets(), err
				})
			})
			current := map[string]object{}
			for _, budget := range all {
				if budget.GetContext() == s.id() && !budget.GetDefault() {
					current[""] = fromAPI(budgetSection, budget)
				}
			}
			return current, err
		},
		check: func(_ context.Context, it *item) error {
			if it.wanted["tokens"] == nil && it.wanted["usd"] == nil {
				return errs.BadRequest.Errorf("give tokens, usd or both")
			}
			return errOf(putBy(it, it.in.plan.agents.SetBudget, it.fields(object{"ref": it.in.id()})))
		},
		remove: func(ctx context.Context, it *item) error {
			return errOf(it.in.plan.agents.RemoveBudget(ctx, &agentsv1.RemoveBudgetRequest{Ref: it.in.id()}))
		},
	}
}

// agentTemplatesOf returns those that agents of the context can use.
func agentTemplatesOf(ctx context.Context, s *scope) ([]*agentsv1.Template, error) {
	return pages((*agentsv1.Template).GetName, func(after string) ([]*agentsv1.Template, error) {
		page, err := s.plan.agents.ListTemplates(s.enter(ctx), &agentsv1.ListTemplatesRequest{Ref: s.id(), After: after})
		return page.GetTemplates(), err
	})
}

func agentTemplatesKind() *kind {
	return &kind{
		sections: []string{agentTemplatesSection}, step: confining,
		read: func(ctx context.Context, s *scope) (map[string]object, error) {
			all, err := agentTemplatesOf(ctx, s)
			current := map[string]object{}
			for _, template := range all {
				if template.GetContext() == s.id() {
					current[template.GetName()] = fromAPI(agentTemplatesSection, template.GetConfig())
				}
			}
			return current, err
		},
		check: func(_ context.Context, it *item) error {
			config, err := requestOf[agentsv1.AgentConfig](it.fields(nil))
			if err != nil {
				return err
			}
			_, err = putBy(it, it.in.plan.agents.SetTemplate, object{"ref": it.in.id(), "name": it.name, "config": it.fields(nil)})
			return cmp.Or(err, checkAgent(it.in, config))
		},
		remove: func(ctx context.Context, it *item) error {
			return errOf(it.in.plan.agents.DeleteTemplate(ctx, &agentsv1.DeleteTemplateRequest{Ref: it.in.id(), Name: it.name}))
		},
	}
}

// checkAgent checks what the registry can tell of an agent's configuration.
func checkAgent(s *scope, config *agentsv1.AgentConfig) error {
	rules := s.plan.editor.Rules
	if name := config.GetBinding(); name != "" && rules.Set.Bindings[name] == nil {
		return errs.NotFound.Errorf("binding: the server has no such provider%s", setupfile.Suggest(name, slices.Collect(maps.Keys(rules.Set.Bindings))))
	}
	return errOf(rules.NewNarrowing("", future{s}, s.plan.grant, config.GetAllow().GetItems()))
}

// ofProject returns a kind whose names are the whole project's. list returns them all, and describe one's name and context.
func ofProject[T proto.Message](section string, k *kind, list func(context.Context, *scope) ([]T, error), describe func(T) (name, context string)) *kind {
	k.sections, k.unique = []string{section}, func(it *item) string { return it.name }
	k.read = func(ctx context.Context, s *scope) (map[string]object, error) {
		root := s.plan.root
		all, err := shared(s, section, func() ([]T, error) { return list(root.enter(ctx), root) })
		current := map[string]object{}
		for _, one := range all {
			switch name, context := describe(one); {
			case cmp.Or(context, root.id()) == s.id():
				current[name] = fromAPI(section, one)
			case s.declares(section, name):
				current[name] = fromAPI(section, one)
				current[name]["context"] = cmp.Or(context, root.id())
			}
		}
		return current, err
	}
	return k
}

func listChannels(ctx context.Context, root *scope) ([]*agentsv1.Channel, error) {
	return pages((*agentsv1.Channel).GetName, func(after string) ([]*agentsv1.Channel, error) {
		page, err := root.plan.agents.ListChannels(ctx, &agentsv1.ListChannelsRequest{Ref: root.id(), After: after})
		return page.GetChannels(), err
	})
}

func channelsKind() *kind {
	return ofProject(channelsSection, &kind{
		step: confining, check: checkChannel,
		remove: func(ctx context.Context, it *item) error {
			return errOf(it.in.plan.agents.DisconnectChannel(ctx, &agentsv1.DisconnectChannelRequest{Ref: it.in.id(), Name: it.name}))
		},
	}, listChannels, func(c *agentsv1.Channel) (string, string) { return c.GetName(), c.GetContext() })
}

func checkChannel(ctx context.Context, it *item) error {
	s := it.in
	request, err := putBy(it, s.plan.agents.ConnectChannel, it.fields(object{"ref": s.id(), "name": it.name}))
	if err != nil {
		return err
	}
	if other := it.current.Text("context"); other != "" {
		if holder := s.plan.scopes[other]; holder == nil || !holder.removes(channelsSection, it.name) {
			return errs.Conflict.Errorf("the context %s has a channel with this name; prune or disconnect that one", other)
		}
	}
	secrets := it.wanted.Object("secrets")
	for _, field := range slices.Sorted(maps.Keys(secrets)) {
		if err := checkSecret(ctx, s, secrets.Text(field)); err != nil {
			return inField("secrets."+field, err)
		}
	}
	config := request.GetAgent()
	if name := config.GetTemplate(); name != "" {
		return inField("agent.template", checkAgentTemplate(ctx, s, name))
	}
	if config.GetAllow() == nil {
		return errs.BadRequest.Errorf("agent: allow must list all that the channel's agents may use, or be [] for nothing")
	}
	return inField("agent", checkAgent(s, config))
}

func (s *scope) removes(section, name string) bool {
	it := s.item(section, name)
	return it != nil && it.action == remove
}

func checkAgentTemplate(ctx context.Context, s *scope, name string) error {
	for at := s; at != nil; at = at.parent {
		if at.declares(agentTemplatesSection, name) || s.trial {
			return nil
		}
	}
	all, err := agentTemplatesOf(ctx, s.existing())
	if err != nil || slices.ContainsFunc(all, func(t *agentsv1.Template) bool { return t.GetName() == name }) {
		return err
	}
	return errs.NotFound.Errorf("there is no template %.80q in agentTemplates", name)
}

func notifiersKind() *kind {
	return ofProject(notifiersSection, &kind{
		step: connecting,
		check: func(ctx context.Context, it *item) error {
			s, p := it.in, it.in.plan
			request, err := putBy(it, p.notices.SetNotifier, it.fields(object{"ref": s.id(), "key": it.name}))
			name := request.GetConnection()
			if err != nil || s.trial || p.claims[channelsSection+"/"+name] != nil {
				return err
			}
			all, err := listChannels(p.root.enter(ctx), p.root)
			if err != nil || slices.ContainsFunc(all, func(c *agentsv1.Channel) bool { return c.GetName() == name }) {
				return err
			}
			return errs.NotFound.Errorf("connection: there is no channel %.80q in channels", name)
		},
		remove: func(ctx context.Context, it *item) error {
			return errOf(it.in.plan.notices.RemoveNotifier(ctx, &agentsv1.RemoveNotifierRequest{Ref: it.in.id(), Key: it.name}))
		},
	}, func(ctx context.Context, root *scope) ([]*agentsv1.Notifier, error) {
		reply, err := root.plan.notices.ListNotifiers(ctx, &agentsv1.ListNotifiersRequest{Ref: root.id()})
		return reply.GetNotifiers(), err
	}, func(n *agentsv1.Notifier) (string, string) { return n.GetKey(), n.GetContext() })
}
