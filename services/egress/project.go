package egress

import (
	"context"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/services/egress/rules"
)

const (
	rulesPath = "/itx/egress"
	rulesSet  = processor.TypePrefix + "egress/rules-set"
)

var rulesProcessor = processor.Processor[*egressv1.RuleSet]{
	Name: "rules", Version: 1,
	Reduce: func(state *egressv1.RuleSet, event *streamsv1.Event) {
		if event.GetType() == rulesSet {
			state.Rules = processor.Payload[egressv1.RuleSet](event).GetRules()
		}
	},
}

// A project is what every request of one project needs, for one tenure.
type project struct {
	id       string
	tenure   *shard.Tenure
	rules    *processor.Fold[*egressv1.RuleSet]
	compiled atomic.Pointer[compiledRules]
	inFlight atomic.Int64
}

type compiledRules struct {
	offset int64
	set    rules.Set
}

// project returns a project that this replica holds, or [shard.ErrMoved].
func (s *Service) project(ctx context.Context, id string) (*project, error) {
	tenure, err := s.shards.Tenure(id)
	if err != nil {
		return nil, err
	}
	return s.projects.Get(ctx, shard.Key{Name: id, Epoch: tenure.Epoch}, func() (*project, error) {
		fold, err := processor.Load(ctx, rulesProcessor, s.journal, tenure, id, rulesPath)
		return &project{id: id, tenure: tenure, rules: fold}, err
	})
}

// admitted returns the project of a call that has passed the door.
func (s *Service) admitted(ctx context.Context) (*project, error) {
	return s.project(ctx, auth.From(ctx).GetOrigin().GetProject())
}

// owned is admitted for an owner verb.
func (s *Service) owned(ctx context.Context, verb string) (*project, error) {
	if err := auth.RequireOwner(auth.From(ctx).GetGrant(), verb); err != nil {
		return nil, err
	}
	return s.admitted(ctx)
}

// ruleSet returns the rules as they stand, ready to judge.
func (p *project) ruleSet() (rules.Set, error) {
	var sources []*egressv1.Rule
	offset := p.rules.View(func(state *egressv1.RuleSet) { sources = state.GetRules() })
	compiled := p.compiled.Load()
	if compiled == nil || compiled.offset != offset {
		set, err := rules.Compile(sources)
		if err != nil {
			return nil, err
		}
		compiled = &compiledRules{offset, set}
		p.compiled.Store(compiled)
	}
	return compiled.set, nil
}

const maxRulesBytes = 1 << 20

// SetRules implements [egressv1.EgressServiceServer].
func (s *Service) SetRules(ctx context.Context, request *egressv1.SetRulesRequest) (*egressv1.SetRulesResponse, error) {
	p, err := s.owned(ctx, "writing rules")
	if err != nil {
		return nil, err
	}
	if size := proto.Size(request); size > maxRulesBytes {
		return nil, errs.LimitExceeded.Errorf("the rules have %d bytes, and the limit is %d (1 MiB); use wildcards", size, maxRulesBytes)
	}
	if _, err := rules.Compile(request.GetRules()); err != nil {
		return nil, err
	}
	for _, rule := range request.GetRules() {
		for _, path := range rule.GetMatch().GetSecrets() {
			if err := checkSecretPath(path); err != nil {
				return nil, errs.From(err).Prefixf("the rule %q", rule.GetKey())
			}
		}
	}
	err = p.rules.Decide(ctx, func(*egressv1.RuleSet) (*streamsv1.CommitRequest, error) {
		return &streamsv1.CommitRequest{
			Events:    []*streamsv1.EventInput{processor.Event(rulesSet, &egressv1.RuleSet{Rules: request.GetRules()})},
			Sources:   sourceOf(auth.From(ctx)),
			Essential: true,
		}, nil
	})
	return &egressv1.SetRulesResponse{Rules: request.GetRules()}, err
}

// GetRules implements [egressv1.EgressServiceServer].
func (s *Service) GetRules(ctx context.Context, _ *egressv1.GetRulesRequest) (*egressv1.GetRulesResponse, error) {
	if auth.IsConfined(auth.From(ctx).GetGrant()) {
		return nil, errs.Forbidden.Errorf("the rules are the whole project's, and confined code cannot read them")
	}
	p, err := s.admitted(ctx)
	if err != nil {
		return nil, err
	}
	reply := new(egressv1.GetRulesResponse)
	p.rules.View(func(state *egressv1.RuleSet) { reply.Rules = state.GetRules() })
	return reply, p.tenure.Check()
}

// sourceOf returns the sources of a commit that a caller makes, or with no caller, the platform.
func sourceOf(caller *itxv1.Envelope) []*streamsv1.Source {
	if caller == nil {
		return nil
	}
	return []*streamsv1.Source{auth.Source(caller)}
}
