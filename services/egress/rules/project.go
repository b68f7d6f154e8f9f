package rules

import (
	"context"
	"crypto/sha256"
	"fmt"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	egressv1 "github.com/itx/itx/gen/itx/egress/v1"
	streamsv1 "github.com/itx/itx/gen/itx/streams/v1"
	itxv1 "github.com/itx/itx/gen/itx/v1"
	"github.com/itx/itx/internal/cluster/processor"
	"github.com/itx/itx/internal/cluster/shard"
	"github.com/itx/itx/internal/wire/apijson"
	"github.com/itx/itx/internal/wire/auth"
	"github.com/itx/itx/internal/wire/errs"
	"github.com/itx/itx/internal/wire/validate"
	"github.com/itx/itx/services/egress/secrets"
)

const (
	streamPath    = "/itx/egress"
	rulesSet      = processor.TypePrefix + "egress/rules-set"
	maxRulesBytes = 1 << 20
)

var rulesProcessor = processor.Processor[*egressv1.RuleSet]{
	Name: "rules", Version: 1,
	Reduce: func(state *egressv1.RuleSet, event *streamsv1.Event) {
		if event.GetType() == rulesSet {
			state.Rules = processor.Payload[egressv1.RuleSet](event).GetRules()
		}
	},
}

// A Project is the stored rules of one project, for one tenure. There must be only one for each.
type Project struct {
	fold     *processor.Fold[*egressv1.RuleSet]
	compiled atomic.Pointer[compiled]
}

// compiled is the rules as of an offset of their stream.
type compiled struct {
	offset int64
	set    Set
}

// Load reads a project's rules from its stream.
func Load(ctx context.Context, journal processor.Journal, tenure *shard.Tenure, project string) (*Project, error) {
	fold, err := processor.Load(ctx, rulesProcessor, journal, tenure, project, streamPath)
	return &Project{fold: fold}, err
}

// Get returns the rules as they were written.
func (p *Project) Get() (sources []*egressv1.Rule, _ error) {
	p.fold.View(func(state *egressv1.RuleSet) { sources = state.GetRules() })
	return sources, p.fold.Tenure().Check()
}

// Revision returns a text that differs for each list of rules.
func Revision(sources []*egressv1.Rule) string {
	return fmt.Sprintf("%.12x", sha256.Sum256(apijson.Marshal(&egressv1.RuleSet{Rules: sources})))
}

// Compiled returns the current rules. It compiles them only when they have changed.
func (p *Project) Compiled() (Set, error) {
	var sources []*egressv1.Rule
	offset := p.fold.View(func(state *egressv1.RuleSet) { sources = state.GetRules() })
	if last := p.compiled.Load(); last != nil && last.offset == offset {
		return last.set, nil
	}
	set, err := Compile(sources)
	if err == nil {
		p.compiled.Store(&compiled{offset, set})
	}
	return set, err
}

// Replace validates a list of rules, and stores it in place of the present one.
func (p *Project) Replace(ctx context.Context, caller *itxv1.Envelope, request *egressv1.SetRulesRequest) error {
	if size := proto.Size(request); size > maxRulesBytes {
		return errs.LimitExceeded.Errorf("the rules have %d bytes, and the limit is %d (1 MiB); use wildcards", size, maxRulesBytes)
	}
	if _, err := Compile(request.GetRules()); err != nil {
		return err
	}
	for _, rule := range request.GetRules() {
		for _, path := range rule.GetMatch().GetSecrets() {
			if err := secrets.CheckPath(path); err != nil {
				return errs.From(err).Prefixf("the rule %q", rule.GetKey())
			}
		}
	}
	return p.fold.Decide(ctx, func(state *egressv1.RuleSet) (*streamsv1.CommitRequest, error) {
		if err := validate.IfMatch(request.GetIfMatch(), Revision(state.GetRules()), "the list of rules"); err != nil {
			return nil, err
		}
		return &streamsv1.CommitRequest{
			Events:  []*streamsv1.EventInput{processor.Event(rulesSet, &egressv1.RuleSet{Rules: request.GetRules()})},
			Sources: []*streamsv1.Source{auth.Source(caller)}, Essential: true,
		}, nil
	})
}
