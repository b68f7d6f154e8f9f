package setup

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	"github.com/itx/itx/internal/names/naming"
)

func rulesKind() *kind {
	return &kind{
		sections: []string{rulesSection}, step: guarding,
		name: func(_ context.Context, it *item) (string, error) { return checkKey(it.given.Text("key")) },
		read: func(ctx context.Context, s *scope) (map[string]object, error) {
			if s.parent != nil {
				return nil, nil
			}
			standing, err := s.plan.standingRules(ctx)
			current := map[string]object{}
			for _, rule := range standing {
				current[rule.GetKey()] = fromAPI(rulesSection, rule)
			}
			return current, err
		},
		check: func(ctx context.Context, it *item) error {
			rule, err := requestOf[egressv1.Rule](it.fields(nil))
			if err != nil {
				return err
			}
			return errOf(it.in.plan.vault.Preview(ctx, &egressv1.PreviewRequest{Namespace: it.in.id(), Rule: rule}))
		},
	}
}

func (p *plan) standingRules(ctx context.Context) ([]*egressv1.Rule, error) {
	return shared(p.root, rulesSection, func() ([]*egressv1.Rule, error) {
		reply, err := p.egress.GetRules(p.root.enter(ctx), &egressv1.GetRulesRequest{Ref: p.root.id()})
		return reply.GetRules(), err
	})
}

// checkRules makes a change of each declared rule that only moves.
func (p *plan) checkRules(ctx context.Context) {
	declared := p.each(func(it *item) bool { return it.is(rulesSection) && it.wanted != nil && it.current != nil })
	if len(declared) == 0 && !p.rulesChange() {
		return
	}
	standing, err := p.standingRules(ctx)
	p.failure = cmp.Or(p.failure, err)
	position, foreign := 0, false
	for _, rule := range standing {
		it := p.root.item(rulesSection, rule.GetKey())
		if foreign = foreign || it == nil; it == nil || it.wanted == nil {
			continue
		}
		if declared[position] != it && it.action == "" {
			it.action, it.current = update, maps.Clone(it.current)
			it.current["position"] = position + 1
		}
		position++
	}
	if foreign && p.rulesChange() {
		p.note("the project has rules that are not declared, which keep their places; `itx rules list` shows the order")
	}
}

func (p *plan) rulesChange() bool {
	return slices.ContainsFunc(p.root.items, func(it *item) bool { return it.is(rulesSection) && it.action != "" })
}

// addRules sets the declared rules. Those that are pruned stay for now, and so does the old version of one that held or denied.
func (p *plan) addRules(ctx context.Context) error { return p.setRules(ctx, false) }

func (p *plan) settleRules(ctx context.Context) error { return p.setRules(ctx, true) }

func (p *plan) setRules(ctx context.Context, final bool) error {
	if !p.rulesChange() {
		return nil
	}
	ctx, items := p.root.enter(ctx), p.each(func(it *item) bool { return it.is(rulesSection) })
	var declared []*egressv1.Rule
	for _, it := range items {
		if it.wanted != nil {
			rule, _ := requestOf[egressv1.Rule](it.fields(nil)) // It has been checked, or it stands.
			declared = append(declared, rule)
		}
	}
	reply, err := p.egress.GetRules(ctx, &egressv1.GetRulesRequest{Ref: p.root.id()})
	standing := slices.DeleteFunc(slices.Clone(reply.GetRules()), func(rule *egressv1.Rule) bool {
		it := p.root.item(rulesSection, rule.GetKey())
		return final && (isStandIn(rulesSection, rule.GetKey()) || it != nil && it.action == remove)
	})
	rules := arrange(standing, declared)
	if err == nil && !slices.EqualFunc(rules, reply.GetRules(), func(a, b *egressv1.Rule) bool { return proto.Equal(a, b) }) {
		_, err = p.egress.SetRules(ctx, &egressv1.SetRulesRequest{Ref: p.root.id(), Rules: rules, IfMatch: reply.GetRevision()})
	}
	if err != nil {
		return p.failed(&item{in: p.root, section: rulesSection}, err)
	}
	for _, it := range items {
		it.done = final
	}
	return nil
}

// arrange returns the declared rules in their order, among the others that stand. Each of those stays ahead of the
// declared rule that followed it. New rules at the end go ahead of the first of the rest that allows anything. The old
// version of a changed rule that held or denied comes after the new, as a stand-in.
func arrange(standing, declared []*egressv1.Rule) (rules []*egressv1.Rule) {
	index := func(rules []*egressv1.Rule, key string) int {
		return slices.IndexFunc(rules, func(rule *egressv1.Rule) bool { return rule.GetKey() == key })
	}
	allows := func(rule *egressv1.Rule) bool { return rule.GetVerdict() == "allow" }
	ahead, behind := make([][]*egressv1.Rule, len(declared)), make([][]*egressv1.Rule, len(declared))
	var others []*egressv1.Rule
	firstNew := 0
	for _, rule := range standing {
		i := index(declared, rule.GetKey())
		if i < 0 {
			others = append(others, rule)
			continue
		}
		ahead[i], others, firstNew = others, nil, max(firstNew, i+1)
		if !allows(rule) && !proto.Equal(rule, declared[i]) {
			old := proto.CloneOf(rule)
			old.Key = naming.Clip(rule.GetKey(), 100) + standIn
			for n := 2; index(standing, old.GetKey()) >= 0; n++ {
				old.Key = fmt.Sprintf("%s %d%s", naming.Clip(rule.GetKey(), 100), n, standIn)
			}
			behind[i] = []*egressv1.Rule{old}
		}
	}
	if firstNew < len(declared) {
		strict := slices.IndexFunc(others, allows)
		if strict < 0 {
			strict = len(others)
		}
		ahead[firstNew], others = others[:strict], others[strict:]
	}
	for i, rule := range declared {
		rules = append(append(append(rules, ahead[i]...), rule), behind[i]...)
	}
	return append(rules, others...)
}
